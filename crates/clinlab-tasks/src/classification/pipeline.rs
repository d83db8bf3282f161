//! From examples to a stored classifier.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, LabelTitles};
use clinlab_metrics::{Metric, Predictions, Target, tune_threshold};
use clinlab_runs::{Cache, Profile, Report, Size, Stored};
use clinlab_spec::{Error, Result, Spec};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use super::{
    Learner,
    ensemble::Ensemble,
    evaluator::{Evaluator, UNTUNED_THRESHOLD},
    labels::{LabelSet, LabelsAndThresholds, PositiveClass, label_titles, warn_of_unlabelled},
    note_classifier::{ClassificationData, NoteEstimator},
    predictor::ClassificationPredictor,
};
use crate::{
    AnyPredictor, Detail, Members, Pipeline, documents::FeaturizerConfig, eval::monitored_metric,
    unread::WithoutWarnings,
};

pub struct ClassificationPipeline {
    estimator: Box<dyn NoteEstimator>,
    evaluator: Arc<Evaluator>,
}

impl ClassificationPipeline {
    /// The pipeline of `[learner]`, or else of an ensemble of `members`.
    pub fn assemble(
        spec: &mut Spec,
        target: Target,
        positive_class: Option<PositiveClass>,
        members: Option<Arc<dyn Members>>,
    ) -> Option<Box<dyn Pipeline>> {
        let estimator = match members {
            Some(members) => Some(Box::new(Ensemble { members, target }) as Box<dyn NoteEstimator>),
            None => {
                let learner = spec.component_or::<dyn Learner>("gradient");
                if learner.is_none() {
                    FeaturizerConfig::report_mistakes(spec);
                }
                learner.and_then(|learner| learner.assemble(spec, target))
            }
        };
        let evaluator = Evaluator::assemble(spec, target, positive_class);
        Some(Box::new(Self { estimator: estimator?, evaluator: Arc::new(evaluator?) }))
    }

    fn labels(&self, corpus: &Corpus) -> Result<LabelSet> {
        let set = LabelSet::learn(corpus, self.evaluator.target, self.evaluator.positive_class.as_ref())?;
        if self.estimator.requirements().needs_hierarchy {
            set.require_code_system("this model")?;
        }
        if !self.evaluator.levels.is_empty() {
            set.require_code_system("`eval.levels`")?;
        }
        Ok(set)
    }

    /// Tunes the threshold of the model that was saved in the folder `model`.
    fn threshold(
        &self,
        set: &LabelSet,
        valid: &[Example],
        model: &Path,
        context: &RunContext,
    ) -> Result<f64> {
        let classifier = self.estimator.open(model, set, context.device)?;
        // What there is to say about the validation split is said when the finished model scores it.
        let (set, scores) =
            classifier.scores(None, valid, &WithoutWarnings(context.observer))?.take_columns(set);
        let predictions = Predictions::new(
            self.evaluator.target,
            set.labels.len(),
            scores,
            self.evaluator.truth(&set, valid)?,
        );
        let threshold = self.evaluator.threshold(&predictions);
        if threshold.is_none() && self.evaluator.target != Target::Multiclass {
            context.observer.report(Report::Warning(&format!(
                "the validation split has no true label that the model scores, so the threshold is {UNTUNED_THRESHOLD}"
            )));
        }
        Ok(threshold.unwrap_or(UNTUNED_THRESHOLD))
    }
}

impl Pipeline for ClassificationPipeline {
    fn profile(&self) -> Profile {
        let requirements = self.estimator.requirements();
        Profile {
            metrics: self.evaluator.monitored_metrics(),
            selects_by: requirements.selects_by.map(monitored_metric),
            uses_device: requirements.uses_device,
        }
    }

    fn reads_titles(&self) -> bool {
        self.estimator.requirements().reads_titles
    }

    fn reads_evidence(&self) -> bool {
        self.estimator.requirements().reads_evidence || self.evaluator.reads_evidence()
    }

    fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        self.estimator.vocabulary(corpus, cache)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let set = self.labels(corpus)?;
        let mut size = self.estimator.size(
            ClassificationData { corpus, set: &set, evaluator: &self.evaluator },
            cache,
            device,
        )?;
        let labels = set.labels.len();
        let scores = if let Detail::Top(top) = self.evaluator.detail { top.min(labels) } else { labels };
        // A note has about 200 bytes of predictions and statistics and 20 for each score, and a label's line 170 in each of two sets.
        size.kept += (340 * labels + (corpus.valid.len() + corpus.test.len()) * (200 + 20 * scores)) as u64;
        Ok(size)
    }

    fn validate(&self, corpus: &Corpus, further: &[&[Example]]) -> Result<()> {
        let (set, requirements) = (self.labels(corpus)?, self.estimator.requirements());
        requirements.weighting.check(
            &set.labels,
            &set.counts,
            self.evaluator.target == Target::Multiclass,
        )?;
        for examples in further.iter().chain([&&corpus.test[..]]) {
            self.evaluator.truth(&set, examples).map(drop)?;
        }
        let truth = self.evaluator.truth(&set, &corpus.valid)?;
        // A few notes nearly always show that a metric is defined, and all of them may take gigabytes.
        let is_defined = |metric: &dyn Metric| {
            let guess = |notes: usize| self.evaluator.baseline(&set, truth[..notes].into()).decided(0.0);
            [truth.len().min(64), truth.len()]
                .into_iter()
                .any(|notes| metric.measure(&guess(notes)).is_some())
        };
        match requirements.selects_by.filter(|&metric| !is_defined(metric)) {
            Some(metric) => Err(Error::input(format!(
                "`{}` is undefined on the validation split, so it cannot choose an epoch",
                metric.name()
            ))
            .help("give the split notes with and without each answer, or set `train.select_by`")),
            None => Ok(()),
        }
    }

    fn train(&self, corpus: &Corpus, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let set = self.labels(corpus)?;
        warn_of_unlabelled(&corpus.train, context.observer);
        if self.reads_titles() {
            label_titles(corpus, &set).save(&model.join(LabelTitles::FILE))?;
        }
        let mut trained = self.estimator.fit(
            ClassificationData { corpus, set: &set, evaluator: &self.evaluator },
            model,
            context,
        )?;
        trained.count([
            ("train_examples", corpus.train.len()),
            ("valid_examples", corpus.valid.len()),
            ("labels", set.labels.len()),
        ]);

        let threshold = self.threshold(&set, &corpus.valid, model, context)?;
        let guess = self.evaluator.baseline(&set, self.evaluator.truth(&set, &corpus.valid)?);
        let baseline_threshold = tune_threshold(&guess).unwrap_or(UNTUNED_THRESHOLD);
        LabelsAndThresholds { threshold, baseline_threshold, set }
            .save(&model.join(LabelsAndThresholds::FILE))?;
        Ok(trained)
    }

    fn keep_choices(&self, first: &Path, refitted: &Path) -> Result<()> {
        let path = refitted.join(LabelsAndThresholds::FILE);
        let set = LabelsAndThresholds::load(&path)?.set;
        LabelsAndThresholds { set, ..LabelsAndThresholds::load(&first.join(LabelsAndThresholds::FILE))? }
            .save(&path)
    }

    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        let decisions = LabelsAndThresholds::load(&model.join(LabelsAndThresholds::FILE))?;
        let LabelSet { labels, counts, .. } = &decisions.set;
        if labels.is_empty() || labels.len() != counts.len() || !labels.is_sorted() {
            let message = format!(
                "{} is damaged: its labels have been changed",
                model.join(LabelsAndThresholds::FILE).display()
            );
            return Err(Error::input(message).help("restore it from a copy"));
        }
        let classifier = self.estimator.open(model, &decisions.set, device)?;
        Ok(Box::new(ClassificationPredictor { classifier, decisions, evaluator: self.evaluator.clone() }))
    }
}
