//! What `data inspect` measures.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_text::Vocabulary;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    CodeBook, CodeSystem, Example, ExampleSchema, Prepared, TargetKind, card::patients, label_rules::ranked,
};

/// The lengths of notes in tokens, before any cut.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Lengths {
    /// The shortest.
    pub min: usize,
    /// The lower median.
    pub median: usize,
    /// The mean.
    pub mean: f64,
    /// What 95 in 100 do not exceed.
    pub p95: usize,
    /// The longest.
    pub max: usize,
}

/// The spread of the examples' numbers.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Spread {
    /// The smallest.
    pub min: f64,
    /// The lower median.
    pub median: f64,
    /// The mean.
    pub mean: f64,
    /// The largest.
    pub max: f64,
}

impl Spread {
    fn of(examples: &[Example]) -> Option<Self> {
        let mut numbers: Vec<f64> = examples.iter().filter_map(|example| example.number).collect();
        numbers.sort_by(f64::total_cmp);
        let (&min, &max, count) = (numbers.first()?, numbers.last()?, numbers.len());
        Some(Self {
            min,
            median: numbers[(count - 1) / 2],
            mean: numbers.iter().sum::<f64>() / count as f64,
            max,
        })
    }
}

/// One set of examples.
#[derive(Serialize)]
#[non_exhaustive]
pub struct SetSummary {
    /// The set's name.
    #[serde(skip)]
    pub name: String,
    /// The number of examples.
    pub examples: usize,
    /// How many patients the examples name.
    pub patients: usize,
    /// How long the examples are.
    pub tokens: Lengths,
    /// How many `tokenizer.max_tokens` cuts.
    pub truncated: usize,
    /// The share of all tokens that it cuts off.
    pub truncated_token_share: f64,
    /// The share of all tokens that the vocabulary lacks.
    pub unknown_token_share: f64,
    /// How many distinct labels the examples have.
    pub labels: usize,
    /// How many of those no training example has.
    pub unseen_labels: usize,
    /// The mean number on one example.
    pub labels_per_example: f64,
    /// The number of spans with each label.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub spans: BTreeMap<String, usize>,
    /// The examples' numbers, if the target is a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Spread>,
}

/// One label.
#[derive(Serialize)]
#[non_exhaustive]
pub struct LabelSummary {
    /// The label's name.
    pub label: String,
    /// How many examples of each set have it.
    pub counts: BTreeMap<String, usize>,
    /// The label's title, if one is known.
    pub title: Option<String>,
    /// The codes and then the ranges above it, from the nearest. Empty without a code book.
    pub ancestors: Vec<String>,
}

/// How the labels fit a code book.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Hierarchy {
    /// How many labels have no title.
    pub untitled: usize,
    /// How many categories the labels fall in.
    pub categories: usize,
    /// How many chapters, if the book has chapters.
    pub chapters: usize,
}

/// A data set in figures.
#[non_exhaustive]
pub struct DataSummary {
    /// The sets that are not empty, the training split first.
    pub sets: Vec<SetSummary>,
    /// From the commonest in training.
    pub labels: Vec<LabelSummary>,
    /// Nothing without a code book.
    pub hierarchy: Option<Hierarchy>,
}

fn summarise(name: &str, examples: &[Example], vocabulary: &dyn Vocabulary) -> SetSummary {
    let measure = |example: &Example| {
        let tokens = vocabulary.encode(&example.text);
        (tokens.len(), tokens.iter().filter(|&&token| token == vocabulary.unknown()).count())
    };
    let (mut lengths, unknown): (Vec<usize>, Vec<usize>) = examples.par_iter().map(measure).unzip();
    lengths.sort_unstable();
    let (count, total, most) = (examples.len(), lengths.iter().sum::<usize>(), vocabulary.max_tokens());
    let [min, median, p95, max] =
        [0, 50, 95, 100].map(|percent| lengths[(count * percent).div_ceil(100).max(1) - 1]);
    let rate = |tokens: usize| tokens as f64 / total.max(1) as f64;
    let mut spans = BTreeMap::new();
    for span in examples.iter().flat_map(|example| &example.spans) {
        *spans.entry(span.label.clone()).or_default() += 1;
    }
    SetSummary {
        name: name.into(),
        spans,
        examples: count,
        patients: patients(examples.iter()),
        tokens: Lengths { min, median, mean: total as f64 / count as f64, p95, max },
        truncated: lengths.iter().filter(|&&length| length > most).count(),
        truncated_token_share: rate(lengths.iter().map(|length| length.saturating_sub(most)).sum()),
        unknown_token_share: rate(unknown.iter().sum()),
        labels: 0,
        unseen_labels: 0,
        targets: Spread::of(examples),
        labels_per_example: examples.iter().map(|example| example.labels.len()).sum::<usize>() as f64
            / count as f64,
    }
}

impl DataSummary {
    /// Measures `data`, which must have a training split.
    pub fn of(data: &Prepared, schema: ExampleSchema, vocabulary: &dyn Vocabulary, book: &CodeBook) -> Self {
        let (mut sets, mut labels, mut numbers) = (Vec::new(), Vec::new(), HashMap::default());
        let all: Vec<_> = [("train", &data.corpus.train[..])].into_iter().chain(data.held_out()).collect();
        let seen: HashSet<&str> =
            data.corpus.train.iter().flat_map(|example| example.classes(schema)).collect();
        let is_coded = schema.target != TargetKind::Binary && !book.is_empty();
        // Where the labels share no system, one that is unambiguous by itself still has its place.
        let system_of = |label: &str| {
            let own = || CodeSystem::infer(&[label.into()]).unwrap_or(CodeSystem::Flat);
            data.corpus.code_system.unwrap_or_else(own)
        };
        for &(name, examples) in &all {
            let counts = ranked(examples.iter(), schema);
            let unseen_labels = counts.iter().filter(|(label, _)| !seen.contains(label)).count();
            sets.push(SetSummary {
                labels: counts.len(),
                unseen_labels,
                ..summarise(name, examples, vocabulary)
            });
            for (label, count) in counts {
                let number = *numbers.entry(label).or_insert_with(|| {
                    labels.push(LabelSummary {
                        label: label.into(),
                        counts: all.iter().map(|&(name, _)| (name.into(), 0)).collect(),
                        title: book.title_in(label, system_of(label)).filter(|_| is_coded).map(String::from),
                        ancestors: if is_coded {
                            [book.ancestors(label, system_of(label)), book.sections(label, system_of(label))]
                                .concat()
                        } else {
                            Vec::new()
                        },
                    });
                    labels.len() - 1
                });
                labels[number].counts.insert(name.into(), count);
            }
        }
        let hierarchy = is_coded.then(|| Hierarchy {
            untitled: labels.iter().filter(|label| label.title.is_none()).count(),
            categories: labels
                .iter()
                .map(|it| system_of(&it.label).category(&it.label))
                .collect::<BTreeSet<_>>()
                .len(),
            chapters: labels
                .iter()
                .filter_map(|it| book.sections(&it.label, system_of(&it.label)).pop())
                .collect::<BTreeSet<_>>()
                .len(),
        });
        Self { sets, labels, hierarchy }
    }
}
