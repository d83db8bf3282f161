//! Corpus BLEU, as sacreBLEU computes it.

use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Generated, TEXT, ngrams::counts, tokenize::Tokenize};
use crate::{Formula, Metric, Statistics, Target};

/// Corpus BLEU, with sacreBLEU's smoothing. The digit in the metric's name is the maximum n-gram length.
#[derive(Deserialize, JsonSchema)]
pub struct Bleu<const N: usize> {
    /// How texts are split into tokens. The usual tokenizer for BLEU is "13a".
    #[serde(default)]
    tokenize: Tokenize,
    /// Whether case is ignored.
    #[serde(default)]
    lowercase: bool,
}

impl<const N: usize> Component for Bleu<N> {
    const NAME: &'static str = ["bleu1", "bleu2", "bleu3", "bleu4"][N - 1];
    const SOURCE: &'static str = "Papineni et al. 2002, doi:10.3115/1073083.1073135";
}

impl<const N: usize> Metric for Bleu<N> {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        TEXT
    }

    fn signature(&self, texts: &[Generated]) -> Option<String> {
        let case = if self.lowercase { "lower" } else { "mixed" };
        Some(format!("tokenize:{}|case:{case}", self.tokenize.settled(Tokenize::Mteval, texts).name()))
    }

    fn text_statistics(&self, texts: &[Generated]) -> Option<Statistics> {
        let tokenize = self.tokenize.settled(Tokenize::Mteval, texts);
        let row = |text: &Generated| {
            let split = |text: &&str| tokenize.split(text, self.lowercase);
            let (ours, theirs) =
                (split(&text.prediction), text.references.iter().map(split).collect::<Vec<_>>());
            let mut row = vec![
                theirs.iter().map(Vec::len).min_by_key(|&length| (length.abs_diff(ours.len()), length))?,
            ];
            for order in 1..=N {
                let allowed: Vec<_> = theirs.iter().map(|reference| counts(reference, order)).collect();
                let clipped = |(gram, count): (&[String], usize)| {
                    count.min(allowed.iter().filter_map(|it| it.get(gram).copied()).max().unwrap_or(0))
                };
                row.extend([counts(&ours, order).into_iter().map(clipped).sum(), ours.windows(order).len()]);
            }
            Some(row.into_iter().map(|count| count as f64))
        };
        Some(Statistics::new(Formula::Bleu(N), texts.iter().map(row).collect::<Option<Vec<_>>>()?))
    }
}

/// BLEU-4 as the WebNLG challenge of 2017 computes it. Texts are lower-cased, split at every character that is not part
/// of a word, and compared with the first three references.
#[derive(Deserialize, JsonSchema)]
pub struct WebnlgBleu {}

impl Component for WebnlgBleu {
    const NAME: &'static str = "webnlg_bleu";
    const SOURCE: &'static str = "Ribeiro et al. 2021, arXiv:2007.08426";
}

impl Metric for WebnlgBleu {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        TEXT
    }

    fn text_statistics(&self, texts: &[Generated]) -> Option<Statistics> {
        // multi-bleu.perl reads three files, where a missing reference is an empty line that may be the closest in length.
        let with_three = texts.iter().map(|text| Generated {
            references: text.references.iter().copied().chain([""; 2]).take(3).collect(),
            ..text.clone()
        });
        Bleu::<4> { tokenize: Tokenize::Webnlg, lowercase: true }.text_statistics(&Vec::from_iter(with_three))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bleu<const N: usize>() -> f64 {
        let text =
            Generated { prediction: "a b c d", references: vec!["a b x d e f"], ..Generated::default() };
        (Bleu::<N> { tokenize: Tokenize::Auto, lowercase: false }.measure_texts(&[text]).unwrap() * 1e4)
            .round()
    }

    #[test]
    fn a_short_text_is_penalised_and_an_order_with_no_match_is_smoothed() {
        assert_eq!([bleu::<1>(), bleu::<2>(), bleu::<3>()], [4549.0, 3033.0, 2407.0]);
    }
}
