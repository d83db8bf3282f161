//! Links keywords to a knowledge graph's entities, in training and in prediction alike.

use std::{collections::BTreeMap, path::Path};

use clinlab_runs::{Cache, Digest, Observer, Phase, Report, Stored, write_with};
use clinlab_spec::{Error, Result};
use foldhash::HashMap;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    CharacterVectors, FuzzyLink, Links,
    graph::{Graph, fold},
    index::NgramIndex,
};
use crate::Example;

#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct LinkRules {
    /// The similarity threshold for fuzzy links. If it is below 1, a keyword with no exact match is linked to the most
    /// similar entity whose similarity is above the threshold. The similarity is 1 / (1 + d), where d is the Word
    /// Mover's Distance between the characters of the two names. MedWriter's paper uses 0.7.
    #[default(1.0)]
    #[schemars(range(min = 0, max = 1))]
    threshold: f64,
    /// The number of candidate entities that the index proposes for a keyword with no exact match.
    #[default(20)]
    #[schemars(range(min = 1, max = 1000))]
    candidates: usize,
    /// The name of the relation that joins a keyword with no exact match to its most similar entity.
    #[default("fuzzy match".into())]
    pub fuzzy_relation: String,
}

impl LinkRules {
    pub fn is_fuzzy(&self) -> bool {
        self.threshold < 1.0
    }
}

/// An entity's number, with the score unless the link is exact.
type Link = (u32, Option<f64>);

/// A knowledge graph with the rules that link keywords to it. A model that was trained on linked data keeps one.
#[derive(Serialize, Deserialize)]
pub struct Linker {
    pub(crate) rules: LinkRules,
    pub(crate) vectors: CharacterVectors,
    pub(crate) graph: Graph,
}

impl Stored for Linker {
    const FORMAT: u32 = 1;
    const IS_INDENTED: bool = false;
}

/// How many keywords there were, and how many of them were found in the graph.
#[derive(Clone, Copy, Default)]
pub struct LinkCounts {
    keywords: usize,
    linked: usize,
}

impl LinkCounts {
    /// Adds those of another batch.
    pub fn add(&mut self, other: Self) {
        *self = Self { keywords: self.keywords + other.keywords, linked: self.linked + other.linked };
    }

    /// Says them, if there was any keyword.
    pub fn report(self, observer: &dyn Observer) {
        let Self { keywords, linked } = self;
        if keywords > 0 {
            observer.report(Report::Note(&format!("linked {linked} of {keywords} keywords to the graph")));
        }
    }
}

impl Linker {
    /// The file's name in a model's folder, and in the output of `data link`.
    pub const FILE: &str = "linker.json";

    /// Reads the file at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let mut linker = Self::load(path)?;
        if !linker.graph.restore() {
            return Err(Error::input(format!("{} is damaged: its graph has been changed", path.display()))
                .help("make it again with `clinlab data link`"));
        }
        Ok(linker)
    }

    /// Whether the linker links keywords to entities of other names.
    pub fn is_fuzzy(&self) -> bool {
        self.rules.is_fuzzy()
    }

    /// Writes the characters' vectors in word2vec's text format.
    pub fn save_vectors(&self, path: &Path) -> Result<()> {
        let vectors = &self.vectors.0;
        write_with(path, |file| {
            writeln!(file, "{} {}", vectors.len(), vectors.values().next().map_or(0, Vec::len))?;
            let numbers = |vector: &[f32]| vector.iter().map(f32::to_string).collect::<Vec<_>>().join(" ");
            vectors.iter().try_for_each(|(letter, vector)| writeln!(file, "{letter} {}", numbers(vector)))
        })
    }

    /// Adds to each example the entities and triples of its keywords. Linking twice adds nothing more.
    pub fn link(&self, examples: &mut [Example], observer: &dyn Observer) -> Result<()> {
        self.link_counting(examples, observer).map(|counts| counts.report(observer))
    }

    /// [`Linker::link`] for one batch of many, whose counts the caller adds up.
    pub fn link_counting(&self, examples: &mut [Example], observer: &dyn Observer) -> Result<LinkCounts> {
        let Links { keywords, exact, fuzzy, .. } =
            self.link_all(&mut examples.iter_mut().collect::<Vec<_>>(), None, observer)?;
        Ok(LinkCounts { keywords, linked: exact + fuzzy })
    }

    pub(crate) fn link_all(
        &self,
        examples: &mut [&mut Example],
        cache: Option<&Cache>,
        observer: &dyn Observer,
    ) -> Result<Links> {
        // By its folded name: each keyword's first spelling, and how often it is used.
        let mut uses = BTreeMap::<String, (String, usize)>::new();
        for keyword in examples.iter().flat_map(|example| &example.facts.keywords) {
            uses.entry(fold(keyword)).or_insert_with(|| (keyword.clone(), 0)).1 += 1;
        }
        let keywords: Vec<_> = uses.keys().collect();
        let matches = match cache {
            _ if !self.is_fuzzy() => keywords.iter().map(|keyword| self.exact(keyword)).collect(),
            None => self.best_matches(&keywords, observer)?,
            Some(cache) => {
                let names: Vec<_> = self.graph.keys.iter().map(String::as_str).collect();
                let key = (&self.vectors, self.rules.candidates, &keywords, Digest::of_texts(&names));
                cache.value("links", &key, observer, |observer| self.best_matches(&keywords, observer))?
            }
        };

        let mut links = Links {
            graph_triples: self.graph.triples(),
            graph_entities: self.graph.keys.len(),
            ..Links::default()
        };
        let mut accepted = HashMap::default();
        for ((key, (keyword, uses)), found) in uses.into_iter().zip(matches) {
            links.keywords += uses;
            match found {
                Some((_, None)) => links.exact += uses,
                Some((entity, Some(score))) if score > self.rules.threshold => {
                    links.fuzzy += uses;
                    links.fuzzy_links.push(FuzzyLink {
                        keyword,
                        entity: self.graph.name(entity).into(),
                        score,
                        uses,
                    });
                }
                _ => continue,
            }
            accepted.extend(found.map(|link| (key, link)));
        }
        links.fuzzy_links.sort_by(|a, b| a.score.total_cmp(&b.score));
        for example in examples {
            self.attach(example, &accepted)?;
        }
        Ok(links)
    }

    fn exact(&self, keyword: &str) -> Option<Link> {
        self.graph.find(keyword).map(|entity| (entity, None))
    }

    /// The most similar entity of each keyword, whatever its score, so that all thresholds share the work.
    fn best_matches(&self, keywords: &[&String], observer: &dyn Observer) -> Result<Vec<Option<Link>>> {
        let (index, mut links) = (NgramIndex::new(&self.graph.keys), Vec::new());
        let nearest = |scratch: &mut Vec<u16>, keyword: &str| {
            let candidates = index.candidates(keyword, self.rules.candidates, scratch);
            let named = candidates.iter().map(|&entity| (entity, self.graph.keys[entity as usize].as_str()));
            self.vectors
                .nearest(keyword, named)
                .map(|(entity, distance)| (entity, Some(1.0 / (1.0 + distance))))
        };
        let phase = Phase::begin(observer, "linking", "keywords", keywords.len());
        for block in keywords.chunks(8192) {
            links.par_extend(block.par_iter().with_min_len(256).map_init(
                || index.scratch(),
                |scratch, keyword| self.exact(keyword).or_else(|| nearest(scratch, keyword)),
            ));
            phase.advance(block.len())?;
        }
        Ok(links)
    }

    fn attach(&self, example: &mut Example, links: &HashMap<String, Link>) -> Result<()> {
        let (facts, mut entities, mut triples) = (&mut example.facts, Vec::new(), Vec::new());
        for keyword in &facts.keywords {
            let Some(&(entity, score)) = links.get(&fold(keyword)) else { continue };
            let name = self.graph.name(entity);
            if score.is_some() {
                triples.push([keyword, self.rules.fuzzy_relation.trim(), name].map(String::from));
            }
            if !entities.contains(&entity) {
                entities.push(entity);
            }
            if !facts.entities.iter().any(|known| known == name) {
                facts.entities.push(name.into());
            }
        }
        for triple in triples.into_iter().chain(self.graph.between(&entities)) {
            if !facts.triples.contains(&triple) {
                facts.triples.push(triple);
            }
        }
        example.facts.validate(&example.place)
    }
}
