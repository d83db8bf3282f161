//! From examples to a stored classifier.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, LabelTitles};
use clinlab_metrics::{OperatingPoints, Target, tune_threshold};
use clinlab_runs::{Cache, Profile, Size, Stored};
use clinlab_spec::{Error, Result, Spec};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use super::{
    Learner,
    calibration::no_outcomes_to_calibrate,
    decisions::{Decisions, UNTUNED_THRESHOLD},
    ensemble::Ensemble,
    evaluator::Evaluator,
    labels::{LabelSet, PositiveClass, label_titles, warn_of_unlabelled},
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
        let has_epochs = estimator.as_ref().is_some_and(|it| it.requirements().selects_by.is_some());
        let evaluator = Evaluator::assemble(spec, target, positive_class, has_epochs);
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

    /// What each threshold gives on the validation split, for the model that was saved in the folder `model`.
    fn operating_points(
        &self,
        set: &LabelSet,
        valid: &[Example],
        model: &Path,
        context: &RunContext,
    ) -> Result<OperatingPoints> {
        let classifier = self.estimator.open(model, set, context.device)?;
        // What there is to say about the validation split is said when the finished model scores it.
        let scores = classifier.scores(None, valid, &WithoutWarnings(context.observer))?;
        scores.operating_points(&self.evaluator, set, valid)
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

    fn reads_features(&self) -> bool {
        !self.estimator.requirements().reads_only_text
    }

    fn uses_seed(&self) -> bool {
        !self.estimator.requirements().is_deterministic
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
        // A note has about 250 bytes of predictions and statistics and 20 for each score, and a label's line 170 in each of two sets.
        size.kept += (340 * labels + (corpus.valid.len() + corpus.test.len()) * (250 + 20 * scores)) as u64;
        // An operating point takes about 35.
        size.kept += 35 * (corpus.valid.len() * labels).min(1000) as u64;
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
        let positives = truth.iter().flatten().filter(|&&label| label < set.labels.len()).count();
        if self.evaluator.calibration.is_some()
            && (positives == 0 || positives == truth.len() * set.labels.len())
        {
            return Err(no_outcomes_to_calibrate());
        }
        // A few notes nearly always show that a metric is defined, and all of them may take long.
        let Some(metric) = requirements.selects_by else { return Ok(()) };
        for notes in [truth.len().min(64), truth.len()] {
            let guess = self.evaluator.baseline(&set, truth[..notes].into()).try_decided(0.0)?;
            if metric.measure(&guess).is_some() {
                return Ok(());
            }
        }
        Err(Error::input(format!(
            "`{}` is undefined on the validation split, so it cannot select the best epoch",
            metric.name()
        ))
        .help("give the validation split both positive and negative notes, or set `train.select_by`"))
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

        let operating_points = Some(self.operating_points(&set, &corpus.valid, model, context)?);
        let guess = self.evaluator.baseline(&set, self.evaluator.truth(&set, &corpus.valid)?);
        let decisions = Decisions {
            threshold: UNTUNED_THRESHOLD,
            baseline_threshold: tune_threshold(&guess).unwrap_or(UNTUNED_THRESHOLD),
            set,
            was_balanced: corpus.balancing.is_some(),
            operating_points,
            calibration: None,
        };
        decisions.save(&model.join(Decisions::FILE)).map(|()| trained)
    }

    fn keep_choices(&self, first: &Path, refitted: &Path) -> Result<()> {
        Decisions { set: Decisions::open(refitted)?.set, ..Decisions::open(first)? }
            .save(&refitted.join(Decisions::FILE))
    }

    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        let mut decisions = Decisions::open(model)?;
        let classifier = self.estimator.open(model, &decisions.set, device)?;
        let threshold_warning = decisions.choose_threshold(self.evaluator.threshold);
        Ok(Box::new(ClassificationPredictor {
            classifier,
            decisions,
            threshold_warning,
            evaluator: self.evaluator.clone(),
        }))
    }
}
