//! Finds the patient and the split in columns that the spec does not name.

use std::collections::BTreeMap;

use clinlab_spec::{Error, Result};
use clinlab_table::{BadRows, Cell, ExtraCells, Place, is_missing};
use compact_str::CompactString;
use foldhash::HashMap;

use super::headings::{
    flagged_splits, is_unknown_patient, may_name_split, names_patient, names_split, normalized,
};
use crate::{
    Corpus, Example,
    ids::{loose, plain},
    outcome,
    split::{Part, part_named},
};

/// The value in each row. A missing value is `None`.
type Values = Vec<Option<CompactString>>;

/// The columns of one table that may be the patient or the split. Which are used depends on all their values.
#[derive(Default)]
pub struct CandidateColumns {
    by_heading: BTreeMap<String, Values>,
    /// The place of each row.
    places: Vec<Place>,
}

impl CandidateColumns {
    /// Records the cells of the next row.
    pub fn add_row<'a>(
        &mut self,
        cells: impl IntoIterator<Item = &'a (&'a str, Cell<'a>)>,
        place: &Place,
    ) -> Result<()> {
        let row = self.places.len();
        self.places.push(place.clone());
        for (heading, cell) in cells {
            let value = match cell {
                Cell::Text(text) if is_missing(text.trim()) => None,
                Cell::Text(text) if is_unknown_patient(text) && names_patient(heading) => None,
                Cell::Text(text) => match flagged_splits(heading).zip(outcome(text.trim())) {
                    Some((splits, is_set)) => Some(splits[usize::from(is_set)].into()),
                    None => Some(text.trim().into()),
                },
                _ if names_patient(heading) => {
                    let help = "write one string or number there, name the file's `encoding`, or set \
                                `columns.patient` to another column or to false";
                    return Err(place.error(format!("column `{heading}` is not valid text"), help));
                }
                _ => None,
            };
            let values = self.by_heading.entry((*heading).into()).or_default();
            if values.get(row).is_some_and(|earlier| *earlier != value) {
                return Err(place.error(format!("two columns are named `{heading}`"), "rename one of them"));
            }
            values.resize(row, None);
            values.push(value);
        }
        Ok(())
    }

    /// The columns that `qualifies` accepts, with the one called `usual` first.
    fn matching(&self, usual: &str, qualifies: impl Fn(&str, &Values) -> bool) -> Vec<(&str, Values)> {
        let mut columns = Vec::new();
        for (heading, values) in &self.by_heading {
            if values.iter().any(Option::is_some) && qualifies(heading, values) {
                let mut values = values.clone();
                values.resize(self.places.len(), None);
                columns.push((heading.as_str(), values));
            }
        }
        columns.sort_by_cached_key(|(heading, _)| (normalized(heading) != usual, normalized(heading)));
        columns
    }

    fn disagreement(&self, key: &str, [first, second]: [&str; 2], row: usize) -> Error {
        self.places[row].error(
            format!("columns `{first}` and `{second}` both seem to give the {key}, and they disagree"),
            format!(
                "name the right column as `columns.{key}` in the spec's table for this file, such as \
                 `data.columns.{key} = \"{first}\"`, or set that key to false if neither is right"
            ),
        )
    }

    /// The heading and the values of the patient column. Several such columns must group the rows alike.
    pub fn patients(&self) -> Result<Option<(&str, Values)>> {
        let mut columns = self.matching("patient", |heading, _| names_patient(heading)).into_iter();
        let Some((heading, values)) = columns.next() else { return Ok(None) };
        for (other_heading, others) in columns {
            if let Some(row) = groups(&values).zip(groups(&others)).position(|(ours, theirs)| ours != theirs)
            {
                let error = self.disagreement("patient", [heading, other_heading], row);
                let help = format!("{}; on the command line, pass `--column patient=NAME`", error.remedy());
                return Err(error.help(help));
            }
        }
        Ok(Some((heading, values)))
    }

    /// The values of the split column. Several such columns must say the same.
    pub fn splits(&self) -> Result<Option<Values>> {
        let is_split = |heading: &str, values: &Values| {
            let named = values.iter().filter_map(|value| part_named(value.as_deref())).count();
            names_split(heading) || (may_name_split(heading) && 2 * named > values.iter().flatten().count())
        };
        let mut columns = self.matching("split", is_split).into_iter();
        let Some((heading, values)) = columns.next() else { return Ok(None) };
        for (other_heading, others) in columns {
            let differs =
                |&row: &usize| part_named(values[row].as_deref()) != part_named(others[row].as_deref());
            if let Some(row) = (0..values.len()).find(differs) {
                return Err(self.disagreement("split", [heading, other_heading], row));
            }
        }
        Ok(Some(values))
    }
}

/// For each row with a value, the first row with the same value.
fn groups(values: &Values) -> impl Iterator<Item = Option<usize>> {
    let mut first_with = HashMap::default();
    values
        .iter()
        .enumerate()
        .map(move |(row, value)| value.as_deref().map(|id| *first_with.entry(loose(id)).or_insert(row)))
}

/// Collects the candidate columns of a table of examples, and then gives the examples their patients and splits.
pub(crate) struct ColumnDetector {
    finds_patient: bool,
    finds_split: bool,
    /// Whether only the headings `patient` and `split` count.
    is_literal: bool,
    candidates: CandidateColumns,
}

impl ColumnDetector {
    pub(super) fn new(finds_patient: bool, finds_split: bool, is_literal: bool) -> Self {
        Self { finds_patient, finds_split, is_literal, candidates: CandidateColumns::default() }
    }

    /// A detector of the same columns, with no row.
    pub(super) fn emptied(&self) -> Self {
        Self::new(self.finds_patient, self.finds_split, self.is_literal)
    }

    /// The test of a heading that chooses the extra cells for [`Self::add_row`].
    pub fn heading_filter(&self) -> impl Fn(&str) -> bool + use<> {
        let Self { finds_patient, finds_split, is_literal, .. } = *self;
        move |heading| {
            let is_allowed = !is_literal || ["patient", "split"].contains(&normalized(heading).as_str());
            is_allowed
                && ((finds_patient && names_patient(heading)) || (finds_split && may_name_split(heading)))
        }
    }

    /// Records a row. Where the spec's own `patient` or `split` column is present, no other is considered.
    pub fn add_row(&mut self, [patient, split]: [&Cell; 2], extra: &ExtraCells, place: &Place) -> Result<()> {
        let is_candidate = self.heading_filter();
        let is_needed =
            |heading: &str| *(if names_patient(heading) { patient } else { split }) == Cell::Absent;
        let cells = extra.iter().filter(|(heading, _)| is_candidate(heading) && is_needed(heading));
        self.candidates.add_row(cells, place)
    }

    /// Fills in `examples`, one for each recorded row, and gives the heading of the patient column that was found.
    pub fn fill(&self, examples: &mut [Example]) -> Result<Option<String>> {
        for (example, split) in examples.iter_mut().zip(self.candidates.splits()?.unwrap_or_default()) {
            example.metadata.split = example.metadata.split.take().or(split.map(String::from));
        }
        let Some((heading, patients)) = self.candidates.patients()? else { return Ok(None) };
        for (example, patient) in examples.iter_mut().zip(patients) {
            example.patient = example.patient.take().or(patient.map(|id| plain(&id).into()));
        }
        Ok(Some(heading.into()))
    }
}

/// For data with a file for each split: refuses rows whose split column contradicts their file.
pub(crate) fn check_split_files(corpus: &Corpus) -> Result<()> {
    let mut misfiled = BadRows::default();
    for ((_, examples), part) in corpus.splits().into_iter().zip([Part::Train, Part::Valid, Part::Test]) {
        for example in examples {
            let may_be_valid = part == Part::Train && corpus.valid.is_empty();
            let named = part_named(example.metadata.split.as_deref());
            if named.is_some_and(|named| named != part && !(may_be_valid && named == Part::Valid)) {
                misfiled.add(&example.place, None);
            }
        }
    }
    misfiled.refuse(
        "the split column contradicts the split that the file is given as",
        "give one file as `data.path` to follow the column, or set `data.columns.split = false` to follow the files",
    )
}

/// Refuses files of one data set whose patient columns have different names, since their ids may not be comparable.
pub(crate) fn check_patient_headings(headings: &[String]) -> Result<()> {
    match headings.windows(2).find(|pair| normalized(&pair[0]) != normalized(&pair[1])) {
        Some([first, second]) => Err(Error::input(format!(
            "one file gives the patient as `{first}` and another as `{second}`, which may be different ids"
        ))
        .help("name a column that every file has as `data.columns.patient`, or set that to false")),
        _ => Ok(()),
    }
}
