//! A generator at work.

use clinlab_data::{Example, Vocabulary};
use clinlab_models::{Pass, Weights, generation::Writer};
use clinlab_runs::{Count, Observer, Phase, Report, map_with_progress};
use clinlab_spec::Result;
use serde_json::{Map, Value, json};

use super::{
    Decode,
    brief::Brief,
    lessons::{Lesson, mean_loss, warn_of_cut_references},
    measure_texts,
    pipeline::{Author, LOSS, vet_lengths},
    search::Written,
};
use crate::{
    Detail, Evaluation, Explanation, Piece, Pipeline, Predictor, Source,
    predictor::{Rows, row},
    unread::NoteWarnings,
};

/// The most texts that are written at once, over all beams.
const MOST_TEXTS: usize = 256;

/// A generator with one set of weights.
#[derive(Clone, Copy)]
pub struct Scribe<'a> {
    pub author: &'a Author,
    pub vocabulary: &'a dyn Vocabulary,
    pub writer: &'a Writer,
    pub weights: &'a Weights,
}

impl<'a> Scribe<'a> {
    fn brief(self, example: &Example) -> Brief<'a> {
        Brief::new(&example.facts, self.author.generator.graph.is_some(), self.vocabulary)
    }

    fn mentions(self, brief: &Brief, text: &str) -> Option<Vec<u32>> {
        self.author.reads_references().then(|| brief.symbols(&self.vocabulary.spell(text)))
    }

    pub fn lessons(self, examples: &[Example], observer: &dyn Observer) -> Result<Vec<Lesson>> {
        let lessons = |example: &Example| {
            let brief = self.brief(example);
            Vec::from_iter(example.references().map(|text| {
                let (all, mut prompt) = (self.vocabulary.spell(text), brief.prompt.clone());
                let kept = &all[..all.len().min(self.vocabulary.max_tokens())];
                prompt.mentions = self.mentions(&brief, text);
                Lesson {
                    prompt,
                    symbols: brief.symbols(kept),
                    tokens: kept.len() + 1,
                    is_cut: kept.len() < all.len(),
                }
            }))
        };
        Ok(map_with_progress(examples, "tokenizing", "examples", observer, lessons)?
            .into_iter()
            .flatten()
            .collect())
    }

    pub fn loss(self, lessons: &[Lesson], observer: &dyn Observer) -> Result<f64> {
        mean_loss(
            self.writer,
            &Pass::predicting(self.weights),
            lessons,
            self.author.rules.train.batch_size,
            observer,
        )
    }

    pub fn write(
        self,
        examples: &[Example],
        decode: &Decode,
        observer: &dyn Observer,
    ) -> Result<Vec<Written>> {
        let (pass, mut written) = (Pass::predicting(self.weights), Vec::new());
        let phase = Phase::begin(observer, "generating", "texts", examples.len());
        for batch in examples.chunks(MOST_TEXTS.div_ceil(decode.beam)) {
            let mut briefs = Vec::from_iter(batch.iter().map(|example| self.brief(example)));
            for (brief, example) in briefs.iter_mut().zip(batch) {
                brief.prompt.mentions = self.mentions(brief, &example.text);
            }
            written.extend(decode.search(self.writer, &pass, &briefs, observer)?);
            phase.advance(batch.len())?;
        }
        Ok(written)
    }
}

pub struct Opened<'a> {
    pub author: &'a Author,
    pub vocabulary: Box<dyn Vocabulary>,
    pub writer: Writer,
    pub weights: Weights,
}

fn prediction((example, written): (&Example, Written)) -> Map<String, Value> {
    let mut row = row(
        json!({ "id": example.id, "prediction": written.text, "log_probability": written.log_probability }),
    );
    row.extend(example.patient.as_ref().map(|patient| ("patient".into(), json!(patient))));
    row
}

impl Opened<'_> {
    fn scribe(&self) -> Scribe<'_> {
        Scribe {
            author: self.author,
            vocabulary: &*self.vocabulary,
            writer: &self.writer,
            weights: &self.weights,
        }
    }

    fn write(
        &self,
        set: Option<&str>,
        examples: &[Example],
        observer: &dyn Observer,
    ) -> Result<Vec<Written>> {
        if self.author.generator.graph.is_some()
            && examples.iter().all(|example| example.facts.vertices().is_empty())
        {
            observer.report(Report::Warning("this model reads a graph, and no example has one; give triples, or add them with `clinlab data link`"));
        }
        let written = self.scribe().write(examples, &self.author.decode, observer)?;
        NoteWarnings::new(set, examples, observer)
            .count(Count::GENERATED_TEXTS_CUT, None, |text| written[text].is_cut);
        Ok(written)
    }
}

impl Predictor for Opened<'_> {
    fn predict<'a>(
        &'a self,
        examples: &'a [Example],
        _: Detail,
        observer: &dyn Observer,
    ) -> Result<Rows<'a>> {
        if self.author.reads_references() {
            observer.report(Report::Warning(
                "this model learnt from triples in the order of the answer, which it now lacks",
            ));
        }
        if self.author.generator.graph.is_none()
            && examples.iter().any(|example| !example.facts.triples.is_empty())
        {
            observer.report(Report::Note("this model reads only keywords, or else the entities' names"));
        }
        Ok(Box::new(examples.iter().zip(self.write(None, examples, observer)?).map(prediction)))
    }

    fn explain(&self, example: &Example, _: usize, observer: &dyn Observer) -> Result<Explanation> {
        let (mut brief, written) = (
            self.scribe().brief(example),
            self.write(None, std::slice::from_ref(example), observer)?.remove(0),
        );
        brief.prompt.mentions = self.scribe().mentions(&brief, &example.text);
        let copies = self.writer.copies(&Pass::predicting(&self.weights), &brief.prompt, &written.symbols);
        let (mut tokens, mut start) = (Vec::new(), 0);
        let pieces = written.symbols.iter().zip(copies).map(|(&symbol, copied)| {
            tokens.extend(brief.tokens(symbol));
            let end = self.vocabulary.join(&tokens).len();
            let source = copied.and_then(|it| {
                let (name, from) = (
                    brief.name_of(it.name, &example.facts)?.into(),
                    if it.is_from_graph { "graph" } else { "keywords" },
                );
                Some(Source { name, from, probability: it.probability })
            });
            Piece {
                text: written.text.get(std::mem::replace(&mut start, end)..end).unwrap_or_default().into(),
                source,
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
        vet_lengths(examples.iter())?;
        let (scribe, written) = (self.scribe(), self.write(Some(name), examples, observer)?);
        let (mut metrics, signatures, sample) =
            measure_texts(&self.author.metrics, written.iter().map(|it| it.text.as_str()).zip(examples));
        let lessons = scribe.lessons(examples, observer)?;
        warn_of_cut_references(name, &lessons, self.vocabulary.max_tokens(), observer);
        metrics.insert(LOSS.into(), scribe.loss(&lessons, observer)?.into());
        let rows = examples.iter().zip(written).map(|pair @ (example, _)| {
            let mut record = prediction(pair);
            record.insert("references".into(), example.references().collect());
            record.extend(row(json!(example.facts)));
            record
        });
        Ok(Evaluation { signatures, sample, ..Evaluation::new(metrics, Box::new(rows)) })
    }
}
