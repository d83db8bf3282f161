//! What a coder learns from.

use std::ops::Range;

use clinlab_runs::{Observer, Phase};
use clinlab_spec::Result;

use crate::words::{Stemmer, Vocabulary, Words, word_bytes};

/// The stemmer learns from this many notes.
const STEMMER_NOTES: usize = 2000;

/// A label that a coder may predict.
#[derive(Clone, Default)]
pub struct Label {
    /// The number of the group of like labels that it belongs to, such as an ICD category.
    pub category: u32,
    /// Whether a more specific label stands under it.
    pub has_children: bool,
    /// The label's title and its synonyms.
    pub titles: Vec<String>,
}

/// A training note.
pub struct LabelledText<'a> {
    /// The note.
    pub text: &'a str,
    /// The true labels, sorted.
    pub labels: &'a [usize],
    /// The evidence for them: a label, and the bytes of each fragment of its span.
    pub spans: Vec<(usize, Vec<Range<usize>>)>,
}

/// A training note as words.
pub(crate) struct Note<'a> {
    pub text: &'a str,
    pub words: Words,
    pub labels: Vec<u32>,
    /// A label, and the positions of the words that are evidence for it.
    pub spans: Vec<(u32, Vec<u32>)>,
}

impl Note<'_> {
    pub fn has(&self, label: u32) -> bool {
        self.labels.binary_search(&label).is_ok()
    }

    /// The positions of the words of each span of `label`.
    pub fn spans_of(&self, label: u32) -> impl Iterator<Item = &[u32]> {
        self.spans.iter().filter(move |(own, _)| *own == label).map(|(_, positions)| &positions[..])
    }

    pub fn has_span_of(&self, label: u32) -> bool {
        self.spans_of(label).next().is_some()
    }
}

/// A title without its optional words, such as those of "Blister (nonthermal) of thigh".
pub(crate) fn without_brackets(title: &str) -> String {
    let (mut depth, mut kept) = (0_usize, String::new());
    for letter in title.chars() {
        match letter {
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => kept.push(letter),
            _ => {}
        }
    }
    kept
}

/// The training notes and the labels' titles, as words of one vocabulary.
pub(crate) struct TrainingSet<'a> {
    pub vocabulary: Vocabulary,
    pub notes: Vec<Note<'a>>,
    pub labels: &'a [Label],
    /// The words of each title of each label.
    pub titles: Vec<Vec<Vec<u32>>>,
}

impl<'a> TrainingSet<'a> {
    pub fn new(texts: &[LabelledText<'a>], labels: &'a [Label], observer: &dyn Observer) -> Result<Self> {
        let mut vocabulary =
            Vocabulary::new(Stemmer::fit(texts.iter().take(STEMMER_NOTES).map(|it| it.text)));
        let (phase, mut notes) = (Phase::begin(observer, "tokenizing", "texts", texts.len()), Vec::new());
        for LabelledText { text, labels, spans } in texts {
            let bytes = if spans.is_empty() { Vec::new() } else { word_bytes(text) };
            let positions = |part: &Range<usize>| {
                bytes.partition_point(|word| word.end <= part.start) as u32
                    ..bytes.partition_point(|word| word.start < part.end) as u32
            };
            let mut spans: Vec<(u32, Vec<u32>)> = spans
                .iter()
                .map(|(label, parts)| (*label as u32, parts.iter().flat_map(positions).collect()))
                .collect();
            spans.retain(|(_, positions)| !positions.is_empty());
            let labels = labels.iter().map(|&label| label as u32).collect();
            notes.push(Note { text, words: vocabulary.encode(text), labels, spans });
            phase.advance(1)?;
        }
        let mut encode = |title: &String| vocabulary.encode(&without_brackets(title)).ids;
        let titles = labels.iter().map(|label| label.titles.iter().map(&mut encode).collect()).collect();
        Ok(Self { vocabulary, notes, labels, titles })
    }

    pub fn vocabulary_size(&self) -> usize {
        self.vocabulary.stems().len()
    }

    /// The notes among `chosen` that have each label.
    pub fn notes_by_label(&self, chosen: &[usize]) -> Vec<Vec<usize>> {
        let mut all = vec![Vec::new(); self.labels.len()];
        for &note in chosen {
            self.notes[note].labels.iter().for_each(|&label| all[label as usize].push(note));
        }
        all
    }
}
