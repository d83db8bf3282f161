//! The one path from text to a model's input, and from its output back to a note.

use std::{collections::HashMap, ops::Range};

use clinlab_data::{Example, Vocabulary, bytes_of, outline::Outline};
use clinlab_metrics::Target;
use clinlab_runs::{Cache, Digest, Observer, Report};
use clinlab_spec::Result;
use rayon::prelude::*;
use serde_bytes::ByteBuf;

use super::{Chunks, Classifier};

/// Each text's tokens, and how many it had before the cut.
type Tokens = (Vec<Vec<u32>>, Vec<usize>);

/// A note's documents, and whether its end is left out of them.
type Note = (Vec<usize>, bool);

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub vocabulary: &'a dyn Vocabulary,
    pub chunks: Option<&'a Chunks>,
    pub outline: Option<Outline>,
}

/// Notes as a model reads them.
pub struct Encoded<'a> {
    reader: Reader<'a>,
    examples: &'a [Example],
    /// Each note, or each distinct chunk.
    documents: Vec<Vec<u32>>,
    lengths: Vec<usize>,
    notes: Vec<Note>,
}

impl<'a> Reader<'a> {
    fn tokenize(self, texts: &[&str]) -> Tokens {
        let one = |text: &&str| {
            let mut tokens = self
                .outline
                .map_or_else(|| self.vocabulary.encode(text), |it| it.encode(text, self.vocabulary));
            let whole = tokens.len();
            tokens.resize(whole.clamp(1, self.vocabulary.max_tokens()), self.vocabulary.unknown());
            tokens.shrink_to_fit();
            (tokens, whole)
        };
        texts.par_iter().map(one).unzip()
    }

    fn cut(self, examples: &'a [Example]) -> (Vec<&'a str>, Vec<Note>) {
        let whole = examples.iter().map(|example| example.text.as_str());
        let Some(chunks) = self.chunks else {
            return (whole.collect(), (0..examples.len()).map(|own| (vec![own], false)).collect());
        };
        // The stages of one stay share most of their chunks.
        let (mut texts, mut numbers) = (Vec::new(), HashMap::new());
        let mut number = |text: &'a str| {
            *numbers.entry(text).or_insert_with(|| {
                texts.push(text);
                texts.len() - 1
            })
        };
        let notes = whole.map(|text| chunks.cut(text));
        let notes =
            notes.map(|(own, is_short)| (own.into_iter().map(&mut number).collect(), is_short)).collect();
        (texts, notes)
    }

    pub fn encode(self, examples: &'a [Example]) -> Encoded<'a> {
        let (texts, notes) = self.cut(examples);
        let (documents, lengths) = self.tokenize(&texts);
        Encoded { reader: self, examples, documents, lengths, notes }
    }

    /// The documents of one note, and the bytes of `text` that each of their tokens stands for.
    pub fn locate(self, text: &str) -> (Vec<Vec<u32>>, Vec<Vec<Range<usize>>>) {
        let parts = self.chunks.map_or(vec![text], |chunks| chunks.cut(text).0);
        let places = parts.iter().map(|part| {
            let own = self
                .outline
                .map_or_else(|| self.vocabulary.locate(part), |it| it.locate(part, self.vocabulary));
            let start = bytes_of(part, text).start;
            own.into_iter().map(|bytes| start + bytes.start..start + bytes.end).collect()
        });
        (self.tokenize(&parts).0, places.collect())
    }

    /// Through the cache, which holds each document as bytes: they load far faster than numbers one by one.
    pub fn encode_once(
        self,
        examples: &'a [Example],
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Encoded<'a>> {
        let (texts, notes) = self.cut(examples);
        let key =
            (self.vocabulary.digest(), self.vocabulary.max_tokens(), self.outline, Digest::of_texts(&texts));
        let (stored, lengths): (Vec<ByteBuf>, _) = cache.value("tokens", &key, observer, |_| {
            let (documents, lengths) = self.tokenize(&texts);
            let bytes = |tokens: Vec<u32>| {
                ByteBuf::from(tokens.into_iter().map(u32::to_le_bytes).collect::<Vec<_>>().into_flattened())
            };
            Ok((documents.into_iter().map(bytes).collect(), lengths))
        })?;
        let tokens = |bytes: ByteBuf| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        Ok(Encoded {
            reader: self,
            examples,
            documents: stored.into_iter().map(tokens).collect(),
            lengths,
            notes,
        })
    }
}

impl Encoded<'_> {
    /// Each note's number of tokens, before any cut.
    pub fn lengths(&self) -> Vec<usize> {
        self.notes.iter().map(|(own, _)| own.iter().map(|&document| self.lengths[document]).sum()).collect()
    }

    /// Every note's documents in turn, each with the `truth` of its note.
    pub fn with_truth(self, truth: Vec<Vec<usize>>) -> (Vec<Vec<u32>>, Vec<Vec<usize>>) {
        if self.reader.chunks.is_none() {
            return (self.documents, truth);
        }
        let pairs = self
            .notes
            .iter()
            .zip(&truth)
            .flat_map(|((own, _), truth)| own.iter().map(move |&one| (one, truth)));
        pairs.map(|(document, truth)| (self.documents[document].clone(), truth.clone())).unzip()
    }

    /// The probability of each label for each note, row by row.
    pub fn score(
        &self,
        classifier: &dyn Classifier,
        target: Target,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>> {
        let scores = classifier.probabilities(&self.documents, observer)?;
        let Some(chunks) = self.reader.chunks else { return Ok(scores) };
        let labels = scores.len() / self.documents.len().max(1);
        let pooled = self.notes.iter().flat_map(|(own, _)| {
            let row = Vec::from_iter(
                (0..labels).map(|label| chunks.pool(own.iter().map(|one| scores[one * labels + label]))),
            );
            let sum = if target == Target::Multiclass { row.iter().sum() } else { 1.0 };
            row.into_iter().map(move |score| score / sum)
        });
        Ok(pooled.collect())
    }

    /// Says what is not read as it was written.
    pub fn remark(&self, observer: &dyn Observer) {
        let tally = |holds: &dyn Fn(&Note) -> bool| {
            let (first, count) =
                (self.notes.iter().position(holds)?, self.notes.iter().filter(|note| holds(note)).count());
            Some((format!("{count} of {} notes", self.examples.len()), &self.examples[first].place))
        };
        if let Some((notes, first)) = tally(&|(own, _)| own.iter().all(|&one| self.lengths[one] == 0)) {
            observer.report(Report::Warning(&format!(
                "no word is found in {notes}, first at {first}; each is read as one unknown word"
            )));
        }
        let most = self.reader.vocabulary.max_tokens();
        if let Some((notes, first)) = tally(&|(own, _)| own.iter().any(|&one| self.lengths[one] > most)) {
            let part = if self.reader.chunks.is_some() { "a chunk in " } else { "" };
            observer.report(Report::Note(&format!(
                "`tokenizer.max_tokens` cuts {part}{notes} to {most} tokens, first at {first}"
            )));
        }
        if let Some((notes, first)) = tally(&|&(_, is_short)| is_short) {
            observer.report(Report::Note(&format!(
                "`chunks.min_words` leaves out the end of {notes}, first at {first}"
            )));
        }
    }
}
