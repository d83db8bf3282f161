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

/// Whether the column plainly identifies the patient.
pub(crate) fn names_patient(heading: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        whole_heading(
            "(anon|anonymous|anonymi[sz]ed|deid|deidentified|hashed|encrypted|masked|pseudo|unique|study|hospital)?
            ( patient | pid | e?mpi | usubjid | id(patient|paciente)
            | (patient|pat|pt|subject|subj|person|participant|member|beneficiary|bene)
              (id|identifier|no|nr|nbr|num|number|key|uid|uuid|guid|hash)
            | (patient|pat|pt)?(mrn|medrec|medicalrecord)(id|no|nr|nbr|num|number)
            | (patient|pat|pt)?mrn | nhs(no|number) )
            (hash|hashed|anon|deid)?",
        )
    });
    // `Patient #` and `Medical record #` spell "number" as a sign.
    PATTERN.is_match(&normalized(&heading.replace('#', "no")))
}

/// Whether the column plainly identifies the hospital stay.
pub(super) fn names_stay(heading: &str) -> bool {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| whole_heading("stay | (stay|hadm|admission|encounter|visit)(id|no|num|number)"));
    PATTERN.is_match(&normalized(heading))
}

/// Whether the column gives the split, provided that its values are names of splits.
pub(crate) fn may_name_split(heading: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        whole_heading(
            ".*(split|partition|fold|subset|dataset|train).* | .*set | set(name|type)
            | (data)?(group|cohort|phase|stage|usage|sample|division) | tvt",
        )
    });
    PATTERN.is_match(&normalized(heading))
}

/// What a column says about when a note was written, from the most to the least telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TimeKind {
    Time,
    Date,
    Stored,
}

/// The kind of time that the column holds, if it plainly holds a note's time.
pub(super) fn time_kind(heading: &str) -> Option<TimeKind> {
    static PATTERNS: LazyLock<[(TimeKind, Regex); 3]> = LazyLock::new(|| {
        let subject = "(note|chart|charted|event|doc|document|record|recorded|entry|service|report|created|creation|written)?";
        [
            (
                TimeKind::Time,
                format!(
                    "{subject}(time|datetime|timestamp|dttm) | (created|written|charted|recorded)(at|on)?"
                ),
            ),
            (TimeKind::Date, format!("{subject}date")),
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
        let plain =
            "SUBJECT_ID|MRN|PatientID|Patient ID|pat-id|person_id|medical_record_number|Patient #|mrn_hash";
        for heading in plain.split('|') {
            assert!(names_patient(heading), "{heading}");
        }
        for heading in
            "id|subject|patient_age|inpatient|note_id|hadm_id|medical_record|provider_id|pt".split('|')
        {
            assert!(!names_patient(heading), "{heading}");
        }
    }
}
