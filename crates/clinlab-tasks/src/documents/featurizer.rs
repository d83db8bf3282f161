//! The one path from text to a model's input, and from its output back to a note.

use std::{collections::HashMap, ops::Range, path::Path};

use clinlab_data::{Corpus, Example, FeatureEncoder};
use clinlab_mapped::{ArrayWriter, MappedVec, Sequences, SequencesWriter};
use clinlab_models::{BackboneConfig, Network, Outputs};
use clinlab_nn::Weights;
use clinlab_runs::{
    Cache, CountedWarning, Digest, Observer, Phase, Silent, Stored, map_in_blocks, uncached_arrays,
};
use clinlab_spec::{Error, Result, Spec};
use clinlab_text::{Tokenizer, Vocabulary, bytes_of, outline::Outline, segments::first_words};
use clinlab_train::RunContext;

use super::{Chunks, Documents};
use crate::{
    Exported,
    export::export_network,
    language::{fit_vocabulary, tokenizer_for},
    unread::{NoteWarnings, has_known_word},
};

/// What tokenizing found in one text.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct TextCounts {
    /// The number of tokens before `max_tokens` cut them.
    tokens: usize,
    dropped_numbers: usize,
}

/// The arrays that tokenizing fills: two for the texts' [`Sequences`], and one for their counts.
type TokenArrays = [MappedVec<u8>; 3];

/// The bytes of a note that each token of one document stands for.
type TokenBytes = Vec<Range<usize>>;

/// The parts of one note that a model reads.
struct EncodedNote {
    documents: Vec<usize>,
    is_cut_to_max_words: bool,
    lacks_last_chunk: bool,
}

/// `[tokenizer]` and `[chunks]`, known to suit the encoder.
pub struct FeaturizerConfig {
    tokenizer: Box<dyn Tokenizer>,
    chunks: Option<Chunks>,
    outline: Option<Outline>,
}

impl FeaturizerConfig {
    /// Takes both tables from `spec`. A model with no encoder has neither a `backbone` nor an `outline`.
    pub fn assemble(
        spec: &mut Spec,
        backbone: Option<&dyn BackboneConfig>,
        outline: Option<Outline>,
    ) -> Option<Self> {
        let chunks = spec.optional("chunks");
        Some(Self { tokenizer: tokenizer_for(spec, backbone)?, chunks, outline })
    }

    /// Reports the tokenizer's own mistakes, where the model has a mistake too.
    pub fn report_mistakes(spec: &mut Spec) {
        // Which tokenizer is meant depends on the encoder, which may be what is wrong.
        if !spec.sets("encoder.weights") {
            spec.component_or::<dyn Tokenizer>("words");
        }
    }

    /// The vocabulary that a run on `corpus` would have.
    pub fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Box<dyn Vocabulary>> {
        self.tokenizer.fit(corpus, cache, &Silent)
    }

    /// Fits the vocabulary and the features' encoding, and saves them in the folder `model`.
    pub fn fit(&self, corpus: &Corpus, model: &Path, context: &RunContext) -> Result<Featurizer> {
        let vocabulary = fit_vocabulary(&*self.tokenizer, corpus, model, context)?;
        let features = FeatureEncoder::fit(&corpus.features, &corpus.train)?;
        if features.width() > 0 {
            features.save(&model.join(FeatureEncoder::FILE))?;
        } else if !vocabulary.reads_text() {
            return Err(Error::input("the `none` tokenizer reads no text, and there are no features")
                .help("list features in `data.columns.features`, or choose another tokenizer"));
        }
        Ok(self.with(vocabulary, features))
    }

    /// Reads what [`FeaturizerConfig::fit`] saved.
    pub fn open(&self, model: &Path) -> Result<Featurizer> {
        let features = FeatureEncoder::load_if_any(&model.join(FeatureEncoder::FILE))?.unwrap_or_default();
        Ok(self.with(self.tokenizer.load(model)?, features))
    }

    fn with(&self, vocabulary: Box<dyn Vocabulary>, features: FeatureEncoder) -> Featurizer {
        Featurizer { vocabulary, features, chunks: self.chunks, outline: self.outline }
    }
}

/// Cuts notes into documents, and tokenizes those.
pub struct Featurizer {
    pub vocabulary: Box<dyn Vocabulary>,
    pub features: FeatureEncoder,
    chunks: Option<Chunks>,
    outline: Option<Outline>,
}

/// Notes as a model reads them.
pub struct Encoded<'a> {
    featurizer: &'a Featurizer,
    pub examples: &'a [Example],
    /// Each note, or each distinct chunk.
    documents: Documents,
    counts: MappedVec<TextCounts>,
    notes: Vec<EncodedNote>,
}

impl Featurizer {
    /// The number of inputs that a linear model has: the tokens, and then the features.
    pub fn inputs(&self) -> usize {
        self.vocabulary.tokens().len() + self.features.width()
    }

    /// The sizes that a run's manifest records.
    pub fn counts(&self, corpus: &Corpus) -> [(&'static str, usize); 3] {
        [
            ("train_examples", corpus.train.len()),
            ("valid_examples", corpus.valid.len()),
            ("vocabulary", self.vocabulary.tokens().len()),
        ]
    }

    /// Writes `network`, which reads these documents, for the transformers library.
    pub fn export(
        &self,
        network: &Network,
        weights: &Weights,
        outputs: Option<Outputs>,
        folder: &Path,
    ) -> Result<Exported> {
        let mut exported = export_network(network, weights, &*self.vocabulary, outputs, folder)?;
        if self.chunks.is_some() {
            exported.differences.push(
                "the model scores each chunk of a note and pools the scores, but transformers scores one text"
                    .into(),
            );
        }
        if self.features.width() > 0 {
            exported.differences.push(
                "the model reads features as well as the text, but transformers reads only the text".into(),
            );
        }
        Ok(exported)
    }

    fn tokenize_one(&self, text: &str) -> (Vec<u32>, TextCounts) {
        let mut tokens = self
            .outline
            .map_or_else(|| self.vocabulary.encode(text), |it| it.encode(text, &*self.vocabulary));
        let whole = tokens.len();
        tokens.resize(whole.clamp(1, self.vocabulary.max_tokens()), self.vocabulary.unknown());
        (tokens, TextCounts { tokens: whole, dropped_numbers: self.vocabulary.dropped_numbers(text) })
    }

    fn tokenize(
        &self,
        texts: &[&str],
        [ids, bounds, counts]: &mut [ArrayWriter; 3],
        observer: &dyn Observer,
    ) -> Result<()> {
        let (mut documents, phase) =
            (SequencesWriter::new([ids, bounds]), Phase::begin(observer, "tokenizing", "texts", texts.len()));
        let write =
            |(tokens, own): (Vec<u32>, TextCounts)| documents.push(tokens).and_then(|()| counts.push(own));
        map_in_blocks(texts, |text| text.len(), phase, |text| self.tokenize_one(text), write)
    }

    fn cut<'a>(
        &self,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<(Vec<&'a str>, Vec<EncodedNote>)> {
        // The stages of one stay share most of their chunks.
        let (mut texts, mut chunk_numbers) = (Vec::new(), HashMap::new());
        let mut notes = Vec::with_capacity(examples.len());
        for example in examples {
            let text = first_words(&example.text, self.vocabulary.max_words());
            let is_cut_to_max_words = text.len() < example.text.len();
            let Some(chunks) = self.chunks else {
                notes.push(EncodedNote {
                    documents: vec![texts.len()],
                    is_cut_to_max_words,
                    lacks_last_chunk: false,
                });
                texts.push(text);
                continue;
            };
            observer.check_interrupted()?;
            // A chunk is scored with its own note's features.
            if self.features.width() > 0 {
                chunk_numbers.clear();
            }
            let (parts, lacks_last_chunk) = chunks.cut(text);
            let number = |part: &'a str| {
                *chunk_numbers.entry(part).or_insert_with(|| {
                    texts.push(part);
                    texts.len() - 1
                })
            };
            notes.push(EncodedNote {
                documents: parts.into_iter().map(number).collect(),
                is_cut_to_max_words,
                lacks_last_chunk,
            });
        }
        Ok((texts, notes))
    }

    pub fn encode<'a>(&'a self, examples: &'a [Example], observer: &dyn Observer) -> Result<Encoded<'a>> {
        let (texts, notes) = self.cut(examples, observer)?;
        let ((), arrays) = uncached_arrays(|arrays| self.tokenize(&texts, arrays, observer))?;
        self.with_features(examples, notes, arrays)
    }

    fn with_features<'a>(
        &'a self,
        examples: &'a [Example],
        notes: Vec<EncodedNote>,
        [ids, bounds, counts]: TokenArrays,
    ) -> Result<Encoded<'a>> {
        let (tokens, counts) = (Sequences::from_arrays([&ids, &bounds]), counts.cast());
        let mut features = Vec::new();
        if self.features.width() > 0 {
            self.features.require_columns(examples)?;
            features.resize(tokens.len(), Vec::new());
            for (example, note) in examples.iter().zip(&notes) {
                let own = self.features.encode(example)?;
                note.documents.iter().for_each(|&document| features[document].clone_from(&own));
            }
        }
        Ok(Encoded { featurizer: self, examples, documents: Documents { tokens, features }, counts, notes })
    }

    /// The documents of one note, and the bytes of `text` that each of their tokens stands for.
    pub fn offsets(&self, text: &str) -> (Sequences, Vec<TokenBytes>) {
        let text = first_words(text, self.vocabulary.max_words());
        let parts = self.chunks.map_or(vec![text], |chunks| chunks.cut(text).0);
        let places = parts.iter().map(|part| {
            let own = self
                .outline
                .map_or_else(|| self.vocabulary.offsets(part), |it| it.offsets(part, &*self.vocabulary));
            let start = bytes_of(part, text).start;
            own.into_iter().map(|bytes| start + bytes.start..start + bytes.end).collect()
        });
        (parts.iter().map(|part| self.tokenize_one(part).0).collect(), places.collect())
    }

    /// Encodes the training split, and warns of what is not read. The tokens stay in the cache, where all runs share them.
    pub fn encode_training<'a>(
        &'a self,
        examples: &'a [Example],
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Encoded<'a>> {
        let (texts, notes) = self.cut(examples, observer)?;
        let key =
            (self.vocabulary.digest(), self.vocabulary.max_tokens(), self.outline, Digest::of_texts(&texts));
        let ((), arrays) = cache
            .arrays("tokens", &key, observer, |arrays, observer| self.tokenize(&texts, arrays, observer))?;
        let encoded = self.with_features(examples, notes, arrays)?;
        encoded.warn_of_unread_text(Some("train"), observer);
        Ok(encoded)
    }
}

impl Encoded<'_> {
    /// Each note, or each distinct chunk.
    pub fn documents(&self) -> &Documents {
        &self.documents
    }

    /// If notes are cut into chunks: the rules for that, and the documents of each note.
    pub fn chunks(&self) -> Option<(Chunks, impl Iterator<Item = &[usize]>)> {
        Some((self.featurizer.chunks?, self.notes.iter().map(|note| &note.documents[..])))
    }

    /// One row for each note, from the `outputs` of a model with a row for each document. The outputs are no
    /// probabilities.
    pub fn pool_outputs(&self, outputs: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
        let Some((chunks, documents_by_note)) = self.chunks() else { return outputs };
        let pool = |documents: &[usize]| {
            let column =
                |index: usize| documents.iter().map(|&document| outputs[document][index]).collect::<Vec<_>>();
            (0..outputs[0].len()).map(|index| chunks.pool_numbers(&column(index))).collect()
        };
        documents_by_note.map(pool).collect()
    }

    /// Each note's number of tokens, before any cut.
    pub fn lengths(&self) -> Vec<usize> {
        self.notes
            .iter()
            .map(|note| note.documents.iter().map(|&document| self.counts[document].tokens).sum())
            .collect()
    }

    /// Every note's documents in turn, each with the `truth` of its note.
    pub fn with_truth<T: Clone>(self, truth: Vec<T>) -> (Documents, Vec<T>) {
        if self.featurizer.chunks.is_none() {
            return (self.documents, truth);
        }
        let pairs = self
            .notes
            .iter()
            .zip(&truth)
            .flat_map(|(note, truth)| note.documents.iter().map(move |&one| (one, truth)));
        let Documents { tokens, features } = &self.documents;
        let features = pairs.clone().filter_map(|(document, _)| features.get(document).cloned()).collect();
        let tokens = tokens.select(pairs.clone().map(|(document, _)| document));
        (Documents { tokens, features }, pairs.map(|(_, truth)| truth.clone()).collect())
    }

    /// Counts the notes of `set` that are not read as they were written.
    pub fn warn_of_unread_text(&self, set: Option<&str>, observer: &dyn Observer) {
        let (vocabulary, warnings) =
            (&*self.featurizer.vocabulary, NoteWarnings::new(set, self.examples, observer));
        warnings.count(CountedWarning::UNKNOWN_CATEGORY, None, |note| {
            self.featurizer.features.has_unknown_category(&self.examples[note])
        });
        if !vocabulary.reads_text() {
            return;
        }
        let documents = |note: usize| self.notes[note].documents.iter().copied();
        let counts = |note: usize| documents(note).map(|document| self.counts[document]);

        let is_empty = |note: usize| counts(note).all(|count| count.tokens == 0);
        warnings.count(CountedWarning::NO_WORD, None, is_empty);
        warnings.count(CountedWarning::NO_KNOWN_WORD, None, |note| {
            !is_empty(note)
                && !documents(note)
                    .any(|document| has_known_word(&self.documents.tokens[document], vocabulary))
        });

        let most = vocabulary.max_tokens();
        let cut = if self.featurizer.chunks.is_some() {
            CountedWarning::CHUNK_CUT_TO_TOKENS
        } else {
            CountedWarning::CUT_TO_TOKENS
        };
        warnings.count(cut, Some(most), |note| counts(note).any(|count| count.tokens > most));
        warnings.count(CountedWarning::CUT_TO_WORDS, vocabulary.max_words(), |note| {
            self.notes[note].is_cut_to_max_words
        });
        warnings.count(CountedWarning::LAST_CHUNK_DROPPED, None, |note| self.notes[note].lacks_last_chunk);

        warnings.count_cleaned_numbers();
        warnings.count_numbers(CountedWarning::TOKENIZER_DROPS_NUMBERS, |note| {
            counts(note).map(|count| count.dropped_numbers).sum()
        });
    }
}
