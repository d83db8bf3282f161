//! A corpus as the cache holds it. Its texts lie in arrays and stay there, and its other fields are read back in parallel.

use std::ops::Range;

use clinlab_mapped::{ArrayWriter, Text, TextWriter, TextsInFile};
use clinlab_runs::{Observer, Phase};
use clinlab_spec::{Error, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Corpus, Example};

const BLOCK: usize = 4096;

/// Which array of texts holds a text, and at which bytes.
type TextPlace = (usize, Range<usize>);

/// Some examples, with the place of each text that was taken out of them.
type Block<E> = (E, Vec<Option<TextPlace>>);

/// Each further test set, with its name.
type FurtherSets = Vec<(String, Vec<Example>)>;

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
    further: FurtherSets,
    sets: Vec<StoredSet>,
}

impl StoredCorpus {
    /// Writes the examples into `rows`, and into `texts` those of their texts that no `earlier` array holds.
    pub fn write(
        corpus: Corpus,
        further: FurtherSets,
        [texts, rows]: &mut [ArrayWriter; 2],
        earlier: &[&TextsInFile],
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (mut stored, mut sets) = (Self { corpus, further, sets: Vec::new() }, Vec::new());
        let mut locate = |text: &Text| -> Result<Option<TextPlace>> {
            match earlier.iter().enumerate().find_map(|(array, texts)| Some((array, texts.find(text)?))) {
                None => Ok(TextWriter(texts).push(text)?.map(|bytes| (earlier.len(), bytes))),
                found => Ok(found),
            }
        };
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

    /// The corpus and the further test sets that were written. `texts` are the earlier arrays, and then its own.
    pub fn read(mut self, rows: &[u8], texts: &[&TextsInFile]) -> Result<(Corpus, FurtherSets)> {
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

#[expect(unsafe_code)]
fn read_block(bytes: &[u8], texts: &[&TextsInFile]) -> Result<Vec<Example>> {
    let (mut examples, places): Block<Vec<Example>> = rmp_serde::from_slice(bytes).map_err(Error::failure)?;
    for (text, place) in examples.iter_mut().flat_map(Example::texts_mut).zip(places) {
        if let Some((array, bytes)) = place {
            // SAFETY: `write` had these bytes from the array's writer, and the cache verifies the arrays of an entry.
            *text = unsafe { texts[array].text(bytes) };
        }
    }
    for index in 1..examples.len() {
        let (before, rest) = examples.split_at_mut(index);
        rest[0].place.share_name_with(&before[index - 1].place);
    }
    Ok(examples)
}
