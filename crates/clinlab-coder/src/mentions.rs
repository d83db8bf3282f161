//! The places in one note where a label may be meant, each with the features by which it is judged.

use std::ops::Range;

use foldhash::HashMap;

use crate::{
    centroids::tf_idf,
    fuzzy::FuzzyMatch,
    lexicon::Entry,
    matchers::{Indexes, LabelFacts, Matchers},
    similar::SimilarWords,
    words::{Gap, Words},
};

/// What found a mention.
#[derive(Clone, Copy, PartialEq)]
pub enum Matcher {
    Exact,
    Fuzzy,
    Title,
}

/// Stands for a feature that a mention does not have.
pub const ABSENT: f32 = -1.0;
/// How many features a mention has.
pub const FEATURES: usize = 48;

pub struct Mention {
    pub label: u32,
    pub matcher: Matcher,
    pub positions: Range<usize>,
    /// The position of its most telling word.
    pub anchor: usize,
    /// How good its matcher finds it. Those of two matchers do not compare.
    pub rank: f32,
    pub context: f32,
    pub features: Vec<f32>,
}

/// All that the matchers find in one note.
pub struct Reading {
    pub mentions: Vec<Mention>,
    /// The cosine of the note with the centroid of each label, and of each category.
    pub label_similarities: Vec<f32>,
    pub category_similarities: Vec<f32>,
    /// The labels that the linear model scores, sorted, with their probabilities.
    pub linear: Vec<(u32, f32)>,
}

/// Finds mentions with one set of matchers.
pub struct Reader<'a> {
    pub matchers: &'a Matchers,
    pub indexes: &'a Indexes,
    pub labels: &'a [LabelFacts],
    pub similar: &'a SimilarWords,
    pub stems: &'a [String],
}

fn phrase_features(entry: Option<&Entry>, is_nested: bool) -> [f32; 10] {
    let Some(entry) = entry else { return [ABSENT; 10] };
    let counts = entry.counts();
    [
        entry.probability(is_nested),
        counts.precision(0.3, 1.0),
        counts.notes as f32,
        counts.hits as f32,
        f32::from(is_nested),
        entry.spans as f32,
        entry.mined,
        entry.explained as f32,
        (entry.category_hits as f32 + 0.3) / (counts.notes as f32 + 1.0),
        entry.words.len() as f32,
    ]
}

fn fuzzy_features(found: Option<&FuzzyMatch>) -> [f32; 9] {
    let Some(it) = found else { return [1.0, ABSENT, 0.0, 1.0, 1.0, 0.0, ABSENT, 0.0, ABSENT] };
    [
        it.found / it.total,
        it.found,
        it.total - it.found,
        (it.found + it.elsewhere) / it.total,
        it.anchor_similarity,
        (it.positions.len() - it.matched_words) as f32,
        it.matched_words as f32,
        it.heaviest_missing,
        it.term_words as f32,
    ]
}

impl Reader<'_> {
    fn word_count(&self, word: u32) -> u32 {
        self.matchers.word_counts.get(word as usize).copied().unwrap_or(0)
    }

    /// The mentions, with only the features that their own matcher gives.
    fn find(&self, words: &Words) -> Vec<Mention> {
        let (Matchers { lexicon, alignment, .. }, mut all) = (self.matchers, Vec::new());
        let mention = |label,
                       matcher: Matcher,
                       positions,
                       anchor,
                       rank,
                       phrase: [f32; 10],
                       fuzzy: [f32; 9],
                       is_synonym: f32| {
            let mut features = Vec::with_capacity(FEATURES);
            features
                .extend([f32::from(matcher as u8), rank, is_synonym].into_iter().chain(phrase).chain(fuzzy));
            Mention { label, matcher, positions, anchor, rank, context: 0.0, features }
        };
        for found in lexicon.find(&words.ids) {
            let anchor = found
                .positions
                .clone()
                .min_by_key(|&at| self.word_count(words.ids[at]))
                .expect("a phrase has a word");
            for entry in &lexicon.entries[found.entries] {
                let (rank, phrase) =
                    (entry.probability(found.is_nested), phrase_features(Some(entry), found.is_nested));
                all.push(mention(
                    entry.label,
                    Matcher::Exact,
                    found.positions.clone(),
                    anchor,
                    rank,
                    phrase,
                    fuzzy_features(None),
                    ABSENT,
                ));
            }
        }
        let in_notes = |word: u32| self.similar.in_notes(word).iter().copied();
        for found in self.indexes.phrases.iter().flat_map(|index| index.find(words, in_notes)) {
            let entry = &lexicon.entries[found.term];
            if words.ids[found.positions.clone()] != entry.words {
                let (phrase, fuzzy) = (phrase_features(Some(entry), false), fuzzy_features(Some(&found)));
                all.push(mention(
                    found.label,
                    Matcher::Fuzzy,
                    found.positions,
                    found.anchor,
                    found.rank,
                    phrase,
                    fuzzy,
                    ABSENT,
                ));
            }
        }
        let in_titles = |word: u32| {
            self.similar
                .in_titles(word)
                .iter()
                .chain(alignment.translations.get(&word).into_iter().flatten())
                .copied()
        };
        for found in self.indexes.titles.find(words, in_titles) {
            let (phrase, fuzzy) = (phrase_features(None, false), fuzzy_features(Some(&found)));
            all.push(mention(
                found.label,
                Matcher::Title,
                found.positions,
                found.anchor,
                found.rank,
                phrase,
                fuzzy,
                found.term.min(1) as f32,
            ));
        }
        all
    }

    pub fn read(&self, words: &Words) -> Reading {
        let (matchers, mut mentions) = (self.matchers, self.find(words));
        let vector = tf_idf(&words.ids, &matchers.word_counts, &self.indexes.idf);
        let label_similarities = matchers.label_centroids.products(&vector);
        let category_similarities = matchers.category_centroids.products(&vector);
        let detected = matchers
            .detector
            .logits(words, |word| matchers.detector.spelling_logit(&self.stems[word as usize]));

        // The best rank that each matcher gives: any label at each word, each label anywhere, and each category at each word.
        let (mut at_word, mut of_label) =
            (vec![[0.0_f32; 3]; words.ids.len()], HashMap::<u32, [f32; 3]>::default());
        let mut of_category = HashMap::<(u32, usize), [f32; 3]>::default();
        let mut repeats = HashMap::<u32, f32>::default();
        words.ids.iter().for_each(|&word| *repeats.entry(word).or_default() += 1.0);
        for Mention { label, matcher, positions, anchor, rank, .. } in &mentions {
            let raise = |best: &mut [f32; 3]| best[*matcher as usize] = best[*matcher as usize].max(*rank);
            // A match with wide gaps says nothing of the words in them.
            let covered = if positions.len() <= 6 { positions.clone() } else { *anchor..anchor + 1 };
            at_word[covered].iter_mut().for_each(raise);
            raise(of_label.entry(*label).or_default());
            raise(of_category.entry((self.labels[*label as usize].category, *anchor)).or_default());
        }
        for mention in &mut mentions {
            let Mention { label, matcher, ref positions, anchor, rank, .. } = *mention;
            let (facts, own) = (&self.labels[label as usize], &detected[positions.clone()]);
            let beside = |at: usize, gap: usize| {
                if words.gaps.get(gap) == Some(&Gap::Space) { detected[at] } else { -20.0 }
            };
            mention.context = matchers.context.logit(words, positions);
            mention.features.extend([
                mention.context,
                positions.len() as f32,
                detected[positions.start].min(detected[positions.end - 1]),
                detected[anchor],
                own.iter().sum::<f32>() / own.len() as f32,
                beside(positions.start.saturating_sub(1), positions.start),
                beside(positions.end, positions.end),
                self.word_count(words.ids[anchor]) as f32 / matchers.notes as f32,
                self.stems[words.ids[anchor] as usize].len() as f32,
                repeats[&words.ids[anchor]],
                rank / at_word[anchor][matcher as usize].max(1e-6),
                matchers.label_counts[label as usize] as f32 / matchers.notes as f32,
                matchers.category_counts[facts.category as usize] as f32 / matchers.notes as f32,
                f32::from(facts.has_children),
                self.indexes.title_odds[label as usize],
                label_similarities[label as usize],
                category_similarities[facts.category as usize],
            ]);
            mention.features.extend(
                at_word[anchor]
                    .into_iter()
                    .chain(of_label[&label])
                    .chain(of_category[&(facts.category, anchor)]),
            );
            assert_eq!(mention.features.len(), FEATURES);
        }
        let linear = matchers.linear.as_ref().map(|model| model.probabilities(&vector)).unwrap_or_default();
        Reading { mentions, label_similarities, category_similarities, linear }
    }
}
