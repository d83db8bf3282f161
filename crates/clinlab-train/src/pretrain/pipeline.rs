//! From notes to a pretrained encoder.

use std::{collections::BTreeMap, path::Path};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, Seen, Tokenizer, Vocabulary};
use clinlab_kernels::Matrix;
use clinlab_models::{Builder, Encoder, LanguageModel, Pass, Pretraining, Purpose, Weights};
use clinlab_runs::{Cache, Digest, Observer, Report, Silent, Stored, Yardstick};
use clinlab_spec::{Error, Problem, Result, Spec};
use serde::{Deserialize, Serialize};

use super::{
    Method, Terms, Workbook,
    predictor::Opened,
    tally::{Tally, loss},
};
use crate::{
    Context, GradientLoop, Language, Objective, Pipeline, Predictor, Profile, Scores, Size, StepExamples,
    Trained, Validation, class_weights,
    eval::Eval,
    language::{Built, fit_vocabulary, tokenizer_for},
};

const RECORD: &str = "pretraining.json";
const SELECTS_BY: &str = "loss";

/// `pretraining.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// What the model's guesses are among, if that is not its vocabulary.
    pub words: Vec<String>,
    /// The scores of its first weights, by the digest of the notes that they are on.
    before: BTreeMap<String, Scores>,
}

impl Stored for Record {
    const FORMAT: u32 = 1;
}

fn digest(notes: &[Example]) -> String {
    Digest::of_texts(&Vec::from_iter(notes.iter().map(|note| note.text.as_str()))).to_string()
}

fn before(metric: &str) -> String {
    format!("{metric}_before")
}

impl Record {
    pub fn scores_before(&self, notes: &[Example]) -> impl Iterator<Item = (String, serde_json::Value)> {
        self.before
            .get(&digest(notes))
            .into_iter()
            .flatten()
            .map(|(metric, value)| (before(metric), value.clone()))
    }
}

pub struct Pretrainer {
    pub(super) method: Box<dyn Method>,
    tokenizer: Box<dyn Tokenizer>,
    encoder: Box<dyn Encoder>,
    rules: GradientLoop,
}

impl Pretrainer {
    /// `method` is told what the encoder can be pretrained on.
    pub(super) fn assemble<M: Method + 'static>(
        spec: &mut Spec,
        method: impl FnOnce(Option<Pretraining>) -> Result<M, Problem>,
    ) -> Option<Box<dyn Pipeline>> {
        Eval::keep_to_own_metrics(spec);
        class_weights::refuse_any(spec);
        for key in ["tokenizer.max_tokens", "tokenizer.max_words"] {
            if spec.sets(key) {
                let help = "remove it; `task.length` is the length of a sequence";
                spec.report(Problem::new(key, "pretraining reads every note whole", help));
            }
        }
        let (rules, encoder) = (GradientLoop::assemble(spec), spec.component::<dyn Encoder>()?);
        let method = method(encoder.language_model().map(LanguageModel::pretraining));
        let method = Box::new(method.map_err(|problem| spec.report(problem)).ok()?);
        Some(Box::new(Self {
            tokenizer: tokenizer_for(spec, encoder.language_model())?,
            method,
            encoder,
            rules: rules?,
        }))
    }

    fn model(&self) -> &dyn LanguageModel {
        self.encoder.language_model().expect("its method accepted it")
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
        let parents =
            self.model().weights().map(|weights| Record::load_if_any(&weights.join(RECORD))).transpose()?;
        match parents.flatten() {
            Some(record) => Ok(record.words),
            None => self.method.words(notes, vocabulary, observer),
        }
    }

    fn build(
        &self,
        Terms { vocabulary, words }: Terms,
        stored: Option<&Path>,
        builder: Builder,
    ) -> Result<Built> {
        let purpose = Purpose::Guessing(self.method.pretraining(), words.len());
        let built = Built::new(self.model(), vocabulary, purpose, stored, builder)?;
        let (length, most) = (self.method.length(), built.layer.longest());
        if length > most {
            return Err(Error::input(format!(
                "`task.length` is {length}, and the encoder reads {most} tokens at once"
            ))
            .help("lower it"));
        }
        Ok(built)
    }

    /// Scores each note. If their `set` is named, this also warns of what is not read of them.
    pub(super) fn tally(
        &self,
        set: Option<&str>,
        notes: &[Example],
        model: Language,
        words: &[String],
        observer: &dyn Observer,
    ) -> Result<Vec<Tally>> {
        let notes: Vec<&Example> = notes.iter().collect();
        let workbook =
            self.method.workbook(&notes, Terms { vocabulary: model.vocabulary, words }, None, observer)?;
        if let Some(set) = set {
            self.method.reading().warn_of_unread_text(set, &notes, &*workbook, observer);
        }
        Tally::by_note(&*workbook, notes.len(), model, observer)
    }
}

struct Drill<'a> {
    method: &'a dyn Method,
    model: Language<'a>,
    training: Box<dyn Workbook>,
    /// With its number of notes.
    holdout: (Box<dyn Workbook>, usize),
}

impl Objective for Drill<'_> {
    fn lengths(&self) -> Vec<usize> {
        self.training.contents().into_iter().map(|(_, tokens)| tokens).collect()
    }

    fn loss(&self, pass: &Pass, examples: &[usize], step: &StepExamples) -> Matrix {
        let draw = step.seed(pass);
        let answers = step.all.iter().map(|&index| self.training.answers(index)).sum();
        let exercises = Vec::from_iter(examples.iter().map(|&index| self.training.exercise(index, draw)));
        loss(self.model.layer.guess(pass, &exercises), &exercises, [answers, step.all.len()])
    }

    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation> {
        let tally = Tally::sum(&Tally::by_note(
            &*self.holdout.0,
            self.holdout.1,
            Language { weights, ..self.model },
            observer,
        )?);
        let mut metrics = Scores::from_iter([(SELECTS_BY.into(), tally.loss().into())]);
        metrics.extend(tally.scores(&self.method.measures()));
        Ok(Validation { merit: -tally.loss(), loss: Some(tally.loss()), metrics, curve: Vec::new() })
    }
}

impl Pipeline for Pretrainer {
    fn profile(&self) -> Profile {
        let yardstick = |metric, higher_is_better| Yardstick { metric, higher_is_better };
        let (after, earlier): (Vec<_>, Vec<_>) = (self.method.measures().into_iter())
            .map(|(name, higher, _)| (yardstick(name.into(), higher), yardstick(before(name), higher)))
            .unzip();
        Profile {
            metrics: [after, earlier].concat(),
            selects_by: Some(yardstick(SELECTS_BY.into(), false)),
            uses_device: true,
        }
    }

    fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        self.tokenizer.fit(&corpus.for_pretraining(), cache, &Silent).map(Some)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let corpus = &*corpus.for_pretraining();
        let ([notes, _], vocabulary) = (self.divide(corpus)?, self.tokenizer.fit(corpus, cache, &Silent)?);
        let terms = Terms { vocabulary: &*vocabulary, words: &self.words(&notes, &*vocabulary, &Silent)? };
        let exercises = self.method.workbook(&notes, terms, Some(0), &Silent)?.contents().len();
        Ok(self.rules.size(&self.build(terms, None, self.rules.builder(None, device))?.weights, exercises))
    }

    fn vet(&self, corpus: &Corpus, _: &[&[Example]]) -> Result<()> {
        self.divide(&corpus.for_pretraining()).map(drop)
    }

    fn train(&self, corpus: &Corpus, folder: &Path, context: &mut Context) -> Result<Trained> {
        let (all, corpus) = (corpus.train.len() + corpus.unlabelled.len(), &*corpus.for_pretraining());
        let ([notes, held], observer) = (self.divide(corpus)?, context.observer);
        let vocabulary = fit_vocabulary(&*self.tokenizer, corpus, folder, context)?;
        let mut record = Record { words: self.words(&notes, &*vocabulary, observer)?, ..Record::default() };
        let terms = Terms { vocabulary: &*vocabulary, words: &record.words };
        let first = self.build(terms, None, self.rules.builder(Some(context.seed), context.device))?;
        let drill = Drill {
            method: &*self.method,
            model: first.with(&*vocabulary),
            training: self.method.workbook(&notes, terms, Some(context.seed), observer)?,
            holdout: (self.method.workbook(&held, terms, None, observer)?, held.len()),
        };
        let barred = all - notes.len() - held.len();
        let counts = [
            ("train_examples", notes.len()),
            ("holdout_examples", held.len()),
            ("train_sequences", drill.lengths().len()),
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
        self.method.reading().warn_of_unread_text("train", &notes, &*drill.training, observer);

        let (weights, mut trained) = self.rules.train(&drill, first.weights.clone(), context)?;
        first.layer.save_from(&weights, folder)?;
        for notes in [&corpus.valid, &corpus.test] {
            let tally = Tally::sum(&self.tally(None, notes, drill.model, &record.words, observer)?);
            record.before.insert(digest(notes), tally.scores(&self.method.measures()));
        }
        record.save(&folder.join(RECORD))?;
        trained.seen = Some(Seen::of_pretraining(&[notes, held].concat()));
        trained.count(counts);
        Ok(trained)
    }

    fn open(&self, folder: &Path, device: &Device) -> Result<Box<dyn Predictor + '_>> {
        let (record, vocabulary) = (Record::load(&folder.join(RECORD))?, self.tokenizer.load(folder)?);
        let built = self.build(
            Terms { vocabulary: &*vocabulary, words: &record.words },
            Some(folder),
            Builder::new(0, device),
        )?;
        Ok(Box::new(Opened { task: self, record, vocabulary, built }))
    }
}
