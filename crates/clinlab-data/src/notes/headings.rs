//! Recognises what a column holds by its heading, in any case and with any punctuation.

use std::sync::LazyLock;

use regex::Regex;

/// A heading's letters and digits in lower case, so that `Patient ID` and `patient_id` are one name.
pub(super) fn normalized(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn whole_heading(pattern: &str) -> Regex {
    Regex::new(&format!("(?x)^(?:{pattern})$")).expect("a valid pattern")
}

/// The rest of `heading` from the start of each of its later words, as `Patient_ID` and `ID` in `NotePatient_ID`.
fn endings(heading: &str) -> impl Iterator<Item = &str> {
    let pairs = heading.chars().zip(heading.char_indices().skip(1));
    pairs
        .filter(|&(before, (_, letter))| {
            !before.is_alphanumeric() || (before.is_lowercase() && letter.is_uppercase())
        })
        .map(|(_, (start, _))| &heading[start..])
}

/// Whether the column plainly identifies the patient.
pub fn names_patient(heading: &str) -> bool {
    // A join in pandas adds `_x` or `_y`.
    const PATIENT_ID: &str = "
        ( (patient|pat|pt|subject|subj|person|participant) (study|research|durable|unique|master)?
          (id|identifier|no|nr|nbr|num|number|key|uid|uuid|guid|hash)
        | patient(code|icn|sid)
        | (patient|pat|pt)? (mrn|empi|medicalrecord(no|num|number)) (id|no|nr|nbr|num|number)? )
        (hash|hashed|anon|deid)? [xy]?";
    static AS_AN_ENDING: LazyLock<Regex> = LazyLock::new(|| whole_heading(PATIENT_ID));
    static AS_A_WHOLE: LazyLock<Regex> = LazyLock::new(|| {
        whole_heading(&format!(
            "(anon|anonymous|anonymi[sz]ed|deid|deidentified|hashed|encrypted|masked|pseudo|unique|study|hospital)?
            ( {PATIENT_ID} | patient | pid | mpi | usubjid | id(patient|paciente) | nhs(no|number)
            | (member|beneficiary|bene|medrec|medicalrecord)(id|no|num|number|key) )"
        ))
    });
    // `Patient #` and `Medical record #` spell "number" as a sign.
    let heading = heading.replace('#', "no");
    AS_A_WHOLE.is_match(&normalized(&heading))
        || endings(&heading).any(|end| AS_AN_ENDING.is_match(&normalized(end)))
}

/// Whether `id` stands in for a patient who is not known.
pub fn is_unknown_patient(id: &str) -> bool {
    ["unknown", "unk", "none", "missing", "?", "-"].iter().any(|word| id.trim().eq_ignore_ascii_case(word))
}

/// Whether the column plainly identifies the hospital stay.
pub(super) fn names_stay(heading: &str) -> bool {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| whole_heading("stay | (stay|hadm|admission|encounter|visit)(id|no|num|number)"));
    PATTERN.is_match(&normalized(heading))
}

/// Whether the column gives the split, provided that its values are names of splits.
pub fn may_name_split(heading: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        whole_heading(
            ".*(split|partition|fold|subset|dataset|train).* | .*set | set(name|type)
            | (data)?(group|cohort|phase|stage|usage|sample|division|mode|type|role|use) | tvt | (is|in)(test|holdout)",
        )
    });
    PATTERN.is_match(&normalized(heading))
}

/// Whether the column is meant as the split, whatever its values are.
pub(super) fn names_split(heading: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| whole_heading("(data)?split(name|id)? | (cv|k)?fold"));
    PATTERN.is_match(&normalized(heading))
}

/// For a column of flags such as `is_test`, the splits that no and yes stand for.
pub(super) fn flagged_splits(heading: &str) -> Option<[&'static str; 2]> {
    match normalized(heading).as_str() {
        "istest" | "intest" | "isholdout" | "inholdout" => Some(["train", "test"]),
        "istrain" | "intrain" | "istraining" => Some(["test", "train"]),
        _ => None,
    }
}

/// What a column says about when a note was written, from the most to the least telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeKind {
    /// The time that the note is about.
    Time,
    /// The day that the note is about.
    Date,
    /// When the note was stored or signed.
    Stored,
}

/// The kind of time that the column holds, if it plainly holds a note's time.
pub fn time_kind(heading: &str) -> Option<TimeKind> {
    static PATTERNS: LazyLock<[(TimeKind, Regex); 3]> = LazyLock::new(|| {
        let subject = "(note|chart|charted|event|doc|document|record|recorded|entry|service|encounter|contact|authored|report|created|creation|written)?";
        [
            (
                TimeKind::Time,
                format!(
                    "{subject}(time|datetime|timestamp|dttm) | (created|written|charted|recorded|authored)(at|on)?"
                ),
            ),
            (TimeKind::Date, format!("{subject}date | note(dt|day) | dateofservice")),
            (TimeKind::Stored, "(store|stored|signed)(time|date|datetime|at)".into()),
        ]
        .map(|(kind, pattern)| (kind, whole_heading(&pattern)))
    });
    let heading = normalized(heading);
    PATTERNS.iter().find(|(_, pattern)| pattern.is_match(&heading)).map(|(kind, _)| *kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_name_is_the_patient() {
        let plain = "SUBJECT_ID|MRN|PatientID|Patient ID|pat-id|person_id|medical_record_number|Patient #|mrn_hash|notes.subject_id_x|research_patient_id|PatientDurableKey|EMPI_ID|patient_code";
        for heading in plain.split('|') {
            assert!(names_patient(heading), "{heading}");
        }
        for heading in
            "id|subject|patient_age|inpatient|note_id|hadm_id|medical_record|provider_id|pt|inpatient_id|new_patient|PAT_ENC_CSN_ID|patient_zip_code".split('|')
        {
            assert!(!names_patient(heading), "{heading}");
        }
    }
}
