//! MIMIC-III and MIMIC-IV, as PhysioNet ships them.

use std::path::{Path, PathBuf};

use clinlab_spec::{Component, Input, InputPath, Problem};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::cohort::{
    Cohort, Study,
    tables::{Admissions, CodeTable, Hospital, Notes, Patients, ReadOptions},
};

/// The file of a table in `root` or in its folder `module`: plain or gzipped, in upper or lower case.
/// If there is none, it is the name that PhysioNet gives it.
fn find(root: &Path, module: &str, table: &str) -> PathBuf {
    let names = [table.to_lowercase(), table.to_uppercase()];
    let files = names.iter().flat_map(|name| [format!("{name}.csv"), format!("{name}.csv.gz")]);
    let mut paths = files.flat_map(|file| [root.join(module).join(&file), root.join(file)]);
    paths.find(|path| path.is_file()).unwrap_or_else(|| root.join(module).join(format!("{table}.csv.gz")))
}

/// The tables that both versions have, under their names in one.
fn hospital(study: &Study, reading: &ReadOptions, find: impl Fn(&str) -> PathBuf) -> Hospital {
    let codes = |table| CodeTable { file: find(table).into(), ..CodeTable::default() };
    let admissions = Admissions {
        file: find("admissions").into(),
        died: Some("deathtime".into()),
        admission_type: Some("admission_type".into()),
        ..Admissions::default()
    };
    Hospital {
        admissions: study.needs_admissions().then(|| admissions.clone()),
        all_admissions: Some(admissions),
        patients: Some(Patients { file: find("patients").into(), ..Patients::default() }),
        diagnoses: study.needs_diagnoses().then(|| codes("diagnoses_icd")),
        procedures: study.needs_procedures().then(|| codes("procedures_icd")),
        is_mimic: true,
        reading: reading.clone(),
        ..Hospital::default()
    }
}

fn title_files(find: impl Fn(&str) -> PathBuf) -> Vec<PathBuf> {
    let tables = ["d_icd_diagnoses", "d_icd_procedures"].map(find);
    tables.into_iter().filter(|path| path.is_file()).collect()
}

/// MIMIC-III: one example for each hospital stay. It needs credentials from PhysioNet.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Mimic3 {
    /// The folder that holds NOTEEVENTS and the other tables, gzipped or not.
    root: InputPath,
    #[serde(flatten)]
    study: Study,
    #[serde(flatten)]
    reading: ReadOptions,
}

impl Mimic3 {
    fn find(&self, table: &str) -> PathBuf {
        find(&self.root, "", &table.to_uppercase())
    }
}

impl Component for Mimic3 {
    const NAME: &'static str = "mimic3";
    const VERSION: u32 = 2;
    const SOURCE: &'static str = "Johnson et al. 2016, MIMIC-III version 1.4";

    fn problems(&self) -> Vec<Problem> {
        self.hospital().problems(&self.study)
    }

    fn inputs(&self) -> Option<Vec<Input>> {
        Some(self.hospital().inputs())
    }
}

impl Cohort for Mimic3 {
    fn study(&self) -> &Study {
        &self.study
    }

    fn hospital(&self) -> Hospital {
        let notes = Notes {
            file: self.find("noteevents").into(),
            category: Some("category".into()),
            ..Notes::default()
        };
        Hospital {
            notes: vec![notes],
            icd_version: Some(9),
            ..hospital(&self.study, &self.reading, |table| self.find(table))
        }
    }

    fn title_files(&self) -> Vec<PathBuf> {
        title_files(|table| self.find(table))
    }
}

/// MIMIC-IV with MIMIC-IV-Note: one example for each hospital stay. An early window (any `window` other than
/// `discharge`) has only radiology reports. The dataset needs credentials from PhysioNet.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Mimic4 {
    /// The folder that holds `hosp`.
    root: InputPath,
    /// The folder that holds `note`, from MIMIC-IV-Note. Defaults to `root`.
    note_root: Option<InputPath>,
    /// The version of ICD whose codes are predicted.
    #[schemars(range(min = 9, max = 10))]
    icd_version: Option<u8>,
    #[serde(flatten)]
    study: Study,
    #[serde(flatten)]
    reading: ReadOptions,
}

impl Component for Mimic4 {
    const NAME: &'static str = "mimic4";
    const VERSION: u32 = 2;
    const SOURCE: &'static str = "Johnson et al. 2023, MIMIC-IV and MIMIC-IV-Note";

    fn problems(&self) -> Vec<Problem> {
        self.hospital().problems(&self.study)
    }

    fn inputs(&self) -> Option<Vec<Input>> {
        Some(self.hospital().inputs())
    }
}

impl Cohort for Mimic4 {
    fn study(&self) -> &Study {
        &self.study
    }

    fn hospital(&self) -> Hospital {
        let notes = |table: &'static str| Notes {
            file: find(self.note_root.as_ref().unwrap_or(&self.root), "note", table).into(),
            sole_category: Some(table),
            ..Notes::default()
        };
        let tables = [("discharge", self.study.reads_summaries()), ("radiology", self.study.is_early())];
        let mut hospital = Hospital {
            notes: tables.into_iter().filter(|(_, read)| *read).map(|(table, _)| notes(table)).collect(),
            summary_categories: vec!["discharge".into()],
            icd_version: self.icd_version,
            ..hospital(&self.study, &self.reading, |table| find(&self.root, "hosp", table))
        };
        for table in hospital.diagnoses.iter_mut().chain(&mut hospital.procedures) {
            table.icd_version = Some("icd_version".into());
        }
        hospital
    }

    fn title_files(&self) -> Vec<PathBuf> {
        title_files(|table| find(&self.root, "hosp", table))
    }
}

crate::cohort::impl_source!(Mimic3);
crate::cohort::impl_source!(Mimic4);
