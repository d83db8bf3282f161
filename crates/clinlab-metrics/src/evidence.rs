//! Metrics of labels with their evidence, as CodiEsp's explainability track scores them.

use std::ops::Range;

use clinlab_spec::{Catalog, Component, register};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Formula, Metric, Need, Predictions, Statistics, Target};

/// How many characters a predicted span may have on each side of a true one.
const SLACK: usize = 10;

/// Whether the `predicted` span counts as the `true_span`: it holds that, and little more.
pub fn is_evidence_for(predicted: &Range<usize>, true_span: &Range<usize>) -> bool {
    let slacks = [true_span.start.checked_sub(predicted.start), predicted.end.checked_sub(true_span.end)];
    slacks.into_iter().all(|slack| slack.is_some_and(|slack| slack <= SLACK))
}

/// Declares a metric by the count that its hits are divided by, given the numbers of predicted and of true labels.
macro_rules! evidence_metric {
    ($(#[$doc:meta])* $type:ident = $name:literal, $among:expr) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        struct $type {}

        impl Component for $type {
            const NAME: &'static str = $name;
            const SOURCE: &'static str = "Miranda-Escalada et al. 2020, CodiEsp track of CLEF eHealth";
        }

        impl Metric for $type {
            fn name(&self) -> String {
                $name.into()
            }

            fn targets(&self) -> &'static [Target] {
                &[Target::Multilabel]
            }

            fn need(&self) -> Need {
                Need::Decisions
            }

            fn reads_evidence(&self) -> bool {
                true
            }

            fn statistics(&self, predictions: &Predictions) -> Option<Statistics> {
                hits(predictions, $among)
            }
        }
    };
}

fn hits(predictions: &Predictions, among: fn(f64, f64) -> f64) -> Option<Statistics> {
    let rows = predictions.evidence.as_ref()?.iter().zip(&predictions.decisions).zip(&predictions.truth);
    let row = |((supported, decided), truth): ((&Vec<usize>, &[usize]), &Vec<usize>)| {
        let hits = supported.iter().filter(|label| decided.contains(label) && truth.contains(label)).count();
        [hits as f64, among(decided.len() as f64, truth.len() as f64)]
    };
    Some(Statistics::new(Formula::Share, rows.map(row)))
}

evidence_metric! {
    /// Micro-F1 in which a label counts as correct only if its evidence is correct. One of the label's predicted
    /// evidence spans must contain a true span, with at most 10 extra characters on each side. The metric is undefined
    /// for a model that gives no evidence, and for notes with no spans.
    EvidenceF1 = "evidence_f1", f64::midpoint
}

evidence_metric! {
    /// The fraction of the predicted labels that are correct and have correct evidence, as `evidence_f1` defines it.
    EvidencePrecision = "evidence_precision", |predicted, _| predicted
}

evidence_metric! {
    /// The fraction of the true labels that are predicted with correct evidence, as `evidence_f1` defines it.
    EvidenceRecall = "evidence_recall", |_, actual| actual
}

pub fn register(catalog: &mut Catalog) {
    register!(catalog, dyn Metric: EvidenceF1, EvidencePrecision, EvidenceRecall);
}
