//! ROUGE, as rouge-score computes it without stemming.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Generated, TEXT, ngrams::overlap, tokenize::Tokenize};
use crate::{Metric, Statistics, Target};

/// The mean over `texts` of the F1 with the best reference. `compare` gives the sizes of two texts, and of what they share.
fn mean_f1(
    texts: &[Generated],
    tokenize: Tokenize,
    compare: impl Fn(&[String], &[String]) -> [usize; 3],
) -> Statistics {
    let tokenize = tokenize.settled(Tokenize::Alphanumeric, texts);
    Statistics::mean(texts.iter().map(|text| {
        let ours = tokenize.split(text.prediction, true);
        let f1 = |reference: &&str| {
            let [written, expected, shared] = compare(&ours, &tokenize.split(reference, true));
            2.0 * shared as f64 / (written + expected).max(1) as f64
        };
        Some(text.references.iter().map(f1).fold(0.0, f64::max))
    }))
}

fn signature(tokenize: Tokenize, texts: &[Generated]) -> String {
    format!("tokenize:{}|case:lower", tokenize.settled(Tokenize::Alphanumeric, texts).name())
}

/// ROUGE-N: the mean F1 of the n-grams that each text shares with its best reference. The digit in the metric's name is
/// the n-gram length. Case is ignored.
#[derive(Deserialize, JsonSchema)]
pub struct RougeN<const N: usize> {
    /// How texts are split into tokens. The usual tokenizer for ROUGE is "alphanumeric".
    #[serde(default)]
    tokenize: Tokenize,
}

impl<const N: usize> Component for RougeN<N> {
    const NAME: &'static str = ["rouge_1", "rouge_2"][N - 1];
    const SOURCE: &'static str = RougeL::SOURCE;
}

impl<const N: usize> Metric for RougeN<N> {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        TEXT
    }

    fn signature(&self, texts: &[Generated]) -> Option<String> {
        Some(signature(self.tokenize, texts))
    }

    fn text_statistics(&self, texts: &[Generated]) -> Option<Statistics> {
        Some(mean_f1(texts, self.tokenize, |ours, theirs| overlap(ours, theirs, N)))
    }
}

/// ROUGE-L: the mean F1 of each text's longest common subsequence with its best reference. Case is ignored.
#[derive(Deserialize, JsonSchema)]
pub struct RougeL {
    /// How texts are split into tokens. The usual tokenizer for ROUGE is "alphanumeric".
    #[serde(default)]
    tokenize: Tokenize,
}

impl Component for RougeL {
    const NAME: &'static str = "rouge_l";
    const SOURCE: &'static str = "Lin 2004, ROUGE: A Package for Automatic Evaluation of Summaries";
}

fn longest_common(ours: &[String], theirs: &[String]) -> usize {
    let mut lengths = vec![0; theirs.len() + 1];
    for token in ours {
        let mut diagonal = 0;
        for (place, other) in theirs.iter().enumerate() {
            let length = if token == other { diagonal + 1 } else { lengths[place].max(lengths[place + 1]) };
            diagonal = std::mem::replace(&mut lengths[place + 1], length);
        }
    }
    lengths[theirs.len()]
}

impl Metric for RougeL {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        TEXT
    }

    fn signature(&self, texts: &[Generated]) -> Option<String> {
        Some(signature(self.tokenize, texts))
    }

    fn text_statistics(&self, texts: &[Generated]) -> Option<Statistics> {
        Some(mean_f1(texts, self.tokenize, |ours, theirs| {
            [ours.len(), theirs.len(), longest_common(ours, theirs)]
        }))
    }
}
