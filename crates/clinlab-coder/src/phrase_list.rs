//! A coder that scores each label by its best phrase in the note.

use std::collections::BTreeMap;

use clinlab_runs::{Observer, map_with_progress};
use clinlab_spec::Result;
use serde::{Deserialize, Serialize};

use crate::{
    Label, LabelledText, ListedPhrase, PhraseOptions, ScoredLabel, ScoredNote,
    data::TrainingSet,
    lexicon::Lexicon,
    ngrams::Ngrams,
    phrases::Phrases,
    scored::choose_evidence,
    words::{Vocabulary, Words, word_bytes},
};

/// Phrases for each label.
#[derive(Serialize, Deserialize)]
pub struct PhraseList {
    vocabulary: Vocabulary,
    lexicon: Lexicon,
}

impl PhraseList {
    /// Collects the phrases of `labels`.
    pub fn fit(
        texts: &[LabelledText],
        labels: &[Label],
        options: &PhraseOptions,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let set = TrainingSet::new(texts, labels, observer)?;
        let ngrams = Ngrams::count(&set, options.max_words, observer)?;
        let every: Vec<usize> = (0..texts.len()).collect();
        let mut phrases = Phrases::fit(&set, &ngrams, &every, options, true, observer)?;
        phrases.spell_out(&set);
        Ok(Self { vocabulary: set.vocabulary, lexicon: phrases.lexicon })
    }

    /// The labels that have a phrase in each of `texts`.
    pub fn score(&self, texts: &[&str], observer: &dyn Observer) -> Result<Vec<ScoredNote>> {
        let notes: Vec<_> = texts.iter().zip(self.vocabulary.encode_new(texts).0).collect();
        map_with_progress(&notes, "scoring", "texts", observer, |(text, words)| self.score_note(text, words))
    }

    fn score_note(&self, text: &str, words: &Words) -> ScoredNote {
        let mut mentions = BTreeMap::<u32, Vec<_>>::new();
        for found in self.lexicon.find(&words.ids) {
            for entry in &self.lexicon.entries[found.entries] {
                mentions
                    .entry(entry.label)
                    .or_default()
                    .push((found.positions.clone(), entry.probability(found.is_nested)));
            }
        }
        let bytes = word_bytes(text);
        let scored = |(label, mentions)| {
            let evidence = choose_evidence(mentions, &bytes);
            ScoredLabel { label: label as usize, probability: evidence[0].1, evidence }
        };
        ScoredNote {
            words: words.ids.len(),
            known_words: self.vocabulary.count_known(words),
            labels: mentions.into_iter().map(scored).collect(),
        }
    }

    /// Every phrase.
    pub fn phrases(&self) -> Vec<ListedPhrase<'_>> {
        self.lexicon.list()
    }
}
