//! Finds the phrases that speak for each label, from the notes' labels alone.
//!
//! The best phrase of a label explains the notes that hold it, and the next best is then sought among the other notes.

use clinlab_runs::Observer;
use clinlab_spec::Result;
use rayon::prelude::*;

use crate::ngrams::Ngrams;

/// How many n-grams compete for one label.
const SHORTLIST: usize = 2000;
const MOST_ROUNDS: usize = 60;
/// A round keeps its best phrase, and up to so many in all that have the least posterior.
const PHRASES_PER_ROUND: usize = 4;
const LEAST_POSTERIOR: f32 = 0.01;
/// The rounds end when no phrase has these log odds.
const LEAST_LOG_ODDS: f32 = 4.0;
const GUESSES_PER_NOTE: usize = 20;
const MOST_MISSES_OF_A_GUESS: u32 = 12;
/// Phrases are guessed from single notes only if no more than this many are left unexplained.
const MOST_SINGLE_NOTES: usize = 30;

/// A phrase that may speak for a label.
pub struct MinedPhrase {
    pub label: u32,
    pub words: Vec<u32>,
    /// The probability that this phrase, and no other, explains its notes.
    pub posterior: f32,
    /// How many notes it explains.
    pub explained: u32,
    /// One of those.
    pub note: usize,
}

/// What is known of words before a label is looked at.
pub trait WordPrior: Sync {
    /// The log-probability that `words` are a mention of some label.
    fn log_prior(&self, words: &[u32]) -> f32;

    /// Whether `word` is already part of a mention of another label than `label` in `note`.
    fn is_taken(&self, note: usize, word: u32, label: u32) -> bool;
}

pub struct Miner<'a> {
    pub ngrams: &'a Ngrams,
    /// How many of the training notes hold each n-gram.
    pub note_counts: &'a [u32],
    pub notes: usize,
    pub prior: &'a dyn WordPrior,
}

/// The log of how much likelier the counts are if a phrase speaks for a label, than if the label has its `base_rate`.
fn log_bayes_factor(hits: u32, misses: u32, base_rate: f32) -> f32 {
    let share = |precision: f32| {
        let precision = base_rate + (1.0 - base_rate) * precision;
        hits as f32 * (precision / base_rate).ln()
            + misses as f32 * ((1.0 - precision) / (1.0 - base_rate)).ln()
    };
    // A phrase is either precise or, less probably, right about half the time.
    share(0.85).max(share(0.5) - 1.0)
}

/// The best few of `scored` items, each with its share of a softmax over all.
fn posteriors<T>(mut scored: Vec<(f32, T)>, most: usize) -> Vec<(f32, T)> {
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let best = scored.first().map_or(0.0, |first| first.0);
    let total: f32 = scored.iter().map(|(score, _)| (score - best).exp()).sum();
    scored.truncate(most);
    let shares = scored.into_iter().map(|(score, item)| ((score - best).exp() / total, item));
    shares
        .enumerate()
        .filter(|(rank, (share, _))| *rank == 0 || *share >= LEAST_POSTERIOR)
        .map(|(_, kept)| kept)
        .collect()
}

/// For each n-gram, how many of a label's notes hold it.
#[derive(Clone, Copy, Default)]
struct Hits {
    all: u32,
    unexplained: u32,
}

impl Miner<'_> {
    /// The phrases of each label, given its notes, which may be none. With `guesses`, also those that a single note suggests.
    pub fn mine(
        &self,
        notes_by_label: &[Vec<usize>],
        guesses: bool,
        observer: &dyn Observer,
    ) -> Result<Vec<MinedPhrase>> {
        let labels: Vec<_> = (0..).zip(notes_by_label).filter(|(_, notes)| !notes.is_empty()).collect();
        let of_labels = |labels: &[(u32, &Vec<usize>)]| {
            let (mut hits, mut found) = (vec![Hits::default(); self.ngrams.count_all()], Vec::new());
            for &(label, notes) in labels {
                observer.check_interrupted()?;
                self.mine_label(label, notes, guesses, &mut hits, &mut found);
            }
            Ok(found)
        };
        let found: Vec<_> =
            labels.par_chunks(labels.len().div_ceil(64).max(1)).map(of_labels).collect::<Result<_>>()?;
        Ok(found.into_iter().flatten().collect())
    }

    fn misses(&self, ngram: u32, hits: &[Hits]) -> u32 {
        self.note_counts[ngram as usize] - hits[ngram as usize].all
    }

    fn mine_label(
        &self,
        label: u32,
        notes: &[usize],
        guesses: bool,
        hits: &mut [Hits],
        found: &mut Vec<MinedPhrase>,
    ) {
        let (of_note, mut touched) = (&self.ngrams.of_note, Vec::new());
        for &ngram in notes.iter().flat_map(|&note| &of_note[note]) {
            let own = &mut hits[ngram as usize];
            touched.extend((own.all == 0).then_some(ngram));
            *own = Hits { all: own.all + 1, unexplained: own.all + 1 };
        }
        let base_rate = |left: usize| (left as f32 / (self.notes - notes.len() + left + 1) as f32).min(0.99);
        let evidence = |ngram: u32, hits: &[Hits], left: usize| {
            log_bayes_factor(hits[ngram as usize].unexplained, self.misses(ngram, hits), base_rate(left))
        };
        let recurring = touched.iter().copied().filter(|&ngram| hits[ngram as usize].all > 1);
        let mut shortlist: Vec<_> = recurring
            .map(|ngram| (evidence(ngram, hits, notes.len()), ngram))
            .filter(|it| it.0 > 0.0)
            .collect();
        if shortlist.len() > SHORTLIST {
            shortlist.select_nth_unstable_by(SHORTLIST, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            shortlist.truncate(SHORTLIST);
        }
        let shortlist: Vec<_> = shortlist
            .into_iter()
            .map(|(_, ngram)| (ngram, self.prior.log_prior(&self.ngrams.words(ngram))))
            .collect();

        let mut left = notes.to_vec();
        let holds = |note: usize, ngram: u32| of_note[note].binary_search(&ngram).is_ok();
        for _ in 0..MOST_ROUNDS {
            let open = shortlist.iter().filter(|(ngram, _)| hits[*ngram as usize].unexplained > 1);
            let scored: Vec<_> =
                open.map(|&(ngram, prior)| (evidence(ngram, hits, left.len()) + prior, ngram)).collect();
            if !scored.iter().any(|(score, _)| *score > LEAST_LOG_ODDS) {
                break;
            }
            let best = posteriors(scored, PHRASES_PER_ROUND);
            for &(posterior, ngram) in &best {
                let note = *left.iter().find(|&&note| holds(note, ngram)).expect("it has unexplained hits");
                let explained = hits[ngram as usize].unexplained;
                found.push(MinedPhrase {
                    label,
                    words: self.ngrams.words(ngram),
                    posterior,
                    explained,
                    note,
                });
            }
            for note in left.extract_if(.., |note| holds(*note, best[0].1)) {
                of_note[note].iter().for_each(|&ngram| hits[ngram as usize].unexplained -= 1);
            }
        }
        if guesses && left.len() <= MOST_SINGLE_NOTES {
            for &note in &left {
                found.extend(self.guess(label, note, hits, |ngram| evidence(ngram, hits, left.len())));
            }
        }
        touched.into_iter().for_each(|ngram| hits[ngram as usize] = Hits::default());
    }

    /// The phrases of one unexplained `note` that are the likeliest to have given it `label`.
    fn guess(
        &self,
        label: u32,
        note: usize,
        hits: &[Hits],
        evidence: impl Fn(u32) -> f32,
    ) -> Vec<MinedPhrase> {
        let mut scored = Vec::new();
        for &ngram in &self.ngrams.of_note[note] {
            // That a longer n-gram was counted at all may be owed to a held-out note.
            let is_counted = self.ngrams.is_word(ngram) || self.note_counts[ngram as usize] > 1;
            if !is_counted || self.misses(ngram, hits) > MOST_MISSES_OF_A_GUESS {
                continue;
            }
            let words = self.ngrams.words(ngram);
            let is_taken = words.iter().all(|&word| self.prior.is_taken(note, word, label));
            // One note is weak evidence, so the prior counts for more than in a round.
            let score =
                0.7 * evidence(ngram) + self.prior.log_prior(&words) - if is_taken { 2.0 } else { 0.0 };
            scored.push((score, words));
        }
        let phrase = |(posterior, words)| MinedPhrase { label, words, posterior, explained: 1, note };
        posteriors(scored, GUESSES_PER_NOTE).into_iter().map(phrase).collect()
    }
}
