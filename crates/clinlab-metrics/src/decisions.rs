//! Metrics of which labels were predicted. As in scikit-learn, 0/0 is 0.

use crate::{
    ANY, BINARY, Formula, MANY_LABELS, Predictions, Statistics, Target, formulas::ConfusionCounts, metric,
};

/// With more predicted labels than this in all, a macro-F1 keeps no statistics, which would hold every one.
const MOST_KEPT_DECISIONS: usize = 1 << 23;

fn by_label(predictions: &Predictions, formula: fn(usize) -> Formula) -> Option<Statistics> {
    if predictions.decisions.iter().map(<[usize]>::len).sum::<usize>() > MOST_KEPT_DECISIONS {
        return None;
    }
    let rows = predictions.truth.iter().zip(&predictions.decisions).map(|(truth, decided)| {
        let trues = truth.iter().map(|label| 3 * label + usize::from(decided.binary_search(label).is_err()));
        let extra =
            decided.iter().filter(|label| truth.binary_search(label).is_err()).map(|label| 3 * label + 2);
        trues.chain(extra).map(|cell| cell as f64)
    });
    Some(Statistics::new(formula(predictions.all_labels()), rows))
}

/// The hits over a count that `among` makes from the numbers of predicted and of true labels.
fn hits(predictions: &Predictions, among: fn(f64, f64) -> f64) -> Option<Statistics> {
    let rows = predictions.truth.iter().zip(&predictions.decisions).map(|(truth, decided)| {
        let hits = truth.iter().filter(|label| decided.binary_search(label).is_ok()).count();
        [hits as f64, among(decided.len() as f64, truth.len() as f64)]
    });
    Some(Statistics::new(Formula::Share, rows))
}

fn exactly_right(predictions: &Predictions) -> Option<Statistics> {
    let pairs = predictions.truth.iter().zip(&predictions.decisions);
    Some(Statistics::mean(pairs.map(|(truth, decided)| Some(f64::from(truth == decided)))))
}

metric! {
    /// F1 over all (example, label) pairs.
    MicroF1 = "micro_f1", MANY_LABELS, Decisions, statistics = |predictions| hits(predictions, f64::midpoint)
}

metric! {
    /// The mean F1 of the labels that have a positive example in the evaluated set (Edin et al. 2023).
    MacroF1 = "macro_f1", MANY_LABELS, Decisions,
    statistics = |predictions| by_label(predictions, Formula::MacroF1),
    measure = |predictions| ConfusionCounts::from(predictions.confusion_by_label()).macro_f1()
}

metric! {
    /// The harmonic mean of macro precision and macro recall over all labels, as CAML and LAAT
    /// report it. A label that is absent from the evaluated set counts as 0.
    MacroF1Caml = "macro_f1_caml", MANY_LABELS, AllScores,
    statistics = |predictions| by_label(predictions, Formula::MacroF1Caml),
    measure = |predictions| ConfusionCounts::from(predictions.confusion_by_label()).macro_f1_caml()
}

metric! {
    /// The fraction of examples whose predicted labels are exactly the true labels.
    ExactMatch = "exact_match", ANY, Decisions, statistics = exactly_right
}

metric! {
    /// The fraction of examples that are classified correctly.
    Accuracy = "accuracy", &[Target::Binary, Target::Multiclass], Decisions, statistics = exactly_right
}

metric! {
    /// The F1 of the positive class.
    F1 = "f1", BINARY, Decisions, statistics = |predictions| hits(predictions, f64::midpoint)
}

metric! {
    /// The fraction of positive predictions that are correct, micro-averaged over labels.
    Precision = "precision", ANY, Decisions, statistics = |predictions| hits(predictions, |predicted, _| predicted)
}

metric! {
    /// The fraction of actual positives that are predicted positive, micro-averaged over labels.
    Recall = "recall", ANY, Decisions, statistics = |predictions| hits(predictions, |_, actual| actual)
}
