//! chrF++, as sacreBLEU computes it.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Generated, TEXT, ngrams::overlap, tokenize::is_space};
use crate::{Formula, Metric, Statistics, Target, formulas::chrf};

/// Corpus chrF++: an F-score over character and word n-grams. The n-grams have up to six characters or two words, and
/// recall weighs twice as much as precision.
#[derive(Deserialize, JsonSchema)]
pub struct ChrfPlusPlus {
    /// Whether case is ignored.
    #[serde(default)]
    lowercase: bool,
}

impl Component for ChrfPlusPlus {
    const NAME: &'static str = "chrf++";
    const SOURCE: &'static str = "Popović 2017, doi:10.18653/v1/W17-4770";
}

/// What stands between spaces, with one punctuation mark set apart: the last, or else the first.
fn words(text: &str) -> Vec<&str> {
    let is_mark = |letter: char| letter.is_ascii_punctuation();
    let parts = text.split(is_space).flat_map(|word| {
        let place =
            if word.ends_with(is_mark) { word.len() - 1 } else { usize::from(word.starts_with(is_mark)) };
        [&word[..place], &word[place..]]
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// A row in the form of [`Formula::Chrf`].
fn compare(ours: &str, theirs: &str) -> Vec<f64> {
    let letters = [ours, theirs].map(|text| Vec::from_iter(text.chars().filter(|&letter| !is_space(letter))));
    let words = [ours, theirs].map(words);
    let of_letters = (1..=6).map(|order| overlap(&letters[0], &letters[1], order));
    let each = of_letters.chain((1..=2).map(|order| overlap(&words[0], &words[1], order)));
    // An order that the reference is too short for does not count against the text.
    each.flat_map(|counts| if counts[1] == 0 { [0; 3] } else { counts }).map(|count| count as f64).collect()
}

impl Metric for ChrfPlusPlus {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        TEXT
    }

    fn signature(&self, _: &[Generated]) -> Option<String> {
        Some(format!("case:{}", if self.lowercase { "lower" } else { "mixed" }))
    }

    fn text_statistics(&self, texts: &[Generated]) -> Option<Statistics> {
        let cased = |text: &str| if self.lowercase { text.to_lowercase() } else { text.into() };
        let score = |row: &[f64]| chrf([(row, 1)].into_iter());
        let best_row = |text: &Generated| {
            let rows =
                text.references.iter().map(|reference| compare(&cased(text.prediction), &cased(reference)));
            rows.reduce(|best, row| if score(&row) > score(&best) { row } else { best })
        };
        Some(Statistics::new(Formula::Chrf, texts.iter().map(best_row).collect::<Option<Vec<_>>>()?))
    }
}
