//! The further columns of a stay, from the tables of admissions and of patients.
//!
//! They are read after the cohort is made, so that asking for them changes nothing about it.

use std::collections::{BTreeMap, HashMap};

use chrono::Datelike;
use clinlab_data::{
    Example, attribute_columns,
    headings::names_patient,
    ids::{Spellings, loose, plain},
    read_attributes,
};
use clinlab_runs::Observer;
use clinlab_spec::{Input, Result};
use clinlab_table::{BadRows, Cell, Column, Place, Table, time::Time};

use super::tables::{Hospital, Patients, RepeatedStays};

const AGE: &str = "age";
/// MIMIC-III gives everyone over 89 an age of about 300.
const OLDEST_IN_MIMIC3: i32 = 90;

/// The names under which MIMIC's two versions hold a column.
const SYNONYMS: [(&str, &[&str]); 2] = [("sex", &["sex", "gender"]), ("ethnicity", &["ethnicity", "race"])];

/// What one row of either table says.
#[derive(Default, PartialEq)]
struct Row {
    attributes: BTreeMap<String, String>,
    /// The admission, or the birth.
    time: Option<Time>,
    /// MIMIC-IV's year of birth, from an age and the year in which the patient had it.
    birth_year: Option<i32>,
}

fn is_age(name: &str) -> bool {
    name.eq_ignore_ascii_case(AGE)
}

fn columns(names: &[String]) -> impl Iterator<Item = Column<'_>> {
    attribute_columns(names).zip(names).map(|(plain, name)| {
        let usual = SYNONYMS.iter().find(|(usual, _)| name.eq_ignore_ascii_case(usual));
        usual.map_or(plain, |(_, synonyms)| Column::optional(synonyms).preferring_heading(name))
    })
}

fn age(admission: &Row, patient: &Row, is_mimic: bool) -> Option<i32> {
    let admitted = admission.time?;
    let Some(born) = patient.time else { return Some(admitted.year() - patient.birth_year?) };
    let years = admitted.year()
        - born.year()
        - i32::from((admitted.month(), admitted.day()) < (born.month(), born.day()));
    Some(if is_mimic { years.min(OLDEST_IN_MIMIC3) } else { years })
}

impl Hospital {
    /// The table of patients, if any of `names` may be in it.
    fn patients_for(&self, names: &[String]) -> Option<&Patients> {
        let is_of_patients = |name: &String| {
            !self.is_mimic
                || [AGE, "sex", "gender"].contains(&name.to_lowercase().as_str())
                || name.starts_with("anchor_")
        };
        self.patients.as_ref().filter(|_| names.iter().any(is_of_patients))
    }

    /// The files that [`Hospital::add_attributes`] reads.
    pub fn attribute_inputs(&self, names: &[String]) -> Vec<Input> {
        let admissions =
            self.all_admissions.iter().filter(|_| !names.is_empty()).map(|it| ("admissions", &it.file));
        let patients = self.patients_for(names).map(|it| ("patients", &it.file));
        admissions.chain(patients).flat_map(|(key, file)| file.path.training_inputs(key)).collect()
    }

    /// The rows of `table`, by the id in the first of `leading`. The second is the row's time.
    fn rows_by_id(
        &self,
        table: Table,
        leading: [Column; 2],
        names: &[String],
        observer: &dyn Observer,
    ) -> Result<HashMap<String, (Row, Place)>> {
        let needs_age = names.iter().any(|name| is_age(name));
        let anchors = [Column::optional(&["anchor_age"]), Column::optional(&["anchor_year"])];
        let all: Vec<_> = leading.into_iter().chain(anchors).chain(columns(names)).collect();
        let (mut rows, mut clock, mut clashes) = (HashMap::new(), self.clock(), BadRows::default());
        table.read_columns(&all, &|_| false, observer, &mut |place, cells, _| {
            let Some(id) = cells[0].value("id", &place)?.map(|id| self.key_of(id)) else { return Ok(()) };
            let whole =
                |cell: &Cell| cell.value(AGE, &place).ok()??.parse::<f64>().ok().map(|number| number as i32);
            let row = Row {
                time: if needs_age {
                    clock.read(&cells[1], "of dates", &place)?.map(|time| time.local)
                } else {
                    None
                },
                birth_year: whole(&cells[3])
                    .zip(whole(&cells[2]))
                    .map(|(year, age)| year.saturating_sub(age)),
                attributes: read_attributes(names, cells.into_iter().skip(4), &place)?,
            };
            match rows.get(&id) {
                Some((known, first)) if *known != row => clashes.add(&place, Some(first)),
                Some(_) => {}
                None => drop(rows.insert(id, (row, place))),
            }
            Ok(())
        })?;
        if self.reading.repeated_ids == RepeatedStays::Refuse {
            clashes.refuse(
                "two rows with one id disagree",
                "keep one, or set `data.repeated_ids` to \"first\"",
            )?;
        }
        Ok(rows)
    }

    fn key_of(&self, id: &str) -> String {
        match self.reading.id_spellings {
            Spellings::Distinct => plain(id).into(),
            _ => loose(id),
        }
    }

    /// Gives each example its values in the columns `names`. The admissions' come first, and `age` is computed if neither
    /// table has it.
    pub fn add_attributes(
        &self,
        examples: &mut [Example],
        names: &[String],
        observer: &dyn Observer,
    ) -> Result<()> {
        let (mut admissions, mut patients) = (HashMap::new(), HashMap::new());
        if let Some(table) = self.all_admissions.as_ref().filter(|_| !names.is_empty()) {
            let [stay, _, admitted, ..] = table.columns();
            admissions =
                self.rows_by_id(self.open("admissions", &table.file)?, [stay, admitted], names, observer)?;
        }
        if let Some(table) = self.patients_for(names) {
            let patient =
                Column::required(&["patient", "subject_id"]).or_matching(names_patient).with_key("patient");
            let born = Column::optional(&["born", "dob", "birth_date", "date_of_birth"]).with_key("born");
            let leading = [patient.mapped(table.patient.as_ref()), born.mapped(table.born.as_ref())];
            patients = self.rows_by_id(self.open("patients", &table.file)?, leading, names, observer)?;
        }
        let (none, mut unlisted) = (Row::default(), BadRows::default());
        for example in examples.iter_mut().filter(|_| !names.is_empty()) {
            let admission = admissions.get(&self.key_of(&example.id)).map_or(&none, |(row, _)| row);
            let patient = example.patient.as_ref().and_then(|id| patients.get(&self.key_of(id)));
            if patient.is_none() && !patients.is_empty() {
                unlisted.add(&example.place, None);
            }
            let patient = patient.map_or(&none, |(row, _)| row);
            example.attributes =
                patient.attributes.clone().into_iter().chain(admission.attributes.clone()).collect();
            if let Some((name, years)) =
                names.iter().find(|name| is_age(name)).zip(age(admission, patient, self.is_mimic))
            {
                example.attributes.entry(name.clone()).or_insert(years.to_string());
            }
        }
        unlisted.warn(
            "the patient is not in the table of patients, so that table's columns are missing,",
            observer,
        );
        Ok(())
    }
}
