//! The options that say how a user's files are written.

use std::fmt::Display;

use clinlab_spec::Problem;
use clinlab_table::{DateOrder, SetIn, TableOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ColumnChoice, Columns, training_files::TrainingFiles};
use crate::{Cleaning, ExampleSchema, FeatureColumns, InputKind, LabelNames, annotated::Annotations};

/// What becomes of rows with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RepeatedIds {
    /// Rows with the same id are an error.
    Refuse,
    /// The first row with each id is kept.
    First,
    /// Rows with the same id become one example, and each row adds a label or a reference text.
    Merge,
    /// Rows with the same id become one example, and their texts are joined with blank lines.
    Join,
}

/// What becomes of rows with the same text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RepeatedTexts {
    /// Rows with the same text are separate examples.
    Keep,
    /// Rows with the same text become one example, which has all their labels.
    Merge,
}

/// What becomes of a row with a blank cell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Blanks {
    /// A row with a blank cell is an error.
    Refuse,
    /// The row is left out.
    Drop,
    /// The row is kept. A blank binary outcome then means no.
    Keep,
}

/// What becomes of a row with nothing to generate from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BlankKeywords {
    /// A row with no keywords is an error.
    Refuse,
    /// The row is left out.
    Drop,
}

/// How a table of labels is written, where that is not as the notes are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LabelFileLayout {
    /// The names of the label file's columns. Defaults to the `columns` of the notes.
    pub columns: Option<Columns>,
    /// How the table is written.
    #[serde(flatten)]
    pub table: TableOptions,
}

/// How a user's files are written.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Layout {
    /// The names of the columns, where they differ from the defaults.
    pub columns: Option<Columns>,
    /// How the files are written.
    #[serde(flatten)]
    pub table: TableOptions,
    /// The layout of the label files. If unset, they are read with the same options as the notes.
    pub label_file_layout: Option<LabelFileLayout>,
    /// The string that joins the parts of a text that is in several columns. Defaults to a blank line.
    pub text_separator: Option<String>,
    /// The separator between the labels in a cell. If unset, it is `;`, and a cell that seems to use another separator
    /// is an error.
    pub label_separator: Option<String>,
    /// The separator between the keywords in a cell. If unset, it may be `;`, `|`, their full-width forms, `、` or `，`,
    /// and a cell whose only separator is `,` is an error.
    pub keyword_separator: Option<String>,
    /// Whether to recognise the patient column and the split column by common headings such as `subject_id` or `set`.
    /// If false, only the headings `patient` and `split`, or the names in `columns`, are used. Defaults to true.
    pub detect_columns: Option<bool>,
    /// What to do with rows that have the same id. Defaults to `refuse`.
    pub repeated_ids: Option<RepeatedIds>,
    /// What to do with rows that have the same text. Defaults to `keep`.
    pub repeated_texts: Option<RepeatedTexts>,
    /// What to do with rows that have no label, or no reference text in a `text-to-text` task. By default they are kept
    /// in a `multilabel` or `spans` task, and are an error in other tasks that read labels. A `multiclass`,
    /// `regression` or `text-to-text` task cannot keep them.
    pub blank_labels: Option<Blanks>,
    /// What to do with rows that have no text. By default they are an error in a `generation`, `text-to-text` or
    /// `regression` task, and are kept in other tasks. A `generation` or `text-to-text` task cannot keep them.
    pub blank_texts: Option<Blanks>,
    /// In a `generation` task, what to do with rows that have no keyword and no triple. Defaults to `refuse`.
    pub blank_keywords: Option<BlankKeywords>,
    /// How to clean the notes. The same cleaning applies in training and in prediction. Defaults to `none`.
    pub cleaning: Option<Cleaning>,
    /// How the annotations of a model's training data were written, if they were in no table.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) annotations: Option<Annotations>,
    /// How the notes and the label files of a model's training data were written.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) training_files: Option<TrainingFiles>,
    /// The names that a model's numbered classes were given.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label_names: Option<LabelNames>,
    /// The further columns that are read where a table has them: those of features and of subgroups.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<String>,
    /// Whether an id names a stay, of which each row is a note. A text file's stay is its subfolder, and a note
    /// of no stay has a blank id.
    #[serde(skip)]
    pub as_timeline: bool,
    /// How to read a timeline's dates, such as 03/04/2020.
    #[serde(skip)]
    pub date_order: Option<DateOrder>,
    /// Whether a row of blank cells is an example, so that every row gets a prediction.
    #[serde(skip)]
    pub keeps_blank_rows: bool,
    /// Whether a generator's references are read where a table has them, although the schema asks for none.
    #[serde(skip)]
    pub reads_any_references: bool,
    /// Whether the notes are for an existing model, and so are not divided into splits.
    #[serde(skip)]
    pub(crate) ignores_split: bool,
    /// Whether the table is one of notes and a label file, which are joined by their ids.
    #[serde(skip)]
    pub(crate) needs_ids: bool,
    /// Names that are used only in a table that has them.
    #[serde(skip)]
    pub(crate) likely_columns: Columns,
}

impl Layout {
    /// Mistakes in these options.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (key, separator) in
            [("label_separator", &self.label_separator), ("keyword_separator", &self.keyword_separator)]
        {
            if separator.as_deref() == Some("") {
                problems.push(Problem::new(
                    key,
                    format!("`{key}` is empty"),
                    "write a character, such as \";\"",
                ));
            }
        }
        if self
            .columns
            .as_ref()
            .is_some_and(|columns| columns.target.is_some() && columns.references.is_some())
        {
            let help = "keep one; `columns.references` takes a list of columns";
            problems.push(Problem::new("columns.target", "`columns.references` names the same field", help));
        }
        let labels = self.columns.as_ref().and_then(|columns| columns.labels.as_ref());
        let answers = labels.map_or(vec!["label".into(), "labels".into()], |names| {
            names.all().iter().map(ToString::to_string).collect()
        });
        problems.extend(self.features().problems(&answers));
        let has_numbers = |columns: &Option<Columns>| columns.as_ref().is_some_and(Columns::has_numbers);
        // The numbers may be of the label file alone.
        let own = self.label_file_layout.as_ref();
        let is_settled = own.is_some_and(|own| own.columns.is_none() && own.table.header.is_some());
        problems.extend(self.table.problems(has_numbers(&self.columns) && !is_settled));
        if let Some(own) = own {
            let found = own.table.problems(has_numbers(&own.columns));
            problems.extend(found.into_iter().map(|problem| problem.within("label_file_layout")));
        }
        problems
    }

    /// The columns that a model of this data reads beside the text.
    pub fn features(&self) -> &FeatureColumns {
        let own = self.columns.as_ref().map(|columns| &columns.features);
        own.filter(|own| own.features.is_some()).unwrap_or(&self.likely_columns.features)
    }

    /// The name that a model's numbered class was given, or else the class itself.
    pub fn label_name<'a>(&'a self, label: &'a str) -> &'a str {
        self.label_names.as_ref().map_or(label, |names| names.name(label))
    }

    /// The same options, as the spec's table with this dotted `key` holds them.
    #[must_use]
    pub fn in_table(&self, key: &str) -> Self {
        let mut layout = Self { table: self.table.in_table(key), ..self.clone() };
        if let Some(own) = &mut layout.label_file_layout {
            own.table.set_in = SetIn::table(format!("{key}.label_file_layout"));
        }
        layout
    }

    /// `remedy`, which changes the file, and then the option that would serve instead in the given `case`.
    pub(crate) fn or_set(&self, remedy: impl Display, case: &str, key: &str, value: impl Display) -> String {
        self.table.set_in.or_set(remedy, case, key, value)
    }

    /// The `type` of `[split]` for one such file, if the spec gives none.
    pub(crate) fn default_split(&self) -> &'static str {
        let is_named = |columns: &Columns| matches!(columns.split, Some(ColumnChoice::Name(_)));
        if self.columns.as_ref().is_some_and(is_named) { "column" } else { "auto" }
    }

    /// Fills in what is unset from the layout of a model's training data. How that data's files were written
    /// is a guide only to files of the same kind, and notes that are only to be predicted on are never left out.
    #[must_use]
    pub fn following(self, training: &Self, schema: ExampleSchema) -> Self {
        if schema.input == InputKind::TextPair {
            return self;
        }
        let labelled = Some(training).filter(|_| schema.has_target());
        Self {
            text_separator: self.text_separator.or(training.text_separator.clone()),
            label_separator: self.label_separator.or(training.label_separator.clone()),
            keyword_separator: self.keyword_separator.or(training.keyword_separator.clone()),
            repeated_ids: self.repeated_ids.or(training.repeated_ids),
            repeated_texts: self.repeated_texts.or(labelled.and_then(|layout| layout.repeated_texts)),
            blank_labels: self.blank_labels.or(labelled.and_then(|layout| layout.blank_labels)),
            blank_texts: self.blank_texts.or(labelled.and_then(|layout| layout.blank_texts)),
            blank_keywords: self.blank_keywords.or(labelled.and_then(|layout| layout.blank_keywords)),
            cleaning: self.cleaning.or(training.cleaning),
            detect_columns: self.detect_columns.or(training.detect_columns),
            annotations: training.annotations,
            training_files: training.training_files.clone(),
            label_names: training.label_names.clone(),
            attributes: training.attributes.iter().chain(&self.attributes).cloned().collect(),
            ignores_split: true,
            likely_columns: training.columns.clone().unwrap_or_default(),
            ..self
        }
    }
}
