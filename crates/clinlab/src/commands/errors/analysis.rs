//! What a model gets wrong, from its predictions beside the truth.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_data::Example;
use clinlab_spec::{Error, Result};
use clinlab_tasks::Decisions;
use serde::Serialize;
use serde_json::{Map, Value};

/// A line of a run's `predictions/`.
pub type Record = Map<String, Value>;

/// One example that the model gets wrong.
#[derive(Serialize)]
pub struct Mistake {
    pub id: String,
    /// The true labels that were not predicted, or the true number.
    pub truth: Vec<String>,
    /// The predicted labels that are not true, or the predicted number.
    pub predicted: Vec<String>,
    /// What the mistakes are ordered by: the score of the wrong answer, the number of wrong labels, or the absolute error.
    pub severity: f64,
}

/// How often one label was predicted where another was true.
#[derive(Serialize)]
pub struct Confusion {
    pub truth: String,
    pub predicted: String,
    pub count: usize,
}

/// One label's own confusion matrix.
#[derive(Clone, Copy, Default, Serialize)]
pub struct LabelCounts {
    pub true_positives: usize,
    pub false_negatives: usize,
    pub false_positives: usize,
}

/// A model's errors on one set.
#[derive(Default, Serialize)]
pub struct Analysis {
    pub examples: usize,
    /// Where each example has one class: by the true class, the count of each predicted one.
    pub matrix: BTreeMap<String, BTreeMap<String, usize>>,
    /// In a multilabel task, for each label.
    pub labels: BTreeMap<String, LabelCounts>,
    /// From the commonest.
    pub confused: Vec<Confusion>,
    /// From the worst.
    pub mistakes: Vec<Mistake>,
}

fn texts(value: &Value) -> Option<Vec<String>> {
    value.as_array()?.iter().map(|item| Some(item.as_str()?.into())).collect()
}

impl Analysis {
    /// `decisions` are the model's, if it is a classifier.
    pub fn of(records: impl Iterator<Item = Record>, decisions: Option<&Decisions>) -> Result<Self> {
        let (mut analysis, mut confused) = (Self::default(), BTreeMap::<_, usize>::new());
        for record in records {
            let mistake = analysis.add(&record, decisions).ok_or_else(|| {
                Error::input("only a classifier's or a regressor's errors can be listed")
                    .help("`clinlab explain` shows a tagger's or a generator's output")
            })?;
            for truth in mistake.truth.iter().filter(|_| decisions.is_some()) {
                for predicted in &mistake.predicted {
                    *confused.entry((truth.clone(), predicted.clone())).or_default() += 1;
                }
            }
            analysis.examples += 1;
            analysis.mistakes.extend((mistake.truth != mistake.predicted).then_some(mistake));
        }
        analysis.confused = confused
            .into_iter()
            .map(|((truth, predicted), count)| Confusion { truth, predicted, count })
            .collect();
        analysis.confused.sort_by_key(|pair| std::cmp::Reverse(pair.count));
        analysis.mistakes.sort_by(|a, b| b.severity.total_cmp(&a.severity));
        Ok(analysis)
    }

    /// Those of `notes` that the model gets wrong, from the worst. The labels of each are the true ones that were missed.
    pub fn wrong_among(&self, notes: &[Example]) -> Vec<Example> {
        let by_id: BTreeMap<_, _> = notes.iter().map(|note| (note.id.as_str(), note)).collect();
        let wrong = |mistake: &Mistake| {
            let mut note = (*by_id.get(mistake.id.as_str())?).clone();
            note.labels.clone_from(&mistake.truth);
            Some(note)
        };
        self.mistakes.iter().filter_map(wrong).collect()
    }

    /// Counts one example. What it gives has no labels if the example is right.
    fn add(&mut self, record: &Record, decisions: Option<&Decisions>) -> Option<Mistake> {
        let (id, number) = (record.get("id")?.as_str()?.into(), |key: &str| record.get(key)?.as_f64());
        let Some(decisions) = decisions else {
            let (truth, value) = (number("label")?, number("value")?);
            return Some(Mistake {
                id,
                truth: vec![truth.to_string()],
                predicted: vec![format!("{value:.4}")],
                severity: (value - truth).abs(),
            });
        };
        let (truth, predicted, severity) = match record.get("predicted")? {
            Value::Array(_) => {
                let (truth, predicted) =
                    self.add_labels(texts(record.get("labels")?)?, texts(&record["predicted"])?, decisions);
                return Some(Mistake {
                    id,
                    severity: (truth.len() + predicted.len()) as f64,
                    truth,
                    predicted,
                });
            }
            Value::String(class) => {
                let truth = record.get("label")?.as_str()?;
                let truth =
                    if decisions.canonical(truth) == decisions.canonical(class) { class } else { truth };
                (truth, class.as_str(), record.get("scores")?.get(class)?.as_f64()?)
            }
            _ => {
                let name = |key: &str| Some(decisions.binary_names()[usize::from(number(key)? == 1.0)]);
                (name("label")?, name("predicted")?, (number("label")? - number("score")?).abs())
            }
        };
        self.matrix.entry(predicted.into()).or_default();
        *self.matrix.entry(truth.into()).or_default().entry(predicted.into()).or_default() += 1;
        let [truth, predicted] =
            [truth, predicted].map(|class| Vec::from_iter((truth != predicted).then(|| class.into())));
        Some(Mistake { id, truth, predicted, severity })
    }

    /// Gives the missed labels and the wrongly predicted ones.
    fn add_labels(
        &mut self,
        truth: Vec<String>,
        predicted: Vec<String>,
        decisions: &Decisions,
    ) -> (Vec<String>, Vec<String>) {
        let [true_codes, predicted_codes] = [&truth, &predicted]
            .map(|labels| labels.iter().map(|it| decisions.canonical(it)).collect::<BTreeSet<_>>());
        let missed: Vec<_> = truth
            .into_iter()
            .filter(|label| !predicted_codes.contains(&decisions.canonical(label)))
            .collect();
        let (hits, extra): (Vec<_>, Vec<_>) =
            predicted.into_iter().partition(|label| true_codes.contains(&decisions.canonical(label)));
        hits.into_iter().for_each(|label| self.labels.entry(label).or_default().true_positives += 1);
        missed.iter().for_each(|label| self.labels.entry(label.clone()).or_default().false_negatives += 1);
        extra.iter().for_each(|label| self.labels.entry(label.clone()).or_default().false_positives += 1);
        (missed, extra)
    }
}
