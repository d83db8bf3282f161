//! Code systems, which say what is above each code.

pub(super) mod prefix;

use std::sync::LazyLock;

use clinlab_spec::{Error, Result};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{IcdCodeSet, numeric_code_error};
use crate::Example;

/// Each chapter's first and last category.
pub(super) const ICD9_CHAPTERS: &str = "001-139 140-239 240-279 280-289 290-319 320-389 390-459 460-519 520-579 \
    580-629 630-679 680-709 710-739 740-759 760-779 780-799 800-999 V01-V91 E000-E999 \
    00-00 01-05 06-07 08-16 17-17 18-20 21-29 30-34 35-39 40-41 42-54 55-59 60-64 65-71 72-75 76-84 85-86 87-99";
pub(super) const ICD10_CHAPTERS: &str = "A00-B99 C00-D49 D50-D89 E00-E89 F01-F99 G00-G99 H00-H59 H60-H95 I00-I99 \
    J00-J99 K00-K95 L00-L99 M00-M99 N00-N99 O00-O9A P00-P96 Q00-QA0 R00-R99 S00-T88 U00-U85 V00-Y99 Z00-Z99";

/// The one of `chapters` that holds `category`.
pub(super) fn chapter_in(chapters: &str, category: &str) -> Option<String> {
    // A letter in third place, as in C4A, sorts after the digits.
    let stem = category.trim_end_matches(|last: char| last.is_ascii_alphabetic());
    let holds = |range: &&str| {
        range.split_once('-').is_some_and(|(first, last)| {
            first.len() == category.len()
                && stem.len() + 1 >= first.len()
                && first <= category
                && stem <= last
        })
    };
    chapters.split(' ').find(holds).map(String::from)
}

/// The system that a set of labels belongs to. A label that is no code of the system has nothing above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CodeSystem {
    /// ICD-9-CM diagnoses, with or without their dots, and ICD-9-CM procedures that are written with their dots.
    Icd9,
    /// ICD-9-CM procedures, with or without their dots.
    Icd9Procedures,
    /// ICD-10-CM diagnoses, with or without their dots, and full-length ICD-10-PCS procedures.
    Icd10,
    /// ICD-10-PCS procedures, full-length or shortened.
    Icd10Procedures,
    /// Any labels in which each dot begins a lower level of the hierarchy.
    Dotted,
    /// Any labels whose category is the part before the dot, or the first three characters if there is no dot.
    Prefix,
    /// Labels with no hierarchy.
    #[serde(rename = "none")]
    Flat,
}

struct Forms {
    /// ICD-10-PCS codes that no ICD-10-CM code resembles, told apart by their section and body system.
    whole_pcs: Regex,
    shortened_pcs: Regex,
    /// An ICD-9 procedure's category, as CAML writes a code that has lost its zeros.
    icd9_procedure_category: Regex,
    dotted: Regex,
    /// Codes of MeSH, HCPCS and ATC, which a few ICD-10-CM codes resemble once they have lost their dots.
    other_system: Regex,
}

static FORMS: LazyLock<Forms> = LazyLock::new(|| {
    let form = |form: &str| Regex::new(&format!("(?i-u)^(?:{form})$")).expect("a valid pattern");
    Forms {
        whole_pcs: form(r"([\dBDF][\dA-Z]|C[0-35-9A-Z]|[GH]Z|X[2A-Z])[\dA-HJ-NP-Z]{5}"),
        shortened_pcs: form(r"[\dBCDFGHX][\dA-HJ-NP-Z]{2,6}"),
        icd9_procedure_category: form(r"\d\d?\."),
        other_system: form(r"[CD]\d{6}|[A-Z]\d{4}|[A-Z]\d\d[A-WYZ][A-Z](\d\d)?"),
        dotted: form(r"[A-Z]*\d\w*(\.\w+)+"),
    }
});

impl CodeSystem {
    /// The system of a source's version of ICD.
    pub fn of_icd_version(version: u8) -> Self {
        if version == 9 { Self::Icd9 } else { Self::Icd10 }
    }

    pub(crate) fn is_icd(self) -> bool {
        matches!(self, Self::Icd9 | Self::Icd9Procedures | Self::Icd10 | Self::Icd10Procedures)
    }

    /// The ICD code set that `label` belongs to under this system.
    pub(crate) fn code_set(self, label: &str) -> Option<IcdCodeSet> {
        let set = |version, procedures| IcdCodeSet { version, procedures };
        let is_icd9_procedure =
            || set(9, true).has_form_of(label) || FORMS.icd9_procedure_category.is_match(label);
        // A word of seven letters, such as "Dyspnea", would otherwise pass.
        let is_pcs = || {
            FORMS.whole_pcs.is_match(label)
                && label.contains(|c: char| c.is_ascii_digit() || "Zz".contains(c))
        };
        match self {
            Self::Icd9 if set(9, false).has_form_of(label) => Some(set(9, false)),
            Self::Icd9 | Self::Icd9Procedures if is_icd9_procedure() => Some(set(9, true)),
            Self::Icd10 if is_pcs() => Some(set(10, true)),
            Self::Icd10 if set(10, false).has_form_of(label) => Some(set(10, false)),
            Self::Icd10Procedures if FORMS.shortened_pcs.is_match(label) => Some(set(10, true)),
            _ => None,
        }
    }

    /// The one system that fits all `labels`, or else why there is none.
    pub fn infer(labels: &[String]) -> Result<Self, &'static str> {
        const AMBIGUOUS: &str = "they fit more than one code system";
        const CANDIDATES: [CodeSystem; 3] = [CodeSystem::Icd9, CodeSystem::Icd9Procedures, CodeSystem::Icd10];
        let is_icd_code = |label: &String| CANDIDATES.iter().any(|system| system.code_set(label).is_some());
        if !labels.iter().any(is_icd_code) {
            let are_dotted = !labels.is_empty() && labels.iter().all(|label| FORMS.dotted.is_match(label));
            return if are_dotted { Ok(Self::Dotted) } else { Err("they are not codes of a known system") };
        }
        // Numbers of one length may be CPT codes, or any other numbering.
        if labels.iter().all(|it| it.len() == labels[0].len() && it.bytes().all(|byte| byte.is_ascii_digit()))
        {
            return Err(AMBIGUOUS);
        }
        if labels.iter().all(|label| FORMS.other_system.is_match(label)) {
            return Err(AMBIGUOUS);
        }
        let mut fitting = CANDIDATES
            .into_iter()
            .filter(|system| labels.iter().all(|label| system.code_set(label).is_some()));
        let first = fitting.next().ok_or("they mix code systems, or codes with other labels")?;
        if fitting.all(|other| other.paths(labels) == first.paths(labels)) {
            Ok(first)
        } else {
            Err(AMBIGUOUS)
        }
    }

    /// The error for `labels` of no known system, whose hierarchy `user` needs.
    pub fn unknown(labels: &[String], user: &str) -> Error {
        let cause = Self::infer(labels).err().unwrap_or("the data does not state it");
        Error::input(format!("{user} needs the hierarchy of the labels, and their code system is unknown: {cause}"))
            .help(
                "set `labels.code_system` to \"icd9\", \"icd9-procedures\", \"icd10\" or \"icd10-procedures\"; for \
                 other labels, set it to \"dotted\" if each dot begins a level, or to \"none\"",
            )
    }

    /// Refuses ICD codes that were stored as numbers.
    pub fn refuse_numeric_codes<'a>(self, examples: impl IntoIterator<Item = &'a Example>) -> Result<()> {
        match examples.into_iter().find(|example| self.is_icd() && example.metadata.numeric_labels) {
            Some(example) => Err(numeric_code_error(&example.place).help(
                "store the codes as strings; if they are not ICD codes, set `labels.code_system = \"none\"`",
            )),
            None => Ok(()),
        }
    }

    /// An ICD code in upper case and with its dot. Any other label stays as it is.
    pub fn canonical(self, label: &str) -> String {
        self.code_set(label).map_or_else(|| label.into(), |set| set.dotted(label))
    }

    /// The shorter codes above `label`, from the nearest to its category.
    pub fn ancestors(self, label: &str) -> Vec<String> {
        match (self, self.code_set(label)) {
            (Self::Prefix, _) => prefix::ancestors(label),
            (Self::Dotted, _) => label.rmatch_indices('.').map(|(dot, _)| label[..dot].into()).collect(),
            (_, None) => Vec::new(),
            (_, Some(IcdCodeSet { version: 10, procedures: true })) if label.len() > 3 => {
                let category = label[..3].to_uppercase();
                // B34 is both a category of viral infections and one of imaging.
                let may_clash = self == Self::Icd10 && category.starts_with(char::is_alphabetic);
                vec![if may_clash { category + " (PCS)" } else { category }]
            }
            (_, Some(set)) => {
                let code = set.dotted(label);
                let Some(dot) = code.find('.') else { return Vec::new() };
                (dot..code.len()).rev().filter(|&end| end != dot + 1).map(|end| code[..end].into()).collect()
            }
        }
    }

    /// The highest code above `label`, such as 428 for 428.21, or else the label itself.
    pub fn category(self, label: &str) -> String {
        self.ancestors(label).pop().unwrap_or_else(|| self.canonical(label))
    }

    /// The chapter of each of `labels`, such as `390-459`. That of an ICD-10 procedure is its first two characters.
    pub fn chapters(self, labels: &[String]) -> Vec<Option<String>> {
        let has_icd9 = prefix::has_icd9(labels);
        let chapter = |label: &String| match self.code_set(label) {
            None if self == Self::Prefix => prefix::chapter(label, has_icd9),
            None => None,
            Some(IcdCodeSet { version: 9, .. }) => chapter_in(ICD9_CHAPTERS, &self.category(label)),
            Some(IcdCodeSet { procedures: false, .. }) => chapter_in(ICD10_CHAPTERS, &self.category(label)),
            Some(_) => Some(label[..2].to_uppercase()),
        };
        labels.iter().map(chapter).collect()
    }

    /// All that is above each of `labels`, from the nearest to the chapter.
    pub(super) fn paths(self, labels: &[String]) -> Vec<Vec<String>> {
        let path =
            |(label, chapter): (&String, _)| self.ancestors(label).into_iter().chain(chapter).collect();
        labels.iter().zip(self.chapters(labels)).map(path).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(labels: &str) -> Vec<String> {
        labels.split(' ').map(String::from).collect()
    }

    #[test]
    fn dots_and_case_do_not_change_the_hierarchy() {
        let sets = [
            (CodeSystem::Icd9, "428.21 038.9 486 V45.81 E878.1 E915", "428 038 486 V45 E878 E915"),
            (CodeSystem::Icd9Procedures, "39.95 96.6 00.40", "39 96 00"),
            (
                CodeSystem::Icd10,
                "E86.0 E83.42 H40.1110 X58.XXXA C44.1021 QA0.0101 I10",
                "E86 E83 H40 X58 C44 QA0 I10",
            ),
        ];
        for (system, codes, categories) in sets {
            let (dotted, plain) = (list(codes), list(&codes.replace('.', "").to_lowercase()));
            assert_eq!(system.paths(&dotted), system.paths(&plain));
            assert_eq!(plain.iter().map(|code| system.category(code)).collect::<Vec<_>>(), list(categories));
        }
        let chapters = CodeSystem::Icd10.chapters(&list("QA00101 Q909 B34BZZ3 B34.9"));
        assert_eq!(chapters.into_iter().flatten().collect::<Vec<_>>(), list("Q00-QA0 Q00-QA0 B3 A00-B99"));
        assert_ne!(CodeSystem::Icd10.category("B34BZZ3"), CodeSystem::Icd10.category("B34.9"));
    }

    #[test]
    fn a_system_is_inferred_only_where_one_fits() {
        let clear = [
            ("428.0 486 39.95 V45.81", CodeSystem::Icd9),
            ("4280 42731 V4581 E8781", CodeSystem::Icd9),
            ("39.95 96.6", CodeSystem::Icd9),
            ("E860 I509 0DTJ4ZZ", CodeSystem::Icd10),
            ("SYN03.1 SYN12.0", CodeSystem::Dotted),
        ];
        for (labels, system) in clear {
            assert_eq!(CodeSystem::infer(&list(labels)), Ok(system), "{labels}");
        }
        let unclear = [
            ("3995 966", "more than one"),
            ("E8781 E8600", "more than one"),
            ("V45.81 V10.3", "more than one"),
            ("99213 99214", "more than one"),
            ("D003920 D006973", "more than one"),
            ("A10BA02 C09AA05", "more than one"),
            ("J1100 G0008", "more than one"),
            ("I50.9 486", "mix"),
            ("I50.9 other", "mix"),
            ("Urology Dyspnea", "not codes"),
        ];
        for (labels, cause) in unclear {
            assert!(CodeSystem::infer(&list(labels)).unwrap_err().contains(cause), "{labels}");
        }
    }
}
