//! Collects a lexicon from the notes' labels, their spans and the labels' titles.

use std::collections::BTreeMap;

use clinlab_runs::Observer;
use clinlab_spec::Result;
use foldhash::HashMap;
use rayon::prelude::*;

use crate::{
    PhraseOptions, PhraseSource,
    data::{TrainingSet, without_brackets},
    detector::MentionDetector,
    lexicon::{Entry, Lexicon},
    logistic::sigmoid,
    mining::{MinedPhrase, Miner, WordPrior},
    ngrams::Ngrams,
    words::word_bytes,
};

/// Where a phrase was first met, so that it can be shown as it was written.
enum Origin {
    Note(usize),
    /// A note, and the positions of a span in it.
    Span(usize, Vec<u32>),
    Title(String),
}

/// What is learnt about phrases from some of the training notes.
pub struct Phrases {
    pub lexicon: Lexicon,
    /// Of each entry.
    origins: Vec<Origin>,
    pub detector: MentionDetector,
    /// How many of the notes hold each word.
    pub word_counts: Vec<u32>,
}

/// Prefers short phrases, and knows nothing else.
struct LengthPrior;

impl WordPrior for LengthPrior {
    fn log_prior(&self, words: &[u32]) -> f32 {
        -3.0 - 0.5 * words.len() as f32
    }

    fn is_taken(&self, _: usize, _: u32, _: u32) -> bool {
        false
    }
}

struct DetectorPrior {
    /// The mean probability that each word is part of a mention.
    probabilities: Vec<f32>,
    /// The label that a word of a note is evidence for.
    taken: HashMap<(usize, u32), u32>,
}

impl WordPrior for DetectorPrior {
    fn log_prior(&self, words: &[u32]) -> f32 {
        let log = |word: &u32| self.probabilities[*word as usize].max(1e-4).ln();
        let (best, ends) = (
            words.iter().map(log).fold(f32::MIN, f32::max),
            log(&words[0]).min(log(&words[words.len() - 1])),
        );
        // A mention holds a telling word, and neither starts nor ends with an idle one.
        0.75 * (best + ends) - 0.3 * words.len() as f32
    }

    fn is_taken(&self, note: usize, word: u32, label: u32) -> bool {
        self.taken.get(&(note, word)).is_some_and(|&other| other != label)
    }
}

#[derive(Default)]
struct Entries(BTreeMap<(Vec<u32>, u32), (Entry, Origin)>);

impl Entries {
    fn get(&mut self, words: Vec<u32>, label: u32, origin: Origin) -> &mut Entry {
        &mut self
            .0
            .entry((words.clone(), label))
            .or_insert((Entry { words, label, ..Entry::default() }, origin))
            .0
    }

    fn add_spans(&mut self, set: &TrainingSet, chosen: &[usize]) {
        for &note in chosen {
            for (label, positions) in &set.notes[note].spans {
                let words = positions.iter().map(|&at| set.notes[note].words.ids[at as usize]).collect();
                self.get(words, *label, Origin::Span(note, positions.clone())).spans += 1;
            }
        }
    }

    fn add_mined(&mut self, mined: Vec<MinedPhrase>) {
        for MinedPhrase { label, words, posterior, explained, note } in mined {
            let entry = self.get(words, label, Origin::Note(note));
            (entry.mined, entry.explained) = (entry.mined.max(posterior), entry.explained.max(explained));
        }
    }

    fn add_titles(&mut self, set: &TrainingSet) {
        for ((label, encoded), facts) in (0..).zip(&set.titles).zip(set.labels) {
            for (words, title) in encoded.iter().zip(&facts.titles).filter(|(words, _)| !words.is_empty()) {
                let mut add = |words: &[u32], text: &str, prior: f32| {
                    let entry = self.get(words.into(), label, Origin::Title(text.into()));
                    // Coders choose the most specific label.
                    entry.title_prior =
                        entry.title_prior.max(if facts.has_children { prior / 2.0 } else { prior });
                };
                add(words, title, 0.5);
                // A last word after a comma only qualifies the title, as in "Anemia, unspecified".
                let plain = without_brackets(title);
                if let Some((name, _)) =
                    plain.rsplit_once(',').filter(|(_, last)| word_bytes(last).len() == 1)
                    && words.len() > 1
                {
                    add(&words[..words.len() - 1], name, 0.3);
                }
            }
        }
    }

    fn finish(self) -> (Lexicon, Vec<Origin>) {
        let (entries, origins): (Vec<_>, _) = self.0.into_values().unzip();
        (entries.into(), origins)
    }
}

impl Phrases {
    /// Learns from the `chosen` notes. The titles become phrases only `with_titles`.
    pub fn fit(
        set: &TrainingSet,
        ngrams: &Ngrams,
        chosen: &[usize],
        options: &PhraseOptions,
        with_titles: bool,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (note_counts, mut to_mine) = (ngrams.note_counts(chosen), set.notes_by_label(chosen));
        for (label, notes) in (0..).zip(&mut to_mine) {
            // Mining would only add noise to a label whose every note has a span for it.
            if !options.uses(PhraseSource::Labels)
                || notes.iter().all(|&note| set.notes[note].has_span_of(label))
            {
                notes.clear();
            }
        }
        let mine = |prior: &dyn WordPrior, guesses: bool| {
            Miner { ngrams, note_counts: &note_counts, notes: chosen.len(), prior }
                .mine(&to_mine, guesses, observer)
        };
        // The surest phrases show what a mention looks like, which then guides the search for the others.
        let mut surest = Entries::default();
        surest.add_mined(mine(&LengthPrior, false)?);
        let (detector, prior) = fit_detector(set, chosen, &surest.finish().0, &note_counts);

        let mut entries = Entries::default();
        entries.add_spans(set, chosen);
        entries.add_mined(mine(&prior, true)?);
        if with_titles {
            entries.add_titles(set);
        }
        let (mut lexicon, origins) = entries.finish();
        lexicon.count(set, chosen);
        Ok(Self { lexicon, origins, detector, word_counts: note_counts[..set.vocabulary_size()].into() })
    }

    /// Gives each entry its text.
    pub fn spell_out(&mut self, set: &TrainingSet) {
        let text_of = |entry: &Entry, origin: &Origin| {
            let (note, positions) = match origin {
                Origin::Title(title) => return title.trim().into(),
                Origin::Span(note, positions) => (&set.notes[*note], positions.clone()),
                Origin::Note(note) => {
                    let (note, length) = (&set.notes[*note], entry.words.len());
                    let start = note
                        .words
                        .ids
                        .windows(length)
                        .position(|words| words == entry.words)
                        .expect("the note holds it");
                    (note, (start as u32..).take(length).collect())
                }
            };
            let bytes = word_bytes(note.text);
            let runs = positions
                .chunk_by(|a, b| a + 1 == *b)
                .map(|run| bytes[run[0] as usize].start..bytes[run[run.len() - 1] as usize].end);
            runs.flat_map(|run| note.text[run].split_whitespace()).collect::<Vec<_>>().join(" ")
        };
        self.lexicon
            .entries
            .par_iter_mut()
            .zip(&self.origins)
            .for_each(|(entry, origin)| entry.text = text_of(entry, origin));
    }
}

/// The label that each word of `note` is evidence for: by its spans, or for a label with none, by the `mined` phrases.
fn marked_words(set: &TrainingSet, note: usize, mined: &Lexicon) -> Vec<Option<u32>> {
    let note = &set.notes[note];
    let mut marks = vec![None; note.words.ids.len()];
    for found in mined.find(&note.words.ids) {
        let is_sure =
            |entry: &&Entry| entry.mined > 0.3 && note.has(entry.label) && !note.has_span_of(entry.label);
        if let Some(entry) = mined.entries[found.entries].iter().find(is_sure) {
            marks[found.positions].fill(Some(entry.label));
        }
    }
    for (label, positions) in &note.spans {
        positions.iter().for_each(|&at| marks[at as usize] = Some(*label));
    }
    marks
}

fn fit_detector(
    set: &TrainingSet,
    chosen: &[usize],
    mined: &Lexicon,
    note_counts: &[u32],
) -> (MentionDetector, DetectorPrior) {
    let marked = chosen
        .iter()
        .map(|&note| (note, marked_words(set, note, mined).iter().map(Option::is_some).collect()));
    let detector = MentionDetector::fit(set, marked, note_counts);
    let stems = set.vocabulary.stems().iter().zip(note_counts);
    let spelling: Vec<f32> =
        stems.map(|(stem, &count)| if count > 0 { detector.spelling_logit(stem) } else { 0.0 }).collect();
    let (mut sums, mut taken) = (vec![(0.0, 0.0); spelling.len()], HashMap::default());
    for &note in chosen {
        let words = &set.notes[note].words;
        let logits = detector.logits(words, |word| spelling[word as usize]);
        for ((&word, logit), mark) in words.ids.iter().zip(logits).zip(marked_words(set, note, mined)) {
            let (sum, count) = &mut sums[word as usize];
            (*sum, *count) = (*sum + sigmoid(logit), *count + 1.0);
            taken.extend(mark.map(|label| ((note, word), label)));
        }
    }
    let probabilities = sums.into_iter().map(|(sum, count): (f32, f32)| sum / count.max(1.0)).collect();
    (detector, DetectorPrior { probabilities, taken })
}
