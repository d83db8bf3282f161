//! The `[labels]` table.

mod names;
mod spellings;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use clinlab_runs::{FlowStep, Leak, LeakKind, Observer, Report};
use clinlab_spec::{Error, InputPath, InputPaths, Problem, Result};
use clinlab_table::{BadRows, read_list};
use foldhash::{HashMap, HashSet};
pub(crate) use names::LabelNames;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spellings::unify_spellings;

use crate::{
    CodeSystem, Corpus, Example, ExampleSchema, TargetKind, ids::plain, plain_columns::PlainColumns,
};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CountOn {
    /// Labels are found and counted in the training split.
    #[default]
    Train,
    /// Labels are found and counted in all three splits, as in the ICD coding papers. The model then scores labels that
    /// it never trains on.
    All,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ReadAs {
    Binary,
    Multiclass,
    Multilabel,
    Generation,
    Regression,
    Spans,
    #[serde(rename = "text-to-text")]
    TextToText,
}

impl ReadAs {
    pub const ALL: [(Self, ExampleSchema); 7] = [
        (Self::Binary, ExampleSchema::BINARY),
        (Self::Multiclass, ExampleSchema::CLASS),
        (Self::Multilabel, ExampleSchema::LABELS),
        (Self::Generation, ExampleSchema::GRAPH_TO_TEXT),
        (Self::Regression, ExampleSchema::NUMBER),
        (Self::Spans, ExampleSchema::SPANS),
        (Self::TextToText, ExampleSchema::TEXT_TO_TEXT),
    ];

    pub fn of(schema: ExampleSchema) -> Option<Self> {
        Self::ALL.into_iter().find(|(_, its)| *its == schema).map(|(form, _)| form)
    }

    pub fn schema(self) -> ExampleSchema {
        Self::ALL[self as usize].1
    }
}

/// Which labels are predicted. By default they are the labels of the training split, and any other true label counts as
/// a miss.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct LabelRules {
    /// A table of class numbers and class names, with any column headings. Each number is replaced by its name, both in
    /// this data and in any data that the trained model reads later.
    names: Option<InputPaths>,
    /// The layout of the `names` table. Its `columns` are the column of the number and the column of the name.
    names_layout: Option<PlainColumns>,
    /// Keeps only the labels in this list.
    #[schemars(length(min = 1))]
    only: Option<Vec<String>>,
    /// Keeps only the labels in this file, which has one label on each line.
    only_from: Option<InputPaths>,
    /// Keeps only the labels that at least this many examples have.
    #[schemars(range(min = 1))]
    min_documents: Option<usize>,
    /// Keeps only this many of the most frequent labels. Ties are broken by name.
    #[schemars(range(min = 1))]
    top: Option<usize>,
    /// The splits in which labels are found and counted.
    count_on: CountOn,
    /// Whether to leave out an example that has none of the kept labels. A multiclass task always leaves it out.
    drop_empty: bool,
    /// The code system, which gives the labels their hierarchy. Defaults to the system that the data source states, or
    /// else to the only system that fits every label.
    code_system: Option<CodeSystem>,
    /// Files of codes and their titles, for models that read titles. These files take priority over MIMIC's own tables
    /// of titles. If a code has several rows, the later rows are its synonyms.
    pub titles: Vec<InputPath>,
    /// A file of codes and longer texts about them, for a memory network (the `condensed-memory` head). If unset, the
    /// network reads the titles instead.
    pub knowledge: Option<InputPaths>,
    /// For a task that predicts no labels, such as pretraining: the task type to read the labels as. A split can depend
    /// on the labels, so this gives the same split as that task gets. It is set automatically in a stage that inherits
    /// `data` or `split`.
    #[schemars(extend("x-evaluation-only" = true))]
    pub read_as: Option<ReadAs>,
}

/// How many of `examples` have each label, from the commonest, ties by name.
pub(crate) fn ranked<'a>(
    examples: impl Iterator<Item = &'a Example>,
    schema: ExampleSchema,
) -> Vec<(&'a str, usize)> {
    let mut counts: HashMap<&str, usize> = HashMap::default();
    for label in examples.flat_map(|example| example.classes(schema)) {
        *counts.entry(label).or_default() += 1;
    }
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_unstable_by_key(|&(label, count)| (Reverse(count), label));
    ranked
}

impl LabelRules {
    pub fn reads_test(&self) -> bool {
        self.count_on == CountOn::All
    }

    fn selects(&self) -> bool {
        self.only.is_some() || self.only_from.is_some() || self.min_documents.is_some() || self.top.is_some()
    }

    pub fn problems(&self, schema: ExampleSchema) -> Vec<Problem> {
        let of_names = self.names_layout.iter().flat_map(|layout| layout.problems(2));
        let mut problems: Vec<_> = of_names.map(|problem| problem.within("labels.names_layout")).collect();
        if self.names.is_some() && (schema.generates_text() || schema.target == TargetKind::Number) {
            problems.push(Problem::new("labels.names", "this task has no classes to name", "remove it"));
        }
        if self.only.is_some() && self.only_from.is_some() {
            let help = "remove one, or write `unset = \"labels.only\"`";
            problems.push(Problem::new("labels.only_from", "[labels] has both `only` and `only_from`", help));
        }
        if schema.generates_text() && (self.selects() || self.reads_test() || self.drop_empty) {
            problems.push(Problem::new("labels", "a generation task has no labels", "remove [labels]"));
        }
        if schema.target == TargetKind::Number && (self.selects() || self.reads_test() || self.drop_empty) {
            problems.push(Problem::new(
                "labels",
                "a numeric target has no labels to choose among",
                "remove [labels]",
            ));
        }
        if schema.target == TargetKind::Binary && (self.selects() || self.reads_test()) {
            problems.push(Problem::new(
                "labels",
                "a binary task has no labels to choose among",
                "remove [labels]",
            ));
        }
        problems
    }

    /// The names of the numbered classes, if there is a table of them.
    pub fn names(&self) -> Result<Option<LabelNames>> {
        let layout = self.names_layout.clone().unwrap_or_default();
        self.names.as_ref().map(|paths| LabelNames::read(paths, &layout)).transpose()
    }

    fn listed(&self) -> Result<Option<BTreeSet<String>>> {
        let Some(paths) = &self.only_from else { return Ok(self.only.clone().map(BTreeSet::from_iter)) };
        let mut labels = BTreeSet::new();
        for path in paths.iter() {
            read_list(path, &["label", "labels", "code"], |_, label| _ = labels.insert(label.into()))?;
        }
        Ok(Some(labels))
    }

    /// Takes the other labels off the examples, and fixes the label set.
    pub fn apply(
        &self,
        corpus: &mut Corpus,
        schema: ExampleSchema,
        stage: &mut FlowStep,
        observer: &dyn Observer,
    ) -> Result<()> {
        let mut listed = self.listed()?;
        if matches!(schema.target, TargetKind::Class | TargetKind::Labels) {
            unify_spellings(corpus, self.code_system, listed.as_ref());
        }
        if self.selects() || self.reads_test() {
            let counted = if self.reads_test() { usize::MAX } else { corpus.train.len() };
            let mut counts = ranked(corpus.labelled().take(counted), schema);
            let mut distinct = FlowStep::new("distinct labels", ranked(corpus.labelled(), schema).len());
            if let Some(listed) = &listed {
                counts.retain(|(label, _)| listed.contains(*label));
                if counts.len() < listed.len() {
                    let (absent, all) = (listed.len() - counts.len(), listed.len());
                    let warning = format!(
                        "{absent} of the {all} labels that [labels] lists occur in none of the examples \
                         that `labels.count_on` selects"
                    );
                    observer.report(Report::Warning(&warning));
                }
            }
            counts.retain(|&(_, count)| count >= self.min_documents.unwrap_or(0));
            counts.truncate(self.top.unwrap_or(usize::MAX));
            listed.take_if(|_| self.min_documents.or(self.top).is_some());
            let labels = listed.unwrap_or_else(|| counts.iter().map(|&(label, _)| label.into()).collect());

            let kept: HashSet<&String> = labels.iter().collect();
            for one in corpus.splits_mut().into_iter().flatten() {
                one.labels.retain(|label| kept.contains(label));
                one.spans.retain(|span| kept.contains(&span.label));
            }
            distinct
                .exclude("not chosen by [labels]", distinct.count - ranked(corpus.labelled(), schema).len());
            corpus.flow.push(distinct);
            corpus.labels = Some(labels.into_iter().collect());
        }
        if self.drop_empty || schema.target == TargetKind::Class {
            for examples in corpus.splits_mut() {
                stage.remove(examples, "has none of the labels", |example| example.labels.is_empty());
            }
        }
        if matches!(schema.target, TargetKind::Class | TargetKind::Labels) {
            self.settle_code_system(corpus, observer)?;
        }
        Ok(())
    }

    fn settle_code_system(&self, corpus: &mut Corpus, observer: &dyn Observer) -> Result<()> {
        let labels = corpus.labels.clone().unwrap_or_else(|| {
            ranked(corpus.train.iter(), ExampleSchema::LABELS)
                .into_iter()
                .map(|(label, _)| label.into())
                .collect()
        });
        corpus.code_system =
            self.code_system.or(corpus.code_system).or_else(|| CodeSystem::infer(&labels).ok());
        if let Some(system) = corpus.code_system {
            system.refuse_numeric_codes(corpus.labelled())?;
        }
        let Some(stated) = self.code_system.filter(|system| system.is_icd()) else { return Ok(()) };
        match labels.iter().filter(|label| stated.code_set(label).is_none()).count() {
            0 => {}
            others if others == labels.len() => {
                return Err(Error::input("no label is a code of the system that `labels.code_system` names")
                    .help("name the labels' own code system, or remove the key"));
            }
            others => observer.report(Report::Warning(&format!(
                "{others} of {} labels are not codes of `labels.code_system`, so they have no parents in the hierarchy",
                labels.len()
            ))),
        }
        Ok(())
    }

    /// What counting on all splits has learnt from the test split.
    pub fn leak(&self, corpus: &Corpus) -> Option<Leak> {
        let is_listed =
            (self.only.is_some() || self.only_from.is_some()) && self.min_documents.or(self.top).is_none();
        let message =
            "leak: `labels.count_on = \"all\"` fits the label set on validation and test examples too";
        (self.reads_test() && !is_listed)
            .then(|| Leak::new(LeakKind::Fitted, "test", "labels", corpus.test.len(), message.into()))
    }
}

/// Warns of labels that were probably not meant to be apart.
pub(crate) fn warn_of_spellings(corpus: &Corpus, schema: ExampleSchema, observer: &dyn Observer) {
    let mut seen: HashSet<&str> = HashSet::default();
    let (mut first_like, mut respelt) = (BTreeMap::new(), BadRows::default());
    for example in corpus.labelled() {
        for label in example.classes(schema).filter(|label| seen.insert(label)) {
            // Among codes, 250.0 and 250 are two labels.
            let key = if schema.target == TargetKind::Labels { label } else { plain(label) }.to_lowercase();
            first_like.insert(key, &example.place).inspect(|first| respelt.add(&example.place, Some(first)));
        }
    }
    respelt.warn("two labels that differ only in case or by `.0` are kept apart, first", observer);
}
