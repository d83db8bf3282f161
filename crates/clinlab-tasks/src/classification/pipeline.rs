//! From examples to a stored classifier.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{CodeTree, Corpus, Example, LabelTitles};
use clinlab_metrics::{Metric, Target, tune_threshold};
use clinlab_models::EmbeddingContext;
use clinlab_runs::{Cache, Profile, Report, Silent, Size, Stored};
use clinlab_spec::{Error, Result, Spec};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use super::{
    Learner,
    evaluator::{Evaluator, UNTUNED_THRESHOLD},
    labels::{LabelSet, LabelsAndThresholds, PositiveClass, warn_of_unlabelled},
    learner::{Classes, Estimator, TrainingData},
    predictor::ClassificationPredictor,
    validation::ValidationSet,
};
use crate::{AnyPredictor, Detail, Pipeline, documents::FeaturizerConfig, eval::monitored_metric};

pub struct ClassificationPipeline {
    featurizer: FeaturizerConfig,
    learner: Box<dyn Estimator>,
    evaluator: Arc<Evaluator>,
}

impl ClassificationPipeline {
    pub fn assemble(
        spec: &mut Spec,
        target: Target,
        positive_class: Option<PositiveClass>,
    ) -> Option<Box<dyn Pipeline>> {
        let learner =
            spec.component_or::<dyn Learner>("gradient").and_then(|learner| learner.assemble(spec, target));
        let evaluator = Evaluator::assemble(spec, target, positive_class);
        let Some(learner) = learner else {
            FeaturizerConfig::report_mistakes(spec);
            return None;
        };
        let featurizer = FeaturizerConfig::assemble(spec, learner.backbone(), learner.outline())?;
        Some(Box::new(Self { featurizer, learner, evaluator: Arc::new(evaluator?) }))
    }

    fn labels(&self, corpus: &Corpus) -> Result<LabelSet> {
        let set = LabelSet::learn(corpus, self.evaluator.target, self.evaluator.positive_class.as_ref())?;
        if self.learner.needs_hierarchy() {
            set.require_code_system("this model")?;
        }
        if !self.evaluator.levels.is_empty() {
            set.require_code_system("`eval.levels`")?;
        }
        Ok(set)
    }

    fn classes<'a>(
        &self,
        set: &'a LabelSet,
        label_titles: &'a LabelTitles,
        vocabulary: &'a dyn Vocabulary,
    ) -> Classes<'a> {
        Classes {
            target: self.evaluator.target,
            labels: &set.labels,
            code_system: set.code_system(),
            counts: &set.counts,
            label_titles,
            vocabulary,
        }
    }
}

fn label_titles(corpus: &Corpus, set: &LabelSet) -> LabelTitles {
    corpus.books.label_titles(&CodeTree::of(&set.labels, set.code_system()).names, set.code_system())
}

impl Pipeline for ClassificationPipeline {
    fn profile(&self) -> Profile {
        let selects_by = self.learner.selects_by().map(monitored_metric);
        Profile {
            metrics: self.evaluator.monitored_metrics(),
            selects_by,
            uses_device: self.learner.uses_device(),
        }
    }

    fn reads_titles(&self) -> bool {
        self.learner.reads_titles()
    }

    fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        self.featurizer.vocabulary(corpus, cache).map(Some)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let set = self.labels(corpus)?;
        let vocabulary = self.featurizer.vocabulary(corpus, cache)?;
        let labels = &set.labels;
        let embedding_context = EmbeddingContext::new(corpus, &*vocabulary, cache, &Silent, 0);
        let mut size = self.learner.size(
            embedding_context,
            self.classes(&set, &label_titles(corpus, &set), &*vocabulary),
            device,
        )?;
        let scores =
            if let Detail::Top(top) = self.evaluator.detail { top.min(labels.len()) } else { labels.len() };
        let words: usize = vocabulary.tokens().iter().map(|token| token.len() + 9).sum();
        // A note has about 200 bytes of predictions and statistics and 20 for each score, and a label's line 170 in each of two sets.
        size.kept += (words
            + 340 * labels.len()
            + (corpus.valid.len() + corpus.test.len()) * (200 + 20 * scores)) as u64;
        Ok(size)
    }

    fn validate(&self, corpus: &Corpus, further: &[&[Example]]) -> Result<()> {
        let set = self.labels(corpus)?;
        self.learner.weighting().check(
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
        match self.learner.selects_by().filter(|&metric| !is_defined(metric)) {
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
        let featurizer = self.featurizer.fit(corpus, model, context)?;
        let vocabulary = &*featurizer.vocabulary;
        let labels = set.labels.len();
        let [train, valid, tokens] = featurizer.counts(corpus).map(|(_, count)| count);
        let sizes =
            format!("notes: {train} training, {valid} validation; labels: {labels}; vocabulary: {tokens}");
        context.observer.report(Report::Note(&sizes));

        warn_of_unlabelled(&corpus.train, context.observer);
        let train = featurizer.encode_training(&corpus.train, context.cache, context.observer)?;
        // What there is to say about the validation split is said when the finished model scores it.
        let validation = ValidationSet {
            notes: featurizer.encode(&corpus.valid, context.observer)?,
            truth: self.evaluator.truth(&set, &corpus.valid)?,
            target: self.evaluator.target,
            labels,
            evaluator: &self.evaluator,
        };
        let label_titles = label_titles(corpus, &set);
        if self.reads_titles() {
            label_titles.save(&model.join(LabelTitles::FILE))?;
        }
        let classes = self.classes(&set, &label_titles, vocabulary);
        let (documents, truth) = train.with_truth(self.evaluator.truth(&set, &corpus.train)?);
        let outputs = set.outputs(self.evaluator.target);
        let data = TrainingData {
            classes,
            outputs,
            corpus,
            documents: &documents,
            truth: &truth,
            validation: &validation,
        };
        let mut trained = self.learner.fit(&data, model, context)?;
        trained.count([("train_sequences", documents.len()), ("labels", labels)]);

        let classifier = self.learner.open(model, classes, context.device)?;
        let threshold = self.evaluator.threshold(&validation.predictions(&*classifier, context.observer)?);
        if threshold.is_none() && self.evaluator.target != Target::Multiclass {
            context.observer.report(Report::Warning(&format!(
                "the validation split has no true label that the model scores, so the threshold is {UNTUNED_THRESHOLD}"
            )));
        }
        let threshold = threshold.unwrap_or(UNTUNED_THRESHOLD);
        let baseline_threshold =
            tune_threshold(&self.evaluator.baseline(&set, validation.truth)).unwrap_or(UNTUNED_THRESHOLD);
        LabelsAndThresholds { threshold, baseline_threshold, set }
            .save(&model.join(LabelsAndThresholds::FILE))?;
        trained.count(featurizer.counts(corpus));
        Ok(trained)
    }

    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        let decisions = LabelsAndThresholds::load(&model.join(LabelsAndThresholds::FILE))?;
        let featurizer = self.featurizer.open(model)?;
        let LabelSet { labels, counts, .. } = &decisions.set;
        if labels.is_empty() || labels.len() != counts.len() || !labels.is_sorted() {
            let message = format!(
                "{} is damaged: its labels have been changed",
                model.join(LabelsAndThresholds::FILE).display()
            );
            return Err(Error::input(message).help("restore it from a copy"));
        }

        let mut label_titles = LabelTitles::default();
        if self.reads_titles() {
            label_titles = LabelTitles::load(&model.join(LabelTitles::FILE))?;
        }
        let classifier = self.learner.open(
            model,
            self.classes(&decisions.set, &label_titles, &*featurizer.vocabulary),
            device,
        )?;
        let evaluator = self.evaluator.clone();
        Ok(Box::new(ClassificationPredictor { featurizer, classifier, decisions, evaluator }))
    }
}
