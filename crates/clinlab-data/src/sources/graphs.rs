//! Published data sets of graphs and texts.

use std::path::Path;

use clinlab_runs::{FlowStep, Observer};
use clinlab_spec::{Component, InputPath, Problem, Result};
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::files::split_problems;
use crate::{
    Blanks, Corpus, Example, ExampleSchema, Layout, Source, TargetKind,
    graphs::{agenda, webnlg},
    notes::check_split_files,
};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Paths {
    /// All the examples, which [split] divides, in place of `train`, `valid` and `test`.
    path: Option<InputPath>,
    /// The examples to learn from.
    train: Option<InputPath>,
    /// The examples that choose the epoch.
    valid: Option<InputPath>,
    /// The examples that the chosen model is scored on.
    #[schemars(extend("x-evaluation-only" = true))]
    test: Option<InputPath>,
}

impl Paths {
    pub fn problems(&self, name: &str) -> Vec<Problem> {
        split_problems(name, &self.path, [&self.train, &self.valid, &self.test])
    }

    pub fn default_split(&self) -> Option<&'static str> {
        self.path.as_ref().map(|_| "ratio")
    }

    /// `read` is told each split's number, in order.
    pub fn load(
        &self,
        layout: &Layout,
        schema: ExampleSchema,
        mut read: impl FnMut(usize, &Path) -> Result<Vec<Example>>,
    ) -> Result<Corpus> {
        let paths = [self.path.as_ref().or(self.train.as_ref()), self.valid.as_ref(), self.test.as_ref()];
        let mut corpus = Corpus::default();
        for (split, path) in paths.into_iter().enumerate().filter_map(|(split, path)| Some((split, path?))) {
            let mut examples = read(split, path)?;
            corpus.flow.push(layout.tidy(&mut examples, path, schema)?);
            *corpus.splits_mut()[split] = examples;
        }
        if self.path.is_none() {
            check_split_files(&corpus)?;
        }
        Ok(corpus)
    }
}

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
                self.paths.default_split()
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
    /// Those of the training split.
    Seen,
    /// The others.
    Unseen,
}

/// WebNLG: sets of DBpedia triples, each with several texts. A path is an XML file, or a folder of them.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Webnlg {
    #[serde(flatten)]
    paths: Paths,
    /// The categories that `test` keeps.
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
