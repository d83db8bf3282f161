//! A generator at work.

use std::sync::Arc;

use clinlab_data::Example;
use clinlab_models::generation::Seq2Seq;
use clinlab_nn::{Pass, Weights};
use clinlab_ranks::share_out;
use clinlab_runs::{CountedWarning, Observer, Phase, Report, map_with_progress};
use clinlab_spec::Result;
use clinlab_text::Vocabulary;

use super::{
    DecodeConfig,
    components::GenerationPipeline,
    evaluator::{GenerationPrediction, evaluation, prediction},
    samples::{Seq2SeqSample, mean_loss, validate_lengths, warn_of_cut_references},
    search::{GeneratedText, OutputSymbols},
    source::EncodedSource,
};
use crate::{
    CopySource, Detail, Evaluation, Explanation, Piece, Pipeline, Predicted, Predictor, unread::NoteWarnings,
};

/// A generator with one set of weights.
#[derive(Clone, Copy)]
pub struct Generator<'a> {
    pub pipeline: &'a GenerationPipeline,
    pub vocabulary: &'a dyn Vocabulary,
    pub seq2seq: &'a Seq2Seq,
    pub weights: &'a Weights,
}

impl<'a> Generator<'a> {
    fn source(self, example: &Example) -> EncodedSource<'a> {
        EncodedSource::new(&example.facts, self.pipeline.config.graph.is_some(), self.vocabulary)
    }

    fn mentions(self, source: &EncodedSource, text: &str) -> Option<Vec<u32>> {
        self.pipeline.reads_references().then(|| source.symbols(&self.vocabulary.spell(text)))
    }

    pub fn samples(self, examples: &[Example], observer: &dyn Observer) -> Result<Vec<Seq2SeqSample>> {
        let samples = |example: &Example| {
            let source = self.source(example);
            example
                .references()
                .map(|text| {
                    let (all, mut prompt) = (self.vocabulary.spell(text), source.prompt.clone());
                    let kept = &all[..all.len().min(self.vocabulary.max_tokens())];
                    prompt.mentions = self.mentions(&source, text);
                    Seq2SeqSample {
                        prompt,
                        symbols: source.symbols(kept),
                        tokens: kept.len() + 1,
                        is_cut: kept.len() < all.len(),
                    }
                })
                .collect::<Vec<_>>()
        };
        Ok(map_with_progress(examples, "tokenizing", "examples", observer, samples)?
            .into_iter()
            .flatten()
            .collect())
    }

    pub fn loss(self, samples: &[Seq2SeqSample], observer: &dyn Observer) -> Result<f64> {
        mean_loss(
            self.seq2seq,
            &Pass::predicting(self.weights),
            samples,
            self.pipeline.settings.trainer.config.batch_size,
            observer,
        )
    }

    pub fn write(
        self,
        examples: &[Example],
        decode: &DecodeConfig,
        observer: &dyn Observer,
    ) -> Result<Vec<GeneratedText>> {
        let (pass, mut written) = (Pass::predicting(self.weights), Vec::new());
        let phase = Phase::begin(observer, "generating", "texts", examples.len());
        let search = |batch: &&[Example]| {
            let mut sources: Vec<_> = batch.iter().map(|example| self.source(example)).collect();
            for (source, example) in sources.iter_mut().zip(*batch) {
                source.prompt.mentions = self.mentions(source, &example.text);
            }
            let prompts: Vec<_> = sources.iter().map(|source| &source.prompt).collect();
            decode.search(&mut self.seq2seq.begin(&pass, &prompts), &sources, observer)
        };
        share_out(&Vec::from_iter(examples.chunks(decode.batch_size())), search, |batch, texts| {
            written.extend(texts);
            phase.advance(batch.len())
        })?;
        Ok(written)
    }
}

pub struct GenerationPredictor {
    pub pipeline: Arc<GenerationPipeline>,
    pub vocabulary: Box<dyn Vocabulary>,
    pub seq2seq: Seq2Seq,
    pub weights: Weights,
}

impl GenerationPredictor {
    fn generator(&self) -> Generator<'_> {
        Generator {
            pipeline: &self.pipeline,
            vocabulary: &*self.vocabulary,
            seq2seq: &self.seq2seq,
            weights: &self.weights,
        }
    }

    fn write(
        &self,
        set: Option<&str>,
        examples: &[Example],
        observer: &dyn Observer,
    ) -> Result<Vec<GeneratedText>> {
        if self.pipeline.config.graph.is_some()
            && examples.iter().all(|example| example.facts.vertices().is_empty())
        {
            observer.report(Report::Warning("this model reads a graph, and no example has one; give triples, or add them with `clinlab data link`"));
        }
        let written = self.generator().write(examples, &self.pipeline.settings.decode, observer)?;
        NoteWarnings::new(set, examples, observer)
            .count(CountedWarning::GENERATED_TEXTS_CUT, None, |text| written[text].is_cut);
        Ok(written)
    }
}

impl Predictor for GenerationPredictor {
    type Prediction = GenerationPrediction;

    fn predict<'a>(
        &'a self,
        examples: &'a [Example],
        _: Detail,
        observer: &dyn Observer,
    ) -> Result<Predicted<'a, Self::Prediction>> {
        if self.pipeline.reads_references() {
            observer.report(Report::Warning(
                "this model was trained on triples in the order of the reference text, and that order is \
                 not available for new inputs",
            ));
        }
        if self.pipeline.config.graph.is_none()
            && examples.iter().any(|example| !example.facts.triples.is_empty())
        {
            observer.report(Report::Note(
                "this model has no graph encoder, so it reads only the keywords, or else the entities' names",
            ));
        }
        Ok(Box::new(examples.iter().zip(self.write(None, examples, observer)?).map(prediction)))
    }

    fn explain(&self, example: &Example, _: usize, observer: &dyn Observer) -> Result<Explanation> {
        let (mut source, written) = (
            self.generator().source(example),
            self.write(None, std::slice::from_ref(example), observer)?.remove(0),
        );
        source.prompt.mentions = self.generator().mentions(&source, &example.text);
        let copies = self.seq2seq.copies(&Pass::predicting(&self.weights), &source.prompt, &written.symbols);
        let (mut tokens, mut start) = (Vec::new(), 0);
        let pieces = written.symbols.iter().zip(copies).map(|(&symbol, copied)| {
            tokens.extend(source.tokens(symbol));
            let end = self.vocabulary.join(&tokens).len();
            let origin = copied.and_then(|it| {
                let (name, from) = (
                    source.name_of(it.name, &example.facts)?.into(),
                    if it.is_from_graph { "graph" } else { "keywords" },
                );
                Some(CopySource { name, from, probability: it.probability })
            });
            Piece {
                text: written.text.get(std::mem::replace(&mut start, end)..end).unwrap_or_default().into(),
                source: origin,
            }
        });
        Ok(Explanation::Text(pieces.collect()))
    }

    fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>> {
        validate_lengths(examples.iter())?;
        let (generator, written) = (self.generator(), self.write(Some(name), examples, observer)?);
        let samples = generator.samples(examples, observer)?;
        warn_of_cut_references(name, &samples, self.vocabulary.max_tokens(), observer);
        Ok(evaluation(
            &self.pipeline.settings.metrics,
            examples,
            written,
            generator.loss(&samples, observer)?,
        ))
    }
}
