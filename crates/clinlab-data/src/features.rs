//! Numbers and categories as inputs beside the text.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_runs::Stored;
use clinlab_spec::{Error, Problem, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Example, attributes::number_in, has_column};

const MOST_CATEGORIES: usize = 1000;

/// The columns that a model reads beside the text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FeatureColumns {
    /// The columns that a linear or a neural learner reads in addition to the text. A column of numbers is
    /// standardised, and any other column is treated as categorical. Both kinds may have missing values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub features: Option<Vec<String>>,
    /// The columns of `features` to treat as categorical although their values are numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub categorical: Option<Vec<String>>,
}

impl FeatureColumns {
    /// The features' columns.
    pub fn names(&self) -> &[String] {
        self.features.as_deref().unwrap_or_default()
    }

    /// Mistakes in these options, which stand in a table of `columns`. `answers` are the columns that hold the target.
    pub fn problems(&self, answers: &[String]) -> Vec<Problem> {
        let (mut problems, mut seen) = (Vec::new(), BTreeSet::new());
        for name in self.names() {
            if !seen.insert(name.to_lowercase()) {
                problems.push(Problem::new(
                    "columns.features",
                    format!("`{name}` is listed twice"),
                    "keep one",
                ));
            }
            if answers.iter().any(|answer| answer.eq_ignore_ascii_case(name)) {
                let message = format!("`{name}` would leak the target, so it cannot be a feature");
                problems.push(Problem::new("columns.features", message, "remove it from the list"));
            }
        }
        for name in self.categorical.iter().flatten().filter(|name| !self.names().contains(name)) {
            problems.push(Problem::new(
                "columns.categorical",
                format!("`{name}` is not a feature"),
                "list it in `columns.features` too",
            ));
        }
        problems
    }
}

/// How one column becomes inputs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    /// Standardized, with the mean for a missing value. If any training value is missing, a second input says which are.
    Number { mean: f64, deviation: f64, marks_missing: bool },
    /// An input for each of these values, which are in lower case. The blank one is a missing value.
    Categories(Vec<String>),
}

impl Encoding {
    fn fit(column: &str, is_categorical: bool, train: &[Example]) -> Result<Self> {
        let present = || train.iter().filter_map(|example| example.attribute(column));
        // A number with a unit, a bound or a decimal comma must not make a thousand categories of a measurement.
        let looks_numeric = |text: &&str| number_in(&text.replace(',', ".")).is_some();
        let count = present().count();
        if count == 0 {
            return Err(Error::input(format!("no training example has a value in column `{column}`"))
                .help("fill it in, or remove it from `data.columns.features`"));
        }
        if is_categorical || 2 * present().filter(looks_numeric).count() <= count {
            let values: BTreeSet<_> =
                train.iter().map(|it| it.attribute(column).unwrap_or_default().to_lowercase()).collect();
            if values.len() > MOST_CATEGORIES {
                return Err(Error::input(format!(
                    "column `{column}` has over {MOST_CATEGORIES} categories, the limit for a feature"
                ))
                .help("merge the rare categories, or remove the column from `data.columns.features`"));
            }
            return Ok(Self::Categories(values.into_iter().collect()));
        }
        let numbers = train.iter().filter_map(|example| Self::number(example, column).transpose());
        let numbers = numbers.collect::<Result<Vec<f64>>>()?;
        let mean = numbers.iter().sum::<f64>() / count as f64;
        let deviation =
            (numbers.iter().map(|number| (number - mean).powi(2)).sum::<f64>() / count as f64).sqrt();
        let deviation = if deviation > 1e-12 * mean.abs() { deviation } else { 1.0 };
        Ok(Self::Number { mean, deviation, marks_missing: count < train.len() })
    }

    fn number(example: &Example, column: &str) -> Result<Option<f64>> {
        let help = "write one number with a decimal point and no unit, or leave the cell blank; if the column holds \
                    categories, list it in `data.columns.categorical`";
        example.numeric_attribute(column, help)
    }

    fn width(&self) -> usize {
        match self {
            Self::Number { marks_missing, .. } => 1 + usize::from(*marks_missing),
            Self::Categories(values) => values.len(),
        }
    }
}

/// Turns an example's features into numbers, by what it has learnt from the training split alone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FeatureEncoder {
    columns: BTreeMap<String, Encoding>,
}

impl Stored for FeatureEncoder {
    const FORMAT: u32 = 1;
}

impl FeatureEncoder {
    /// The file's name in a model's folder, which has one only if the model reads features.
    pub const FILE: &str = "features.json";

    /// Learns each column's type, and its scale or its categories.
    pub fn fit(columns: &FeatureColumns, train: &[Example]) -> Result<Self> {
        let fit = |name: &String| {
            let is_categorical = columns.categorical.iter().flatten().any(|listed| listed == name);
            Ok((name.clone(), Encoding::fit(name, is_categorical, train)?))
        };
        Ok(Self { columns: columns.names().iter().map(fit).collect::<Result<_>>()? })
    }

    /// How many numbers an example becomes.
    pub fn width(&self) -> usize {
        self.columns.values().map(Encoding::width).sum()
    }

    /// Each column, with whether it holds numbers.
    pub fn columns(&self) -> impl Iterator<Item = (&String, bool)> {
        self.columns.iter().map(|(name, encoding)| (name, matches!(encoding, Encoding::Number { .. })))
    }

    /// Refuses `examples` whose file lacks a feature's column, since every value would count as missing.
    pub fn require_columns(&self, examples: &[Example]) -> Result<()> {
        match examples.first().zip(self.columns.keys().find(|column| !has_column(examples, column))) {
            Some((first, column)) => Err(first.place.error(
                format!("there is no column `{column}`, which the model reads as a feature"),
                "give a table that has it, with a blank where it is not known",
            )),
            None => Ok(()),
        }
    }

    /// Whether `example` has a category that no training example has.
    pub fn has_unknown_category(&self, example: &Example) -> bool {
        self.columns.iter().any(|(column, encoding)| match encoding {
            Encoding::Categories(values) => {
                !values.contains(&example.attribute(column).unwrap_or_default().to_lowercase())
            }
            Encoding::Number { .. } => false,
        })
    }

    /// The inputs of `example`.
    pub fn encode(&self, example: &Example) -> Result<Vec<f32>> {
        let mut inputs = Vec::with_capacity(self.width());
        for (column, encoding) in &self.columns {
            match *encoding {
                Encoding::Number { mean, deviation, marks_missing } => {
                    let number = Encoding::number(example, column)?;
                    inputs.push(number.map_or(0.0, |number| ((number - mean) / deviation) as f32));
                    inputs.extend(marks_missing.then_some(f32::from(number.is_none())));
                }
                Encoding::Categories(ref values) => {
                    let own = example.attribute(column).unwrap_or_default().to_lowercase();
                    inputs.extend(values.iter().map(|value| f32::from(*value == own)));
                }
            }
        }
        Ok(inputs)
    }
}
