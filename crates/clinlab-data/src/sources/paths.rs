//! The files of a data set: one for all its examples, or one for each split.

use std::path::Path;

use clinlab_spec::{InputPaths, Problem, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Corpus, Example, ExampleSchema, Layout,
    notes::{FileRows, check_split_files},
    split::VALIDATION,
};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Paths {
    /// All the examples, for [split] to divide. Use this instead of `train`, `valid` and `test`.
    path: Option<InputPaths>,
    /// The training split.
    train: Option<InputPaths>,
    /// The validation split, which is used to choose the epoch and the threshold. If unset, it is sampled from `train`.
    valid: Option<InputPaths>,
    /// The test split, on which the chosen model is scored.
    #[schemars(extend("x-evaluation-only" = true))]
    pub test: Option<InputPaths>,
}

impl Paths {
    /// Mistakes in the paths of the data `name`.
    pub fn problems(&self, name: &str) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (key, own) in [("train", &self.train), ("valid", &self.valid), ("test", &self.test)] {
            if self.path.is_some() && own.is_some() {
                let help = "name the examples to learn from as `data.train`, in place of `data.path`";
                let help = if self.train.is_some() { "remove one of them" } else { help };
                problems.push(Problem::new(key, format!("data `{name}` has both `path` and `{key}`"), help));
            }
        }
        if self.path.is_none() && self.train.is_none() {
            let help = "name the examples to learn from as `data.train`, or all of them as `data.path`";
            problems.push(Problem::new("train", format!("data `{name}` needs `train`"), help));
        }
        problems
    }

    /// The `type` of `[split]` if the spec gives none, which is `for_one_file` where there is only `path`.
    pub fn default_split(&self, for_one_file: &'static str) -> Option<&'static str> {
        match (&self.path, &self.valid) {
            (Some(_), _) => Some(for_one_file),
            (None, None) => Some(VALIDATION),
            (None, Some(_)) => None,
        }
    }

    /// The files of each split, with those of `path` as the first.
    pub fn splits(&self) -> [Option<&InputPaths>; 3] {
        [self.path.as_ref().or(self.train.as_ref()), self.valid.as_ref(), self.test.as_ref()]
    }

    /// The first file that is trained on.
    pub fn first(&self) -> &Path {
        self.splits()[0].and_then(|paths| paths.first()).map_or(Path::new(""), |path| path)
    }

    /// Refuses rows whose split column contradicts their file.
    pub fn check_splits(&self, corpus: &Corpus) -> Result<()> {
        if self.path.is_some() { Ok(()) } else { check_split_files(corpus) }
    }

    /// `read` is given each file in order, with the number of its split.
    pub fn load(
        &self,
        layout: &Layout,
        schema: ExampleSchema,
        mut read: impl FnMut(usize, &Path) -> Result<Vec<Example>>,
    ) -> Result<Corpus> {
        let mut corpus = Corpus::default();
        for (split, paths) in self.splits().into_iter().enumerate() {
            let Some(paths) = paths else { continue };
            let mut examples = FileRows::of_all(paths, |path| Ok(read(split, path)?.into()))?.examples;
            corpus.flow.push(layout.tidy(&mut examples, &paths.name(), schema)?);
            *corpus.splits_mut()[split] = examples;
        }
        self.check_splits(&corpus)?;
        Ok(corpus)
    }
}
