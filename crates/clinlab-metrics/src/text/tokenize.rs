//! The tokenizers of sacreBLEU and rouge-score, which scores must share to be comparable.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Generated;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tokenize {
    /// Uses "zh" if any reference has a Chinese character, or else "13a" if any reference has only non-ASCII letters,
    /// or else the metric's usual tokenizer.
    #[default]
    Auto,
    /// sacreBLEU's default tokenizer, which separates punctuation from words.
    #[serde(rename = "13a")]
    Mteval,
    /// sacreBLEU's tokenizer for Chinese, which separates punctuation and makes each Chinese character a token.
    Zh,
    /// Each character other than a space is a token.
    Characters,
    /// Texts are split at white space.
    Whitespace,
    /// rouge-score's tokenizer, which keeps only runs of ASCII letters and digits.
    Alphanumeric,
    /// The WebNLG challenge's tokenizer. A token is a run of letters, digits and underscores, or any other single
    /// character.
    Webnlg,
}

fn is_chinese(letter: char) -> bool {
    matches!(letter, '\u{3400}'..='\u{4DBF}' | '\u{4E00}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}')
}

/// The first range is sacreBLEU's accident, and is kept so that scores agree.
fn zh_sets_apart(letter: char) -> bool {
    matches!(u32::from(letter),
        0x2001..=0x2A6D | 0x2E80..=0x2FDF | 0x2FF0..=0x303F | 0x3100..=0x312F | 0x31A0..=0x31EF | 0x3200..=0x4DB5
        | 0x4E00..=0x9FBB | 0xF900..=0xFA2D | 0xFA30..=0xFA6A | 0xFA70..=0xFAD9 | 0xFE10..=0xFE1F | 0xFE30..=0xFE4F
        | 0xFF00..=0xFFEF)
}

/// Python counts four control characters as spaces too.
pub fn is_space(letter: char) -> bool {
    letter.is_whitespace() || ('\u{1C}'..='\u{1F}').contains(&letter)
}

fn set_apart(text: &str, stands_alone: impl Fn(char) -> bool) -> String {
    let spaced =
        |letter| [stands_alone(letter).then_some(' '), Some(letter), stands_alone(letter).then_some(' ')];
    text.chars().flat_map(spaced).flatten().collect()
}

fn space_punctuation(text: &str) -> String {
    static RULES: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        [("([^0-9])([.,])", "$1 $2 "), ("([.,])([^0-9])", " $1 $2"), ("([0-9])(-)", "$1 $2 ")]
            .map(|(pattern, spaced)| (Regex::new(pattern).expect("a pattern"), spaced))
    });
    let text = set_apart(text, |letter| letter.is_ascii_punctuation() && !"',-.".contains(letter));
    RULES.iter().fold(text, |text, (pattern, spaced)| pattern.replace_all(&text, *spaced).into_owned())
}

impl Tokenize {
    /// What "auto" stands for on these texts. A tokenizer that would find nothing in a reference is passed over.
    pub fn settled(self, usual: Self, texts: &[Generated]) -> Self {
        let mut references = texts.iter().flat_map(|text| &text.references);
        let is_foreign = |text: &&str| {
            text.contains(char::is_alphabetic) && !text.contains(|c: char| c.is_ascii_alphabetic())
        };
        match self {
            Self::Auto if references.clone().any(|text| text.contains(is_chinese)) => Self::Zh,
            Self::Auto if references.any(is_foreign) => Self::Mteval,
            Self::Auto => usual,
            chosen => chosen,
        }
    }

    pub fn name(self) -> &'static str {
        ["auto", "13a", "zh", "characters", "whitespace", "alphanumeric", "webnlg"][self as usize]
    }

    pub fn split(self, text: &str, lowercase: bool) -> Vec<String> {
        let text = if lowercase { text.to_lowercase() } else { text.into() };
        let text = text.trim_end_matches(is_space);
        let spaced = match self {
            Self::Auto | Self::Mteval => {
                let edits = [
                    ("<skipped>", ""),
                    ("-\n", ""),
                    ("\n", " "),
                    ("&quot;", "\""),
                    ("&amp;", "&"),
                    ("&lt;", "<"),
                    ("&gt;", ">"),
                ];
                space_punctuation(
                    &edits.iter().fold(format!(" {text} "), |text, (from, to)| text.replace(from, to)),
                )
            }
            Self::Zh => space_punctuation(&set_apart(text.trim_start_matches(is_space), zh_sets_apart)),
            Self::Characters => set_apart(text, |_| true),
            Self::Whitespace => text.into(),
            Self::Alphanumeric => text.replace(|letter: char| !letter.is_ascii_alphanumeric(), " "),
            Self::Webnlg => {
                static NOT_OF_A_WORD: LazyLock<Regex> =
                    LazyLock::new(|| Regex::new(r"[^\p{L}\p{N}_]").expect("a pattern"));
                NOT_OF_A_WORD.replace_all(text, " $0 ").into_owned()
            }
        };
        spaced.split(is_space).filter(|token| !token.is_empty()).map(String::from).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_stay_whole_and_chinese_is_split() {
        assert_eq!(
            Tokenize::Zh.split("有效率95.5%，CT≥3-5mm。", false).join(" "),
            "有 效 率 95.5 % ， CT ≥ 3 - 5mm 。"
        );
        assert_eq!(
            Tokenize::Mteval.split("It's 1,200 (X-ray) &amp; 2.", true).join(" "),
            "it's 1,200 ( x-ray ) & 2 ."
        );
    }
}
