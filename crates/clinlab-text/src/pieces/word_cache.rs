//! Remembers the pieces of each word. Notes repeat their words, and the library normalizes and splits each anew.

use std::sync::Mutex;

use compact_str::CompactString;
use foldhash::HashMap;
use tokenizers::{ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

/// A longer run is seldom met twice.
const LONGEST_REMEMBERED: usize = 48;
/// A thread forgets all its runs once it has this many, which take about 12 MiB.
const MOST_REMEMBERED: usize = 200_000;
/// The most threads that have a table at once.
const TABLES: usize = 128;

/// The characters before which a text may be cut without changing its tokens.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RunStarts {
    AnyWhitespace,
    /// Only a space, for a tokenizer that adds one to a text that begins otherwise.
    Space,
}

/// Cuts `text` wherever whitespace follows a printable ASCII character. Each run but the first begins with whitespace.
pub(super) fn independent_runs(mut text: &str, starts: RunStarts) -> impl Iterator<Item = &str> {
    let is_start = move |byte: u8| {
        byte == b' ' || (starts == RunStarts::AnyWhitespace && matches!(byte, b'\n' | b'\r' | b'\t'))
    };
    std::iter::from_fn(move || {
        let end = text.as_bytes().windows(2).position(|pair| is_start(pair[1]) && pair[0].is_ascii_graphic());
        let run;
        (run, text) = text.split_at(end.map_or(text.len(), |before| before + 1));
        Some(run).filter(|run| !run.is_empty())
    })
}

#[derive(Default)]
struct Table {
    /// The start and the end of each run's ids.
    runs: HashMap<CompactString, [u32; 2]>,
    ids: Vec<u32>,
}

pub(super) struct WordCache {
    starts: RunStarts,
    tables: Vec<Mutex<Table>>,
}

impl WordCache {
    /// A cache for `tokenizer`, if that is known to give a text the tokens of its runs, end to end.
    pub fn for_tokenizer(tokenizer: &Tokenizer) -> Option<Self> {
        let starts = match (tokenizer.get_normalizer(), tokenizer.get_pre_tokenizer()?) {
            (None | Some(NormalizerWrapper::BertNormalizer(_)), PreTokenizerWrapper::BertPreTokenizer(_)) => {
                RunStarts::AnyWhitespace
            }
            (None | Some(NormalizerWrapper::NFC(_)), PreTokenizerWrapper::ByteLevel(bytes))
                if bytes.use_regex =>
            {
                if bytes.add_prefix_space {
                    RunStarts::Space
                } else {
                    RunStarts::AnyWhitespace
                }
            }
            _ => return None,
        };
        let is_random = matches!(tokenizer.get_model(), ModelWrapper::BPE(model) if model.dropout.is_some());
        let spans_runs = tokenizer.get_added_tokens_decoder().values().any(|token| {
            let has_inner_space = token.content.trim_start().contains(char::is_whitespace);
            token.rstrip
                || has_inner_space
                || (token.single_word && token.content.starts_with(char::is_whitespace))
        });
        (!is_random && !spans_runs)
            .then(|| Self { starts, tables: (0..TABLES).map(|_| Mutex::default()).collect() })
    }

    /// The ids of `text`. `encode` gives those of a run that has not been met.
    pub fn encode(&self, text: &str, encode: impl Fn(&str) -> Vec<u32>) -> Vec<u32> {
        let first = rayon::current_thread_index().unwrap_or(0);
        let free = (0..TABLES).find_map(|offset| self.tables[(first + offset) % TABLES].try_lock().ok());
        let Some(mut table) = free else { return encode(text) };
        let (Table { runs, ids: known }, mut ids) = (&mut *table, Vec::with_capacity(text.len() / 4));
        for run in independent_runs(text, self.starts) {
            if let Some(&[start, end]) = runs.get(run) {
                ids.extend_from_slice(&known[start as usize..end as usize]);
                continue;
            }
            let new = encode(run);
            if run.len() <= LONGEST_REMEMBERED {
                if runs.len() >= MOST_REMEMBERED {
                    runs.clear();
                    known.clear();
                }
                runs.insert(run.into(), [known.len(), known.len() + new.len()].map(|place| place as u32));
                known.extend(&new);
            }
            ids.extend(new);
        }
        ids
    }
}
