//! The keywords and triples that a text is generated from, and the formats that they come in.

pub(crate) mod agenda;
mod cells;
pub(crate) mod pubtator;
mod rows;
pub(crate) mod webnlg;

use std::{collections::BTreeSet, hash::Hash, io::Read, path::Path};

pub(crate) use cells::read_triple;
use clinlab_spec::Result;
use foldhash::HashSet;
pub use rows::read_generated;
use serde::{Deserialize, Serialize};

use crate::{
    Example,
    table::{Place, decoded, open_bytes},
};

/// A subject, a relation and an object.
pub type Triple = [String; 3];

/// What a text is generated from. No name is blank, and none has spaces at its ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Facts {
    /// The topic.
    pub keywords: Vec<String>,
    /// Further vertices, which need be in no triple.
    pub entities: Vec<String>,
    /// The graph.
    pub triples: Vec<Triple>,
}

impl Facts {
    /// The most keywords, entities or triples in one example, and the most characters in a name.
    pub const MOST: usize = 1000;

    /// Whether there is nothing to write from.
    pub fn is_empty(&self) -> bool {
        self.names().next().is_none()
    }

    /// Every keyword, entity and relation, as often as it occurs.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.keywords.iter().chain(&self.entities).chain(self.triples.iter().flatten()).map(String::as_str)
    }

    /// Each entity once, in alphabetical order.
    pub fn vertices(&self) -> Vec<&str> {
        let ends = self.triples.iter().flat_map(|[subject, _, object]| [subject, object]);
        BTreeSet::from_iter(self.entities.iter().chain(ends).map(String::as_str)).into_iter().collect()
    }

    /// The keywords, or the entities if there are none.
    pub fn topic(&self) -> Vec<&str> {
        if self.keywords.is_empty() {
            self.vertices()
        } else {
            self.keywords.iter().map(String::as_str).collect()
        }
    }

    /// What it shares with any that differs only in order, unless it is empty.
    pub(crate) fn key(&self) -> Option<impl Eq + Hash + '_> {
        let sets = || {
            (
                BTreeSet::from_iter(&self.keywords),
                BTreeSet::from_iter(&self.entities),
                BTreeSet::from_iter(&self.triples),
            )
        };
        (!self.is_empty()).then(sets)
    }

    /// Refuses what no model could read.
    pub(crate) fn vet(&self, place: &Place) -> Result<()> {
        let sizes = [self.keywords.len(), self.entities.len(), self.triples.len()];
        if self.names().any(|name| name.trim().is_empty()) {
            Err(place.error("a triple has a blank part", "fill it in, or remove the triple"))
        } else if sizes
            .into_iter()
            .chain(self.names().map(|name| name.chars().count()))
            .any(|size| size > Self::MOST)
        {
            let cause =
                format!("over {} keywords, entities, triples or characters in a name, the limit", Self::MOST);
            Err(place.error(cause, "split the example, or look for a missing separator"))
        } else {
            Ok(())
        }
    }
}

impl Example {
    /// An example of generation. It has no `references` if it is only to be predicted on.
    pub(crate) fn of_facts(id: String, facts: Facts, references: Vec<String>, place: Place) -> Result<Self> {
        if facts.is_empty() {
            return Err(place.error("it has no keyword and no triple", "give it some, or remove it"));
        }
        Self::of_any_facts(id, facts, references, place)
    }

    /// Likewise, but one with no facts is left for `blank_keywords` to deal with.
    pub(crate) fn of_any_facts(
        id: String,
        mut facts: Facts,
        references: Vec<String>,
        place: Place,
    ) -> Result<Self> {
        let mut seen = HashSet::default();
        facts.triples.retain(|triple| seen.insert(triple.clone()));
        facts.vet(&place)?;
        let mut references = references.into_iter().filter(|text| !text.trim().is_empty());
        let first = Self::new(id, references.next().unwrap_or_default(), Vec::new(), place);
        Ok(Self { facts, other_texts: references.collect(), ..first })
    }

    /// Each text that it might be written as.
    pub fn references(&self) -> impl Iterator<Item = &str> {
        [&self.text].into_iter().chain(&self.other_texts).map(String::as_str).filter(|text| !text.is_empty())
    }
}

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
            relations: HashSet::from_iter(graphs.flatten().map(|triple| &triple[1])).len(),
        }
    }
}

/// The text of a file in a format that is parsed whole.
pub(crate) fn read_document(path: &Path) -> Result<(String, Place)> {
    const LARGEST: u64 = 1 << 30;
    let (file, mut bytes) = (Place::file(path.display()), Vec::new());
    decoded(open_bytes(path)?, None)
        .take(LARGEST + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| file.unreadable(cause))?;
    if bytes.len() as u64 > LARGEST {
        return Err(file.error("it is over 1 GiB, the limit for this format", "convert it to JSON Lines"));
    }
    String::from_utf8(bytes).map_err(|_| file.not_utf8()).map(|text| (text, file))
}

/// A JSON file of a published `shape`. The error quotes nothing.
pub(crate) fn read_json<T: serde::de::DeserializeOwned>(path: &Path, shape: &str) -> Result<(T, Place)> {
    let (text, file) = read_document(path)?;
    let misshapen = |cause: serde_json::Error| {
        let place = file.at(cause.line(), cause.line());
        place.error(
            format!("not {shape}, from character {}", cause.column()),
            "give the file as it was published",
        )
    };
    Ok((serde_json::from_str(&text).map_err(misshapen)?, file))
}
