//! The hierarchy of `labels.code_system = "prefix"`, which every model that the first release stored has.
//!
//! The shapes of those models' weights depend on these rules, so the rules must not change.

use super::{ICD9_CHAPTERS, ICD10_CHAPTERS, chapter_in};

/// What comes before the dot, or else the first three characters (four for ICD-9's E codes).
pub fn category(code: &str) -> &str {
    let number =
        code.strip_prefix('E').filter(|digits| digits.len() == 3).and_then(|digits| digits.parse().ok());
    if matches!(number, Some(0..=30u16 | 800..)) {
        return code;
    }
    &code[..code.find('.').or(code.char_indices().nth(3).map(|(index, _)| index)).unwrap_or(code.len())]
}

/// The shorter codes above `code`, from the nearest to its category.
pub(super) fn ancestors(code: &str) -> Vec<String> {
    let shortest = category(code).len();
    let prefixes = (shortest..code.len().min(shortest + 16)).rev().filter_map(|length| code.get(..length));
    let is_code =
        |prefix: &&str| prefix.len() == shortest || (prefix.contains('.') && !prefix.ends_with('.'));
    prefixes.filter(is_code).map(String::from).collect()
}

/// Whether the chapters of `labels` are ICD-9's, because one of them could only be of that version.
pub(super) fn has_icd9(labels: &[String]) -> bool {
    labels.iter().any(|label| {
        (label.len() <= 3 || label.contains('.')) && category(label).bytes().all(|byte| byte.is_ascii_digit())
    })
}

pub(super) fn chapter(code: &str, is_icd9: bool) -> Option<String> {
    let (code, is_plain) = (code.to_uppercase(), code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    if is_icd9 {
        return chapter_in(ICD9_CHAPTERS, category(&code));
    }
    let has_digit = code.bytes().take(3).any(|byte| byte.is_ascii_digit());
    let starts_with_digit = code.starts_with(|first: char| first.is_ascii_digit());
    if is_plain && has_digit && (code.len() == 7 || code.len() > 3 && starts_with_digit) {
        return Some(code[..2].into());
    }
    chapter_in(&ICD10_CHAPTERS.replace("Q00-QA0", "Q00-Q99"), category(&code))
}
