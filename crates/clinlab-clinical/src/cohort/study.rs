//! What is predicted for each stay, and from which notes.

use chrono::{NaiveTime, TimeDelta};
use clinlab_data::{Cleaning, ExampleSchema, FeatureColumns, TargetKind};
use clinlab_runs::{Observer, Report};
use clinlab_spec::{Problem, one_of};
use clinlab_table::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CohortTarget {
    /// The stay's ICD codes.
    #[default]
    Codes,
    /// Whether an unplanned admission follows within `readmission_days` of discharge.
    Readmission,
    /// Whether the patient dies in hospital.
    Mortality,
    /// The length of the stay: in days for a regression, and otherwise as a class whose boundaries are `stay_days`.
    LengthOfStay,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum NamedWindow {
    /// The discharge summaries.
    #[serde(rename = "discharge")]
    Discharge,
    /// The notes of the stay's first two calendar days, up to the end of the day after admission.
    #[serde(rename = "24-48h")]
    SecondDay,
    /// The notes of the stay's first three calendar days.
    #[serde(rename = "48-72h")]
    ThirdDay,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Window {
    Named(NamedWindow),
    Hours(#[schemars(range(max = 100_000), extend("exclusiveMinimum" = 0))] f64),
}

impl Window {
    /// The longest that the window lasts, unless it is the discharge summaries.
    pub fn length(self) -> Option<TimeDelta> {
        match self {
            Self::Named(NamedWindow::Discharge) => None,
            Self::Named(NamedWindow::SecondDay) => Some(TimeDelta::days(2)),
            Self::Named(NamedWindow::ThirdDay) => Some(TimeDelta::days(3)),
            Self::Hours(hours) => Some(TimeDelta::seconds((hours * 3600.0).round() as i64)),
        }
    }

    /// Whether the window ends at midnight, after so many calendar days.
    pub fn counts_days(self) -> bool {
        self.length().is_some() && !matches!(self, Self::Hours(_))
    }

    /// The first moment that is too late.
    pub fn cutoff(self, admitted: Time) -> Option<Time> {
        let start =
            if let Self::Hours(_) = self { admitted } else { admitted.date().and_time(NaiveTime::MIN) };
        Some(start + self.length()?)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Summaries {
    /// All the summaries in time order, with a report before its addendum, and a repeated text included only once. This
    /// follows LAAT.
    #[default]
    Distinct,
    /// All the summaries, in the table's order. This follows CAML.
    All,
    /// Only the last summary by date, which may be a short addendum. This follows ClinicalBERT.
    Last,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum NoteTime {
    /// The time at which the note was stored, if that is known. A date without a time means the end of that day.
    #[default]
    Written,
    /// The start of the day that the note is about, as in ClinicalBERT. The note may have been written days later.
    ChartDate,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ShortStays {
    /// A stay that has ended by the window's cut-off is left out.
    #[default]
    Drop,
    /// A stay that is shorter than the window's full length is left out of the test split only, as in ClinicalBERT.
    DropFromTest,
    /// Short stays are kept.
    Keep,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CodeKinds {
    #[default]
    All,
    Diagnoses,
    Procedures,
}

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Study {
    /// The columns that a model reads in addition to the text. They may be any columns of the admissions table or the
    /// patients table, and `age`.
    pub columns: Option<FeatureColumns>,
    /// What is predicted for each stay.
    pub target: CohortTarget,
    /// The notes that the target is predicted from. A number is an early window: the notes of that many hours after
    /// admission.
    #[default(Window::Named(NamedWindow::Discharge))]
    pub window: Window,
    /// A shorter `window` for the test split only. ClinicalBERT's experiments use this to test one model at two points
    /// in a stay.
    #[schemars(extend("x-evaluation-only" = true))]
    pub test_window: Option<Window>,
    /// Which of a stay's discharge summaries make up its text.
    pub summaries: Summaries,
    /// The categories of note to read in an early window (any `window` other than `discharge`). If unset, all
    /// categories are read.
    #[schemars(length(min = 1))]
    pub categories: Option<Vec<String>>,
    /// Whether an early window (any `window` other than `discharge`) includes discharge summaries, as ClinicalBERT's
    /// does.
    pub early_summaries: bool,
    /// Which of a note's times decides whether the note comes before the window's cut-off.
    pub note_time: NoteTime,
    /// What to do with stays that end before an early window (any `window` other than `discharge`) ends.
    pub short_stays: ShortStays,
    /// Whether to read notes that are marked as errors, as all the papers do.
    pub keep_errors: bool,
    /// How to clean the notes. The same cleaning applies in training and in prediction.
    pub cleaning: Cleaning,
    /// The admission types whose stays are left out. Defaults to NEWBORN, or to no types when predicting codes.
    pub excluded_types: Option<Vec<String>>,
    /// The admission types that are planned. A planned admission does not count as a readmission.
    #[default(vec!["ELECTIVE".into(), "SURGICAL SAME DAY ADMISSION".into()])]
    pub planned_types: Vec<String>,
    /// The admission types that are for observation only. Such a stay does not count as a readmission.
    #[default(["OBSERVATION", "AMBULATORY OBSERVATION", "DIRECT OBSERVATION", "EU OBSERVATION"].map(String::from).into())]
    pub observation_types: Vec<String>,
    /// Whether to read notes that were written after the next unplanned admission, as ClinicalBERT does.
    pub keep_notes_after_readmission: bool,
    /// An admission counts as a readmission if it begins less than this many days after discharge.
    #[default(30.0)]
    #[schemars(range(max = 100_000), extend("exclusiveMinimum" = 0))]
    pub readmission_days: f64,
    /// The boundaries, in days, between the classes of the `length-of-stay` target. Give one for a binary task (is the
    /// stay longer than this?), or several for a multiclass task.
    #[default(vec![7.0])]
    #[schemars(length(min = 1, max = 100), inner(range(min = 0)))]
    pub stay_days: Vec<f64>,
    /// Which codes are predicted.
    pub codes: CodeKinds,
    /// Whether to strip the leading zeros of ICD-9 procedure codes, as CAML's code does: 03.31 becomes 33.1.
    pub strip_procedure_zeros: bool,
}

impl Study {
    /// Mistakes in the features, among which nothing may say how the stay ended.
    pub fn features_problems(&self) -> Vec<Problem> {
        let answers: &[&str] = match self.target {
            CohortTarget::Mortality => {
                &["died", "deathtime", "hospital_expire_flag", "discharge_location", "dod", "expire_flag"]
            }
            CohortTarget::LengthOfStay => &["discharged", "dischtime", "los"],
            _ => &[],
        };
        let answers: Vec<String> = answers.iter().map(|&name| name.into()).collect();
        self.columns.iter().flat_map(|columns| columns.problems(&answers)).collect()
    }

    pub fn is_early(&self) -> bool {
        self.window.length().is_some()
    }

    /// Whether an admission of this type can be a readmission.
    pub fn counts_as_readmission(&self, admission_type: &str) -> bool {
        !is_listed(admission_type, &self.planned_types) && !is_listed(admission_type, &self.observation_types)
    }

    pub fn needs_admissions(&self) -> bool {
        self.target != CohortTarget::Codes || self.is_early() || self.excluded_types.is_some()
    }

    pub fn needs_diagnoses(&self) -> bool {
        self.target == CohortTarget::Codes && self.codes != CodeKinds::Procedures
    }

    pub fn needs_procedures(&self) -> bool {
        self.target == CohortTarget::Codes && self.codes != CodeKinds::Diagnoses
    }

    pub fn reads_summaries(&self) -> bool {
        !self.is_early() || self.early_summaries
    }

    pub fn gives(&self, schema: ExampleSchema) -> bool {
        match self.target {
            CohortTarget::Codes => schema.target == TargetKind::Labels,
            CohortTarget::LengthOfStay if schema == ExampleSchema::NUMBER => true,
            CohortTarget::LengthOfStay if self.stay_days.len() > 1 => schema.target == TargetKind::Class,
            _ => schema.target == TargetKind::Binary,
        }
    }

    pub fn problems(&self) -> Vec<Problem> {
        let ends_the_stay = matches!(self.target, CohortTarget::Mortality | CohortTarget::LengthOfStay);
        let (test, length) = (self.test_window.map(Window::length), self.window.length());
        let early = "set `window` to \"24-48h\", \"48-72h\" or a number of hours";
        let rules = [
            (
                ends_the_stay && self.reads_summaries(),
                if self.is_early() { "early_summaries" } else { "target" },
                "a discharge summary gives away how the stay ended",
                if self.is_early() { "remove `early_summaries`" } else { early },
            ),
            (
                ends_the_stay && self.short_stays != ShortStays::Drop,
                "short_stays",
                "a stay that has ended by the cut-off leaves nothing to predict",
                "remove `short_stays`",
            ),
            (
                test.is_some_and(|test| test.is_none() || test > length),
                "test_window",
                "`test_window` must be an early window no longer than `window`",
                "shorten it, or remove it",
            ),
            (
                self.categories.is_some() && !self.is_early(),
                "categories",
                "`categories` needs an early window",
                early,
            ),
            (
                !self.stay_days.is_sorted_by(|a, b| a < b),
                "stay_days",
                "`stay_days` must be in increasing order",
                "write a list such as [3, 7, 14]",
            ),
        ];
        let broken = rules.into_iter().filter(|(broken, ..)| *broken);
        broken.map(|(_, key, message, help)| Problem::new(key, message, help)).collect()
    }
}

/// Whether `name` is in `names`, whatever its case and the spaces around it.
pub(super) fn is_listed(name: &str, names: &[impl AsRef<str>]) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.trim().chars().flat_map(char::to_lowercase)
    }
    names.iter().any(|listed| folded(listed.as_ref()).eq(folded(name)))
}

/// Warns of the `names` under `key` that no row has, since a misspelt one changes the cohort unseen.
pub(super) fn warn_unmatched<'a>(
    key: &str,
    names: impl IntoIterator<Item = &'a String>,
    occurs: impl Fn(&str) -> bool,
    observer: &dyn Observer,
) {
    let unmatched: Vec<_> = names.into_iter().filter(|name| !occurs(name)).collect();
    if !unmatched.is_empty() {
        let names = one_of(unmatched);
        observer.report(Report::Warning(&format!(
            "no row has {names} of `data.{key}`; write it as the table does"
        )));
    }
}
