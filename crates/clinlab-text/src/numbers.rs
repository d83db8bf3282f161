//! Counting the numbers that cleaning or tokenizing takes out of a text.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+(?:[.,]\d+)*").expect("a valid pattern"));

/// How many numbers of `written` are missing or altered in the text that `kept` makes of it. A text with no number
/// is not read again.
pub fn lost_numbers<T: AsRef<str>>(written: &str, kept: impl FnOnce() -> T) -> usize {
    let mut missing = HashMap::<&str, usize>::default();
    for number in NUMBER.find_iter(written) {
        *missing.entry(number.as_str()).or_default() += 1;
    }
    if missing.is_empty() {
        return 0;
    }
    let kept = kept();
    for number in NUMBER.find_iter(kept.as_ref()) {
        if let Some(count) = missing.get_mut(number.as_str()) {
            *count = count.saturating_sub(1);
        }
    }
    missing.into_values().sum()
}
