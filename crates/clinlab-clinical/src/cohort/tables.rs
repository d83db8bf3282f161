//! Where a hospital's tables are, and what their columns are called. Unset, a column goes by its key
//! here, or by MIMIC's name for it.

use std::path::PathBuf;

use clinlab_data::{
    headings::{TimeKind, names_patient, time_kind},
    ids::Spellings,
};
use clinlab_spec::{Input, InputPaths, Problem, Result};
use clinlab_table::{
    Cell, Column, ColumnName, DateOrder, Place, Quotes, Table, TableOptions, encoding_named,
    time::{Clock, Timestamp},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::study::{CodeKinds, CohortTarget, Study};

const STAY: Column = Column::required(&["stay", "hadm_id"]);
const PATIENT: &[&str] = &["patient", "subject_id"];

/// Where one table is, and how it is written.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct TableFile {
    /// The table's file, or several files that are read as one table.
    pub path: InputPaths,
    #[serde(flatten)]
    pub options: TableOptions,
}

impl From<PathBuf> for TableFile {
    fn from(path: PathBuf) -> Self {
        Self { path: path.into(), options: TableOptions::default() }
    }
}

/// A row for each stay.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct Admissions {
    #[serde(flatten)]
    pub file: TableFile,
    /// The column of the stay's id.
    pub stay: Option<ColumnName>,
    /// The column of the patient's id.
    pub patient: Option<ColumnName>,
    /// The column of the time of admission.
    pub admitted: Option<ColumnName>,
    /// The column of the time of discharge, which is blank for a patient still in hospital.
    pub discharged: Option<ColumnName>,
    /// The column that records a death in hospital, either as a time of death or as yes or no.
    pub died: Option<ColumnName>,
    /// The column of the type of admission.
    pub admission_type: Option<ColumnName>,
}

impl Admissions {
    pub fn columns(&self) -> [Column<'_>; 7] {
        [
            STAY.with_key("stay").mapped(self.stay.as_ref()),
            Column::required(PATIENT)
                .or_matching(names_patient)
                .with_key("patient")
                .mapped(self.patient.as_ref()),
            Column::required(&["admitted", "admittime"]).with_key("admitted").mapped(self.admitted.as_ref()),
            Column::required(&["discharged", "dischtime"])
                .with_key("discharged")
                .mapped(self.discharged.as_ref()),
            Column::optional(&["died", "deathtime"]).with_key("died").mapped(self.died.as_ref()),
            Column::optional(&["admission_type"])
                .with_key("admission_type")
                .mapped(self.admission_type.as_ref()),
            Column::optional(&["hospital_expire_flag"]),
        ]
    }
}

/// A row for each patient, with columns that features and subgroups may read.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct Patients {
    #[serde(flatten)]
    pub file: TableFile,
    /// The column of the patient's id.
    pub patient: Option<ColumnName>,
    /// The column of the date of birth, from which `age` at admission is computed.
    pub born: Option<ColumnName>,
}

/// A row for each note.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct Notes {
    #[serde(flatten)]
    pub file: TableFile,
    /// The column of the note's text.
    pub text: Option<ColumnName>,
    /// The column of the stay's id.
    pub stay: Option<ColumnName>,
    /// The column of the patient's id, if there is one.
    pub patient: Option<ColumnName>,
    /// The column of the note's category. Without this column, the `discharge` window includes all of a stay's notes.
    pub category: Option<ColumnName>,
    /// The column of the time that the note is about.
    pub time: Option<ColumnName>,
    /// The column of the note's date, which is used for rows that have no `time`.
    pub date: Option<ColumnName>,
    /// The column of the time at which the note was stored or signed, if there is one.
    pub stored: Option<ColumnName>,
    /// The column that marks a note as an error, if there is one.
    pub is_error: Option<ColumnName>,
    /// The category of every note, for a table of one kind.
    #[serde(skip)]
    pub sole_category: Option<&'static str>,
}

impl Notes {
    pub fn columns(&self, hospital: &Hospital, study: &Study) -> [Column<'_>; 9] {
        let [mut time, mut date] =
            [Column::optional(&["time", "charttime"]), Column::optional(&["date", "chartdate"])];
        // Only then can a time that is overlooked change a label.
        if study.is_early() || study.target == CohortTarget::Readmission {
            time = time.or_matching(|heading| time_kind(heading) == Some(TimeKind::Time));
            date = date.or_matching(|heading| time_kind(heading) == Some(TimeKind::Date));
        }
        [
            Column::required(&["text"]).with_key("text").mapped(self.text.as_ref()),
            STAY.with_key("stay").mapped(self.stay.as_ref()),
            hospital.patient_column().with_key("patient").mapped(self.patient.as_ref()),
            Column::optional(&["category"]).with_key("category").mapped(self.category.as_ref()),
            time.with_key("time").mapped(self.time.as_ref()),
            date.with_key("date").mapped(self.date.as_ref()),
            Column::optional(&["stored", "storetime"]).with_key("stored").mapped(self.stored.as_ref()),
            Column::optional(&["is_error", "iserror"]).with_key("is_error").mapped(self.is_error.as_ref()),
            Column::optional(if self.sole_category.is_some() { &["note_type"] } else { &["description"] }),
        ]
    }
}

/// A row for each code of each stay.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct CodeTable {
    #[serde(flatten)]
    pub file: TableFile,
    /// The column of the code.
    pub code: Option<ColumnName>,
    /// The column of the stay's id.
    pub stay: Option<ColumnName>,
    /// The column of the patient's id, if there is one.
    pub patient: Option<ColumnName>,
    /// The column that gives each code's ICD version, 9 or 10, in a table that holds both versions.
    pub icd_version: Option<ColumnName>,
}

impl CodeTable {
    pub fn columns(&self, hospital: &Hospital) -> [Column<'_>; 4] {
        [
            Column::required(&["code", "icd_code", "icd9_code"])
                .with_key("code")
                .mapped(self.code.as_ref())
                .of_codes(),
            STAY.with_key("stay").mapped(self.stay.as_ref()),
            hospital.patient_column().with_key("patient").mapped(self.patient.as_ref()),
            Column::optional(&["version", "icd_version"])
                .with_key("icd_version")
                .mapped(self.icd_version.as_ref()),
        ]
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RepeatedStays {
    /// Repeated stays are an error.
    #[default]
    Refuse,
    /// The first row with each id is kept.
    First,
}

/// How the cells of all the tables are written.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ReadOptions {
    /// The text encoding, such as "windows-1252", of files that are not UTF-8 and have no byte-order mark.
    pub encoding: Option<String>,
    /// How to read a double quote in a CSV or TSV file. If unset, quotes are read as `standard`, but a quoted cell of
    /// several lines is an error if each of its lines could be a row.
    pub quotes: Option<Quotes>,
    /// How to read an ambiguous date such as 03/04/2020. If unset, such a date is an error.
    pub date_order: Option<DateOrder>,
    /// What to do with stay ids and patient ids that differ only in case, spaces or leading zeros.
    pub id_spellings: Spellings,
    /// What to do with rows of the admissions table that have the same id.
    pub repeated_ids: RepeatedStays,
}

/// The tables that a study needs, and no others.
#[derive(SmartDefault)]
pub(crate) struct Hospital {
    pub admissions: Option<Admissions>,
    /// The admissions, even if the study does not need them, for their further columns.
    pub all_admissions: Option<Admissions>,
    pub patients: Option<Patients>,
    pub notes: Vec<Notes>,
    pub diagnoses: Option<CodeTable>,
    pub procedures: Option<CodeTable>,
    /// Without one, codes stay as they are written.
    pub icd_version: Option<u8>,
    #[default(vec!["Discharge summary".into()])]
    pub summary_categories: Vec<String>,
    /// Whether the tables are MIMIC's, whose dates are shifted by patient and whose deaths are all in hospital.
    pub is_mimic: bool,
    pub observed_until: Option<String>,
    pub reading: ReadOptions,
}

impl Hospital {
    /// Each table with its key in `[data]`, and whether any of its columns is given by number.
    fn files(&self) -> Vec<(&'static str, &TableFile, bool)> {
        let numbered = |columns: &[Column]| columns.iter().any(Column::is_numbered);
        let mut files = Vec::new();
        files.extend(self.admissions.iter().map(|it| ("admissions", &it.file, numbered(&it.columns()))));
        for (key, table) in [("diagnoses", &self.diagnoses), ("procedures", &self.procedures)] {
            files.extend(table.iter().map(|it| (key, &it.file, numbered(&it.columns(self)))));
        }
        let study = Study::default();
        let notes = self.notes.iter();
        files.extend(
            notes.map(|it| {
                (it.sole_category.unwrap_or("notes"), &it.file, numbered(&it.columns(self, &study)))
            }),
        );
        files
    }

    pub fn inputs(&self) -> Vec<Input> {
        self.files().into_iter().flat_map(|(key, file, _)| file.path.training_inputs(key)).collect()
    }

    /// What keeps `study` from being made of these tables.
    pub fn problems(&self, study: &Study) -> Vec<Problem> {
        let mut problems = study.problems();
        problems.extend(study.features_problems());
        let mut codes = self.diagnoses.iter().chain(&self.procedures).peekable();
        if study.needs_admissions() && self.admissions.is_none() {
            let help = "add [data.admissions] with its `path`";
            problems.push(Problem::new(
                "admissions",
                "this target and window need a table of admissions",
                help,
            ));
        }
        if study.target == CohortTarget::Codes && codes.peek().is_none() {
            let table = if study.codes == CodeKinds::Procedures { "procedures" } else { "diagnoses" };
            let help = format!("add [data.{table}] with its `path`, or set another `target`");
            problems.push(Problem::new("target", "predicting codes needs a table of codes", help));
        }
        if self.icd_version.is_none() && codes.any(|table| table.icd_version.is_some()) {
            let help = "set `icd_version` to 9 or 10";
            problems.push(Problem::new("icd_version", "the tables have codes of both versions of ICD", help));
        }
        for (key, file, has_numbers) in self.files() {
            problems
                .extend(file.options.problems(has_numbers).into_iter().map(|problem| problem.within(key)));
        }
        let faults = [
            ("encoding", encoding_named(&self.reading.encoding).err()),
            ("observed_until", self.end().err()),
        ];
        problems.extend(faults.iter().filter_map(|(key, fault)| {
            fault.as_ref().map(|it| Problem::new(*key, it.message(), it.remedy()))
        }));
        problems
    }

    /// The patient column of a table of notes or codes. Beside admissions, which name every patient, a column with
    /// another heading might hold other ids.
    fn patient_column(&self) -> Column<'static> {
        let usual = Column::optional(PATIENT);
        if self.admissions.is_some() { usual } else { usual.or_matching(names_patient) }
    }

    /// When the records end, if the spec says so.
    pub(super) fn end(&self) -> Result<Option<Timestamp>> {
        let until = Cell::Text(self.observed_until.as_deref().unwrap_or_default().into());
        self.clock().read(&until, "observed_until", &Place::file("[data]"))
    }

    /// Opens the table that `key` names in `[data]`.
    pub(super) fn open(&self, key: &str, file: &TableFile) -> Result<Table> {
        let mut options =
            if self.is_mimic { file.options.clone() } else { file.options.in_table(&format!("data.{key}")) };
        options.encoding = options.encoding.or(self.reading.encoding.clone());
        options.quotes = options.quotes.or(self.reading.quotes);
        Table::open_all(&file.path, &options)
    }

    pub(super) fn clock(&self) -> Clock {
        Clock::new(self.reading.date_order)
    }
}
