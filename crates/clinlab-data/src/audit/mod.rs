//! Looks for ways in which held-out examples are not held out.

mod likeness;
mod seen;

use std::{hash::Hash, ops::Range};

use clinlab_runs::{Cache, Leak, LeakKind, Observer};
use clinlab_spec::{Resolved, Result};
use foldhash::HashMap;
pub(crate) use likeness::{Clusters, Likeness};
pub use seen::Seen;

use crate::{
    Corpus, Example, Prepared,
    ids::{loose, plain},
    table::Tally,
};

const UNLABELLED: &str = "unlabelled";

/// All the sets in one list, each after those that it must not overlap.
struct Sets<'a> {
    examples: Vec<&'a Example>,
    ranges: Vec<(&'a str, Range<usize>)>,
}

impl Sets<'_> {
    /// Compares each held-out set with each set that the model or its settings were chosen on. `counts`
    /// says whether a match of this example, between these two sets, is this kind of leak.
    fn overlaps<K: Hash + Eq, Keys: IntoIterator<Item = K>>(
        &self,
        kind: LeakKind,
        keys: impl Fn(usize) -> Keys,
        counts: impl Fn(usize, [&Range<usize>; 2]) -> bool,
    ) -> Vec<Leak> {
        let (what, remedy) = match kind {
            LeakKind::Patient => ("are of a patient who is also in", "patient"),
            LeakKind::Id => ("have an id that is also in", "patient"),
            LeakKind::Input => ("have keywords and triples that are also in", "patient"),
            LeakKind::Text => ("have a text that is also in", "text"),
            _ => ("have a near-duplicate in", "text"),
        };
        let mut leaks = Vec::new();
        for (position, (other, seen)) in self.ranges.iter().enumerate().take(3) {
            let first_with: HashMap<K, usize> = seen
                .clone()
                .rev()
                .flat_map(|index| keys(index).into_iter().map(move |key| (key, index)))
                .collect();
            for (set, held_out) in self.ranges.iter().skip(2.max(position + 1)) {
                let mut found = Tally::default();
                for index in held_out.clone().filter(|&index| counts(index, [held_out, seen])) {
                    if let Some(&twin) = keys(index).into_iter().find_map(|key| first_with.get(&key)) {
                        found.add(&self.examples[index].place, Some(&self.examples[twin].place));
                    }
                }
                let advice = match *other {
                    UNLABELLED => "on which words may be fitted".into(),
                    _ => format!("which a split drawn with `group_by = \"{remedy}\"` avoids"),
                };
                let (count, all, places) = (found.count(), held_out.len(), found.places());
                let message = format!(
                    "leak: {count} of {all} examples in `{set}` {what} `{other}`, {advice}: {places}"
                );
                leaks.extend((count > 0).then(|| Leak::new(kind, set, other, count, message)));
            }
        }
        leaks
    }
}

/// The patients and texts that `corpus` and the `further` test sets have on both sides of a split.
pub(crate) fn overlaps(
    corpus: &Corpus,
    further: &[(String, Vec<Example>)],
    cache: &Cache,
    observer: &dyn Observer,
) -> Result<Vec<Leak>> {
    let [train, valid, test] = corpus.splits();
    let further = further.iter().map(|(name, examples)| (name.as_str(), &examples[..]));
    let mut sets = Sets { examples: Vec::new(), ranges: Vec::new() };
    for (name, examples) in [train, (UNLABELLED, &corpus.unlabelled), valid, test].into_iter().chain(further)
    {
        sets.ranges.push((name, sets.examples.len()..sets.examples.len() + examples.len()));
        sets.examples.extend(examples);
    }
    if corpus.labelled().any(|example| example.patient.is_some()) {
        Tally::from_iter(corpus.labelled().filter(|one| one.patient.is_none()).map(|one| &one.place))
            .warn("a leak of patients cannot be ruled out, since the patient is blank", observer);
    }
    let texts: Vec<_> = sets.examples.iter().map(|example| example.text.as_str()).collect();
    let Likeness { same, near } = Likeness::of(&texts, cache, observer)?;
    let in_sets =
        sets.ranges.iter().flat_map(|(_, range)| range.clone().map(|index| (same[index], range.clone())));
    let copies: foldhash::HashSet<_> = in_sets.collect();

    // A further set comes from elsewhere, and may spell the same patients in its own way.
    let known: HashMap<_, _> =
        corpus.labelled().flat_map(|one| &one.patient).map(|id| (loose(id), id)).collect();
    let patient = |index: usize| {
        let (id, is_further) = (sets.examples[index].patient.as_ref()?, index >= sets.ranges[3].1.end);
        Some(if is_further { known.get(&loose(id)).copied().unwrap_or(id) } else { id })
    };
    let mut leaks = sets.overlaps(LeakKind::Patient, patient, |_, _| true);
    // Files that begin with the same id each number their own rows.
    let id = |index: usize| sets.examples.get(index).map(|example| plain(&example.id));
    leaks.extend(sets.overlaps(LeakKind::Id, id, |_, [ours, theirs]| id(ours.start) != id(theirs.start)));
    leaks.extend(sets.overlaps(LeakKind::Input, |index| sets.examples[index].facts.key(), |_, _| true));
    leaks.extend(match sets.examples.iter().all(|example| example.other_texts.is_empty()) {
        true => sets.overlaps(LeakKind::Text, |index| Some(same[index]), |_, _| true),
        false => sets.overlaps(
            LeakKind::Text,
            |index| sets.examples[index].references().map(str::trim),
            |_, _| true,
        ),
    });
    let has_no_copy =
        |index: usize, [_, seen]: [&Range<usize>; 2]| !copies.contains(&(same[index], seen.clone()));
    leaks.extend(sets.overlaps(LeakKind::NearDuplicate, |index| Some(near[index]), has_no_copy));
    Ok(leaks)
}

/// For a model that is given something of each reference before it writes.
pub(crate) fn told_references(data: &Prepared) -> Vec<Leak> {
    let leak = |(set, examples): (&str, &[Example])| {
        let message = format!(
            "leak: the graph encoder reads the references of all {} examples in `{set}`, which no new input has",
            examples.len()
        );
        Leak::new(LeakKind::Reference, set, "encoder.graph", examples.len(), message)
    };
    data.held_out().map(leak).collect()
}

/// The `fit_on` keys that name this split.
pub(crate) fn fitted_on<'a>(
    split: &'a str,
    resolved: &'a Resolved,
) -> impl Iterator<Item = &'static str> + 'a {
    let names_it = move |key: &&str| {
        resolved
            .value(key)
            .and_then(|splits| splits.as_array())
            .is_some_and(|splits| splits.contains(&split.into()))
    };
    ["tokenizer.fit_on", "embedding.fit_on"].into_iter().filter(names_it)
}

/// A leak for each held-out split that a vocabulary or word vectors are fitted on.
pub(crate) fn fitted_on_held_out(corpus: &Corpus, resolved: &Resolved) -> Vec<Leak> {
    let held_out = corpus.splits().into_iter().skip(1).filter(|(_, examples)| !examples.is_empty());
    let leaks = held_out.flat_map(|(split, examples)| {
        fitted_on(split, resolved).map(move |key| {
            let message = format!("leak: `{key}` reads the texts of the `{split}` split");
            Leak::new(LeakKind::Fitted, split, key.trim_end_matches(".fit_on"), examples.len(), message)
        })
    });
    leaks.collect()
}
