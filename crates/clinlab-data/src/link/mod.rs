//! MedWriter's data: keywords are linked to a knowledge graph's entities, and get the triples between those.

mod distance;
mod documents;
mod graph;
mod graph_file;
mod index;
mod report;
mod transport;

use std::collections::BTreeMap;

use clinlab_runs::{Cache, Digest, Observer, Report, Stage};
use clinlab_spec::{Component, InputPath, Problem, Result};
pub use distance::CharacterVectors;
use documents::Documents;
use graph::{Graph, fold};
use index::Index;
use rayon::prelude::*;
pub use report::{FuzzyLink, Links};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Answer, Corpus, Example, Layout, Source, Split, sources::Paths, vectors::Word2Vec};

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Matching {
    /// A keyword with no exact match takes the likest entity that scores above this. The score is 1 / (1 + d), for
    /// the Word Mover's Distance d between their characters. With 1 there are no fuzzy links.
    #[default(0.7)]
    #[schemars(range(min = 0, max = 1))]
    threshold: f64,
    /// How many entities the index proposes for such a keyword.
    #[default(20)]
    #[schemars(range(min = 1, max = 1000))]
    candidates: usize,
    /// The relation from such a keyword to its entity.
    #[default("fuzzy match".into())]
    fuzzy_relation: String,
    /// The settings of word2vec for the characters' vectors.
    vectors: Word2Vec,
    /// Those are trained on at most about this many characters of the training texts.
    #[default(4_000_000)]
    #[schemars(range(min = 1))]
    vector_characters: usize,
    /// Whether an example that gets no triple is left out.
    drop_without_triples: bool,
}

/// Keywords and abstracts, each given the triples that a knowledge graph has between its keywords.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Linked {
    #[serde(flatten)]
    paths: Paths,
    /// What those files are.
    #[serde(default)]
    documents: Documents,
    /// The knowledge graph: a file of triples, or a folder of PubTator files.
    graph: InputPath,
    /// Its encoding, if that is not UTF-8. `encoding` is the documents'.
    graph_encoding: Option<String>,
    #[serde(flatten)]
    matching: Matching,
    #[serde(flatten)]
    layout: Layout,
}

impl Component for Linked {
    const NAME: &'static str = "linked";
    const SOURCE: &'static str = "Pan et al. 2020, MedWriter, COLING";

    fn problems(&self) -> Vec<Problem> {
        let blank = self
            .matching
            .fuzzy_relation
            .trim()
            .is_empty()
            .then(|| Problem::new("fuzzy_relation", "`fuzzy_relation` is blank", "name it"));
        let is_ignored = self.layout.encoding.is_some() && !matches!(self.documents, Documents::Table);
        let ignored = is_ignored
            .then(|| Problem::new("encoding", "this form of documents is always UTF-8", "remove it"));
        let own = blank.into_iter().chain(ignored).collect();
        [self.paths.problems(Self::NAME), self.layout.problems(), own].concat()
    }
}

/// An entity's number, with the score unless the link is exact.
type Link = Option<(u32, Option<f64>)>;

impl Linked {
    /// The likest entity of each keyword, whatever its score, so that all thresholds share the work.
    fn matches(
        &self,
        keywords: &[&String],
        graph: &Graph,
        vectors: &CharacterVectors,
        observer: &dyn Observer,
    ) -> Result<Vec<Link>> {
        let (index, mut links) = (Index::new(&graph.keys), Vec::new());
        observer.report(Report::Began {
            work: "linking",
            unit: "keywords",
            done: 0,
            total: keywords.len() as u64,
        });
        for some in keywords.chunks(8192) {
            observer.proceed()?;
            links.par_extend(some.par_iter().with_min_len(256).map_init(
                || index.scratch(),
                |scratch, keyword| {
                    graph.find(keyword).map(|entity| (entity, None)).or_else(|| {
                        let candidates = index.candidates(keyword, self.matching.candidates, scratch);
                        let named =
                            candidates.iter().map(|&entity| (entity, graph.keys[entity as usize].as_str()));
                        vectors
                            .nearest(keyword, named)
                            .map(|(entity, distance)| (entity, Some(1.0 / (1.0 + distance))))
                    })
                },
            ));
            observer.report(Report::Advanced(some.len() as u64));
        }
        observer.report(Report::Ended);
        Ok(links)
    }

    fn attach(&self, example: &mut Example, graph: &Graph, link: impl Fn(&str) -> Link) -> Result<()> {
        let (facts, mut entities) = (&mut example.facts, Vec::new());
        for (keyword, (entity, score)) in
            facts.keywords.iter().filter_map(|keyword| Some((keyword, link(keyword)?)))
        {
            let name = graph.name(entity);
            facts.triples.extend(
                score.map(|_| [keyword, self.matching.fuzzy_relation.trim(), name].map(String::from)),
            );
            if !entities.contains(&entity) {
                entities.push(entity);
                facts.entities.push(name.into());
            }
        }
        facts.triples.extend(graph.between(&entities));
        facts.vet(&example.place)
    }
}

impl Source for Linked {
    fn load(&self, _: Answer, observer: &dyn Observer) -> Result<Corpus> {
        self.documents.load(&self.paths, &self.layout, observer)
    }

    fn link(
        &self,
        corpus: &mut Corpus,
        further: &mut [(String, Vec<Example>)],
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Option<Links>> {
        corpus.check_usable()?;
        let (Matching { threshold, candidates, vectors: settings, vector_characters, .. }, texts) =
            (&self.matching, corpus.texts(&[Split::Train]));
        let origin = (settings, vector_characters, Digest::of_texts(&texts));
        let vectors = cache.value("vectors", &("characters", &origin), observer, |observer| {
            CharacterVectors::train(&texts, settings, *vector_characters, observer)
        })?;
        let graph = Graph::read(&self.graph, &self.graph_encoding, observer)?;

        let mut uses = BTreeMap::<String, (&str, usize)>::new();
        for keyword in
            corpus.labelled().chain(further.iter().flat_map(|(_, set)| set)).flat_map(|it| &it.facts.keywords)
        {
            uses.entry(fold(keyword)).or_insert((keyword, 0)).1 += 1;
        }
        let keywords = Vec::from_iter(uses.keys());
        let key = (
            &origin,
            candidates,
            &keywords,
            Digest::of_texts(&Vec::from_iter(graph.keys.iter().map(String::as_str))),
        );
        let matches = cache
            .value("links", &key, observer, |observer| self.matches(&keywords, &graph, &vectors, observer))?;

        let mut links = Links {
            graph_triples: graph.triples(),
            graph_entities: graph.keys.len(),
            vectors,
            ..Links::default()
        };
        let mut accepted = foldhash::HashMap::default();
        for ((key, (keyword, uses)), found) in uses.into_iter().zip(matches) {
            links.keywords += uses;
            match found
                .filter(|(_, score)| score.is_none_or(|score| score > *threshold))
                .inspect(|&link| _ = accepted.insert(key, link))
            {
                Some((_, None)) => links.exact += uses,
                Some((entity, Some(score))) => {
                    links.fuzzy += uses;
                    links.fuzzy_links.push(FuzzyLink {
                        keyword: keyword.into(),
                        entity: graph.name(entity).into(),
                        score,
                        uses,
                    });
                }
                None => {}
            }
        }
        links.fuzzy_links.sort_by(|a, b| a.score.total_cmp(&b.score));
        links.doubt().inspect(|doubt| observer.report(Report::Warning(doubt)));

        let mut stage = Stage::new(
            "linked examples",
            corpus.labelled().count() + further.iter().map(|(_, set)| set.len()).sum::<usize>(),
        );
        for examples in corpus.splits_mut().into_iter().chain(further.iter_mut().map(|(_, set)| set)) {
            examples.iter_mut().try_for_each(|it| {
                self.attach(it, &graph, |keyword| accepted.get(&fold(keyword)).copied())
            })?;
            stage.remove(examples, "no triple", |it| {
                self.matching.drop_without_triples && it.facts.triples.is_empty()
            });
        }
        corpus.flow.push(stage);
        Ok(Some(links))
    }

    fn gives(&self, answer: Answer) -> bool {
        answer == Answer::Text
    }

    fn usual_split(&self) -> Option<&'static str> {
        self.paths.usual_split().map(|_| self.layout.usual_split())
    }

    fn layout(&self) -> Layout {
        self.layout.clone()
    }
}
