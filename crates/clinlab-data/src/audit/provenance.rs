//! `seen.json`: what a model was trained on, so that later work can tell whether its held-out notes were among it.

use std::{collections::BTreeSet, path::Path};

use clinlab_runs::{Digest, Leak, LeakKind, RunFolder, Stored};
use clinlab_spec::{Error, Input, Resolved, Result};
use clinlab_table::BadRows;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    fitted_on, has_stock_text, hex_bytes::ShortDigest, near_duplicates::words_digest, sketches::Sketches,
};
use crate::{Corpus, Example, Prepared, ids::loose};

/// Short digests of the patients, texts and generator inputs of some examples.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct DigestSets {
    patients: BTreeSet<ShortDigest>,
    texts: BTreeSet<ShortDigest>,
    /// Short texts of named patients, which another named patient may have by chance.
    stock_texts: BTreeSet<ShortDigest>,
    inputs: BTreeSet<ShortDigest>,
}

fn patient_digest(patient: &str) -> ShortDigest {
    ShortDigest::of(loose(patient))
}

fn input_digest(example: &Example) -> Option<ShortDigest> {
    example.facts.key().and_then(|key| Digest::of_value(&key).short().parse().ok())
}

impl DigestSets {
    fn add(&mut self, examples: &[&Example], texts_are_targets: bool) {
        self.patients
            .par_extend(examples.par_iter().filter_map(|one| one.patient.as_deref()).map(patient_digest));
        if texts_are_targets {
            self.inputs.par_extend(examples.par_iter().filter_map(|one| input_digest(one)));
            return;
        }
        let digests =
            examples.par_iter().filter_map(|one| Some((has_stock_text(one), words_digest(&one.text)?)));
        for (is_stock, digest) in digests.collect::<Vec<_>>() {
            if is_stock { &mut self.stock_texts } else { &mut self.texts }.insert(digest);
        }
    }

    fn merge(&mut self, other: Self) {
        self.patients.extend(other.patients);
        self.texts.extend(other.texts);
        self.stock_texts.extend(other.stock_texts);
        self.inputs.extend(other.inputs);
    }

    fn has_text(&self, example: &Example) -> bool {
        let has_words = words_digest(&example.text).is_some_and(|digest| {
            self.texts.contains(&digest) || (example.patient.is_none() && self.stock_texts.contains(&digest))
        });
        // Files without `complete` hold the digest of the text itself.
        has_words || self.texts.contains(&ShortDigest::of(example.text.trim()))
    }

    /// What `example` shares with these, if anything.
    fn shared_with(&self, example: &Example) -> Option<LeakKind> {
        if example.patient.as_ref().is_some_and(|patient| self.patients.contains(&patient_digest(patient))) {
            Some(LeakKind::Patient)
        } else if input_digest(example).is_some_and(|digest| self.inputs.contains(&digest)) {
            Some(LeakKind::Input)
        } else {
            self.has_text(example).then_some(LeakKind::Text)
        }
    }
}

/// A leak for each kind of thing that the examples of `set` share with those that `other` was `verb` on.
fn leaks(
    set: &str,
    examples: &[Example],
    other: &str,
    verb: &str,
    shared_with: impl Fn(&Example) -> Option<LeakKind> + Send + Sync,
) -> Vec<Leak> {
    let shared: Vec<_> = examples.par_iter().map(shared_with).collect();
    let kinds = [
        (LeakKind::Patient, "are of a patient"),
        (LeakKind::Input, "have keywords and triples"),
        (LeakKind::Text, "have a text"),
        (LeakKind::NearDuplicate, "have nearly a text"),
    ];
    let mut leaks = Vec::new();
    for (kind, what) in kinds {
        let members = examples.iter().zip(&shared).filter(|(_, shared)| **shared == Some(kind));
        let rows = BadRows::from_iter(members.map(|(example, _)| &example.place));
        let (count, all, places) = (rows.count(), examples.len(), rows.places());
        if count > 0 {
            let message = format!(
                "leak: {count} of {all} examples in `{set}` {what} that `{other}` was {verb} on: {places}"
            );
            leaks.push(Leak::new(kind, set, other, count, message));
        }
    }
    leaks
}

/// The examples that a model, and every model that it started from, were trained and validated on. The file lies
/// beside a run's `model/` and not in it, since a patient's id can be guessed from its digest.
#[derive(Default, Serialize, Deserialize)]
pub struct Provenance {
    #[serde(flatten)]
    training: DigestSets,
    #[serde(default)]
    validation: DigestSets,
    #[serde(default)]
    training_sketches: Sketches,
    /// The held-out texts that the run's audit measured exactly, and so need no estimate from the sketches.
    #[serde(default)]
    audited_texts: BTreeSet<ShortDigest>,
    /// False if the model started from weights whose training data is unknown.
    #[serde(default)]
    complete: bool,
}

impl Stored for Provenance {
    const FORMAT: u32 = 1;
    const IS_LARGE: bool = true;
}

/// What the audit knows of the models that a run starts from.
#[derive(Default)]
pub(crate) struct Ancestry {
    /// The held-out examples that those models were trained on.
    pub training_leaks: Vec<Leak>,
    /// The test examples that the earlier runs were validated on.
    pub validation_leaks: Vec<Leak>,
    /// The keys of the weights whose training data is not wholly known.
    pub unknown: Vec<String>,
    /// The digests of the earlier runs' records.
    pub records: Vec<Digest>,
}

fn holds_weights(input: &Input) -> bool {
    ["encoder.", "embedding.", "ensemble.members."].iter().any(|table| input.name.starts_with(table))
}

impl Provenance {
    /// The record of the run that holds `path`, which is a `model/` folder or a file in one, with the record's digest.
    fn read_beside(path: &Path) -> Result<Option<(Self, Digest)>> {
        let path = path.canonicalize().unwrap_or_default();
        let model = path.ancestors().take(2).find(|folder| folder.ends_with(RunFolder::MODEL));
        let Some(run) = model.and_then(Path::parent) else { return Ok(None) };
        let file = run.join(RunFolder::SEEN);
        let found = if file.exists() { Some(Digest::of_file(&file)?) } else { None };
        let recorded =
            RunFolder::manifest_at(run).ok().flatten().and_then(|mut it| it.files.remove(RunFolder::SEEN));
        if recorded.is_some() && recorded != found {
            return Err(Error::input(format!(
                "{} is damaged: it is missing, or differs from the manifest",
                file.display()
            ))
            .help("restore it from a copy, or repeat `clinlab run`, which trains that run again"));
        }
        found.map(|digest| Ok((Self::load(&file)?, digest))).transpose()
    }

    /// The record of the model at `path`, if that lies in a run's folder that has one.
    pub fn of_model(path: &Path) -> Result<Option<Self>> {
        Ok(Self::read_beside(path)?.map(|(seen, _)| seen))
    }

    /// The record of pretraining on `notes`.
    pub fn of_pretraining(notes: &[&Example]) -> Self {
        let mut seen = Self::default();
        seen.training.add(notes, false);
        // A whole archive's sketches would be large, and a named patient already gives the note away.
        seen.add_sketches(notes.iter().copied().filter(|note| note.patient.is_none()));
        seen
    }

    /// The record of training on `corpus`, with whichever other splits the vocabulary and the word vectors read.
    pub fn of_training(corpus: &Corpus, resolved: &Resolved, texts_are_targets: bool) -> Self {
        let mut seen = Self::default();
        seen.training.add(&corpus.train.iter().collect::<Vec<_>>(), texts_are_targets);
        if !texts_are_targets {
            seen.add_sketches(corpus.train.iter());
        }
        seen.validation.add(&corpus.valid.iter().collect::<Vec<_>>(), texts_are_targets);
        for (split, examples) in
            [("unlabelled", &corpus.unlabelled), ("valid", &corpus.valid), ("test", &corpus.test)]
        {
            if fitted_on(split, resolved).next().is_some() {
                seen.training.add(&examples.iter().collect::<Vec<_>>(), false);
            }
        }
        seen
    }

    /// Records that `examples` chose a calibration or a threshold.
    pub fn add_validation(&mut self, examples: &[Example]) {
        self.validation.add(&examples.iter().collect::<Vec<_>>(), false);
    }

    fn add_sketches<'a>(&mut self, examples: impl Iterator<Item = &'a Example>) {
        let texts: Vec<_> =
            examples.filter(|one| !has_stock_text(one)).map(|one| one.text.as_str()).collect();
        self.training_sketches.add(&texts);
    }

    /// Records the held-out texts of `data`, if its audit has left none that is a near-duplicate of a training text.
    pub fn record_audit(&mut self, data: &Prepared) {
        if data.leaks.iter().all(|leak| leak.kind != LeakKind::NearDuplicate) {
            for (_, examples) in data.held_out() {
                self.audited_texts.par_extend(examples.par_iter().filter_map(|one| words_digest(&one.text)));
            }
        }
    }

    /// What `example` shares with the training data, if anything.
    fn shared_with_training(&self, example: &Example) -> Option<LeakKind> {
        let is_near_duplicate = || {
            self.training_sketches.has_near_duplicate(&example.text)
                && words_digest(&example.text).is_some_and(|digest| !self.audited_texts.contains(&digest))
        };
        self.training.shared_with(example).or_else(|| is_near_duplicate().then_some(LeakKind::NearDuplicate))
    }

    /// Adds the records of the models among `inputs`.
    pub fn inherit(mut self, inputs: &[Input]) -> Result<Self> {
        self.complete = true;
        for input in inputs {
            match Self::of_model(&input.path)? {
                Some(parent) => {
                    self.training.merge(parent.training);
                    self.training_sketches.merge(parent.training_sketches);
                    self.validation.merge(parent.validation);
                    self.complete &= parent.complete;
                }
                None => self.complete &= !holds_weights(input),
            }
        }
        Ok(self)
    }

    /// Whether the training data of every model that this one started from is known.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Whether the model was trained on the patient, the text or the generator input of `example`.
    pub fn was_trained_on(&self, example: &Example) -> bool {
        self.shared_with_training(example).is_some()
    }

    /// The leaks from the training data of `model` into the examples of `set`.
    pub fn training_leaks(&self, set: &str, examples: &[Example], model: &str) -> Vec<Leak> {
        leaks(set, examples, model, "trained", |example| self.shared_with_training(example))
    }

    /// The leaks from the validation split of `model` into the examples of `set`.
    pub fn validation_leaks(&self, set: &str, examples: &[Example], model: &str) -> Vec<Leak> {
        leaks(set, examples, model, "validated", |example| self.validation.shared_with(example))
    }

    /// Compares the held-out sets of `data` with the records of the models among `inputs`.
    pub(crate) fn audit_inputs(data: &Prepared, inputs: &[Input]) -> Result<Ancestry> {
        let mut found = Ancestry::default();
        for input in inputs {
            let record = Self::read_beside(&input.path)?;
            if holds_weights(input) && !record.as_ref().is_some_and(|(seen, _)| seen.is_complete()) {
                found.unknown.push(input.name.clone());
            }
            let Some((seen, digest)) = record else { continue };
            found.records.push(digest);
            for (set, examples) in data.held_out() {
                found.training_leaks.extend(seen.training_leaks(set, examples, &input.name));
                if set != "valid" {
                    found.validation_leaks.extend(seen.validation_leaks(set, examples, &input.name));
                }
            }
        }
        Ok(found)
    }
}

/// The patients and the texts of a corpus's validation and test splits.
pub(crate) struct HeldOutDigests(DigestSets);

impl HeldOutDigests {
    pub fn of(corpus: &Corpus) -> Self {
        let mut held_out = DigestSets::default();
        held_out.add(&corpus.valid.iter().chain(&corpus.test).collect::<Vec<_>>(), false);
        held_out.patients.extend(corpus.held_out_patients.iter().map(|patient| patient_digest(patient)));
        Self(held_out)
    }

    /// Whether `note` shares its patient or its text with them.
    pub fn includes(&self, note: &Example) -> bool {
        self.0.shared_with(note).is_some()
    }
}
