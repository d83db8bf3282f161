//! Splits that the data or a paper has fixed.

use clinlab_spec::{Component, Error, InputPaths, Result};
use clinlab_table::{BadRows, Column, Place, Table, TableOptions, read_list};
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{PARTS, Part, SplitAssignment, SplitInput, Splitter};
use crate::ids::plain;

const UNNAMED: (&str, &str) = (
    "the split is not train, valid or test",
    "write one of those names (or training, validation, val, dev), or remove the row; if the column does \
     not hold splits, set `data.columns.split = false`",
);

/// The split that a cell names, in any of its usual spellings.
pub fn part_named(name: Option<&str>) -> Option<Part> {
    match name?.to_lowercase().trim_end_matches("set").trim_end_matches([' ', '_', '-']) {
        "train" | "training" => Some(Part::Train),
        "valid" | "validation" | "validate" | "val" | "dev" | "development" => Some(Part::Valid),
        "test" | "testing" => Some(Part::Test),
        _ => None,
    }
}

/// Ids with their splits.
#[derive(Default)]
struct Listing {
    entries: Vec<(Part, Place)>,
    by_id: HashMap<String, usize>,
    clashes: BadRows,
}

impl Listing {
    fn add(&mut self, id: &str, part: Part, place: Place) {
        match self.by_id.get(plain(id)).map(|&entry| &self.entries[entry]) {
            Some((other, first)) if *other != part => self.clashes.add(&place, Some(first)),
            Some(_) => {}
            None => {
                self.by_id.insert(plain(id).into(), self.entries.len());
                self.entries.push((part, place));
            }
        }
    }

    fn divide(self, SplitInput { examples, observer, .. }: &SplitInput) -> Result<Vec<SplitAssignment>> {
        self.clashes.refuse("an id is listed for two splits", "keep it in one")?;
        let (mut is_used, mut assignments) = (vec![false; self.entries.len()], Vec::new());
        for example in *examples {
            let entry = self.by_id.get(plain(&example.id)).copied();
            entry.inspect(|&entry| is_used[entry] = example.metadata.excluded.is_none());
            assignments.push(entry.map(|entry| self.entries[entry].0).ok_or("in no list of the split"));
        }
        let unused = self.entries.iter().zip(is_used).filter(|(_, is_used)| !is_used);
        BadRows::from_iter(unused.map(|((_, place), _)| place))
            .warn("the split lists an id that no example has", *observer);
        Ok(assignments)
    }
}

/// Splits by a column that says train, valid or test for each example.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct ByColumn {
    /// A table with the columns `split` and `id` (or `_id`, or `hadm_id`). If unset, the split column is read from the
    /// data's own file.
    path: Option<InputPaths>,
}

impl Component for ByColumn {
    const NAME: &'static str = "column";
}

fn read_table(paths: &InputPaths) -> Result<Listing> {
    const COLUMNS: [Column; 2] = [Column::required(&["split"]), Column::required(&["id", "_id", "hadm_id"])];
    let (mut listing, mut unnamed) = (Listing::default(), BadRows::default());
    Table::open_all(paths, &TableOptions::default())?.read(COLUMNS, |place, [split, id]| {
        match part_named(split.value("split", &place)?) {
            Some(part) => listing.add(id.value("id", &place)?.unwrap_or_default(), part, place.clone()),
            None => unnamed.add(&place, None),
        }
        Ok(())
    })?;
    unnamed.refuse(UNNAMED.0, UNNAMED.1).map(|()| listing)
}

impl Splitter for ByColumn {
    fn divide(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>> {
        if let Some(path) = &self.path {
            return read_table(path)?.divide(pool);
        }
        if pool.examples.iter().all(|example| example.metadata.split.is_none()) {
            return Err(Error::input("the data has no `split` column").help(
                "give its name as `data.columns.split`, or a table of ids and splits as `split.path`",
            ));
        }
        let parts: Vec<_> =
            pool.examples.iter().map(|example| part_named(example.metadata.split.as_deref())).collect();
        let unnamed = pool.examples.iter().zip(&parts).filter(|(_, part)| part.is_none());
        BadRows::from_iter(unnamed.map(|(example, _)| &example.place)).refuse(UNNAMED.0, UNNAMED.1)?;
        Ok(parts.into_iter().flatten().map(Ok).collect())
    }
}

/// Splits by a file of ids for each split, like CAML's lists. Each file has one id on each line. Examples that are in
/// no list are left out.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Lists {
    /// The file that lists the ids of the training split.
    train: InputPaths,
    /// The file that lists the ids of the validation split.
    valid: InputPaths,
    /// The file that lists the ids of the test split.
    #[schemars(extend("x-evaluation-only" = true))]
    test: Option<InputPaths>,
}

impl Component for Lists {
    const NAME: &'static str = "lists";
}

impl Splitter for Lists {
    fn divide(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>> {
        let mut listing = Listing::default();
        for (paths, part) in [&self.train, &self.valid].into_iter().chain(&self.test).zip(PARTS) {
            for path in paths.iter() {
                read_list(path, &["id", "hadm_id"], |place, id| listing.add(id, part, place))?;
            }
        }
        listing.divide(pool)
    }
}

/// Splits the examples in their own order: training, then validation, then test. MIMIC-II is split in this way.
#[derive(Deserialize, JsonSchema)]
pub(super) struct OrderedSplit {
    /// The fraction of the examples that goes to the validation split.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 0.5))]
    valid_share: f64,
    /// The fraction of the examples that goes to the test split.
    #[schemars(range(min = 0, max = 0.5))]
    test_share: f64,
}

impl Component for OrderedSplit {
    const NAME: &'static str = "order";
}

impl Splitter for OrderedSplit {
    fn divide(&self, SplitInput { examples, .. }: &SplitInput) -> Result<Vec<SplitAssignment>> {
        let [valid, test] =
            [self.valid_share, self.test_share].map(|share| (share * examples.len() as f64).round() as usize);
        let sizes = [examples.len().saturating_sub(valid + test), valid, test];
        Ok(PARTS.into_iter().zip(sizes).flat_map(|(part, size)| vec![Ok(part); size]).collect())
    }
}
