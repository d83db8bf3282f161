//! ROUGE-L, as rouge-score computes it.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Generated, TEXT, tokenize::Tokenize};
use crate::{Metric, Statistics, Target};

/// The mean F1 of each text's longest common subsequence with its best reference, ignoring case.
#[derive(Deserialize, JsonSchema)]
pub struct RougeL {
    /// How texts are split into tokens. The usual one is "alphanumeric".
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
        Some(format!("tokenize:{}|case:lower", self.tokenize.settled(Tokenize::Alphanumeric, texts).name()))
    }

    fn text_statistics(&self, texts: &[Generated]) -> Option<Statistics> {
        let tokenize = self.tokenize.settled(Tokenize::Alphanumeric, texts);
        Some(Statistics::mean(texts.iter().map(|text| {
            let ours = tokenize.split(text.prediction, true);
            let f1 = |theirs: Vec<String>| {
                2.0 * longest_common(&ours, &theirs) as f64 / (ours.len() + theirs.len()).max(1) as f64
            };
            Some(
                text.references
                    .iter()
                    .map(|reference| f1(tokenize.split(reference, true)))
                    .fold(0.0, f64::max),
            )
        })))
    }
}
