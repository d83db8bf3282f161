//! The options that say how a user's files are written.

use clinlab_spec::Problem;
use clinlab_table::{Column, DateOrder, Quotes, encoding_named};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cleaning, ExampleSchema, InputKind, annotated::Annotations};

/// The name of a column that is otherwise found by its heading, or whether to look for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ColumnChoice {
    /// The column's name.
    Name(String),
    /// False if the table has no such column.
    Detect(bool),
}

/// How to find one column, from a file's own `given` choice and the `likely` one of a model's training data.
#[derive(Clone, Copy)]
pub(super) struct ColumnSearch<'a> {
    pub given: &'a Option<ColumnChoice>,
    pub likely: &'a Option<ColumnChoice>,
}

impl<'a> ColumnSearch<'a> {
    /// The column that a choice names. Only a file's own choice must be present.
    pub fn named(self) -> Column<'a> {
        match (self.given, self.likely) {
            (Some(ColumnChoice::Name(name)), _) => Column::called(name, true),
            (None, Some(ColumnChoice::Name(name))) => Column::called(name, false),
            _ => Column::optional(&[]),
        }
    }

    /// Whether either choice is a name.
    pub fn is_named(self) -> bool {
        matches!(self.given.as_ref().or(self.likely.as_ref()), Some(ColumnChoice::Name(_)))
    }

    /// Whether to look for the column by its heading, in a table that lacks the named one.
    pub fn detects(self) -> bool {
        !matches!(
            (self.given, self.likely),
            (Some(ColumnChoice::Name(_) | ColumnChoice::Detect(false)), _)
                | (None, Some(ColumnChoice::Detect(false)))
        )
    }
}

/// The names of columns, where they are not the usual ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Columns {
    /// The note. Unset, it is `text`.
    pub text: Option<String>,
    /// The answer. Unset, it is `labels` or `label`.
    pub labels: Option<String>,
    /// The entities, or the evidence for the labels, or false if there are none. Unset, it is `spans`.
    pub spans: Option<ColumnChoice>,
    /// The example's id. Unset, it is `id` if there is one.
    pub id: Option<String>,
    /// The patient's id, or false if there is none. Unset, it is a column with a name such as `patient`,
    /// `subject_id` or `MRN`.
    pub patient: Option<ColumnChoice>,
    /// The example's split, or false if there is none. Unset, it is `split`, or a column such as `set` or `fold`
    /// that holds the names of splits.
    pub split: Option<ColumnChoice>,
    /// When the note was written, which orders a timeline, or false to keep the order of the rows. Unset, it is a
    /// column with a name such as `time`, `date` or `charttime`.
    pub time: Option<ColumnChoice>,
    /// What a text is generated from. Unset, it is `keywords` if there is one.
    pub keywords: Option<String>,
    /// The column of a generator's triples. Unset, it is `triples` if there is one.
    pub triples: Option<String>,
}

/// What becomes of rows with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RepeatedIds {
    /// Rows with the same id are an error.
    Refuse,
    /// The first is kept.
    First,
    /// Rows with the same id are one example, with a row for each label or reference.
    Merge,
    /// Rows with the same id are pieces of one example, and their texts are joined with blank lines.
    Join,
}

/// What becomes of rows with the same text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RepeatedTexts {
    /// Rows with the same text are separate examples.
    Keep,
    /// Rows with the same text are one example, with all their labels.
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
    /// The row stays. A blank outcome then means no.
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

/// How a user's files are written.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Layout {
    /// The names of columns, where they are not the usual ones.
    pub columns: Option<Columns>,
    /// What divides the labels in a cell. Unset, it is `;`, and a cell that seems to use another is refused.
    pub label_separator: Option<String>,
    /// What divides the keywords in a cell. Unset, it is `;`, `|` or their full-width forms, `、` or `，`, and a
    /// cell with only `,` is refused.
    pub keyword_separator: Option<String>,
    /// The encoding of files that are not UTF-8 and have no byte-order mark, such as "windows-1252".
    pub encoding: Option<String>,
    /// False if only columns that are called `patient` and `split`, or that `columns` names, hold those. Unset, other
    /// usual headings are recognised too.
    pub detect_columns: Option<bool>,
    /// What a double quote means in a CSV or TSV file. Unset, it is `standard`, and a quoted cell whose lines could
    /// each be a row is refused.
    pub quotes: Option<Quotes>,
    /// What becomes of rows with the same id. Unset, they are refused.
    pub repeated_ids: Option<RepeatedIds>,
    /// What becomes of rows with the same text. Unset, they are kept.
    pub repeated_texts: Option<RepeatedTexts>,
    /// What becomes of rows with no label. Unset, they are kept in a multilabel task and refused in others.
    pub blank_labels: Option<Blanks>,
    /// What becomes of rows with no text. Unset, they are refused in generation and regression, and otherwise kept.
    pub blank_texts: Option<Blanks>,
    /// In generation, what becomes of rows with no keyword and no triple. Unset, they are refused.
    pub blank_keywords: Option<BlankKeywords>,
    /// How notes are cleaned, in training and in prediction alike. Unset, they stay as they are.
    pub cleaning: Option<Cleaning>,
    /// How the annotations of a model's training data were written, if they were in no table.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) annotations: Option<Annotations>,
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
    /// Whether the notes are for an existing model, and so are not divided into splits.
    #[serde(skip)]
    pub(crate) ignores_split: bool,
    /// Whether `likely_columns` are the spec's own, so that no other patient or split column is looked for.
    #[serde(skip)]
    pub(crate) shares_columns: bool,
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
        if let Err(error) = encoding_named(&self.encoding) {
            problems.push(Problem::new("encoding", error.message(), error.remedy()));
        }
        problems
    }

    /// The `type` of `[split]` for one such file, if the spec gives none.
    pub(crate) fn default_split(&self) -> &'static str {
        let is_named = |columns: &Columns| matches!(columns.split, Some(ColumnChoice::Name(_)));
        if self.columns.as_ref().is_some_and(is_named) { "column" } else { "auto" }
    }

    /// Fills in what is unset from the layout of a model's training data. That data's encoding and quotes are
    /// no guide to other files, and notes that are only to be predicted on are never left out.
    #[must_use]
    pub fn following(self, training: &Self, schema: ExampleSchema) -> Self {
        if schema.input == InputKind::TextPair {
            return self;
        }
        let labelled = Some(training).filter(|_| schema.has_target());
        Self {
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
            ignores_split: true,
            likely_columns: training.columns.clone().unwrap_or_default(),
            ..self
        }
    }
}
