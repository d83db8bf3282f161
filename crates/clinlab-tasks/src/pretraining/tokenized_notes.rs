//! The tokens of notes, sentence by sentence. They do not depend on the seed or on the length of a sequence, so all stages
//! and seeds of a pretraining share them.

use bytemuck::{Pod, Zeroable};
use clinlab_data::Example;
use clinlab_mapped::{ArrayWriter, MappedVec};
use clinlab_runs::{Observer, Phase, map_in_blocks};
use clinlab_spec::Result;
use clinlab_text::Vocabulary;

use super::{LmNotes, SentenceOptions, passages::Sentences};
use crate::unread::has_known_word;

/// What tokenizing found in one note.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct NoteRecord {
    sentences: u32,
    /// 1 if the note has tokens and none of them is a known word.
    pub has_no_known_word: u32,
    pub dropped_numbers: u32,
}

pub struct TokenizedNotes {
    /// All notes, end to end.
    pub tokens: MappedVec<u32>,
    /// The number of tokens in each sentence.
    sentence_lengths: MappedVec<u32>,
    pub notes: MappedVec<NoteRecord>,
}

fn tokenize(
    text: &str,
    reading: &SentenceOptions,
    vocabulary: &dyn Vocabulary,
) -> (Vec<u32>, Vec<u32>, NoteRecord) {
    let (mut tokens, mut lengths) = (Vec::new(), Vec::new());
    for (index, mut sentence) in reading.sentences(text).into_iter().enumerate() {
        if index > 0 {
            // To byte-pair encoding, the space before a word is part of it.
            sentence.insert(0, ' ');
        }
        let ids = vocabulary.encode(&sentence);
        lengths.push(ids.len() as u32);
        tokens.extend(ids);
    }
    let record = NoteRecord {
        sentences: lengths.len() as u32,
        has_no_known_word: (!tokens.is_empty() && !has_known_word(&tokens, vocabulary)).into(),
        dropped_numbers: reading.dropped_numbers(text),
    };
    (tokens, lengths, record)
}

impl TokenizedNotes {
    pub fn new(
        notes: &LmNotes,
        reading: &SentenceOptions,
        vocabulary: &dyn Vocabulary,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let write = |[tokens, lengths, records]: &mut [ArrayWriter; 3], observer: &dyn Observer| {
            let phase = Phase::begin(observer, "tokenizing", "notes", notes.examples.len());
            let one = |note: &&Example| tokenize(&note.text, reading, vocabulary);
            map_in_blocks(
                &notes.examples,
                |note| note.text.len(),
                phase,
                one,
                |(own_tokens, own_lengths, record)| {
                    tokens.extend(&own_tokens)?;
                    lengths.extend(&own_lengths)?;
                    records.push(record)
                },
            )
        };
        let ((), [tokens, lengths, records]) =
            notes.arrays("sentences", (reading, vocabulary.digest()), observer, write)?;
        Ok(Self { tokens: tokens.cast(), sentence_lengths: lengths.cast(), notes: records.cast() })
    }

    /// The sentences, with any of over `room` tokens cut into parts of that many.
    pub fn sentences(&self, room: usize) -> Result<Sentences> {
        let mut lengths = &self.sentence_lengths[..];
        let own = |note: &NoteRecord| {
            lengths.split_off(..note.sentences as usize).expect("each note has its sentences")
        };
        Sentences::new(self.notes.iter().map(own), room)
    }
}
