//! What a table's means would hide.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use clinlab_runs::LeakKind;

use crate::{PreparationStep, ResultsTable, Row, SweepRecord, Test, record::LeakCount};

const MOST_NAMED: usize = 12;

/// The first few of `names`, and how many others there are.
fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(names);
    let rest = (names.len() > MOST_NAMED).then(|| format!("; and {} more", names.len() - MOST_NAMED));
    names[..names.len().min(MOST_NAMED)].join("; ") + &rest.unwrap_or_default()
}

/// The rows, grouped by the data that they are on.
pub struct Families {
    /// Each row's, if it has a finished run.
    of_row: Vec<Option<usize>>,
    /// For each family but the first, where it parts from the first.
    partings: Vec<PreparationStep>,
}

/// Where the data of two rows part, in the folds that both have finished. With none in common, their splits differ.
fn first_differing_step(rows: [&Row; 2]) -> Option<PreparationStep> {
    let [ours, theirs] = rows.map(|row| {
        row.runs
            .iter()
            .filter_map(|run| Some((run.fold, run.outcome.as_ref()?.provenance.data())))
            .collect::<BTreeMap<_, _>>()
    });
    let shared: Vec<_> = ours.iter().filter_map(|(fold, a)| Some(a.iter().zip(theirs.get(fold)?))).collect();
    let fallback = shared.is_empty().then_some(PreparationStep::Split);
    shared
        .into_iter()
        .flatten()
        .filter(|(a, b)| a.1.digest != b.1.digest)
        .map(|((step, _), _)| *step)
        .min()
        .or(fallback)
}

impl Families {
    pub fn of(record: &SweepRecord) -> Self {
        let mut founders = Vec::<&Row>::new();
        let of_row: Vec<_> = record
            .rows
            .iter()
            .map(|row| {
                row.outcomes().next()?;
                let known =
                    founders.iter().position(|founder| first_differing_step([founder, row]).is_none());
                founders.extend(known.is_none().then_some(row));
                Some(known.unwrap_or(founders.len() - 1))
            })
            .collect();
        Self {
            of_row,
            partings: founders
                .iter()
                .skip(1)
                .filter_map(|row| first_differing_step([founders[0], row]))
                .collect(),
        }
    }

    fn name(family: usize) -> String {
        format!(
            "{}{}",
            char::from(b'A' + (family % 26) as u8),
            if family < 26 { String::new() } else { (family / 26).to_string() }
        )
    }

    /// That of a row's family, if there are several.
    pub fn letter(&self, row: usize) -> Option<String> {
        self.of_row[row].filter(|_| !self.partings.is_empty()).map(Self::name)
    }

    fn remark(&self) -> Option<String> {
        let partings = self
            .partings
            .iter()
            .zip(1..)
            .map(|(step, family)| format!("{} has a different {step} from A", Self::name(family)));
        let partings = list(Vec::from_iter(partings).iter().map(String::as_str));
        (!partings.is_empty()).then(|| {
            format!("The rows are not all on the same data: {partings}. The best row is marked within each dataset.")
        })
    }
}

fn leak(LeakCount { kind, set, other, count }: &LeakCount) -> String {
    let shared = match kind {
        LeakKind::Fitted => return format!("Leak: {other} is fitted on {set}"),
        LeakKind::Reference => return format!("Leak: {other} reads the references of {set}"),
        LeakKind::Patient => "a patient",
        LeakKind::Id => "an id",
        LeakKind::Input => "their input",
        LeakKind::Text => "their text",
        _ => "most of their text",
    };
    format!("Leak: {count} examples of {set} share {shared} with {other}")
}

/// What there is to say of one row.
fn of_row(table: &ResultsTable, index: usize) -> BTreeSet<String> {
    let (row, line, mut said) = (&table.record.rows[index], &table.rows[index], BTreeSet::new());
    said.extend(
        line.synthetic.then(|| "The notes are synthetic, so the scores say nothing about real notes".into()),
    );
    said.extend(
        row.is_partial
            .then(|| "The seeds or folds were chosen by a flag, so some of the spec's may be missing".into()),
    );
    let mut unfinished = BTreeMap::<_, Vec<_>>::new();
    for run in row.runs.iter().filter(|run| run.outcome.is_none()) {
        unfinished.entry((&run.status, &run.error)).or_default().push(run.name());
    }
    for ((status, error), runs) in unfinished {
        let cause = error.as_ref().map_or(String::new(), |error| format!(" ({error})"));
        said.insert(format!("Left out as {status}: {}{cause}", list(runs.iter().map(String::as_str))));
    }
    let outdated: Vec<_> =
        row.runs.iter().filter(|run| run.outcome.is_some() && !run.outdated_by.is_empty()).collect();
    if let Some(first) = outdated.first() {
        let names: Vec<_> = outdated.iter().map(|run| run.name()).collect();
        let which =
            if names.len() == line.finished { String::new() } else { format!(" ({})", names.join("; ")) };
        let changes = first.outdated_by.join(", ");
        said.insert(format!(
            "Made by an earlier version{which}, so `clinlab run` would train again: {changes}"
        ));
    }
    let mut splits = BTreeMap::<_, Vec<_>>::new();
    for run in row.runs.iter().filter(|_| !outdated.is_empty()) {
        splits
            .entry(run.fold)
            .or_default()
            .extend(run.outcome.as_ref().map(|it| &it.provenance.preparation.split));
    }
    if splits.values().any(|splits| splits.iter().any(|split| split != &splits[0])) {
        said.insert("The versions split the data differently, so the mean is over different examples".into());
    }
    for outcome in row.outcomes() {
        for key in &outcome.unknown_provenance {
            said.insert(format!("Unknown provenance: what `{key}` was trained on is not recorded, and may include held-out notes"));
        }
        if outcome.excluded_leaks > 0 {
            said.insert(format!(
                "Examples left out of training, because they overlap held-out examples: {}",
                outcome.excluded_leaks
            ));
        }
        // A report is handed on, and the inputs' folders may name a user.
        let inputs = outcome.source.iter().flat_map(|(_, manifest)| manifest.inputs.values());
        let folders: BTreeSet<_> =
            inputs.filter_map(|it| it.path.parent().filter(|it| it.parent().is_some())).collect();
        let warning = |text: &String| {
            let shorten =
                |text: String, folder: &&Path| text.replace(&*folder.join("").to_string_lossy(), "");
            format!("Warning: {}", folders.iter().rev().fold(text.clone(), shorten))
        };
        said.extend(outcome.leaks.iter().map(leak).chain(outcome.warnings().map(warning)));
        if outcome.source.is_none() {
            said.extend(outcome.counted_warnings.iter().map(warning));
            if outcome.warning_count > 0 {
                said.insert("Runs gave warnings, whose text a pack does not store".into());
            }
        }
    }
    let is_untested = line.finished > 0 && line.scores.iter().all(|score| score.margin.is_none());
    if table.baseline.is_some_and(|baseline| baseline != line.name) && is_untested {
        said.insert(match table.test {
            Test::Bootstrap | Test::Combined => {
                "Not tested, because there are no resamples of this row on the same examples as the baseline"
                    .into()
            }
            Test::T => {
                "Not tested, because a t-test needs runs that vary, with the same seeds, folds and examples \
                 as the baseline"
                    .into()
            }
        });
    }
    said
}

/// Each remark stands once, with the rows that it is about unless that is all of them.
pub fn remarks(table: &ResultsTable, families: &Families) -> Vec<String> {
    let mut about = BTreeMap::<_, Vec<_>>::new();
    for (index, line) in table.rows.iter().enumerate() {
        for remark in of_row(table, index) {
            about.entry(remark).or_default().push(line.name.as_str());
        }
    }
    let mut notes = Vec::from_iter(families.remark());
    let mut about = Vec::from_iter(about);
    about.sort_by_key(|(remark, _)| !remark.starts_with("The notes"));
    notes.extend(about.into_iter().map(|(remark, rows)| match rows.len() == table.rows.len() {
        true => format!("{remark}."),
        false => format!("{remark}. Rows: {}.", list(rows)),
    }));
    for metric in &table.metrics {
        let all: BTreeSet<_> = table
            .record
            .rows
            .iter()
            .filter_map(|row| table.signature(row, metric))
            .map(String::as_str)
            .collect();
        let caution = if all.len() > 1 { ", which are not comparable" } else { "" };
        notes.extend((!all.is_empty()).then(|| format!("{metric} is computed with {}{caution}.", list(all))));
    }
    notes
}
