//! From a spec's data tables to audited examples.

mod attributes;
mod checks;
mod prepare;
mod stored_corpus;

use std::{collections::BTreeMap, path::PathBuf};

pub use checks::check_has_labels;
use clinlab_spec::{
    AtPath, Error, HubModel, Input, InputPaths, Override, Problem, Resolved, Result, Spec, is_glob,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    CodeBook, DataCard, ExampleSchema, Grouping, InputKind, Layout, Prepared, Source,
    audit::{self, Audit, LeakPolicy},
    label_rules::{LabelRules, ReadAs},
    split::{Splitter, VALIDATION},
};

/// An evaluation set: another test set that the model is scored on.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct EvalSet {
    /// The evaluation set's file, in any form that the `files` data type reads.
    path: InputPaths,
    /// A table of ids and labels, for notes whose own files hold no labels.
    label_file: Option<InputPaths>,
    /// Where the set's layout differs from the training data's.
    #[serde(flatten)]
    pub layout: Layout,
}

/// The tables `[data]`, `[split]`, `[labels]`, `[audit]` and `[card]`, with any further test sets.
pub struct Dataset {
    source: Box<dyn Source>,
    splitter: Option<Box<dyn Splitter>>,
    labels: LabelRules,
    leak_policy: LeakPolicy,
    further: BTreeMap<String, EvalSet>,
    /// The subgroups that held-out sets are scored in.
    pub by: Vec<Grouping>,
    /// What each example of the splits says.
    pub schema: ExampleSchema,
    /// What the task asks of those that it is scored on.
    task_schema: ExampleSchema,
    /// Whether there must be examples to train and validate on.
    pub needs_examples: bool,
    /// Whether the model is given something of the reference texts, which the audit then reports.
    pub reads_references: bool,
    /// Whether the model reads the labels' titles.
    pub reads_titles: bool,
    /// Whether the model or a metric reads the spans that are evidence for the labels.
    pub reads_evidence: bool,
    /// What is published about the data set.
    pub card: DataCard,
}

impl Dataset {
    /// The tables that the data set takes, which prediction does not need.
    pub const TABLES: [&str; 5] = ["data", "split", "labels", "audit", "card"];

    /// Takes the data set's tables from `spec`. Nothing is `asked` if the task has a mistake.
    pub fn assemble(
        spec: &mut Spec,
        task_schema: Option<ExampleSchema>,
        further: BTreeMap<String, EvalSet>,
        by: Vec<Grouping>,
    ) -> Option<Self> {
        let only_scores = task_schema.is_some_and(|schema| schema.input == InputKind::TextPair)
            && spec.sets("encoder.weights");
        let source = if only_scores && !spec.sets("data") {
            spec.component_or::<dyn Source>("none")
        } else {
            spec.component()
        };
        let needs_examples = !(only_scores && spec.type_of::<dyn Source>() == "none");
        let default_split = source.as_ref().and_then(|source| source.default_split());
        let splitter = default_split.and_then(|usual| spec.component_or::<dyn Splitter>(usual));
        let (labels, card): (LabelRules, DataCard) = (spec.settings("labels"), spec.settings("card"));
        let audit: Audit = spec.settings("audit");
        let mut problems = card.problems();
        if default_split == Some(VALIDATION)
            && splitter.is_some()
            && spec.type_of::<dyn Splitter>() != VALIDATION
        {
            let message = "`data.train` is set, so [split] may only sample the validation split from it";
            let help = "remove `split.type`; to make a new split of all the examples, name them as `data.path` instead";
            problems.push(Problem::new("split.type", message, help));
        }
        let unlabelled = labels.read_as.map_or(ExampleSchema::TEXT, ReadAs::schema);
        let schema =
            task_schema.map(|task_schema| ReadAs::of(task_schema).map_or(unlabelled, ReadAs::schema));
        if let Some(schema) = schema {
            problems.extend(labels.problems(schema));
            problems
                .extend(splitter.as_ref().and_then(|it| it.validate(schema)).map(|it| it.within("split")));
            if let Some(source) =
                source.as_ref().filter(|source| schema != ExampleSchema::TEXT && !source.gives(schema))
            {
                let key = if task_schema == Some(schema) { "task.type" } else { "labels.read_as" };
                let fitting = ReadAs::ALL.into_iter().find(|(_, schema)| source.gives(*schema));
                let help = fitting
                    .map_or("choose other data".into(), |(task, _)| format!("set `{key} = {}`", json!(task)));
                let message = format!(
                    "this `{}` data has no targets for this type of task",
                    spec.type_of::<dyn Source>()
                );
                problems.push(Problem::new(key, message, help));
            }
        }
        for problem in problems {
            spec.report(problem);
        }
        let source = source.filter(|_| splitter.is_some() == default_split.is_some())?;
        Some(Self {
            source,
            splitter,
            labels,
            leak_policy: audit.leaks,
            further,
            by,
            schema: schema?,
            task_schema: task_schema?,
            needs_examples,
            reads_references: false,
            reads_titles: false,
            reads_evidence: false,
            card,
        })
    }

    /// Makes the files of titles inputs of a run if its model reads them, and otherwise none.
    pub fn settle_titles(&self, resolved: &mut Resolved) {
        if self.reads_titles {
            let named = |(index, path)| Input::training(format!("labels.titles.data.{index}"), path);
            resolved.inputs.extend(self.source.title_files().into_iter().enumerate().map(named));
        } else {
            resolved.inputs.retain(|input| {
                !input.name.starts_with("labels.titles.") && !input.name.starts_with("labels.knowledge")
            });
        }
    }

    /// Adds what only the data set knows about how its tables bear on a run, and on the stages of that run.
    pub fn mark_dependencies(&self, resolved: &mut Resolved) {
        self.settle_titles(resolved);
        if !self.reads_evidence && self.schema != ExampleSchema::SPANS {
            resolved
                .inputs
                .retain(|input| !(input.name.starts_with("data.") && input.name.ends_with(".spans")));
        }
        // Pretraining leaves out the test split's patients.
        if self.labels.reads_test()
            || self.task_schema == ExampleSchema::TEXT
            || audit::fitted_on("test", resolved).next().is_some()
        {
            resolved.count_as_training(&["data", "split"]);
        }
        if ReadAs::of(self.task_schema).is_none() {
            resolved.count_as_training(&["labels"]);
        }
        self.settle_attributes(resolved);
        let read_as = ReadAs::of(self.schema).map(|form| Override::set("labels.read_as", json!(form)));
        let leaks = Override::set("audit.leaks", json!(self.leak_policy));
        for table in ["data", "split"] {
            let changes = read_as.iter().chain([&leaks]);
            resolved.stage_overrides.extend(changes.map(|change| (table.into(), change.clone())));
        }
    }

    /// How to read further notes for a model of this data.
    pub fn layout(&self) -> Layout {
        let mut layout = Layout { attributes: self.attributes(), ..self.source.layout() };
        layout.columns.iter_mut().for_each(|columns| columns.features = self.features());
        layout
    }

    /// [`Dataset::layout`], with what was found in preparing `data`.
    pub fn prepared_layout(&self, data: &Prepared) -> Layout {
        Layout { label_names: data.label_names.clone(), ..self.layout() }
    }

    /// The titles of the data set's codes: from `files`, then those of `labels.titles` that are here, then those that came with it.
    pub fn code_book(&self, files: &[PathBuf]) -> Result<CodeBook> {
        let named: Vec<_> =
            self.labels.titles.iter().filter(|path| path.exists()).map(|path| path.to_path_buf()).collect();
        CodeBook::read(&[files, &named, &self.source.title_files()].concat(), self.source.icd_version())
    }

    /// An error for the first input that is missing and is no Hub model, which says how to get it.
    pub fn find_inputs(&self, resolved: &Resolved) -> Result<()> {
        let is_known = self.card.access.is_some() || !self.card.downloads.is_empty();
        let mut given = resolved
            .inputs
            .iter()
            .filter(|input| input.made_by.is_none() && HubModel::at(&input.path).is_none());
        given.try_for_each(|Input { name, path, .. }| {
            path.metadata().map(drop).reading(path).map_err(|error| {
                match is_known && (name.starts_with("data.") || name.starts_with("split.")) {
                    true => error.help(
                        "see `clinlab data fetch` with this spec, or set CLINLAB_DATA to where the data is",
                    ),
                    false if is_glob(path) => Error::input(format!("no file matches {}", path.display()))
                        .help(format!(
                            "correct the glob in `{}`",
                            name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit())
                        )),
                    false if name == "encoder.weights" => {
                        error.help("name a folder, or a Hugging Face model as owner/name")
                    }
                    false if name.starts_with("labels.titles.") => error.help(
                        "this model reads the codes' titles: put a list of titles at that path, or name \
                         another file in `labels.titles`",
                    ),
                    false => error,
                }
            })
        })
    }
}
