//! Between spans and a tag for each word, in the IOB2 scheme.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use clinlab_data::{Corpus, Example};
use clinlab_runs::{Observer, Report, Stored};
use clinlab_spec::{Error, Result};
use clinlab_table::BadRows;
use serde::{Deserialize, Serialize};

/// The tag of a word in no span. Label `l` has the tags `2l + 1`, which begins a span, and `2l + 2`, which goes on with one.
pub const OUTSIDE: usize = 0;

pub fn is_inside(tag: usize) -> bool {
    tag != OUTSIDE && tag.is_multiple_of(2)
}

/// Whether `next` may stand after `previous`.
pub fn may_follow(previous: usize, next: usize) -> bool {
    !is_inside(next) || previous == next || previous + 1 == next
}

/// The words of each span that valid `tags` hold, with its label's number.
pub fn spans_in(tags: &[usize]) -> Vec<(Range<usize>, usize)> {
    let mut spans: Vec<(Range<usize>, usize)> = Vec::new();
    for (word, &tag) in tags.iter().enumerate().filter(|(_, tag)| **tag != OUTSIDE) {
        match spans.last_mut().filter(|_| is_inside(tag)) {
            Some((words, _)) => words.end = word + 1,
            None => spans.push((word..word + 1, (tag - 1) / 2)),
        }
    }
    spans
}

/// `labels.json` of a tagger.
#[derive(Clone, Serialize, Deserialize)]
pub struct TagSet {
    /// Sorted.
    pub labels: Vec<String>,
    /// The number of training spans that have each.
    pub counts: Vec<usize>,
}

impl Stored for TagSet {
    const FORMAT: u32 = 1;
}

/// The spans that one tag for each word cannot hold as they are, by their notes.
#[derive(Default)]
pub struct InexactSpans {
    all: usize,
    overlapping: BadRows,
    split: BadRows,
    inside_word: BadRows,
    unread: BadRows,
}

impl InexactSpans {
    /// Counts each kind. `set` names the notes, which the model learns from if `is_training`.
    pub fn warn(&self, set: &str, is_training: bool, observer: &dyn Observer) {
        let kinds = [
            (
                &self.overlapping,
                "overlap a longer span",
                ["are not used in training", "cannot be predicted together with it"],
            ),
            (
                &self.split,
                "are discontinuous",
                [
                    "are learnt as one span from their first offset to their last",
                    "count as one span from their first offset to their last",
                ],
            ),
            (
                &self.inside_word,
                "do not start and end where the tokenizer's words do",
                ["are learnt as the words that they touch", "cannot be predicted exactly"],
            ),
            (
                &self.unread,
                "hold no word that the model reads",
                ["are not used in training", "cannot be predicted"],
            ),
        ];
        for (rows, what, fates) in kinds.into_iter().filter(|(rows, ..)| rows.count() > 0) {
            let (count, all, fate) = (rows.count(), self.all, fates[usize::from(!is_training)]);
            observer.report(Report::Warning(&format!(
                "{set}: {count} of {all} spans {what}, and {fate}: {}",
                rows.places()
            )));
        }
    }
}

impl TagSet {
    pub const FILE: &str = "labels.json";

    pub fn learn(corpus: &Corpus) -> Result<Self> {
        let mut counts: BTreeMap<&String, usize> =
            corpus.labels.iter().flatten().map(|label| (label, 0)).collect();
        for span in corpus.train.iter().flat_map(|example| &example.spans) {
            *counts.entry(&span.label).or_default() += 1;
        }
        if counts.values().all(|&count| count == 0) {
            return Err(Error::input("no training note has a span")
                .help("check the `spans` column, and the rules of [labels]"));
        }
        let (labels, counts) = counts.into_iter().map(|(label, count)| (label.clone(), count)).unzip();
        Ok(Self { labels, counts })
    }

    /// The number of tags.
    pub fn count(&self) -> usize {
        2 * self.labels.len() + 1
    }

    /// The name of each tag.
    pub fn names(&self) -> Vec<String> {
        let of_labels = self.labels.iter().flat_map(|label| [format!("B-{label}"), format!("I-{label}")]);
        ["O".into()].into_iter().chain(of_labels).collect()
    }

    /// The tag of each word of `example`, given the bytes of its `words`. Of overlapping spans, the longest unsplit one stays.
    pub fn encode(
        &self,
        example: &Example,
        words: &[Range<usize>],
        inexact: &mut InexactSpans,
    ) -> Vec<usize> {
        let (mut tags, offsets) = (vec![OUTSIDE; words.len()], example.offsets());
        let mut spans = Vec::from_iter(&example.spans);
        spans.sort_by_key(|span| (!span.fragments.is_empty(), Reverse(span.end - span.start)));
        inexact.all += spans.len();
        for span in spans {
            let Ok(label) = self.labels.binary_search(&span.label) else { continue };
            let bytes = offsets.bytes(span.start..span.end);
            let (first, end) = (
                words.partition_point(|word| word.end <= bytes.start),
                words.partition_point(|word| word.start < bytes.end),
            );
            if bytes.is_empty() || first >= end {
                inexact.unread.add(&example.place, None);
            } else if tags[first..end].iter().any(|&tag| tag != OUTSIDE) {
                inexact.overlapping.add(&example.place, None);
            } else {
                tags[first..end].fill(2 * label + 2);
                tags[first] = 2 * label + 1;
                if !span.fragments.is_empty() {
                    inexact.split.add(&example.place, None);
                } else if offsets.characters(words[first].start..words[end - 1].end) != (span.start..span.end)
                {
                    inexact.inside_word.add(&example.place, None);
                }
            }
        }
        tags
    }
}
