//! A stored classifier at work.

use std::{path::Path, rc::Rc, sync::Arc};

use clinlab_data::{Balancing, Example};
use clinlab_metrics::{Histogram, Predictions, RiskCurves, ScoreMatrix, Target, confusion_by_threshold};
use clinlab_runs::{CountedWarning, Observer, Report, Stored};
use clinlab_spec::Result;

use super::{
    breakdown::Breakdown,
    calibration::no_outcomes_to_calibrate,
    decisions::{Calibration, Decisions},
    evaluator::{Evaluator, View},
    labels::{LabelSet, warn_of_unlabelled},
    note_classifier::{NoteClassifier, NoteScores},
    rows::{ClassificationPrediction, Scored},
    scoring::judge_evidence,
};
use crate::{
    Calibrated, CalibrationSet, Detail, Evaluation, Explanation, Exported, Language, Phrase, Predicted,
    Predictor, eval::Unseen, unread::WithoutWarnings,
};

pub struct ClassificationPredictor {
    pub classifier: Box<dyn NoteClassifier>,
    pub decisions: Decisions,
    /// Why the threshold is not what `eval.threshold` asks for, if it is not.
    pub threshold_warning: Option<String>,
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
            (predictions.decisions.len(), self.decisions.set.labels.len(), &self.decisions.set);
        let predicted: usize = predictions.decisions.iter().map(<[usize]>::len).sum();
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

    /// The `scores` after the model's calibration, if it has one.
    pub fn calibrated(&self, scores: NoteScores) -> Result<NoteScores> {
        match &self.decisions.calibration {
            Some(Calibration { map, .. }) => scores.calibrated(map),
            None => Ok(scores),
        }
    }

    /// The scores that decisions are made from.
    fn scores(&self, set: Option<&str>, examples: &[Example], observer: &dyn Observer) -> Result<NoteScores> {
        if let Some(warning) =
            self.threshold_warning.as_ref().filter(|_| self.evaluator.target != Target::Multiclass)
        {
            observer.report(Report::Warning(warning));
        }
        self.calibrated(self.raw_scores(set, examples, observer)?)
    }

    /// The share that each class had before `balancing`.
    fn shares_before(&self, balancing: &Balancing) -> Result<Vec<f64>> {
        let (set, is_binary) = (&self.decisions.set, self.evaluator.target == Target::Binary);
        let (total, mut shares) =
            (balancing.class_counts.values().sum::<usize>() as f64, vec![0.0; set.labels.len().max(2)]);
        for (label, &count) in &balancing.class_counts {
            let example = Example::new(String::new(), String::new(), vec![label.clone()], Default::default());
            let truth = self.evaluator.truth(set, &[example])?.concat();
            if let Some(share) = (if is_binary { Some(truth.len()) } else { truth.first().copied() })
                .and_then(|class| shares.get_mut(class))
            {
                *share += count as f64 / total;
            }
        }
        Ok(shares)
    }

    /// Scores `examples` without calibration. Warnings name their `set` if they have one.
    pub fn raw_scores(
        &self,
        set: Option<&str>,
        examples: &[Example],
        observer: &dyn Observer,
    ) -> Result<NoteScores> {
        let scores = self.classifier.scores(set, examples, observer)?;
        scores.check_finite(examples).map(|()| scores)
    }

    /// Decides on the labels of `examples`, which are compared with the true ones if `has_truth`.
    pub fn decide<'a>(
        &'a self,
        examples: &'a [Example],
        mut scores: NoteScores,
        has_truth: bool,
    ) -> Result<Scored<'a>> {
        let (set, columns) = scores.take_columns(&self.decisions.set);
        let predictions = self.predictions(&set, columns, examples, has_truth.then_some(&scores))?;
        Ok(Scored { examples, set, lengths: scores.lengths, predictions, evidence: scores.evidence })
    }

    /// `judged` holds the evidence, if the predictions are to be compared with the truth.
    fn predictions(
        &self,
        set: &LabelSet,
        scores: ScoreMatrix,
        examples: &[Example],
        judged: Option<&NoteScores>,
    ) -> Result<Predictions> {
        let truth = if judged.is_some() {
            self.evaluator.truth(set, examples)?
        } else {
            vec![Vec::new(); examples.len()]
        };
        let mut predictions = Predictions::of_matrix(self.evaluator.target, scores, truth)
            .try_decided(self.decisions.threshold)?;
        if let Some(NoteScores { evidence, .. }) = judged.filter(|_| self.evaluator.reads_evidence()) {
            judge_evidence(&mut predictions, set, examples, evidence.as_deref());
        }
        Ok(predictions)
    }

    fn view<'a>(&self, predictions: &'a Predictions, set: &LabelSet, examples: &[Example]) -> View<'a> {
        View {
            predictions,
            parts: Breakdown::new(set, examples).parts(&self.evaluator.bands, &self.evaluator.levels),
        }
    }

    /// `own` are the predictions for the model's own labels, and `all` for those that it has proposed too.
    fn warn_of_predictions(&self, name: &str, own: &Predictions, all: &Predictions, observer: &dyn Observer) {
        let warn = |warning: String| observer.report(Report::Warning(&format!("{name}: {warning}")));
        if own.unseen() > 0 {
            let (unseen, total) = (own.unseen(), own.truth.iter().map(Vec::len).sum::<usize>());
            let fate = match self.evaluator.unseen {
                Unseen::Exclude => "are left out",
                Unseen::Miss if all.labels > own.labels => {
                    "count as misses unless the model predicts them from their titles"
                }
                Unseen::Miss => "count as misses",
            };
            warn(format!("{unseen} of {total} true labels are unseen in training, and {fate}"));
        }
        if all.decisions.len() > 1 && all.decisions.iter().all(|decided| *decided == all.decisions[0]) {
            warn("the predictions are constant: every note gets the same prediction".into());
        }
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
        let scored = self.decide(examples, self.scores(None, examples, observer)?, false)?;
        self.warn_of_too_many_labels(None, &scored.predictions, observer);
        Ok(Box::new((0..examples.len()).map(move |index| scored.prediction(index, detail, true))))
    }

    fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>> {
        let (Decisions { set, baseline_threshold, .. }, evaluator) = (&self.decisions, &*self.evaluator);
        let scores = self.scores(Some(name), examples, observer)?;
        let mut without_new = None;
        if scores.has_new_labels() {
            without_new =
                Some(self.predictions(set, scores.probabilities.clone(), examples, Some(&scores))?);
        }
        let scored = self.decide(examples, scores, true)?;
        let (all, own) = (&scored.predictions, without_new.as_ref().unwrap_or(&scored.predictions));
        self.warn_of_too_many_labels(Some(name), all, observer);
        warn_of_unlabelled(examples, observer);
        self.warn_of_predictions(name, own, all, observer);

        let known = (evaluator.unseen == Unseen::Exclude).then(|| own.without_unseen());
        let counted = self.view(known.as_ref().unwrap_or(own), set, examples);
        let extended =
            (without_new.is_some() && known.is_none()).then(|| self.view(all, &scored.set, examples));
        let (metrics, mut sample) =
            evaluator.report(&counted, extended.as_ref(), examples.len(), observer)?;
        sample.histogram = Some(Histogram::of(counted.predictions));
        sample.curves = RiskCurves::of(counted.predictions);
        let curve = confusion_by_threshold(counted.predictions);
        let labels = match &extended {
            _ if evaluator.target == Target::Binary => Vec::new(),
            Some(_) => Breakdown::new(&scored.set, examples).table(all, set),
            None => Breakdown::new(set, examples).table(counted.predictions, set),
        };
        let guess =
            evaluator.baseline(set, counted.predictions.truth.clone()).try_decided(*baseline_threshold)?;
        let baseline = evaluator.measure(&View { predictions: &guess, parts: counted.parts });

        let (scored, counted) = (Rc::new(scored), known.or(without_new));
        let shared = scored.clone();
        let measure_subset = Box::new(move |name: &str, members: &[u32]| {
            evaluator.measure_subset(
                name,
                counted.as_ref().unwrap_or(&shared.predictions),
                members,
                examples.len(),
            )
        });
        let outcomes = (evaluator.target == Target::Binary)
            .then(|| scored.predictions.pairs().map(|pair| pair.1).collect());
        let records = (0..examples.len()).map(move |index| scored.record(index, evaluator.detail));
        Ok(Evaluation {
            sample,
            baseline,
            labels,
            curve,
            measure_subset,
            outcomes,
            ..Evaluation::new(metrics, examples, records)
        })
    }

    fn calibrate(
        &mut self,
        CalibrationSet { examples, balancing }: CalibrationSet,
        observer: &dyn Observer,
    ) -> Result<Option<Calibrated>> {
        let (evaluator, set) = (self.evaluator.clone(), self.decisions.set.clone());
        self.decisions.calibration = None;
        if evaluator.calibration.is_some() || !self.decisions.has_operating_points() {
            let raw = self.raw_scores(None, examples, &WithoutWarnings(observer))?;
            if !self.decisions.has_operating_points() {
                self.decisions.operating_points =
                    Some(raw.clone().operating_points(&evaluator, &set, examples)?);
            }
            if let Some(config) = evaluator.calibration {
                let scores = Predictions::of_matrix(
                    evaluator.target,
                    raw.probabilities.clone(),
                    evaluator.truth(&set, examples)?,
                );
                let shares = balancing
                    .filter(|it| it.covers_validation)
                    .map(|it| self.shares_before(it))
                    .transpose()?;
                let map = config
                    .fit(&scores, shares, &set, self.decisions.was_balanced, observer)
                    .ok_or_else(no_outcomes_to_calibrate)?;
                let operating_points = raw.calibrated(&map)?.operating_points(&evaluator, &set, examples)?;
                self.decisions.calibration = Some(Calibration { map, operating_points });
            }
        }
        self.threshold_warning = self.decisions.choose_threshold(evaluator.threshold);
        Ok(Some(Calibrated { threshold: self.decisions.threshold, labels_file: self.decisions.to_json() }))
    }

    fn outcome(&self, example: &Example) -> Option<bool> {
        let is_binary = self.evaluator.target == Target::Binary;
        is_binary
            .then(|| self.decisions.set.is_positive(example, self.evaluator.positive_class.as_ref()).ok())
            .flatten()
    }

    fn explain(&self, example: &Example, top: usize, observer: &dyn Observer) -> Result<Explanation> {
        self.explain_labels(example, top, observer)
    }

    fn phrases(&self) -> Option<Vec<Phrase<'_>>> {
        self.classifier.phrases()
    }

    fn language(&self) -> Option<Language<'_>> {
        self.classifier.language()
    }

    fn export(&self, folder: &Path) -> Result<Exported> {
        let target = self.evaluator.target;
        let mut exported = self.classifier.export(self.decisions.set.outputs(target), folder)?;
        if target != Target::Multiclass && !exported.lacks_head {
            let threshold = self.decisions.threshold;
            exported.differences.push(format!(
                "the model predicts a label when its score is above {threshold}, but transformers applies no threshold"
            ));
        }
        if self.decisions.calibration.is_some() && !exported.lacks_head {
            exported.differences.push(
                "the model's scores are calibrated, but transformers gives the uncalibrated scores".into(),
            );
        }
        Ok(exported)
    }
}
