//! Finds the patients, ids and texts that are on both sides of a split, and removes them from the training side.

use std::{collections::BTreeMap, hash::Hash, ops::Range};

use clinlab_runs::{Cache, Digest, FlowStep, Leak, LeakKind, Observer};
use clinlab_spec::Result;
use clinlab_table::BadRows;
use foldhash::HashMap;
use rayon::prelude::*;

use super::{NearDuplicates, has_stock_text};
use crate::{
    Corpus, Example,
    ids::{loose, plain},
};

const UNLABELLED: &str = "unlabelled";
const VALID: &str = "valid";

/// One set of examples, as a range of the list of all of them.
struct Set<'a> {
    name: &'a str,
    range: Range<usize>,
}

/// The overlaps between the held-out sets and the sets that a model or its settings are chosen on.
#[derive(Default)]
pub(crate) struct Overlaps {
    /// The overlaps as the held-out sets see them.
    pub leaks: Vec<Leak>,
    /// For the training, unlabelled and validation sets: the position of each leaking example, with what it shares.
    leaking: [BTreeMap<usize, LeakKind>; 3],
}

/// Compares sets by one kind of key at a time.
struct OverlapFinder<'a> {
    examples: Vec<&'a Example>,
    /// The training, unlabelled, validation, test and further sets, in that order.
    sets: Vec<Set<'a>>,
    found: Overlaps,
}

impl<'a> OverlapFinder<'a> {
    fn new(corpus: &'a Corpus, further: &'a [(String, Vec<Example>)]) -> Self {
        let [train, valid, test] = corpus.splits();
        let further = further.iter().map(|(name, examples)| (name.as_str(), &examples[..]));
        let (mut examples, mut sets) = (Vec::new(), Vec::new());
        for (name, members) in
            [train, (UNLABELLED, &corpus.unlabelled), valid, test].into_iter().chain(further)
        {
            sets.push(Set { name, range: examples.len()..examples.len() + members.len() });
            examples.extend(members);
        }
        Self { examples, sets, found: Overlaps::default() }
    }

    /// Each pair of a set that informs the model and a set that is held out from it.
    fn pairs(&self) -> Vec<(usize, usize)> {
        (0..3).flat_map(|seen| (2.max(seen + 1)..self.sets.len()).map(move |held| (seen, held))).collect()
    }

    /// Records the examples of two sets that have the same key. Two keys that are both weak do not match.
    fn compare<K: Hash + Eq + Clone>(
        &mut self,
        kind: LeakKind,
        (seen, held_out): (usize, usize),
        key: impl Fn(usize) -> Option<K>,
        is_weak: impl Fn(usize) -> bool,
        is_reported: impl Fn(usize) -> bool,
    ) {
        let matches = |ours: &Set, theirs: &Set| -> Vec<(usize, usize)> {
            let mut first_with = HashMap::default();
            for index in theirs.range.clone() {
                if let Some(key) = key(index) {
                    first_with.entry((key, is_weak(index))).or_insert(index);
                }
            }
            let twin = |index: usize| {
                let key = key(index)?;
                let strong = first_with.get(&(key.clone(), false));
                strong.or_else(|| first_with.get(&(key, true)).filter(|_| !is_weak(index))).copied()
            };
            ours.range.clone().filter_map(|index| Some((index, twin(index)?))).collect()
        };
        let (seen_set, held_set) = (&self.sets[seen], &self.sets[held_out]);
        for (index, _) in matches(seen_set, held_set) {
            self.found.leaking[seen].entry(index - seen_set.range.start).or_insert(kind);
        }
        if self.found.leaking[seen].is_empty() {
            return;
        }
        let mut rows = BadRows::default();
        for (index, twin) in matches(held_set, seen_set).into_iter().filter(|&(index, _)| is_reported(index))
        {
            rows.add(&self.examples[index].place, Some(&self.examples[twin].place));
        }
        if rows.count() > 0 {
            let what = match kind {
                LeakKind::Patient => "are of a patient who is also in",
                LeakKind::Id => "have an id that is also in",
                LeakKind::Input => "have keywords and triples that are also in",
                LeakKind::Text => "have a text that is also in",
                _ => "have a near-duplicate in",
            };
            let (count, all, set, other) = (rows.count(), held_set.range.len(), held_set.name, seen_set.name);
            let message =
                format!("leak: {count} of {all} examples in `{set}` {what} `{other}`: {}", rows.places());
            self.found.leaks.push(Leak::new(kind, set, other, count, message));
        }
    }

    fn compare_patients(&mut self, corpus: &Corpus) {
        // A further set comes from elsewhere, and may spell the same patients in its own way.
        let known: HashMap<_, _> =
            corpus.labelled().flat_map(|one| &one.patient).map(|id| (loose(id), id)).collect();
        let first_further = self.sets[3].range.end;
        let mut patients: Vec<_> = self.examples.iter().map(|example| example.patient.as_ref()).collect();
        for patient in patients[first_further..].iter_mut().flatten() {
            *patient = known.get(&loose(patient)).copied().unwrap_or(*patient);
        }
        for pair in self.pairs() {
            self.compare(LeakKind::Patient, pair, |index| patients[index], |_| false, |_| true);
        }
    }

    fn compare_ids(&mut self) {
        let ids: Vec<_> = self.examples.iter().map(|example| plain(&example.id)).collect();
        let members = |set: &Set| &self.examples[set.range.clone()];
        let is_numbered: Vec<_> = self.sets.iter().map(|set| has_row_numbers(members(set))).collect();
        let ids_of = |set: &Set| &ids[set.range.clone()];
        let starts: Vec<_> =
            self.sets.iter().map(|set| (ids_of(set).first(), ids_of(set).iter().min())).collect();
        for pair @ (seen, held_out) in self.pairs() {
            // Each file may number its own rows, and then equal ids mean nothing.
            let start_alike = starts[seen].0 == starts[held_out].0 || starts[seen].1 == starts[held_out].1;
            if !start_alike && !is_numbered[held_out] {
                self.compare(LeakKind::Id, pair, |index| Some(ids[index]), |_| false, |_| true);
            }
        }
    }

    fn compare_inputs(&mut self) {
        let examples = self.examples.clone();
        for pair in self.pairs() {
            self.compare(LeakKind::Input, pair, |index| examples[index].facts.key(), |_| false, |_| true);
        }
    }

    fn compare_texts(
        &mut self,
        pairs: &[(usize, usize)],
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<()> {
        let texts: Vec<_> = self.examples.iter().map(|example| example.text.as_str()).collect();
        let NearDuplicates { same, near } = NearDuplicates::of(&texts, cache, observer)?;
        let is_stock: Vec<_> = self.examples.par_iter().map(|example| has_stock_text(example)).collect();
        for &pair in pairs {
            self.compare(LeakKind::Text, pair, |index| Some(same[index]), |index| is_stock[index], |_| true);
        }
        for &pair in pairs {
            let copies: foldhash::HashSet<_> = same[self.sets[pair.0].range.clone()].iter().collect();
            let has_no_copy = |index: usize| !copies.contains(&same[index]);
            self.compare(
                LeakKind::NearDuplicate,
                pair,
                |index| Some(near[index]),
                |index| is_stock[index],
                has_no_copy,
            );
        }
        Ok(())
    }
}

/// Whether the ids only count the rows of their file: each is a whole number no larger than its number of rows.
fn has_row_numbers(examples: &[&Example]) -> bool {
    let rows = examples.iter().map(|example| example.place.row()).fold(examples.len(), usize::max);
    examples.iter().all(|example| plain(&example.id).parse::<usize>().is_ok_and(|number| number <= rows))
}

fn leaked(kind: LeakKind) -> &'static str {
    match kind {
        LeakKind::Patient => "a held-out patient",
        LeakKind::Id => "a held-out id",
        LeakKind::Input => "held-out keywords and triples",
        LeakKind::Text => "a held-out text",
        _ => "a held-out text, as its near-duplicate",
    }
}

fn remove(
    examples: &mut Vec<Example>,
    leaking: &BTreeMap<usize, LeakKind>,
    suffix: &str,
    stage: &mut FlowStep,
) {
    let mut positions = 0..;
    examples.retain(|_| positions.next().is_none_or(|position| !leaking.contains_key(&position)));
    for &kind in leaking.values() {
        stage.exclude(&format!("{} {}{suffix}", FlowStep::LEAK, leaked(kind)), 1);
    }
}

impl Overlaps {
    /// Compares the splits of `corpus` and the `further` test sets. When `texts_are_targets`, as in generation, a text
    /// that two examples share is no more of a leak than a label that they share.
    pub fn find(
        corpus: &Corpus,
        further: &[(String, Vec<Example>)],
        texts_are_targets: bool,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Self> {
        if corpus.labelled().any(|example| example.patient.is_some()) {
            let all = corpus.labelled().chain(&corpus.unlabelled);
            BadRows::from_iter(all.filter(|one| one.patient.is_none()).map(|one| &one.place))
                .warn("patient leakage cannot be ruled out, since the patient is blank", observer);
        }
        let mut comparison = OverlapFinder::new(corpus, further);
        comparison.compare_patients(corpus);
        comparison.compare_ids();
        comparison.compare_inputs();
        let mut pairs = comparison.pairs();
        pairs.retain(|&(seen, _)| !texts_are_targets || comparison.sets[seen].name == UNLABELLED);
        comparison.compare_texts(&pairs, cache, observer)?;

        // These patients stay held out even if the cohort's rules dropped all their labelled examples.
        let held_out: foldhash::HashSet<_> = corpus.held_out_patients.iter().collect();
        for (position, note) in corpus.unlabelled.iter().enumerate() {
            if note.patient.as_ref().is_some_and(|patient| held_out.contains(patient)) {
                comparison.found.leaking[1].entry(position).or_insert(LeakKind::Patient);
            }
        }
        Ok(comparison.found)
    }

    /// Removes the leaking examples from `corpus`, and counts the labelled ones in `stage`. Gives the digest of which
    /// were removed, unless none was.
    pub fn exclude(&mut self, corpus: &mut Corpus, stage: &mut FlowStep) -> Option<Digest> {
        let [train, unlabelled, valid] = &mut self.leaking;
        // Without a validation split nothing could be trained, so that leak stays, and is reported.
        let keeps_validation = valid.len() == corpus.valid.len();
        if keeps_validation {
            valid.clear();
        }
        self.leaks.retain(|leak| keeps_validation && leak.other == VALID);
        remove(&mut corpus.train, train, "", stage);
        remove(&mut corpus.valid, valid, ", from the validation split", stage);
        if !unlabelled.is_empty() {
            let mut notes = FlowStep::new("unlabelled notes", corpus.unlabelled.len());
            remove(&mut corpus.unlabelled, unlabelled, "", &mut notes);
            corpus.flow.push(notes);
        }
        let positions = self.leaking.each_ref().map(|set| set.keys().collect::<Vec<_>>());
        positions.iter().any(|set| !set.is_empty()).then(|| Digest::of_value(&positions))
    }
}
