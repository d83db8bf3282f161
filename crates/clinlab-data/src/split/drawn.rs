//! Splits that are drawn at random.

use std::collections::BTreeMap;

use clinlab_runs::Report;
use clinlab_spec::{Component, Error, Problem, Result};
use clinlab_table::BadRows;
use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    PARTS, Part, SplitAssignment, SplitInput, Splitter, shuffle_key,
    stratify::{Group, allocate, strata},
};
use crate::{
    Example, ExampleSchema, TargetKind,
    audit::{Clusters, NearDuplicates},
    ids::plain,
};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum GroupBy {
    /// A patient's examples stay together, and so do examples with the same keywords and triples. Among examples with
    /// no patient id, identical or near-duplicate texts stay together.
    #[default]
    Patient,
    /// The groups of `patient` stay together, and so do identical or near-duplicate texts of different patients.
    Text,
    /// Each example is assigned to a split independently.
    Row,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Balance {
    /// No split is balanced, so every split has the real prevalence.
    #[default]
    None,
    /// Only the training split is balanced.
    Train,
    /// All three splits are balanced, which inflates precision.
    All,
}

#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Draw {
    /// Which examples are kept together in the same split.
    group_by: GroupBy,
    /// Whether to stratify the splits by label, or by decile of the target in regression.
    #[default(true)]
    stratify: bool,
    /// Which splits to balance, by undersampling every class to the size of the smallest class.
    balance: Balance,
    /// The random seed for the split. It is separate from the run's `seed`, so runs with different seeds share the same
    /// split.
    seed: u64,
}

impl Draw {
    pub fn balances_validation(&self) -> bool {
        self.balance == Balance::All
    }

    /// The first example of each one's group.
    fn group_leaders(
        &self,
        SplitInput { examples, schema, cache, observer }: &SplitInput,
    ) -> Result<Vec<usize>> {
        let (mut clusters, mut first_of, mut first_with) =
            (Clusters::new(examples.len()), HashMap::default(), HashMap::default());
        for (index, example) in examples.iter().enumerate().filter(|_| self.group_by != GroupBy::Row) {
            if let Some(input) = example.facts.key() {
                clusters.join(index, *first_with.entry(input).or_insert(index));
            }
            if let Some(patient) = &example.patient {
                clusters.join(index, *first_of.entry(patient).or_insert(index));
            }
        }
        // A generator's text is its target, which may recur as a label does.
        let goes_by_text = |example: &Example| match self.group_by {
            GroupBy::Patient => example.patient.is_none() && !schema.has_graph(),
            GroupBy::Text => true,
            GroupBy::Row => false,
        };
        if examples.iter().any(goes_by_text) {
            let texts: Vec<_> = examples.iter().map(|example| example.text.as_str()).collect();
            let near = NearDuplicates::of(&texts, cache, *observer)?.near;
            let grouped: HashSet<_> = examples
                .iter()
                .zip(&near)
                .filter(|(example, _)| goes_by_text(example))
                .map(|(_, like)| like)
                .collect();
            for (index, like) in near.iter().enumerate().filter(|(_, like)| grouped.contains(like)) {
                clusters.join(index, *like);
            }
        }
        Ok(clusters.firsts())
    }

    /// Warns of what a wholly random split passes over. Neither applies where the data's publisher chose the test split.
    fn warn(&self, SplitInput { examples, observer, .. }: &SplitInput) {
        BadRows::from_iter(examples.iter().filter(|one| one.metadata.split.is_some()).map(|one| &one.place))
            .warn("the `split` column is not used, since `split.type` asks for a random split,", *observer);
        if self.group_by == GroupBy::Patient && examples.iter().all(|example| example.patient.is_none()) {
            observer.report(Report::Warning(
                "no patients are named, so one patient's notes may be in two splits; name a table's patient \
                 column as `data.columns.patient`, or divide the notes by patient into `data.train`, `data.valid` \
                 and `data.test`. If no patient has two examples, set `split.group_by = \"text\"`",
            ));
        }
    }

    /// `choose` gives the part of each group. One of `parts` that it leaves empty gets a training group.
    fn divide(
        &self,
        pool: &SplitInput,
        parts: &[Part],
        choose: impl Fn(&[&Group]) -> Vec<Part>,
    ) -> Result<Vec<SplitAssignment>> {
        let SplitInput { examples, schema, .. } = *pool;
        let strata = strata(examples, schema);

        let leaders = self.group_leaders(pool)?;
        let mut members = Vec::from_iter(0..examples.len());
        members.sort_by_key(|&index| leaders[index]);
        let mut members: Vec<_> = members.chunk_by(|&a, &b| leaders[a] == leaders[b]).collect();
        members.sort_by_cached_key(|group| {
            group
                .iter()
                .map(|&index| shuffle_key(self.seed, plain(&examples[index].id)))
                .min()
                .map(|least| shuffle_key(least, ""))
        });
        let group = |members: &&[usize]| {
            let mut counts = BTreeMap::new();
            for &stratum in members.iter().flat_map(|&index| &strata[index]).filter(|_| self.stratify) {
                *counts.entry(stratum).or_default() += 1;
            }
            Group { size: members.len(), labels: counts.into_iter().collect() }
        };
        let groups: Vec<_> = members.iter().map(group).collect();
        let mut chosen = choose(&Vec::from_iter(&groups));
        fill_empty_parts(&mut chosen, &groups, parts);
        let mut assignments = vec![Ok(Part::Train); examples.len()];
        for (members, &part) in members.iter().zip(&chosen) {
            for &index in members.iter() {
                assignments[index] = Ok(part);
            }
        }
        if parts.iter().any(|part| !chosen.contains(part))
            && let Some(group) = members.iter().max_by_key(|group| group.len())
            && group.len() > 1
            && examples[group[0]].patient.is_none()
        {
            let cause = format!(
                "the {} examples form only {} groups of equal or similar inputs, which cannot fill every split; the \
                 largest has {} and begins here",
                examples.len(),
                members.len(),
                group.len()
            );
            let help = "give more distinct examples, or name the patients' column if they share a template";
            return Err(examples[group[0]].place.error(cause, help));
        }
        if !chosen.contains(&Part::Valid) || !chosen.contains(&Part::Train) {
            let patients: HashSet<_> = examples.iter().flat_map(|example| &example.patient).collect();
            let (count, patients) = (examples.len(), patients.len());
            return Err(match patients {
                0 => Error::input(format!("{count} examples are too few to fill every split")).help("give more data"),
                _ => Error::input(format!(
                    "too few patients to fill every split: the {count} examples come from only {patients}, \
                     and each patient stays within one split"
                ))
                .help("give the notes of more patients; if the column holds no patients' ids, set `data.columns.patient = false`"),
            });
        }
        let balanced = [(Balance::Train, &PARTS[..1]), (Balance::All, &PARTS[..])];
        for &part in
            balanced.iter().filter(|(balance, _)| *balance == self.balance).flat_map(|(_, parts)| *parts)
        {
            self.undersample(pool, part, &mut assignments);
        }
        Ok(assignments)
    }

    fn undersample(
        &self,
        SplitInput { examples, schema, .. }: &SplitInput,
        part: Part,
        assignments: &mut [SplitAssignment],
    ) {
        let mut classes: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, example) in examples.iter().enumerate() {
            let is_untested = part == Part::Test && example.metadata.excluded_from_test.is_some();
            if assignments[index] == Ok(part) && example.metadata.excluded.is_none() && !is_untested {
                classes.entry(example.classes(*schema).next()).or_default().push(index);
            }
        }
        let smallest = classes.values().map(Vec::len).min().unwrap_or(0);
        for mut class in classes.into_values() {
            class.sort_by_cached_key(|&index| shuffle_key(self.seed, plain(&examples[index].id)));
            for &index in class[smallest..].iter() {
                assignments[index] = Err(super::NOT_DRAWN);
            }
        }
    }

    pub fn validate(&self, schema: ExampleSchema) -> Option<Problem> {
        let message = match schema.target {
            _ if self.balance == Balance::None => return None,
            TargetKind::Labels => "a multilabel task has no classes to balance",
            TargetKind::Spans => "a task of spans has no classes to balance",
            TargetKind::Number => "a numeric target has no classes to balance",
            TargetKind::Output => "a text target has no classes to balance",
            _ => return None,
        };
        Some(Problem::new("balance", message, "remove `balance`"))
    }
}

/// Moves the smallest training group to each of `parts` that has none, as can happen with few or large groups.
fn fill_empty_parts(chosen: &mut [Part], groups: &[Group], parts: &[Part]) {
    for &part in parts {
        let training: Vec<_> = (0..chosen.len()).filter(|&group| chosen[group] == Part::Train).collect();
        if !chosen.contains(&part)
            && training.len() > 1
            && let Some(smallest) = training.into_iter().min_by_key(|&group| groups[group].size)
        {
            chosen[smallest] = part;
        }
    }
}

/// Random splits of given sizes, grouped by patient and stratified.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Ratio {
    /// The fraction of the examples that goes to the validation split.
    #[default(0.1)]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    valid_share: f64,
    /// The fraction of the examples that goes to the test split.
    #[default(0.1)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    test_share: f64,
    #[serde(flatten)]
    draw: Draw,
}

impl Ratio {
    /// The options that draw no test split.
    pub fn new(valid_share: f64, draw: Draw) -> Self {
        Self { valid_share, test_share: 0.0, draw }
    }

    /// Whether the options say anything about the test split.
    pub fn sets_test_share(&self) -> bool {
        self.test_share != Self::default().test_share
    }

    /// Divides the training examples of a published split into training and validation ones.
    pub fn draw_validation(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>> {
        Self::new(self.valid_share, self.draw.clone()).draw_splits(pool)
    }

    fn draw_splits(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>> {
        let shares = [1.0 - self.valid_share - self.test_share, self.valid_share, self.test_share];
        let spare_rare = pool.schema.takes_spans();
        let parts = if self.test_share > 0.0 { &PARTS[..] } else { &PARTS[..2] };
        self.draw.divide(pool, parts, |groups| {
            allocate(groups, &shares, spare_rare).iter().map(|&part| PARTS[part]).collect()
        })
    }
}

impl Component for Ratio {
    const NAME: &'static str = "ratio";
    const VERSION: u32 = 2;
    const SOURCE: &'static str = "Sechidis et al. 2011, On the stratification of multi-label data";

    fn problems(&self) -> Vec<Problem> {
        let problem =
            Problem::new("test_share", "the shares leave nothing to train on", "make their sum less than 1");
        Vec::from_iter((self.valid_share + self.test_share >= 1.0).then_some(problem))
    }
}

impl Splitter for Ratio {
    fn balances_validation(&self) -> bool {
        self.draw.balances_validation()
    }

    fn divide(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>> {
        self.draw.warn(pool);
        self.draw_splits(pool)
    }

    fn validate(&self, schema: ExampleSchema) -> Option<Problem> {
        self.draw.validate(schema)
    }
}

/// Cross-validation, grouped by patient and stratified. Each example is in the test split of exactly one fold.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Folds {
    /// The number of folds.
    #[default(5)]
    #[schemars(range(min = 2, max = 100))]
    folds: usize,
    /// The fold to use as the test split, counted from 0.
    fold: usize,
    /// The fraction of all examples that goes to the validation split. These examples are sampled from the folds other
    /// than the test fold.
    #[default(0.1)]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    valid_share: f64,
    #[serde(flatten)]
    draw: Draw,
}

impl Folds {
    fn valid_share_of_other_folds(&self) -> f64 {
        self.valid_share / (1.0 - 1.0 / self.folds as f64)
    }
}

impl Component for Folds {
    const NAME: &'static str = "folds";
    const VERSION: u32 = 2;
    const SOURCE: &'static str = Ratio::SOURCE;

    fn problems(&self) -> Vec<Problem> {
        let (message, help) =
            (format!("there is no fold {}", self.fold), format!("write 0 to {}", self.folds - 1));
        let mut problems =
            Vec::from_iter((self.fold >= self.folds).then(|| Problem::new("fold", message, help)));
        if self.valid_share_of_other_folds() >= 1.0 {
            let message = "this share and the test fold leave nothing to train on";
            problems.push(Problem::new("valid_share", message, "lower it, or raise `folds`"));
        }
        problems
    }
}

impl Splitter for Folds {
    fn balances_validation(&self) -> bool {
        self.draw.balances_validation()
    }

    fn divide(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>> {
        self.draw.warn(pool);
        let spare_rare = pool.schema.takes_spans();
        self.draw.divide(pool, &PARTS[..2], |groups| {
            let folds = allocate(groups, &vec![1.0 / self.folds as f64; self.folds], spare_rare);
            let (indices, rest): (Vec<_>, Vec<&Group>) =
                groups.iter().enumerate().filter(|&(index, _)| folds[index] != self.fold).unzip();
            let valid_share = self.valid_share_of_other_folds();
            let inner = allocate(&rest, &[1.0 - valid_share, valid_share], spare_rare);
            let mut parts = vec![Part::Test; groups.len()];
            indices.into_iter().zip(inner).for_each(|(index, part): (usize, _)| parts[index] = PARTS[part]);
            parts
        })
    }

    fn validate(&self, schema: ExampleSchema) -> Option<Problem> {
        self.draw.validate(schema)
    }
}
