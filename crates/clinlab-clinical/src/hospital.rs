//! A hospital's own export.

use clinlab_spec::{Component, Input, Problem};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::cohort::{
    Cohort, Study,
    tables::{Admissions, CodeTable, Hospital, Notes, Patients, ReadOptions},
};

/// Your hospital's tables of admissions, notes and codes. Each stay becomes one example, in the same way as for MIMIC.
/// Give each table's `path`, and name any column whose heading differs from its key.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct OwnTables {
    /// The table of admissions, with a row for each stay. It is not needed to predict codes from discharge summaries.
    admissions: Option<Admissions>,
    /// The table of patients, with a row for each patient. It is read only if a feature or a subgroup needs one of its
    /// columns.
    #[schemars(extend("x-evaluation-only" = true))]
    patients: Option<Patients>,
    /// The table of notes, with a row for each note.
    notes: Notes,
    /// The table of diagnoses, with a row for each diagnosis of each stay.
    diagnoses: Option<CodeTable>,
    /// The table of procedures, with a row for each procedure of each stay.
    procedures: Option<CodeTable>,
    /// The ICD version of the codes, which is used to insert their dots. If unset, the codes stay as they are written.
    #[schemars(range(min = 9, max = 10))]
    icd_version: Option<u8>,
    /// The categories of note that are discharge summaries.
    #[serde(default = "usual_summaries")]
    summary_categories: Vec<String>,
    /// The date on which the exported tables end, such as "2024-12-31". A stay is left out if its readmission could
    /// still come after this date. Defaults to the time of the last admission.
    observed_until: Option<String>,
    #[serde(flatten)]
    study: Study,
    #[serde(flatten)]
    reading: ReadOptions,
}

fn usual_summaries() -> Vec<String> {
    Hospital::default().summary_categories
}

impl Component for OwnTables {
    const NAME: &'static str = "hospital";
    const VERSION: u32 = 2;

    fn problems(&self) -> Vec<Problem> {
        self.hospital().problems(&self.study)
    }

    fn inputs(&self) -> Option<Vec<Input>> {
        Some(self.hospital().inputs())
    }
}

impl Cohort for OwnTables {
    fn study(&self) -> &Study {
        &self.study
    }

    fn hospital(&self) -> Hospital {
        Hospital {
            admissions: self.admissions.clone(),
            all_admissions: self.admissions.clone(),
            patients: self.patients.clone(),
            notes: vec![self.notes.clone()],
            diagnoses: self.diagnoses.clone().filter(|_| self.study.needs_diagnoses()),
            procedures: self.procedures.clone().filter(|_| self.study.needs_procedures()),
            icd_version: self.icd_version,
            summary_categories: self.summary_categories.clone(),
            is_mimic: false,
            observed_until: self.observed_until.clone(),
            reading: self.reading.clone(),
        }
    }
}

crate::cohort::impl_source!(OwnTables);
