//! Changes to a note's text that a paper makes before it is tokenized.

use std::sync::LazyLock;

use rayon::prelude::*;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Example;

/// Each is replaced throughout, before the next.
const CLINICALBERT: [(&str, &str); 7] = [
    (r"\[.*?\]", ""),
    (r"[0-9]+\.", ""),
    (r"dr\.", "doctor"),
    (r"m\.d\.", "md"),
    ("admission date:", ""),
    ("discharge date:", ""),
    ("--|__|==", ""),
];

/// How notes are cleaned, in training and in prediction alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cleaning {
    /// They stay as they are.
    #[default]
    None,
    /// As in the ClinicalBERT authors' code, which corrupts decimals: `2.5 mg` becomes `5 mg`.
    Clinicalbert,
    /// As in the CAML authors' code, whose output PLM-ICD reads: words in lower case, without punctuation or numbers.
    Caml,
}

impl Cleaning {
    pub(crate) fn apply(self, examples: &mut [Example]) {
        let clean = match self {
            Self::None => return,
            Self::Clinicalbert => as_clinicalbert,
            Self::Caml => as_caml,
        };
        let texts = examples
            .par_iter_mut()
            .flat_map_iter(|one| [&mut one.text].into_iter().chain(&mut one.terms.test_text));
        texts.for_each(|text| *text = clean(text));
    }
}

fn as_caml(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    Vec::from_iter(words.filter(|word| !word.chars().all(char::is_numeric))).join(" ").to_lowercase()
}

fn as_clinicalbert(text: &str) -> String {
    static RULES: LazyLock<[(Regex, &str); 7]> = LazyLock::new(|| {
        CLINICALBERT.map(|(pattern, by)| (Regex::new(pattern).expect("a valid pattern"), by))
    });
    let text = text.replace(['\r', '\n'], " ").trim().to_lowercase();
    let mut text = RULES.iter().fold(text, |text, (pattern, by)| pattern.replace_all(&text, *by).into());
    text.shrink_to_fit();
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn camls_cleaning_keeps_all_words_but_numbers() {
        assert_eq!(super::as_caml("Gave 500, 250MG\n___ 1_2 (x)."), "gave 250mg ___ 1_2 x");
    }

    #[test]
    fn the_papers_cleaning_corrupts_decimals() {
        let note = " Admission Date:Dr. [**X\n**], M.D. gave 2.5 mg --- temp 98.6,\npH 7.35\r\n";
        assert_eq!(super::as_clinicalbert(note), "doctor , md gave 5 mg - temp 6, ph 35");
    }
}
