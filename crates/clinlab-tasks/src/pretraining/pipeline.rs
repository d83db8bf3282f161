//! From notes to a pretrained encoder.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, Provenance};
use clinlab_kernels::Matrix;
use clinlab_nn::{Builder, Pass, Weights};
use clinlab_runs::{Cache, MonitoredMetric, Observer, Profile, Report, Scores, Silent, Size, Stored};
use clinlab_spec::{Error, Result};
use clinlab_text::Vocabulary;
use clinlab_train::{Objective, RunContext, StepExamples, TrainOutput, Validation, Validator};

use super::{
    LmDataset, OutputVocabulary, PretrainingMethod,
    components::PretrainingPipeline,
    predictor::PretrainingPredictor,
    record::{PretrainingRecord, RECORD, before, digest},
    totals::{LmTotals, loss},
};
use crate::{AnyPredictor, Language, Pipeline, language::fit_vocabulary};

const SELECTS_BY: &str = "loss";

struct LmObjective<'a> {
    model: Language<'a>,
    training: Box<dyn LmDataset>,
}

impl Objective for LmObjective<'_> {
    fn examples(&self) -> usize {
        self.training.samples()
    }

    fn length(&self, example: usize) -> usize {
        self.training.length(example)
    }

    fn loss(&self, pass: &Pass, examples: &[usize], step: &StepExamples) -> Matrix {
        let draw = Some(step.seed(pass));
        let answers = step.all.iter().map(|&index| self.training.answers(index)).sum();
        let samples: Vec<_> = examples.iter().map(|&index| self.training.sample(index, draw)).collect();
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
        self.tokenizer.fit(&corpus.for_pretraining(), cache, &Silent).map(Some)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let [notes, _] = self.divide(corpus, cache)?;
        let vocabulary = self.tokenizer.fit(&corpus.for_pretraining(), cache, &Silent)?;
        let outputs =
            OutputVocabulary { vocabulary: &*vocabulary, words: &self.words(&notes, &*vocabulary, &Silent)? };
        let samples = self.method.dataset(&notes, outputs, Some(0), &Silent)?.samples();
        Ok(self
            .trainer
            .size(&self.build(outputs, None, self.trainer.builder(None, device))?.weights, samples))
    }

    fn provenance(&self, corpus: &Corpus) -> Result<Option<Provenance>> {
        Ok(Some(Provenance::of_pretraining(&corpus.for_pretraining().split_at(0)[1])))
    }

    fn validate(&self, corpus: &Corpus, _: &[&[Example]]) -> Result<()> {
        self.holdout_patients(corpus).map(drop)
    }

    fn train(&self, corpus: &Corpus, folder: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let ([notes, held], observer) = (self.divide(corpus, context.cache)?, context.observer);
        let vocabulary = fit_vocabulary(&*self.tokenizer, &corpus.for_pretraining(), folder, context)?;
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
            notes: held.examples.len(),
        };
        let barred =
            corpus.train.len() + corpus.unlabelled.len() - notes.examples.len() - held.examples.len();
        let counts = [
            ("train_examples", notes.examples.len()),
            ("holdout_examples", held.examples.len()),
            ("train_sequences", objective.examples()),
        ];
        let [train, holdout, sequences] = counts.map(|(_, count)| count);
        if sequences == 0 {
            return Err(Error::input("the tokenizer finds no tokens in the training notes")
                .help("give notes with text"));
        }
        observer.report(Report::Note(&format!(
            "notes: {train} training in {sequences} sequences, {holdout} to select the best epoch, {barred} \
             left out for having no word, or a held-out patient or text"
        )));
        self.method.reading().warn_of_unread_text("train", &notes.examples, &*objective.training, observer);

        let (weights, mut trained) =
            self.trainer.train(&objective, &validator, first.weights.clone(), context)?;
        first.backbone.save(&weights, None, folder)?;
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
