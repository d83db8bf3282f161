//! Subgroups of examples, by the values of a column or by bands of a number.

use std::collections::{BTreeMap, HashSet};

use clinlab_spec::{Error, Problem, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Example;

const MOST_GROUPS: usize = 100;
const MISSING: &str = "(missing)";

/// A numeric column, divided into bands.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Bands {
    /// The name of the numeric column.
    column: String,
    /// The boundaries between the bands: [40, 65] gives <40, 40-65 and 65+. A band includes its lower boundary but not
    /// its upper boundary.
    #[schemars(length(min = 1, max = 32))]
    bands: Vec<f64>,
}

/// One way to divide a set into subgroups.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Grouping {
    /// A group for each value of this column.
    Values(String),
    /// A group for each band.
    Bands(Bands),
}

/// The examples that have one value, or lie in one band.
pub struct Group {
    /// The column.
    pub column: String,
    /// The value or the band.
    pub value: String,
    /// The rising numbers of the examples in their set.
    pub members: Vec<u32>,
}

impl Group {
    /// What follows a metric's name and a slash, such as `sex=F`.
    pub fn name(&self) -> String {
        format!("{}={}", self.column, self.value)
    }

    /// The group's examples among those of its set.
    pub fn examples<'a>(&'a self, set: &'a [Example]) -> impl Iterator<Item = &'a Example> + Clone {
        self.members.iter().map(|&member| &set[member as usize])
    }

    /// The number of patients. An example of no known patient counts as one.
    pub fn people(&self, set: &[Example]) -> usize {
        let named: HashSet<_> = self.examples(set).flat_map(|example| &example.patient).collect();
        named.len() + self.examples(set).filter(|example| example.patient.is_none()).count()
    }
}

impl Bands {
    /// The number of the band that holds `value`, with its name.
    fn of(&self, value: f64) -> (usize, String) {
        let band = self.bands.partition_point(|&start| start <= value);
        let name = match (band.checked_sub(1).map(|below| self.bands[below]), self.bands.get(band)) {
            (Some(start), Some(end)) => format!("{start}-{end}"),
            (Some(start), None) => format!("{start}+"),
            (None, _) => format!("<{}", self.bands[0]),
        };
        (band, name)
    }
}

impl Grouping {
    /// The column that is read.
    pub fn column(&self) -> &String {
        match self {
            Self::Values(column) | Self::Bands(Bands { column, .. }) => column,
        }
    }

    /// Mistakes in the list `all`, which stands at `key`.
    pub fn problems(all: &[Self], key: &str) -> Vec<Problem> {
        let (mut problems, mut columns) = (Vec::new(), HashSet::new());
        for (index, grouping) in all.iter().enumerate() {
            if !columns.insert(grouping.column().to_lowercase()) {
                problems.push(Problem::new(
                    format!("{key}.{index}"),
                    "the column is listed twice",
                    "keep one",
                ));
            }
            if matches!(grouping, Self::Bands(Bands { bands, .. }) if !bands.is_sorted_by(|a, b| a < b)) {
                problems.push(Problem::new(
                    format!("{key}.{index}"),
                    "the bands are not in increasing order",
                    "write them as [40, 65, 80]",
                ));
            }
        }
        problems
    }

    /// The groups that have any of `examples`, in order, with the one of missing values last. Values that differ only in
    /// case are one.
    pub fn groups(&self, examples: &[Example]) -> Result<Vec<Group>> {
        let (column, mut groups) = (self.column(), BTreeMap::<(usize, String), Group>::new());
        for (member, example) in (0..).zip(examples) {
            let found = match self {
                Self::Values(_) => example.attribute(column).map(|value| (0, value.into())),
                Self::Bands(bands) => {
                    let help = "write one number with a decimal point and no unit, or leave the cell blank";
                    example.numeric_attribute(column, help)?.map(|value| bands.of(value))
                }
            };
            let (rank, value) = found.unwrap_or((usize::MAX, MISSING.into()));
            let new = || Group { column: column.clone(), value: value.clone(), members: Vec::new() };
            let group = groups.entry((rank, value.to_lowercase())).or_insert_with(new);
            if value < group.value {
                group.value = value;
            }
            group.members.push(member);
            if groups.len() > MOST_GROUPS {
                return Err(Error::input(format!("column `{column}` has over {MOST_GROUPS} values, the limit for subgroups"))
                    .help(format!("for a number, give bands, as in `eval.by = [{{ column = \"{column}\", bands = [40, 65] }}]`")));
            }
        }
        Ok(groups.into_values().collect())
    }
}
