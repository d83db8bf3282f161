//! Published data sets of graphs and texts.

use clinlab_runs::{FlowStep, Observer};
use clinlab_spec::{Component, Problem, Result};
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Paths;
use crate::{
    Blanks, Corpus, ExampleSchema, Layout, Source, TargetKind,
    graphs::{agenda, webnlg},
};

/// Published data has a few examples with no text, which its users cannot mend.
pub(super) fn as_published() -> Layout {
    Layout { blank_texts: Some(Blanks::Drop), ..Layout::default() }
}

/// Implements [`Component`] and [`Source`] for a struct that has `paths`.
macro_rules! published {
    ($type:ident = $name:literal, $source:literal, |$this:ident, $observer:pat_param| $load:expr $(, $validate_categories:path)?) => {
        impl Component for $type {
            const NAME: &'static str = $name;
            const SOURCE: &'static str = $source;

            fn problems(&self) -> Vec<Problem> {
                self.paths.problems($name).into_iter()$(.chain($validate_categories(self)))?.collect()
            }
        }

        impl Source for $type {
            fn load(&self, _: ExampleSchema, $observer: &dyn Observer) -> Result<Corpus> {
                let $this = self;
                $load
            }

            fn gives(&self, schema: ExampleSchema) -> bool {
                schema.target == TargetKind::Text
            }

            fn default_split(&self) -> Option<&'static str> {
                self.paths.default_split("ratio")
            }
        }
    };
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Categories {
    /// All categories.
    #[default]
    All,
    /// The categories that occur in the training split.
    Seen,
    /// The categories that do not occur in the training split.
    Unseen,
}

/// WebNLG: sets of DBpedia triples, each with several texts. Each path is an XML file, or a folder of XML files.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Webnlg {
    #[serde(flatten)]
    paths: Paths,
    /// The WebNLG categories to keep in the test split.
    #[serde(default)]
    #[schemars(extend("x-evaluation-only" = true))]
    test_categories: Categories,
}

impl Webnlg {
    fn validate_categories(&self) -> Option<Problem> {
        (self.test_categories != Categories::All && self.paths.test.is_none()).then(|| {
            let message = "`data.test_categories` is set, but `data.test` is not";
            Problem::new("test_categories", message, "name a test file, or remove it")
        })
    }

    fn read(&self) -> Result<Corpus> {
        let (mut seen, mut stages) = (HashSet::default(), Vec::new());
        let mut corpus = self.paths.load(&as_published(), ExampleSchema::GRAPH_TO_TEXT, |split, path| {
            let mut entries = webnlg::read(path)?;
            if split == 0 {
                seen.extend(entries.iter().map(|(category, _)| category.clone()));
            } else if split == 2 && self.test_categories != Categories::All {
                let (mut stage, wanted) =
                    (FlowStep::new("test entries", entries.len()), self.test_categories == Categories::Seen);
                stage.remove(&mut entries, "not in `test_categories`", |(category, _)| {
                    seen.contains(category) != wanted
                });
                stages.push(stage);
            }
            Ok(entries.into_iter().map(|(_, example)| example).collect())
        })?;
        corpus.flow.extend(stages);
        Ok(corpus)
    }
}

published!(
    Webnlg = "webnlg",
    "Gardent et al. 2017, The WebNLG Challenge, INLG",
    |this, _| this.read(),
    Webnlg::validate_categories
);

/// AGENDA: abstracts with their titles and graphs, in GraphWriter's TSV or JSON.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Agenda {
    #[serde(flatten)]
    paths: Paths,
}

published!(Agenda = "agenda", "Koncel-Kedziorski et al. 2019, arXiv:1904.02342", |this, observer| {
    this.paths.load(&as_published(), ExampleSchema::GRAPH_TO_TEXT, |_, path| agenda::read(path, observer))
});
