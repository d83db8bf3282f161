//! The notes that may be pretrained on. Finding them reads every text, so that is done once, with the audit.

use clinlab_runs::{Digest, Observer, map_with_progress};
use clinlab_spec::Result;
use clinlab_text::{Split, SplitTexts};
use rayon::prelude::*;

use crate::{Corpus, Example, audit::HeldOutDigests, pretraining_selection::PretrainingSelection};

const SPLITS: [Split; 4] = [Split::Train, Split::Unlabelled, Split::Valid, Split::Test];

/// A corpus without the training and unlabelled notes that share a patient or a text with a held-out example, even where
/// `audit.leaks` allows those.
#[derive(Clone, Copy)]
pub struct PretrainingNotes<'a> {
    corpus: &'a Corpus,
    selection: &'a PretrainingSelection,
}

impl Corpus {
    /// Finds what [`Corpus::for_pretraining`] gives. The splits must not change afterwards.
    pub(crate) fn select_pretraining_notes(&mut self, observer: &dyn Observer) -> Result<()> {
        let (held_out, notes) =
            (HeldOutDigests::of(self), Vec::from_iter(self.train.iter().chain(&self.unlabelled)));
        let is_barred =
            map_with_progress(&notes, "choosing notes to pretrain on", "notes", observer, |note| {
                held_out.includes(note)
            })?;
        let key = |(position, note): (usize, &&Example)| {
            let owner = note.patient.as_deref().unwrap_or(&note.text);
            let is_used = !is_barred[position] && note.text.contains(char::is_alphabetic);
            is_used.then(|| (Digest::bytes_of_parts([owner]).as_chunks::<16>().0[0], position as u32))
        };
        let mut keys: Vec<_> = notes.par_iter().enumerate().filter_map(key).collect();
        keys.par_sort_unstable();
        let is_first = |&index: &usize| index == 0 || keys[index - 1].0 != keys[index].0;
        let mut selection = PretrainingSelection {
            barred: (0..)
                .zip(is_barred)
                .filter_map(|(position, is_barred)| is_barred.then_some(position))
                .collect(),
            patient_starts: (0..keys.len()).filter(is_first).map(|index| index as u32).collect(),
            by_patient: keys.into_iter().map(|(_, position)| position).collect(),
            split_digests: Default::default(),
        };
        let notes = PretrainingNotes { corpus: self, selection: &selection };
        selection.split_digests = SPLITS.map(|split| Digest::of_texts(&notes.texts(&[split])));
        self.pretraining = Some(selection);
        Ok(())
    }

    /// The notes that may be pretrained on.
    ///
    /// # Panics
    /// Unless the corpus was prepared for a task that learns from text alone.
    #[doc(hidden)]
    pub fn for_pretraining(&self) -> PretrainingNotes<'_> {
        PretrainingNotes {
            corpus: self,
            selection: self.pretraining.as_ref().expect("the task's schema is text alone"),
        }
    }
}

impl<'a> PretrainingNotes<'a> {
    /// The number of patients who have a note with a word. A text of no known patient counts as one.
    pub fn patients(&self) -> usize {
        self.selection.patient_starts.len()
    }

    /// The notes of the first so many `patients`, and those of the others.
    pub fn split_at(&self, patients: usize) -> [Vec<&'a Example>; 2] {
        let (Corpus { train, unlabelled, .. }, all) = (self.corpus, &self.selection.by_patient);
        let start = self.selection.patient_starts.get(patients).map_or(all.len(), |&start| start as usize);
        let note = |&position: &u32| {
            train.get(position as usize).unwrap_or_else(|| &unlabelled[position as usize - train.len()])
        };
        [&all[..start], &all[start..]].map(|positions| positions.iter().map(note).collect())
    }

    /// A digest of the texts that [`PretrainingNotes::split_at`] gives, which takes no time to read them.
    pub fn identity(&self) -> Digest {
        let PretrainingSelection { barred, by_patient, patient_starts, split_digests } = self.selection;
        let positions =
            [barred, by_patient, patient_starts].map(|list| bytemuck::cast_slice::<u32, u8>(list));
        Digest::of_value(&(Digest::of_parts(positions), &split_digests[..2], self.corpus.train.len()))
    }
}

impl SplitTexts for PretrainingNotes<'_> {
    fn texts(&self, splits: &[Split]) -> Vec<&str> {
        let Corpus { train, unlabelled, valid, test, .. } = self.corpus;
        let mut barred = self.selection.barred.iter().peekable();
        let sets = SPLITS.into_iter().zip([train, unlabelled, valid, test]);
        let all = sets.flat_map(|(split, notes)| notes.iter().map(move |note| (split, note))).zip(0..);
        all.filter(|((split, _), position)| barred.next_if_eq(&position).is_none() && splits.contains(split))
            .map(|((_, note), _)| note.text.as_str())
            .collect()
    }

    fn digest(&self, splits: &[Split]) -> Digest {
        let chosen =
            SPLITS.iter().zip(&self.selection.split_digests).filter(|(split, _)| splits.contains(split));
        Digest::of_value(&Vec::from_iter(chosen))
    }
}
