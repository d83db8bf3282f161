//! A corpus as the cache holds it. Its texts lie in one array and stay there, and its other fields are read back in parallel.

use std::ops::Range;

use clinlab_mapped::{ArrayWriter, Text, TextsInFile};
use clinlab_runs::{Observer, Phase};
use clinlab_spec::{Error, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Corpus, Example};

const BLOCK: usize = 4096;

/// Some examples, with the bytes in the array of texts of each text that was taken out of them.
type Block<E> = (E, Vec<Option<Range<usize>>>);

/// Where one set's examples lie in the array of rows.
#[derive(Serialize, Deserialize)]
struct StoredSet {
    examples: usize,
    blocks: Vec<Range<usize>>,
}

/// A corpus and its further test sets, without their examples.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredCorpus {
    corpus: Corpus,
    further: Vec<(String, Vec<Example>)>,
    sets: Vec<StoredSet>,
}

impl StoredCorpus {
    /// Writes the examples into `rows`. `locate` gives a text's bytes in the array of texts, and one that has none is
    /// written with its row.
    pub fn write(
        corpus: Corpus,
        further: Vec<(String, Vec<Example>)>,
        rows: &mut ArrayWriter,
        mut locate: impl FnMut(&Text) -> Result<Option<Range<usize>>>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (mut stored, mut sets) = (Self { corpus, further, sets: Vec::new() }, Vec::new());
        let phase = Phase::begin(
            observer,
            "writing to the cache",
            "examples",
            stored.examples().map(|set| set.len()).sum(),
        );
        for mut examples in stored.examples().map(std::mem::take) {
            let mut blocks = Vec::new();
            for block in examples.chunks_mut(BLOCK) {
                let mut places = Vec::new();
                for text in block.iter_mut().flat_map(Example::texts_mut) {
                    places.push(locate(text)?.inspect(|_| *text = Text::default()));
                }
                let start = rows.bytes();
                rows.extend(&rmp_serde::to_vec::<Block<_>>(&(&*block, places)).map_err(Error::failure)?)?;
                blocks.push(start..rows.bytes());
                phase.advance(block.len())?;
            }
            sets.push(StoredSet { examples: examples.len(), blocks });
        }
        Ok(Self { sets, ..stored })
    }

    fn examples(&mut self) -> impl Iterator<Item = &mut Vec<Example>> {
        let Corpus { train, valid, test, unlabelled, .. } = &mut self.corpus;
        [train, valid, test, unlabelled]
            .into_iter()
            .chain(self.further.iter_mut().map(|(_, examples)| examples))
    }

    /// The corpus and the further test sets that were written.
    pub fn read(mut self, rows: &[u8], texts: &TextsInFile) -> Result<(Corpus, Vec<(String, Vec<Example>)>)> {
        let sets = std::mem::take(&mut self.sets);
        for (examples, set) in self.examples().zip(sets) {
            examples.reserve_exact(set.examples);
            for blocks in set.blocks.chunks(4 * rayon::current_num_threads()) {
                let read = blocks.par_iter().map(|bytes| read_block(&rows[bytes.clone()], texts));
                examples.extend(read.collect::<Result<Vec<_>>>()?.into_iter().flatten());
            }
        }
        Ok((self.corpus, self.further))
    }
}

fn read_block(bytes: &[u8], texts: &TextsInFile) -> Result<Vec<Example>> {
    let (mut examples, places): Block<Vec<Example>> = rmp_serde::from_slice(bytes).map_err(Error::failure)?;
    for (text, bytes) in examples.iter_mut().flat_map(Example::texts_mut).zip(places) {
        if let Some(bytes) = bytes {
            *text = texts.text(bytes);
        }
    }
    for index in 1..examples.len() {
        let (before, rest) = examples.split_at_mut(index);
        rest[0].place.share_name_with(&before[index - 1].place);
    }
    Ok(examples)
}
