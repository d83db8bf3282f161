//! From examples to a stored classifier.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{CodeTree, Corpus, Example, LabelTitles};
use clinlab_metrics::{Metric, Predictions, Target, tune_threshold};
use clinlab_models::EmbeddingContext;
use clinlab_runs::{Cache, Observer, Profile, Report, Silent, Size, Stored};
use clinlab_spec::{Error, Result, Spec};
use clinlab_text::{Tokenizer, Vocabulary};
use clinlab_train::{RunContext, TrainOutput};
use serde::{Deserialize, Serialize};

use super::{
    Learner,
    evaluator::{Evaluator, UNTUNED_THRESHOLD},
    labels::{LabelSet, PositiveClass},
    learner::{Classes, Estimator, TrainingData},
    predictor::ClassificationPredictor,
    validation::ValidationSet,
};
use crate::{
    AnyPredictor, Chunks, Detail, Pipeline,
    documents::Featurizer,
    eval::monitored_metric,
    language::{fit_vocabulary, tokenizer_for},
};

const LABELS: &str = "labels.json";

/// `labels.json`.
#[derive(Serialize, Deserialize)]
pub struct Decisions {
    pub threshold: f64,
    /// The threshold of the guess by label frequency, which is always tuned.
    pub baseline_threshold: f64,
    #[serde(flatten)]
    pub set: LabelSet,
}

impl Stored for Decisions {
    const FORMAT: u32 = 1;
}

pub struct ClassificationPipeline {
    pub target: Target,
    positive_class: Option<PositiveClass>,
    chunks: Option<Chunks>,
    tokenizer: Box<dyn Tokenizer>,
    learner: Box<dyn Estimator>,
    pub evaluator: Evaluator,
}

/// Says how many notes have no label, since a blank cell may mean "not coded yet".
pub fn note_the_unlabelled(examples: &[Example], observer: &dyn Observer) {
    let mut blank = examples.iter().filter(|example| example.labels.is_empty());
    if let Some(first) = blank.next() {
        let (count, all, place) = (blank.count() + 1, examples.len(), &first.place);
        observer.report(Report::Warning(&format!(
            "no label is given for {count} of {all} notes, first at {place}; none counts as true for them"
        )));
    }
}

impl ClassificationPipeline {
    pub fn assemble(
        spec: &mut Spec,
        target: Target,
        positive_class: Option<PositiveClass>,
    ) -> Option<Box<dyn Pipeline>> {
        let chunks = spec.optional("chunks");
        let learner =
            spec.component_or::<dyn Learner>("gradient").and_then(|learner| learner.assemble(spec, target));
        let tokenizer = match &learner {
            Some(learner) => tokenizer_for(spec, learner.backbone()),
            // Which tokenizer is meant depends on the encoder, which may be what is wrong.
            None if spec.sets("encoder.weights") => None,
            None => spec.component_or("words"),
        };
        let evaluator = Evaluator::assemble(spec, target);
        Some(Box::new(Self {
            target,
            positive_class,
            chunks,
            tokenizer: tokenizer?,
            learner: learner?,
            evaluator: evaluator?,
        }))
    }

    pub fn featurizer<'a>(&'a self, vocabulary: &'a dyn Vocabulary) -> Featurizer<'a> {
        Featurizer { vocabulary, chunks: self.chunks.as_ref(), outline: self.learner.outline() }
    }

    pub fn truth(&self, set: &LabelSet, examples: &[Example]) -> Result<Vec<Vec<usize>>> {
        set.truth(examples, self.target, self.positive_class.as_ref())
    }

    /// The guess by label frequency, with no label decided on.
    pub fn baseline(&self, set: &LabelSet, truth: Vec<Vec<usize>>) -> Predictions {
        Predictions::new(self.target, set.labels.len(), set.frequencies(truth.len()), truth)
    }

    fn labels(&self, corpus: &Corpus) -> Result<LabelSet> {
        let set = LabelSet::learn(corpus, self.target, self.positive_class.as_ref())?;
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
            target: self.target,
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
        self.tokenizer.fit(corpus, cache, &Silent).map(Some)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let (set, vocabulary) = (self.labels(corpus)?, self.tokenizer.fit(corpus, cache, &Silent)?);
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
        self.learner.weighting().check(&set.labels, &set.counts, self.target == Target::Multiclass)?;
        further
            .iter()
            .chain([&&corpus.test[..]])
            .try_for_each(|examples| self.truth(&set, examples).map(drop))?;
        let truth = self.truth(&set, &corpus.valid)?;
        // A few notes nearly always show that a metric is defined, and all of them may take gigabytes.
        let is_defined = |metric: &dyn Metric| {
            let guess = |notes: usize| self.baseline(&set, truth[..notes].into()).decided(0.0);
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
        let (set, vocabulary) =
            (self.labels(corpus)?, fit_vocabulary(&*self.tokenizer, corpus, model, context)?);
        let counts = [
            ("train_examples", corpus.train.len()),
            ("valid_examples", corpus.valid.len()),
            ("labels", set.labels.len()),
            ("vocabulary", vocabulary.tokens().len()),
        ];
        let [train, valid, labels, tokens] = counts.map(|(_, count)| count);
        let sizes =
            format!("notes: {train} training, {valid} validation; labels: {labels}; vocabulary: {tokens}");
        context.observer.report(Report::Note(&sizes));

        note_the_unlabelled(&corpus.train, context.observer);
        let train =
            self.featurizer(&*vocabulary).encode_once(&corpus.train, context.cache, context.observer)?;
        train.warn_of_unread_text(Some("train"), context.observer);
        // What there is to say about the validation split is said when the finished model scores it.
        let validation = ValidationSet {
            notes: self.featurizer(&*vocabulary).encode(&corpus.valid, context.observer)?,
            truth: self.truth(&set, &corpus.valid)?,
            target: self.target,
            labels,
            evaluator: &self.evaluator,
        };
        let label_titles = label_titles(corpus, &set);
        self.reads_titles().then(|| label_titles.save(&model.join(LabelTitles::FILE))).transpose()?;
        let classes = self.classes(&set, &label_titles, &*vocabulary);
        let (documents, truth) = train.with_truth(self.truth(&set, &corpus.train)?);
        let data =
            TrainingData { classes, corpus, documents: &documents, truth: &truth, validation: &validation };
        let mut trained = self.learner.fit(&data, model, context)?;
        trained.count([("train_sequences", documents.len())]);

        let classifier = self.learner.open(model, classes, context.device)?;
        let threshold = self.evaluator.threshold(&validation.predictions(&*classifier, context.observer)?);
        if threshold.is_none() && self.target != Target::Multiclass {
            context.observer.report(Report::Warning(&format!(
                "the validation split has no true label that the model scores, so the threshold is {UNTUNED_THRESHOLD}"
            )));
        }
        let threshold = threshold.unwrap_or(UNTUNED_THRESHOLD);
        let baseline_threshold =
            tune_threshold(&self.baseline(&set, validation.truth)).unwrap_or(UNTUNED_THRESHOLD);
        Decisions { threshold, baseline_threshold, set }.save(&model.join(LABELS))?;
        trained.count(counts);
        Ok(trained)
    }

    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        let (decisions, vocabulary) = (Decisions::load(&model.join(LABELS))?, self.tokenizer.load(model)?);
        let LabelSet { labels, counts, .. } = &decisions.set;
        if labels.is_empty() || labels.len() != counts.len() || !labels.is_sorted() {
            let message =
                format!("{} is damaged: its labels have been changed", model.join(LABELS).display());
            return Err(Error::input(message).help("restore it from a copy"));
        }

        let label_titles = self
            .reads_titles()
            .then(|| LabelTitles::load(&model.join(LabelTitles::FILE)))
            .transpose()?
            .unwrap_or_default();
        let classifier =
            self.learner.open(model, self.classes(&decisions.set, &label_titles, &*vocabulary), device)?;
        Ok(Box::new(ClassificationPredictor { task: self, decisions, vocabulary, classifier }))
    }
}
