//! Finds spans with a trained network.

use std::{borrow::Borrow, path::Path};

use clinlab_data::Example;
use clinlab_kernels::to_values;
use clinlab_models::{Network, Outputs};
use clinlab_runs::{CountedWarning, Observer, map_with_progress};
use clinlab_spec::{Error, Result};
use clinlab_text::Vocabulary;
use rayon::prelude::*;

use super::{
    chain::Chain,
    tagger::Tagger,
    tags::{InexactSpans, TagSet, spans_in},
    words::TokenizedNote,
};
use crate::{
    Exported, Language,
    documents::TrainedNetwork,
    export::export_network,
    found_span::ScoredSpan,
    unread::{NoteWarnings, has_known_word},
};

/// Notes are scored in groups of about this many logits.
const LOGITS_AT_ONCE: usize = 1 << 24;

pub struct TaggedNote {
    pub spans: Vec<ScoredSpan>,
    /// Minus the log-probability of each word's true tag, summed, if those were given.
    pub loss: f64,
}

/// A span's score is the mean probability of its words' tags.
fn decode(
    chain: &Chain,
    emissions: &[f64],
    note: &TokenizedNote,
    tag_set: &TagSet,
    truth: Option<&Vec<usize>>,
) -> TaggedNote {
    let (tags, probabilities) = (chain.best_tags(emissions), chain.probabilities(emissions));
    let probability = |word: usize, tag: usize| probabilities[word * chain.tags + tag];
    let spans = spans_in(&tags).into_iter().map(|(words, label)| ScoredSpan {
        bytes: note.words[words.start].start..note.words[words.end - 1].end,
        label: tag_set.labels[label].clone(),
        score: (words.clone().map(|word| probability(word, tags[word])).sum::<f64>() / words.len() as f64)
            .min(1.0),
    });
    let losses = truth
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(word, &tag)| -probability(word, tag).max(f64::EPSILON).ln());
    TaggedNote { spans: spans.collect(), loss: losses.sum() }
}

/// Decodes each note as one sequence, so that a span may cross from one segment to the next. Gives nothing if a logit is
/// not finite.
pub fn tag_notes<N: Borrow<Network> + Sync>(
    trained: &TrainedNetwork<N>,
    tag_set: &TagSet,
    notes: &[TokenizedNote],
    truth: Option<&[Vec<usize>]>,
    observer: &dyn Observer,
) -> Result<Option<Vec<TaggedNote>>> {
    let transitions =
        trained.network.borrow().head.transitions().map(|it| to_values(&trained.weights.get(it).value));
    let chain = Chain {
        tags: tag_set.count(),
        transitions: transitions.map(|all| all.into_iter().map(f64::from).collect()),
    };
    let mut tagged = Vec::new();
    while tagged.len() < notes.len() {
        let (first, mut logits) = (tagged.len(), 0);
        let has_room = |note: &&TokenizedNote| {
            let before = logits;
            logits += note.token_count() * chain.tags;
            before < LOGITS_AT_ONCE
        };
        let group: Vec<&TokenizedNote> = notes[first..].iter().take_while(has_room).collect();
        let documents = group.iter().flat_map(|note| &note.segments).map(|segment| &segment.tokens).collect();
        let mut rows = trained.token_logits(documents, observer)?.into_iter();
        let mut emissions = vec![Vec::new(); group.len()];
        for (own, note) in emissions.iter_mut().zip(&group) {
            for (segment, rows) in note.segments.iter().zip(rows.by_ref()) {
                own.extend(segment.states.iter().flat_map(|state| &rows[state * chain.tags..][..chain.tags]));
            }
        }
        if !emissions
            .iter()
            .flatten()
            .chain(chain.transitions.iter().flatten())
            .all(|logit: &f64| logit.is_finite())
        {
            return Ok(None);
        }
        let decode = |(index, emissions): (usize, &Vec<f64>)| {
            decode(&chain, emissions, group[index], tag_set, truth.map(|all| &all[first + index]))
        };
        tagged.par_extend(emissions.par_iter().enumerate().map(decode));
    }
    Ok(Some(tagged))
}

pub struct NetworkTagger {
    pub vocabulary: Box<dyn Vocabulary>,
    pub trained: TrainedNetwork<Network>,
    pub tags: TagSet,
}

impl NetworkTagger {
    fn warn(
        &self,
        set: Option<&str>,
        examples: &[Example],
        notes: &[TokenizedNote],
        observer: &dyn Observer,
    ) {
        let warnings = NoteWarnings::new(set, examples, observer);
        warnings.count(CountedWarning::NO_WORD, None, |note| notes[note].words.is_empty());
        warnings.count(CountedWarning::NO_KNOWN_WORD, None, |note| {
            let segments = &notes[note].segments;
            !segments.is_empty()
                && !segments.iter().any(|segment| has_known_word(&segment.tokens, &*self.vocabulary))
        });
        warnings.count_cleaned_numbers();
        if let Some(set) = set {
            let mut inexact = InexactSpans::default();
            for (example, note) in examples.iter().zip(notes) {
                self.tags.encode(example, &note.words, &mut inexact);
            }
            inexact.warn(set, false, observer);
        }
    }
}

impl Tagger for NetworkTagger {
    fn tag(
        &self,
        set: Option<&str>,
        examples: &[Example],
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<ScoredSpan>>> {
        let tokenize = |example: &Example| {
            TokenizedNote::new(&example.text, &*self.vocabulary, &*self.trained.network.backbone)
        };
        let notes = map_with_progress(examples, "tokenizing", "texts", observer, tokenize)?;
        self.warn(set, examples, &notes, observer);
        let tagged = tag_notes(&self.trained, &self.tags, &notes, None, observer)?;
        let diverged = || {
            Error::failure("the model's scores are not numbers")
                .help("train again with a lower `optimizer.lr`")
        };
        Ok(tagged.ok_or_else(diverged)?.into_iter().map(|note| note.spans).collect())
    }

    fn language(&self) -> Option<Language<'_>> {
        Some(Language {
            backbone: &*self.trained.network.backbone,
            weights: &self.trained.weights,
            vocabulary: &*self.vocabulary,
        })
    }

    fn export(&self, folder: &Path) -> Result<Exported> {
        let (TrainedNetwork { network, weights, .. }, names) = (&self.trained, self.tags.names());
        let mut exported =
            export_network(network, weights, &*self.vocabulary, Some(Outputs::Tags(&names)), folder)?;
        if !exported.lacks_head {
            exported.differences.push(
                "the model tags each word by its first subword token and decodes the best valid sequence of \
                 tags; in transformers, `aggregation_strategy=\"first\"` comes nearest"
                    .into(),
            );
        }
        Ok(exported)
    }
}
