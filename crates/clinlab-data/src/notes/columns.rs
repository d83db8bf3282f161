//! The options that say which column holds what.

use clinlab_table::{Column, ColumnName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::FeatureColumns;

/// One column, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ColumnNames {
    /// The column that holds the whole field.
    One(ColumnName),
    /// The columns that each hold a part.
    Several(#[schemars(length(min = 1))] Vec<ColumnName>),
}

impl ColumnNames {
    pub(super) fn all(&self) -> &[ColumnName] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

/// The name of a column that is otherwise found by its heading, or whether to look for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ColumnChoice {
    /// The column's name.
    Name(ColumnName),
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
    pub fn named(self, key: &'static str) -> Column<'a> {
        let unnamed = Column::optional(&[]).with_key(key);
        match (self.given, self.likely) {
            (Some(ColumnChoice::Name(name)), _) => unnamed.mapped(Some(name)),
            (None, Some(ColumnChoice::Name(name))) => unnamed.preferring(Some(name)),
            _ => unnamed,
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

/// The names of the columns, or their numbers counted from 1, where they differ from the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Columns {
    /// The column of the note's text, or a list of columns to join, or the two columns of a pair of terms. Defaults to
    /// `text`.
    pub text: Option<ColumnNames>,
    /// The column of the labels, or a list of columns of ones and zeros with one column for each label. Defaults to
    /// `labels` or `label`.
    pub labels: Option<ColumnNames>,
    /// In a `text-to-text` task, the column of the text to generate. Defaults to `target`, `summary`, `references` or
    /// `reference`.
    pub target: Option<ColumnNames>,
    /// Use this instead of `target` if an example has several reference texts. It is a column that holds lists of
    /// texts, or a list of columns that each hold one text.
    pub references: Option<ColumnNames>,
    /// The column of spans, which are entities or the evidence for the labels, or false if there is no such column.
    /// Defaults to `spans`.
    pub spans: Option<ColumnChoice>,
    /// The column of the example's id. Defaults to `id`, if there is such a column.
    pub id: Option<ColumnName>,
    /// The column of the patient's id, or false if there is no such column. Defaults to a column with a name such as
    /// `patient`, `subject_id` or `MRN`.
    pub patient: Option<ColumnChoice>,
    /// The column of the example's split, or false if there is no such column. Defaults to `split`, or to a column such
    /// as `set` or `fold` that holds the names of splits.
    pub split: Option<ColumnChoice>,
    /// The column of the time at which the note was written, which orders the notes of a timeline, or false to keep the
    /// order of the rows. Defaults to a column with a name such as `time`, `date` or `charttime`.
    pub time: Option<ColumnChoice>,
    /// The column of the keywords that a text is generated from. Defaults to `keywords`, if there is such a column.
    pub keywords: Option<ColumnName>,
    /// The column of the triples that a text is generated from, or the three columns of the subject, the relation and
    /// the object. Defaults to `triples`, or else to the columns `subject`, `relation` and `object`.
    pub triples: Option<ColumnNames>,
    /// The columns that a model reads beside the text.
    #[serde(flatten)]
    pub features: FeatureColumns,
}

impl Columns {
    /// The columns of the texts that a note is to be rewritten as.
    pub(super) fn outputs(&self) -> Option<&ColumnNames> {
        self.references.as_ref().or(self.target.as_ref())
    }

    /// Whether any column is given by its number.
    pub fn has_numbers(&self) -> bool {
        self.without_numbers() != *self
    }

    /// The same names, less any that is a number.
    pub(super) fn without_numbers(&self) -> Self {
        let one = |name: &Option<ColumnName>| name.clone().filter(|name| !name.is_number());
        let several = |names: &Option<ColumnNames>| {
            names.clone().filter(|names| !names.all().iter().any(ColumnName::is_number))
        };
        let choice = |choice: &Option<ColumnChoice>| {
            choice.clone().filter(|choice| !matches!(choice, ColumnChoice::Name(ColumnName::Number(_))))
        };
        Self {
            text: several(&self.text),
            labels: several(&self.labels),
            target: several(&self.target),
            references: several(&self.references),
            spans: choice(&self.spans),
            id: one(&self.id),
            patient: choice(&self.patient),
            split: choice(&self.split),
            time: choice(&self.time),
            keywords: one(&self.keywords),
            triples: several(&self.triples),
            features: self.features.clone(),
        }
    }
}
