//! A stored classifier at work.

use std::{path::Path, sync::Arc};

use clinlab_data::Example;
use clinlab_metrics::{Histogram, Predictions, Target, confusion_by_threshold};
use clinlab_runs::{CountedWarning, Observer, Report};
use clinlab_spec::Result;

use super::{
    breakdown::Breakdown,
    classifier::{Classifier, score_notes},
    evaluator::Evaluator,
    labels::{LabelsAndThresholds, warn_of_unlabelled},
    rows::{ClassificationPrediction, Scored},
};
use crate::{
    Detail, Evaluation, Explanation, Exported, Language, Predicted, Predictor,
    documents::{Featurizer, not_finite},
    eval::Unseen,
    export::not_a_transformer,
};

pub struct ClassificationPredictor {
    pub featurizer: Featurizer,
    pub classifier: Box<dyn Classifier>,
    pub decisions: LabelsAndThresholds,
    pub evaluator: Arc<Evaluator>,
}

/// A model predicts nearly every label if it predicts this share of them, and this multiple of what training notes have.
const NEARLY_ALL: f64 = 0.75;
const FAR_MORE: f64 = 1.5;
/// Fewer notes than this may well be nearly all positive.
const FEWEST_BINARY_NOTES: usize = 10;

impl ClassificationPredictor {
    fn warn_of_too_many_labels(&self, set: Option<&str>, predictions: &Predictions, observer: &dyn Observer) {
        let (notes, labels, training) =
            (predictions.decisions.len(), predictions.labels, &self.decisions.set);
        let predicted: usize = predictions.decisions.iter().map(Vec::len).sum();
        let mean = predicted as f64 / notes.max(1) as f64;
        let usual = training.counts.iter().sum::<usize>() as f64 / training.examples as f64;
        if mean < NEARLY_ALL * labels as f64 || mean < FAR_MORE * usual {
            return;
        }
        match predictions.target {
            Target::Multilabel if labels > 1 => {
                let numbers = [mean.round() as usize, labels, usual.round() as usize];
                CountedWarning::NEARLY_EVERY_LABEL.warn(&numbers, set, None, observer);
            }
            Target::Binary if notes >= FEWEST_BINARY_NOTES => {
                let numbers = [predicted, notes, (100.0 * usual).round() as usize];
                CountedWarning::NEARLY_ALWAYS_YES.warn(&numbers, set, None, observer);
            }
            _ => {}
        }
    }

    /// Scores `examples`, with warnings that name their `set` if they have one.
    pub fn score<'a>(
        &'a self,
        set: Option<&str>,
        examples: &'a [Example],
        truth: Vec<Vec<usize>>,
        observer: &dyn Observer,
    ) -> Result<Scored<'a>> {
        let encoded = self.featurizer.encode(examples, observer)?;
        encoded.warn_of_unread_text(set, observer);
        let (labels, scores) = (
            &self.decisions.set.labels,
            score_notes(&*self.classifier, &encoded, self.evaluator.target, observer)?,
        );
        if let Some(index) = scores.iter().position(|score| !score.is_finite()) {
            return Err(not_finite(&examples[index / labels.len()]));
        }
        let predictions = Predictions::new(self.evaluator.target, labels.len(), scores, truth)
            .decided(self.decisions.threshold);
        self.warn_of_too_many_labels(set, &predictions, observer);
        Ok(Scored { examples, labels, lengths: encoded.lengths(), predictions })
    }
}

impl Predictor for ClassificationPredictor {
    type Prediction = ClassificationPrediction;

    fn predict<'a>(
        &'a self,
        examples: &'a [Example],
        detail: Detail,
        observer: &dyn Observer,
    ) -> Result<Predicted<'a, Self::Prediction>> {
        let scored = self.score(None, examples, vec![Vec::new(); examples.len()], observer)?;
        Ok(Box::new((0..examples.len()).map(move |index| scored.prediction(index, detail))))
    }

    fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>> {
        let (LabelsAndThresholds { set, baseline_threshold, .. }, evaluator) =
            (&self.decisions, &*self.evaluator);
        let scored = self.score(Some(name), examples, self.evaluator.truth(set, examples)?, observer)?;
        let (all, excluding) = (&scored.predictions, evaluator.unseen == Unseen::Exclude);
        let warn = |warning: String| observer.report(Report::Warning(&format!("{name}: {warning}")));
        warn_of_unlabelled(examples, observer);
        if all.unseen() > 0 {
            let (unseen, total) = (all.unseen(), all.truth.iter().map(Vec::len).sum::<usize>());
            let fate = if excluding { "are left out" } else { "count as misses" };
            warn(format!("{unseen} of {total} true labels are unseen in training, and {fate}"));
        }
        if examples.len() > 1 && all.decisions.iter().all(|decided| *decided == all.decisions[0]) {
            warn("the predictions are constant: every note gets the same answer".into());
        }
        let known = excluding.then(|| all.without_unseen());
        let counted = known.as_ref().unwrap_or(all);
        let breakdown = Breakdown::new(set, examples);
        let parts = breakdown.parts(&evaluator.bands, &evaluator.levels);
        let (metrics, mut sample) = evaluator.report(counted, examples.len(), &parts, observer)?;
        sample.histogram = Some(Histogram::of(counted));
        let guess = self.evaluator.baseline(set, counted.truth.clone()).decided(*baseline_threshold);
        let baseline = evaluator.report(&guess, examples.len(), &parts, observer)?.0;
        let labels =
            if self.evaluator.target == Target::Binary { Vec::new() } else { breakdown.table(counted) };
        let curve = confusion_by_threshold(counted);
        let records = (0..examples.len()).map(move |index| scored.record(index, evaluator.detail));
        Ok(Evaluation { sample, baseline, labels, curve, ..Evaluation::new(metrics, examples, records) })
    }

    fn explain(&self, example: &Example, top: usize, observer: &dyn Observer) -> Result<Explanation> {
        self.explain_labels(example, top, observer)
    }

    fn language(&self) -> Option<Language<'_>> {
        let (network, weights) = self.classifier.network()?;
        Some(Language { backbone: &*network.backbone, weights, vocabulary: &*self.featurizer.vocabulary })
    }

    fn export(&self, folder: &Path) -> Result<Exported> {
        let ((network, weights), target) =
            (self.classifier.network().ok_or_else(not_a_transformer)?, self.evaluator.target);
        let mut exported =
            self.featurizer.export(network, weights, Some(self.decisions.set.outputs(target)), folder)?;
        if target != Target::Multiclass && !exported.lacks_head {
            let threshold = self.decisions.threshold;
            exported.differences.push(format!(
                "the model predicts a label from a score of {threshold}, and transformers has no threshold"
            ));
        }
        Ok(exported)
    }
}
