//! The keywords and triples that a text is generated from.

use std::{collections::BTreeSet, hash::Hash};

use clinlab_spec::Result;
use clinlab_table::Place;
use serde::{Deserialize, Serialize};

/// A subject, a relation and an object.
pub type Triple = [String; 3];

/// What a text is generated from. No name is blank, and none has spaces at its ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GraphInput {
    /// The topic.
    pub keywords: Vec<String>,
    /// Further vertices, which need be in no triple.
    pub entities: Vec<String>,
    /// The graph.
    pub triples: Vec<Triple>,
}

impl GraphInput {
    /// The most keywords, entities or triples in one example, and the most characters in a name.
    pub(crate) const MOST: usize = 1000;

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
        self.entities.iter().chain(ends).map(String::as_str).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The keywords, or the entities if there are none.
    pub fn topic(&self) -> Vec<&str> {
        if self.keywords.is_empty() {
            self.vertices()
        } else {
            self.keywords.iter().map(String::as_str).collect()
        }
    }

    /// A key that is equal for inputs which differ only in order. An empty input has none.
    pub(crate) fn key(&self) -> Option<impl Eq + Hash + Clone + Serialize + '_> {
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
    pub(crate) fn validate(&self, place: &Place) -> Result<()> {
        let sizes = [self.keywords.len(), self.entities.len(), self.triples.len()];
        if self.names().any(|name| name.trim().is_empty()) {
            return Err(place.error("a triple has a blank part", "fill it in, or remove the triple"));
        }
        Self::validate_sizes(self.names().map(|name| name.chars().count()).chain(sizes), place)
    }

    pub(crate) fn validate_sizes(sizes: impl IntoIterator<Item = usize>, place: &Place) -> Result<()> {
        if sizes.into_iter().all(|size| size <= Self::MOST) {
            return Ok(());
        }
        let cause =
            format!("over {} keywords, entities, triples or characters in a name, the limit", Self::MOST);
        Err(place.error(cause, "split the example, or look for a missing separator"))
    }
}
