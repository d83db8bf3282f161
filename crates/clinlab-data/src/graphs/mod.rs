//! The formats that keywords and triples come in.

pub(crate) mod agenda;
pub(crate) mod cells;
pub(crate) mod pubtator;

mod summary;
pub(crate) mod webnlg;

pub(crate) use cells::read_triple;
use clinlab_spec::Result;
use clinlab_table::Place;
use foldhash::HashSet;
pub use summary::GraphSummary;

use crate::{Example, GraphInput};

impl Example {
    /// An example of generation. It has no `references` if it is only to be predicted on.
    pub(crate) fn of_facts(
        id: String,
        facts: GraphInput,
        references: Vec<String>,
        place: Place,
    ) -> Result<Self> {
        if facts.is_empty() {
            return Err(place.error(
                "it has no keyword and no triple",
                "give the example keywords or triples, or remove it",
            ));
        }
        Self::of_any_facts(id, facts, references, place)
    }

    /// An example of generation. One with no keyword and no triple is left for `blank_keywords` to deal with.
    pub(crate) fn of_any_facts(
        id: String,
        mut facts: GraphInput,
        references: Vec<String>,
        place: Place,
    ) -> Result<Self> {
        let mut seen = HashSet::default();
        facts.triples.retain(|triple| seen.insert(triple.clone()));
        facts.validate(&place)?;
        let mut references = references.into_iter().filter(|text| !text.trim().is_empty());
        let mut example = Self::new(id, references.next().unwrap_or_default(), Vec::new(), place);
        (example.facts, example.other_texts) = (facts, references.collect());
        Ok(example)
    }

    /// Each text that a labelled example might be written as: its outputs, or else the texts of its graph.
    pub fn references(&self) -> impl Iterator<Item = &str> {
        let of_graph = [self.text.as_str()]
            .into_iter()
            .chain(self.other_texts.iter().map(String::as_str))
            .filter(|_| self.outputs.is_empty());
        self.outputs.iter().map(String::as_str).chain(of_graph).filter(|text| !text.is_empty())
    }
}
