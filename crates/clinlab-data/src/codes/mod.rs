//! ICD codes. They are always strings, so that leading zeros survive.

mod book;
mod glossary;
mod tabular;
mod tree;

use std::sync::LazyLock;

pub use book::CodeBook;
use clinlab_spec::Result;
pub use glossary::{CodeBooks, Glossary};
use regex::Regex;
pub use tree::{Chapters, CodeTree};

use crate::table::Place;

/// The starts of `code`, from the longest down to its category. No code goes more than a few places past that.
fn prefixes(code: &str) -> impl Iterator<Item = &str> {
    let shortest = parent_code(code).len();
    (shortest..code.len().min(shortest + 16)).rev().filter_map(|length| code.get(..length))
}

pub(crate) fn version_in(text: &str, place: &Place) -> Result<u8> {
    match text.trim_start_matches(|c: char| !c.is_ascii_digit()).split(|c: char| !c.is_ascii_digit()).next() {
        Some("9") => Ok(9),
        Some("10") => Ok(10),
        _ => Err(place.error("the version of ICD is neither 9 nor 10", "correct the cell")),
    }
}

/// The category above a code: what comes before its dot, or else its first three characters.
pub fn parent_code(code: &str) -> &str {
    if is_external_cause_category(code) {
        return code;
    }
    &code[..code.find('.').or(code.char_indices().nth(3).map(|(index, _)| index)).unwrap_or(code.len())]
}

/// ICD-9's E codes have four characters before the dot.
fn is_external_cause_category(code: &str) -> bool {
    let number =
        code.strip_prefix('E').filter(|digits| digits.len() == 3).and_then(|digits| digits.parse().ok());
    matches!(number, Some(0..=30u16 | 800..))
}

/// One of the four code sets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct System {
    /// 9 or 10.
    pub version: u8,
    pub procedures: bool,
}

impl System {
    /// The code in upper case, with its dot. The dot is what tells a diagnosis from a procedure.
    pub fn dotted(self, code: &str) -> String {
        let mut code = code.to_uppercase().replace('.', "");
        let before_dot = match (self.version, self.procedures) {
            (9, true) => 2,
            (9, false) if code.starts_with('E') => 4,
            (_, false) => 3,
            (_, true) => return code,
        };
        if code.len() > before_dot && code.is_char_boundary(before_dot) {
            code.insert(before_dot, '.');
        }
        code
    }

    /// Whether `code` has the form of this set's codes, with its dot or without.
    pub fn admits(self, code: &str) -> bool {
        static FORMS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
            let forms =
                [r"(\d{3}|V\d\d|E\d{3})(\.?\d\d?)?", r"\d\d\.?\d\d?", r"[A-Z]\w\w(\.?\w{1,4})?", r"\w{7}"];
            forms.map(|form| Regex::new(&format!("(?i-u)^{form}$")).expect("a valid pattern"))
        });
        FORMS[2 * usize::from(self.version != 9) + usize::from(self.procedures)].is_match(code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_is_the_category() {
        let parents =
            ["401.9", "E849.7", "E915", "38.93", "486", "02HV33Z", "é", "高血压病"].map(parent_code);
        assert_eq!(parents, ["401", "E849", "E915", "38", "486", "02H", "é", "高血压"]);
    }

    #[test]
    fn the_dot_goes_where_the_code_set_has_it() {
        let cases = [
            (9, false, "E8497 E915 0389 v5861 486 96.04", "E849.7 E915 038.9 V58.61 486 960.4"),
            (9, true, "3893 966 0040 9604", "38.93 96.6 00.40 96.04"),
            (10, false, "E119 I10 S72001A", "E11.9 I10 S72.001A"),
            (10, true, "02HV33Z", "02HV33Z"),
        ];
        for (version, procedures, codes, expected) in cases {
            let system = System { version, procedures };
            let dotted: Vec<_> = codes.split(' ').map(|code| system.dotted(code)).collect();
            assert_eq!(dotted.join(" "), expected);
            assert!(dotted.iter().all(|code| system.admits(code)) && !system.admits("40"));
        }
    }
}
