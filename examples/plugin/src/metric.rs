use clinlab::{
    Component, Metric, Need, Predictions, Statistics, Target,
    schemars::{self, JsonSchema},
    serde::Deserialize,
};

/// The share of labels that are decided wrongly. Lower is better.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "clinlab::serde")]
pub struct HammingLoss {}

impl Component for HammingLoss {
    const NAME: &'static str = "hamming_loss";
}

impl Metric for HammingLoss {
    fn name(&self) -> String {
        Self::NAME.into()
    }

    fn targets(&self) -> &'static [Target] {
        &[Target::Multilabel]
    }

    fn need(&self) -> Need {
        Need::Decisions
    }

    fn higher_is_better(&self) -> bool {
        false
    }

    fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
        let labels = predictions.all_labels() as f64;
        let each = predictions.truth.iter().zip(&predictions.decisions).map(|(truth, decided)| {
            let hits = decided.iter().filter(|label| truth.contains(label)).count();
            Some((truth.len() + decided.len() - 2 * hits) as f64 / labels)
        });
        Some(Statistics::mean(each))
    }
}
