//! The components of pretraining, as a spec chooses them.

use std::path::Path;

use clinlab_data::{Corpus, Example};
use clinlab_models::{BackboneConfig, Encoder, LoraConfig, Pretraining, Purpose};
use clinlab_nn::Builder;
use clinlab_runs::{Cache, Digest, Observer, Stored};
use clinlab_spec::{Error, Problem, Result, Spec};
use clinlab_text::{Tokenizer, Vocabulary};
use clinlab_train::Trainer;

use super::{
    LmNotes, OutputVocabulary, PretrainingMethod,
    record::{PretrainingRecord, RECORD},
    totals::LmTotals,
};
use crate::{
    Language, Pipeline,
    language::{LoadedBackbone, tokenizer_for},
};

pub struct PretrainingPipeline {
    pub(super) method: Box<dyn PretrainingMethod>,
    pub(super) tokenizer: Box<dyn Tokenizer>,
    pub(super) encoder: Box<dyn Encoder>,
    lora: Option<LoraConfig>,
    pub(super) trainer: Trainer,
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
            lora: LoraConfig::assemble(spec, encoder.backbone().is_some_and(BackboneConfig::takes_adapters)),
            encoder,
            trainer: trainer?,
        }))
    }

    pub(super) fn model(&self) -> &dyn BackboneConfig {
        self.encoder.backbone().expect("its method accepted it")
    }

    /// The number of patients whose notes choose the epoch.
    pub(super) fn holdout_patients(&self, corpus: &Corpus) -> Result<usize> {
        let patients = corpus.for_pretraining().patients();
        if patients < 2 {
            return Err(Error::input(
                "pretraining needs notes from at least two patients who are not held out",
            )
            .help("give more training notes"));
        }
        let held = (self.method.reading().holdout_share * patients as f64).ceil() as usize;
        // An unrelated passage needs another note to come from.
        Ok(held.max(2).min(patients / 2))
    }

    /// The notes to train on, and those that choose the epoch. The seed has no say, so that stages agree on them.
    pub(super) fn divide<'a>(&self, corpus: &'a Corpus, cache: &'a Cache) -> Result<[LmNotes<'a>; 2]> {
        let (notes, patients) = (corpus.for_pretraining(), self.holdout_patients(corpus)?);
        let ([holdout, training], identity) = (notes.split_at(patients), notes.identity());
        Ok([("training", training), ("holdout", holdout)].map(|(name, examples)| LmNotes {
            examples,
            cached: Some((cache, Digest::of_value(&(&identity, patients, name)))),
        }))
    }

    pub(super) fn words(
        &self,
        notes: &LmNotes,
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

    pub(super) fn build(
        &self,
        OutputVocabulary { vocabulary, words }: OutputVocabulary,
        stored: Option<&Path>,
        builder: Builder,
    ) -> Result<LoadedBackbone> {
        let purpose = Purpose::Pretraining(self.method.pretraining(), words.len());
        let built =
            LoadedBackbone::new(self.model(), vocabulary, purpose, stored, self.lora.as_ref(), builder)?;
        let (length, most) = (self.method.length(), built.backbone.max_length());
        if length > most {
            return Err(Error::input(format!(
                "`task.length` is {length}, but the encoder reads at most {most} tokens at once"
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
        let notes = LmNotes::uncached(notes);
        let dataset = self.method.dataset(
            &notes,
            OutputVocabulary { vocabulary: model.vocabulary, words },
            None,
            observer,
        )?;
        if let Some(set) = set {
            self.method.reading().warn_of_unread_text(set, &notes.examples, &*dataset, observer);
        }
        LmTotals::by_note(&*dataset, notes.examples.len(), model, observer)
    }
}
