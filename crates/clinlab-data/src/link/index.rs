//! An inverted index from runs of characters to the names that hold them.

use clinlab_text::is_unspaced;
use foldhash::HashMap;

/// A look-up reads its rarest runs first, and stops once it has met this many entries.
const MOST_ENTRIES: usize = 10_000;
/// A longer name is linked only exactly.
const LONGEST: usize = 200;

type Ngram = [char; 3];

/// Each run of three characters, counting the ends, and each Chinese character and pair.
fn runs(name: &str) -> Vec<Ngram> {
    let letters: Vec<_> = [' '].into_iter().chain(name.chars()).chain([' ']).collect();
    let own = |&[before, letter, after]: &[char; 3]| match is_unspaced(letter) {
        true => [Some([letter, '\0', '\0']), Some([letter, after, '\0'])],
        false => [Some([before, letter, after]), None],
    };
    let mut runs: Vec<_> =
        letters.array_windows().filter(|_| letters.len() <= LONGEST + 2).flat_map(own).flatten().collect();
    runs.sort_unstable();
    runs.dedup();
    runs
}

pub struct NgramIndex {
    names_with: HashMap<Ngram, Vec<u32>>,
    /// Each name's number of runs.
    sizes: Vec<u16>,
}

impl NgramIndex {
    pub fn new(names: &[String]) -> Self {
        let mut index = Self { names_with: HashMap::default(), sizes: Vec::new() };
        for (number, own) in (0..).zip(names.iter().map(|name| runs(name))) {
            index.sizes.push(own.len() as u16);
            for run in own {
                index.names_with.entry(run).or_default().push(number);
            }
        }
        index
    }

    /// The zeros that [`NgramIndex::candidates`] counts in, and leaves as it found them.
    pub fn scratch(&self) -> Vec<u16> {
        vec![0; self.sizes.len()]
    }

    /// Up to `most` names, those that share the largest part of their runs with `name`.
    pub fn candidates(&self, name: &str, most: usize, shared: &mut [u16]) -> Vec<u32> {
        let own = runs(name);
        let mut lists: Vec<_> = own.iter().filter_map(|run| self.names_with.get(run)).collect();
        lists.sort_by_key(|names| names.len());
        let (mut met, mut read) = (Vec::new(), 0);
        for names in lists {
            if read > 0 && read + names.len() > MOST_ENTRIES {
                break;
            }
            read += names.len();
            for &other in names {
                met.extend((shared[other as usize] == 0).then_some(other));
                shared[other as usize] += 1;
            }
        }
        let mut ranked: Vec<_> = met
            .into_iter()
            .map(|other| {
                let both = own.len() as u32 + u32::from(self.sizes[other as usize]);
                (
                    std::cmp::Reverse((u32::from(std::mem::take(&mut shared[other as usize])) << 16) / both),
                    other,
                )
            })
            .collect();
        if ranked.len() > most {
            ranked.select_nth_unstable(most);
            ranked.truncate(most);
        }
        ranked.into_iter().map(|(_, other)| other).collect()
    }
}
