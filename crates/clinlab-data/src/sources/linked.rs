//! MedWriter's data: keywords and abstracts, with the triples that a knowledge graph has between the keywords.

use clinlab_runs::{Cache, Digest, FlowStep, Observer, Report};
use clinlab_spec::{Component, InputPaths, Problem, Result};
use clinlab_text::{Split, SplitTexts, vectors::Word2Vec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Paths, documents::Documents};
use crate::{
    CharacterVectors, Corpus, Example, ExampleSchema, Layout, Linker, Links, Source, TargetKind,
    link::{Graph, LinkRules},
    plain_columns::PlainColumns,
};

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Matching {
    #[serde(flatten)]
    rules: LinkRules,
    /// The word2vec settings for the character vectors that fuzzy links use.
    vectors: Word2Vec,
    /// The character vectors are trained on at most about this many characters of the training texts.
    #[default(4_000_000)]
    #[schemars(range(min = 1))]
    vector_characters: usize,
    /// Whether to leave out an example for which linking finds no triple.
    drop_without_triples: bool,
}

/// Keywords and abstracts, linked to a knowledge graph. Each example gets the graph's triples between its keywords.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Linked {
    #[serde(flatten)]
    paths: Paths,
    /// The kind of file that holds the keywords and abstracts.
    #[serde(default)]
    documents: Documents,
    /// The knowledge graph: a file of triples, or a folder of PubTator files.
    graph: InputPaths,
    /// The layout of the `graph` table. Its `columns` are the columns of the subject, the relation and the object.
    graph_layout: Option<PlainColumns>,
    /// The text encoding of the `graph` file, if it is not UTF-8. The `encoding` key applies only to the documents.
    graph_encoding: Option<String>,
    #[serde(flatten)]
    matching: Matching,
    #[serde(flatten)]
    layout: Layout,
}

impl Component for Linked {
    const NAME: &'static str = "linked";
    const SOURCE: &'static str = "Pan et al. 2020, MedWriter, COLING";
    const VERSION: u32 = 3;

    fn problems(&self) -> Vec<Problem> {
        let blank = self
            .matching
            .rules
            .fuzzy_relation
            .trim()
            .is_empty()
            .then(|| Problem::new("fuzzy_relation", "`fuzzy_relation` is blank", "name it"));
        let is_ignored = self.layout.table.encoding.is_some() && !matches!(self.documents, Documents::Table);
        let ignored = is_ignored
            .then(|| Problem::new("encoding", "this form of documents is always UTF-8", "remove it"));
        let own = blank.into_iter().chain(ignored).collect();
        let graph = self
            .graph_layout
            .iter()
            .flat_map(|layout| layout.problems(3))
            .map(|it| it.within("graph_layout"));
        [self.paths.problems(Self::NAME), self.layout.problems(), own, graph.collect()].concat()
    }
}

impl Source for Linked {
    fn load(&self, _: ExampleSchema, observer: &dyn Observer) -> Result<Corpus> {
        self.load_with_attributes(ExampleSchema::GRAPH_TO_TEXT, &[], observer)
    }

    fn load_with_attributes(
        &self,
        _: ExampleSchema,
        attributes: &[String],
        observer: &dyn Observer,
    ) -> Result<Corpus> {
        let layout = Layout { attributes: attributes.into(), ..self.layout.in_table("data") };
        self.documents.load(&self.paths, &layout, observer)
    }

    fn link(
        &self,
        corpus: &mut Corpus,
        further: &mut [(String, Vec<Example>)],
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Option<(Linker, Option<Links>)>> {
        corpus.check_usable()?;
        let Matching { rules, vectors: settings, vector_characters, drop_without_triples } = &self.matching;
        let mut vectors = CharacterVectors::default();
        if rules.is_fuzzy() {
            let texts = corpus.texts(&[Split::Train]);
            let key = ("characters", settings, vector_characters, Digest::of_texts(&texts));
            vectors = cache.value("vectors", &key, observer, |observer| {
                CharacterVectors::train(&texts, settings, *vector_characters, observer)
            })?;
        }
        let mut layout = self.graph_layout.clone().unwrap_or_default();
        layout.table = layout.table.in_table("data.graph_layout");
        layout.table.encoding = layout.table.encoding.or(self.graph_encoding.clone());
        let graph = Graph::read(&self.graph, &layout, observer)?;
        let linker = Linker { rules: rules.clone(), vectors, graph };

        let mut sets: Vec<_> =
            corpus.splits_mut().into_iter().chain(further.iter_mut().map(|(_, set)| set)).collect();
        let mut examples: Vec<_> = sets.iter_mut().flat_map(|set| set.iter_mut()).collect();
        let mut stage = FlowStep::new("linked examples", examples.len());
        let links = linker.link_all(&mut examples, Some(cache), observer)?;
        if let Some(doubt) = links.warning() {
            observer.report(Report::Warning(&doubt));
        }
        for examples in sets {
            stage.remove(examples, "no triple", |it| *drop_without_triples && it.facts.triples.is_empty());
        }
        corpus.flow.push(stage);
        Ok(Some((linker, Some(links))))
    }

    fn gives(&self, schema: ExampleSchema) -> bool {
        schema.target == TargetKind::Text
    }

    fn default_split(&self) -> Option<&'static str> {
        self.paths.default_split(self.layout.default_split())
    }

    fn layout(&self) -> Layout {
        self.layout.remembering(self.paths.first(), None)
    }
}
