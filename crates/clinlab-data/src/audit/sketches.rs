//! MinHash sketches of a model's training texts, which find a lightly edited copy without holding any text.

use std::{collections::BTreeSet, sync::OnceLock};

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    hex_bytes::HexBytes,
    near_duplicates::{BAND, BINS, MOST_NEIGHBOURS, small_sketch},
};

/// The share of their bins in which two sketches must agree. It is above the audit's 80%, since it is an estimate.
const AGREEMENT: f64 = 0.85;

type Sketch = [u8; BINS];

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Sketches {
    stored: BTreeSet<HexBytes<BINS>>,
    #[serde(skip)]
    index: OnceLock<SketchIndex>,
}

#[derive(Default)]
struct SketchIndex {
    sketches: Vec<Sketch>,
    /// The first few sketches that have each band, by the band's number and content.
    by_band: HashMap<(usize, [u8; BAND]), Vec<usize>>,
}

fn bands(sketch: &Sketch) -> impl Iterator<Item = (usize, [u8; BAND])> {
    sketch.as_chunks().0.iter().copied().enumerate().filter(|(_, band)| *band != [0; BAND])
}

fn agree(first: &Sketch, second: &Sketch) -> bool {
    let used = || first.iter().zip(second).filter(|&(&a, &b)| a != 0 || b != 0);
    used().filter(|(a, b)| a == b).count() as f64 >= AGREEMENT * used().count() as f64
}

impl Sketches {
    pub fn add(&mut self, texts: &[&str]) {
        for some in texts.chunks(1 << 16) {
            self.stored.par_extend(some.par_iter().map(|text| HexBytes(small_sketch(text))));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.stored.extend(other.stored);
    }

    fn build_index(&self) -> SketchIndex {
        let mut index = SketchIndex::default();
        for &HexBytes(sketch) in &self.stored {
            for band in bands(&sketch) {
                let members = index.by_band.entry(band).or_default();
                if members.len() < MOST_NEIGHBOURS {
                    members.push(index.sketches.len());
                }
            }
            index.sketches.push(sketch);
        }
        index
    }

    /// Whether `text` is nearly one of the sketched texts. Call it only once all have been added.
    pub fn has_near_duplicate(&self, text: &str) -> bool {
        let (index, sketch) = (self.index.get_or_init(|| self.build_index()), small_sketch(text));
        let mut candidates = bands(&sketch).filter_map(|band| index.by_band.get(&band)).flatten();
        candidates.any(|&other| agree(&sketch, &index.sketches[other]))
    }
}
