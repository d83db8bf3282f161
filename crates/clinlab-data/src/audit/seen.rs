//! What a pretraining run has read, so that a later run can tell whether its held-out notes were among it.

use std::{borrow::Cow, collections::BTreeSet, path::Path};

use clinlab_runs::{Digest, Leak, LeakKind, RunFolder, Stored};
use clinlab_spec::{Input, Result};
use serde::{Deserialize, Serialize};

use crate::{Corpus, Example, Prepared, ids::loose, table::Tally};

/// Short digests of patients' ids and of texts. It lies beside a run's model and not in it, since an id
/// can be guessed from its digest.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    patients: BTreeSet<String>,
    texts: BTreeSet<String>,
}

impl Stored for Seen {
    const FORMAT: u32 = 1;
}

fn patient_mark(patient: &str) -> String {
    Digest::of_parts([loose(patient)]).short().into()
}

fn text_mark(example: &Example) -> String {
    Digest::of_parts([example.text.trim()]).short().into()
}

impl Seen {
    /// Of the run whose model is `weights`, or nothing if that is no pretraining run's.
    fn by(weights: &Path) -> Result<Self> {
        let weights = weights.canonicalize().unwrap_or_default();
        let file = weights.ends_with(RunFolder::MODEL).then(|| weights.with_file_name(RunFolder::SEEN));
        Ok(file.map(|file| Self::load_if_any(&file)).transpose()?.flatten().unwrap_or_default())
    }

    /// Adds what the models among `inputs` have read.
    pub fn with_inputs(&mut self, inputs: &[Input]) -> Result<&Self> {
        for input in inputs {
            let Self { patients, texts } = Self::by(&input.path)?;
            self.patients.extend(patients);
            self.texts.extend(texts);
        }
        Ok(self)
    }

    /// Whether it holds no note.
    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// Adds these notes.
    pub fn extend<'a>(&mut self, examples: impl IntoIterator<Item = &'a Example>) {
        for example in examples {
            self.patients.extend(example.patient.as_deref().map(patient_mark));
            self.texts.insert(text_mark(example));
        }
    }

    fn has_patient(&self, example: &Example) -> bool {
        example.patient.as_ref().is_some_and(|patient| self.patients.contains(&patient_mark(patient)))
    }

    fn has_text(&self, example: &Example) -> bool {
        self.texts.contains(&text_mark(example))
    }

    /// The held-out examples that the models among `inputs` were pretrained on.
    pub(crate) fn leaks(data: &Prepared, inputs: &[Input]) -> Result<Vec<Leak>> {
        let mut leaks = Vec::new();
        for Input { name: key, path, .. } in inputs {
            let seen = Self::by(path)?;
            let kinds = [
                (LeakKind::Patient, "are of a patient", Self::has_patient as fn(&Self, &Example) -> bool),
                (LeakKind::Text, "have a text", Self::has_text),
            ];
            for (set, examples) in data.held_out().filter(|_| !seen.is_empty()) {
                for (kind, what, is_seen) in kinds {
                    let found = Tally::from_iter(
                        examples.iter().filter(|one| is_seen(&seen, one)).map(|one| &one.place),
                    );
                    let (count, all, places) = (found.count(), examples.len(), found.places());
                    let advice = match set {
                        "valid" | "test" => ", which a stage with `inherit = [\"data\", \"split\"]` avoids",
                        _ => "",
                    };
                    let message = format!(
                        "leak: {count} of {all} examples in `{set}` {what} that `{key}` was pretrained on{advice}: {places}"
                    );
                    leaks.extend((count > 0).then(|| Leak::new(kind, set, key, count, message)));
                }
            }
        }
        Ok(leaks)
    }
}

impl Corpus {
    /// Itself, less the training and unlabelled notes that share a patient or a text with a held-out example.
    pub fn for_pretraining(&self) -> Cow<'_, Self> {
        let mut held_out = Seen::default();
        held_out.extend(self.valid.iter().chain(&self.test));
        held_out.patients.extend(self.held_out_patients.iter().map(|patient| patient_mark(patient)));
        let is_free = |one: &Example| !held_out.has_patient(one) && !held_out.has_text(one);
        let mut corpus = Cow::Borrowed(self);
        if !self.train.iter().chain(&self.unlabelled).all(is_free) {
            let Self { train, unlabelled, .. } = corpus.to_mut();
            [train, unlabelled].into_iter().for_each(|notes| notes.retain(is_free));
        }
        corpus
    }
}
