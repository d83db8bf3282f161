//! From notes to a pretrained encoder.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, Provenance};
use clinlab_kernels::Matrix;
use clinlab_models::{BackboneConfig, Encoder, Pretraining, Purpose};
use clinlab_nn::{Builder, Pass, Weights};
use clinlab_runs::{Cache, Digest, MonitoredMetric, Observer, Profile, Report, Scores, Silent, Size, Stored};
use clinlab_spec::{Error, Problem, Result, Spec};
use clinlab_text::{Tokenizer, Vocabulary};
use clinlab_train::{Objective, RunContext, StepExamples, TrainOutput, Trainer, Validation, Validator};
use serde::{Deserialize, Serialize};

use super::{
    LmDataset, OutputVocabulary, PretrainingMethod,
    predictor::PretrainingPredictor,
    totals::{LmTotals, loss},
};
use crate::{
    AnyPredictor, Language, Pipeline,
    language::{LoadedBackbone, fit_vocabulary, tokenizer_for},
};

const RECORD: &str = "pretraining.json";
const SELECTS_BY: &str = "loss";

/// `pretraining.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct PretrainingRecord {
    /// What the model's guesses are among, if that is not its vocabulary.
    pub words: Vec<String>,
    /// The scores of its first weights, by the digest of the notes that they are on.
    before: BTreeMap<String, Scores>,
}

impl Stored for PretrainingRecord {
    const FORMAT: u32 = 1;
}

fn digest(notes: &[Example]) -> String {
    Digest::of_texts(&Vec::from_iter(notes.iter().map(|note| note.text.as_str()))).to_string()
}

fn before(metric: &str) -> String {
    format!("{metric}_before")
}

impl PretrainingRecord {
    pub fn scores_before(&self, notes: &[Example]) -> impl Iterator<Item = (String, serde_json::Value)> {
        self.before
            .get(&digest(notes))
            .into_iter()
            .flatten()
            .map(|(metric, value)| (before(metric), value.clone()))
    }
}

pub struct PretrainingPipeline {
    pub(super) method: Box<dyn PretrainingMethod>,
    tokenizer: Box<dyn Tokenizer>,
    encoder: Box<dyn Encoder>,
    trainer: Trainer,
}

impl PretrainingPipeline {
    /// `method` is told what the encoder can be pretrained on.
    pub(super) fn assemble<M: PretrainingMethod + 'static>(
        spec: &mut Spec,
        method: impl FnOnce(Option<Pretraining>) -> Result<M, Problem>,
    ) -> Option<Box<dyn Pipeline>> {
        for key in ["tokenizer.max_tokens", "tokenizer.max_words"] {
            if spec.sets(key) {
                let help = "remove it; `task.length` is the length of a sequence";
                spec.report(Problem::new(key, "pretraining reads every note whole", help));
            }
        }
        let (trainer, encoder) = (Trainer::assemble(spec), spec.component::<dyn Encoder>()?);
        let method = method(encoder.backbone().map(BackboneConfig::pretraining));
        let method = Box::new(method.map_err(|problem| spec.report(problem)).ok()?);
        Some(Box::new(Self {
            tokenizer: tokenizer_for(spec, encoder.backbone())?,
            method,
            encoder,
            trainer: trainer?,
        }))
    }

    fn model(&self) -> &dyn BackboneConfig {
        self.encoder.backbone().expect("its method accepted it")
    }

    /// The notes to train on, and those that choose the epoch. The seed has no say, so that stages agree on them.
    fn divide<'a>(&self, corpus: &'a Corpus) -> Result<[Vec<&'a Example>; 2]> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for note in corpus
            .train
            .iter()
            .chain(&corpus.unlabelled)
            .filter(|note| note.text.contains(char::is_alphabetic))
        {
            groups
                .entry(Digest::of_parts([note.patient.as_ref().unwrap_or(&note.text)]).to_string())
                .or_default()
                .push(note);
        }
        if groups.len() < 2 {
            return Err(Error::input(
                "pretraining needs notes of two patients or more, of whom none is held out",
            )
            .help("give more training notes"));
        }
        let held = (self.method.reading().holdout_share * groups.len() as f64).ceil() as usize;
        // An unrelated passage needs another note to come from.
        let (held, groups) = (held.max(2).min(groups.len() / 2), Vec::from_iter(groups.into_values()));
        Ok([groups[held..].concat(), groups[..held].concat()])
    }

    fn words(
        &self,
        notes: &[&Example],
        vocabulary: &dyn Vocabulary,
        observer: &dyn Observer,
    ) -> Result<Vec<String>> {
        let parents = self
            .model()
            .weights()
            .map(|weights| PretrainingRecord::load_if_any(&weights.join(RECORD)))
            .transpose()?;
        match parents.flatten() {
            Some(record) => Ok(record.words),
            None => self.method.words(notes, vocabulary, observer),
        }
    }

    fn build(
        &self,
        OutputVocabulary { vocabulary, words }: OutputVocabulary,
        stored: Option<&Path>,
        builder: Builder,
    ) -> Result<LoadedBackbone> {
        let purpose = Purpose::Pretraining(self.method.pretraining(), words.len());
        let built = LoadedBackbone::new(self.model(), vocabulary, purpose, stored, builder)?;
        let (length, most) = (self.method.length(), built.backbone.max_length());
        if length > most {
            return Err(Error::input(format!(
                "`task.length` is {length}, and the encoder reads {most} tokens at once"
            ))
            .help("lower it"));
        }
        Ok(built)
    }

    /// Scores each note. If their `set` is named, this also warns of what is not read of them.
    pub(super) fn totals(
        &self,
        set: Option<&str>,
        notes: &[Example],
        model: Language,
        words: &[String],
        observer: &dyn Observer,
    ) -> Result<Vec<LmTotals>> {
        let notes: Vec<&Example> = notes.iter().collect();
        let dataset = self.method.dataset(
            &notes,
            OutputVocabulary { vocabulary: model.vocabulary, words },
            None,
            observer,
        )?;
        if let Some(set) = set {
            self.method.reading().warn_of_unread_text(set, &notes, &*dataset, observer);
        }
        LmTotals::by_note(&*dataset, notes.len(), model, observer)
    }
}

struct LmObjective<'a> {
    model: Language<'a>,
    training: Box<dyn LmDataset>,
}

impl Objective for LmObjective<'_> {
    fn lengths(&self) -> Vec<usize> {
        self.training.contents().into_iter().map(|(_, tokens)| tokens).collect()
    }

    fn loss(&self, pass: &Pass, examples: &[usize], step: &StepExamples) -> Matrix {
        let draw = step.seed(pass);
        let answers = step.all.iter().map(|&index| self.training.answers(index)).sum();
        let samples = Vec::from_iter(examples.iter().map(|&index| self.training.sample(index, draw)));
        loss(self.model.backbone.lm_logits(pass, &samples), &samples, [answers, step.all.len()])
    }
}

/// Scores the training notes that were held out to choose the epoch.
struct LmValidator<'a> {
    method: &'a dyn PretrainingMethod,
    model: Language<'a>,
    holdout: Box<dyn LmDataset>,
    notes: usize,
}

impl Validator for LmValidator<'_> {
    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation> {
        let totals = LmTotals::sum(&LmTotals::by_note(
            &*self.holdout,
            self.notes,
            Language { weights, ..self.model },
            observer,
        )?);
        let mut metrics = Scores::from_iter([(SELECTS_BY.into(), totals.loss().into())]);
        metrics.extend(totals.scores(&self.method.measures()));
        Ok(Validation {
            selection_score: -totals.loss(),
            loss: Some(totals.loss()),
            metrics,
            curve: Vec::new(),
        })
    }
}

impl Pipeline for PretrainingPipeline {
    fn profile(&self) -> Profile {
        let monitored_metric = |metric, higher_is_better| MonitoredMetric { metric, higher_is_better };
        let (after, earlier): (Vec<_>, Vec<_>) = (self.method.measures().into_iter())
            .map(|(name, higher, _)| {
                (monitored_metric(name.into(), higher), monitored_metric(before(name), higher))
            })
            .unzip();
        Profile {
            metrics: [after, earlier].concat(),
            selects_by: Some(monitored_metric(SELECTS_BY.into(), false)),
            uses_device: true,
        }
    }

    fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        self.tokenizer.fit(&*corpus.for_pretraining(), cache, &Silent).map(Some)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let corpus = &*corpus.for_pretraining();
        let ([notes, _], vocabulary) = (self.divide(corpus)?, self.tokenizer.fit(corpus, cache, &Silent)?);
        let outputs =
            OutputVocabulary { vocabulary: &*vocabulary, words: &self.words(&notes, &*vocabulary, &Silent)? };
        let samples = self.method.dataset(&notes, outputs, Some(0), &Silent)?.contents().len();
        Ok(self
            .trainer
            .size(&self.build(outputs, None, self.trainer.builder(None, device))?.weights, samples))
    }

    fn provenance(&self, corpus: &Corpus) -> Result<Option<Provenance>> {
        Ok(Some(Provenance::of_pretraining(&self.divide(&corpus.for_pretraining())?.concat())))
    }

    fn validate(&self, corpus: &Corpus, _: &[&[Example]]) -> Result<()> {
        self.divide(&corpus.for_pretraining()).map(drop)
    }

    fn train(&self, corpus: &Corpus, folder: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let (all, corpus) = (corpus.train.len() + corpus.unlabelled.len(), &*corpus.for_pretraining());
        let ([notes, held], observer) = (self.divide(corpus)?, context.observer);
        let vocabulary = fit_vocabulary(&*self.tokenizer, corpus, folder, context)?;
        let mut record = PretrainingRecord {
            words: self.words(&notes, &*vocabulary, observer)?,
            ..PretrainingRecord::default()
        };
        let outputs = OutputVocabulary { vocabulary: &*vocabulary, words: &record.words };
        let first = self.build(outputs, None, self.trainer.builder(Some(context.seed), context.device))?;
        let objective = LmObjective {
            model: first.with(&*vocabulary),
            training: self.method.dataset(&notes, outputs, Some(context.seed), observer)?,
        };
        let validator = LmValidator {
            method: &*self.method,
            model: objective.model,
            holdout: self.method.dataset(&held, outputs, None, observer)?,
            notes: held.len(),
        };
        let barred = all - notes.len() - held.len();
        let counts = [
            ("train_examples", notes.len()),
            ("holdout_examples", held.len()),
            ("train_sequences", objective.lengths().len()),
        ];
        let [train, holdout, sequences] = counts.map(|(_, count)| count);
        if sequences == 0 {
            return Err(Error::input("the tokenizer finds nothing in the training notes")
                .help("give notes with text"));
        }
        observer.report(Report::Note(&format!(
            "notes: {train} training in {sequences} sequences, {holdout} to choose the epoch, {barred} left out for \
             having no word, or a held-out patient or text"
        )));
        self.method.reading().warn_of_unread_text("train", &notes, &*objective.training, observer);

        let (weights, mut trained) =
            self.trainer.train(&objective, &validator, first.weights.clone(), context)?;
        first.backbone.save(&weights, folder)?;
        for notes in [&corpus.valid, &corpus.test] {
            let totals =
                LmTotals::sum(&self.totals(None, notes, objective.model, &record.words, observer)?);
            record.before.insert(digest(notes), totals.scores(&self.method.measures()));
        }
        record.save(&folder.join(RECORD))?;

        trained.count(counts);
        Ok(trained)
    }

    fn open(self: Arc<Self>, folder: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        let (record, vocabulary) =
            (PretrainingRecord::load(&folder.join(RECORD))?, self.tokenizer.load(folder)?);
        let built = self.build(
            OutputVocabulary { vocabulary: &*vocabulary, words: &record.words },
            Some(folder),
            Builder::new(0, device),
        )?;
        Ok(Box::new(PretrainingPredictor { task: self, record, vocabulary, built }))
    }
}
