//! What `data inspect` says of graphs.

use foldhash::HashSet;
use serde::Serialize;

use crate::Example;

/// The sizes of a data set's graphs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GraphSummary {
    /// The mean number of references.
    pub references: f64,
    /// The mean number of keywords.
    pub keywords: f64,
    /// The mean number of entities.
    pub entities: f64,
    /// The mean number of triples.
    pub triples: f64,
    /// The most triples.
    pub most_triples: usize,
    /// How many examples have no triple.
    pub without_triples: usize,
    /// How many relations there are in all.
    pub relations: usize,
}

impl GraphSummary {
    /// Measures these examples.
    pub fn of<'a>(examples: impl Iterator<Item = &'a Example>) -> Self {
        let examples = Vec::from_iter(examples);
        let mean = |count: fn(&Example) -> usize| {
            examples.iter().map(|it| count(it)).sum::<usize>() as f64 / examples.len() as f64
        };
        let graphs = examples.iter().map(|example| &example.facts.triples);
        Self {
            references: mean(|example| example.references().count()),
            keywords: mean(|example| example.facts.keywords.len()),
            entities: mean(|example| example.facts.vertices().len()),
            triples: mean(|example| example.facts.triples.len()),
            most_triples: graphs.clone().map(Vec::len).max().unwrap_or(0),
            without_triples: graphs.clone().filter(|graph| graph.is_empty()).count(),
            relations: graphs.flatten().map(|triple| &triple[1]).collect::<HashSet<_>>().len(),
        }
    }
}
