//! The values that a sweep's keys take: grids, paired axes, folds and exclusions.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::FOLD;
use crate::{
    Spec,
    layer::{Key, Layer, Rank, child, split_key},
};

/// One value of one swept key.
#[derive(Clone)]
pub struct Assignment {
    /// The dotted key.
    pub key: String,
    /// The key's value, as written.
    pub value: Value,
    pub(super) layer: Arc<Layer>,
}

impl Assignment {
    /// Gives `key` the value that is written at `from`.
    pub(super) fn read(spec: &Spec, from: &[String], key: &[String]) -> Option<Self> {
        let layer = spec.merged.setter(from)?.part(from, key, Rank::Point)?;
        Some(Self { key: key.join("."), value: layer.get(key)?.clone(), layer: Arc::new(layer) })
    }

    /// Gives the same key another value, which messages blame on the same place.
    pub(super) fn with(&self, value: Value) -> Self {
        let mut layer = Layer::clone(&self.layer);
        layer.replace(&split_key(&self.key), value.clone());
        Self { key: self.key.clone(), value, layer: Arc::new(layer) }
    }

    /// Whether the assignment can change which other keys apply.
    pub(super) fn reshapes(&self) -> bool {
        self.value.is_object() || self.key.rsplit('.').next() == Some("type")
    }

    /// What a flag gives the same key, if one does.
    pub(super) fn pinned(&self, spec: &Spec) -> Option<Self> {
        let key = split_key(&self.key);
        spec.merged.is_pinned(&self.key).then(|| Self::read(spec, &key, &key))?
    }

    /// Whether the assignment gives the dotted `key` the value `wanted`, or one that this lists.
    pub(super) fn gives(&self, key: &str, wanted: &Value) -> bool {
        let Some(value) = self.layer.get(&split_key(key)).filter(|_| is_within(key, &self.key)) else {
            return false;
        };
        same(value, wanted) || wanted.as_array().is_some_and(|all| all.iter().any(|one| same(value, one)))
    }
}

/// Whether the dotted `key` is `outer`, or lies in that table.
pub(super) fn is_within(key: &str, outer: &str) -> bool {
    key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn same(a: &Value, b: &Value) -> bool {
    a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64())
}

/// Rows of assignments to the same keys, of which each point takes one.
pub(super) type Axis = Vec<Vec<Assignment>>;

/// The keys below the table at `root` that hold anything but a table, or that `is_leaf` accepts.
pub(super) fn leaves(spec: &Spec, root: &[String], is_leaf: fn(&Value) -> bool) -> Vec<(Key, Value)> {
    let mut found = Vec::new();
    let mut open: Vec<_> = spec.merged.get(root).map(|table| (Key::new(), table)).into_iter().collect();
    while let Some((key, value)) = open.pop() {
        match value.as_object().filter(|_| key.is_empty() || !is_leaf(value)) {
            Some(table) => open.extend(table.iter().rev().map(|(name, value)| (child(&key, name), value))),
            None => found.extend((!key.is_empty() && !value.is_null()).then(|| (key, value.clone()))),
        }
    }
    found
}

/// The values listed for `key` in the table at `root`. There are none after a mistake.
pub(super) fn listed(spec: &mut Spec, root: &[String], key: &[String], value: &Value) -> Vec<Assignment> {
    let (place, dotted) = ([root, key].concat(), key.join("."));
    let count = value.as_array().map_or(0, Vec::len);
    if count == 0 {
        spec.report_at(
            &place,
            format!("`{dotted}` has no list of values to take"),
            "write one, as in [1, 2]",
        );
    }
    if !may_be_swept(spec, &place, key) {
        return Vec::new();
    }
    (0..count).filter_map(|index| Assignment::read(spec, &child(&place, index), key)).collect()
}

pub(super) fn may_be_swept(spec: &mut Spec, place: &[String], key: &[String]) -> bool {
    let help = match key[0].as_str() {
        "seed" => "use `sweep.seeds`",
        "extends" | "unset" | "sweep" | "variant" => "use [sweep.variants]",
        _ => return true,
    };
    spec.report_at(place, format!("`{}` cannot be swept here", key.join(".")), help);
    false
}

/// Whether each row differs from the others. If not, says so.
pub(super) fn are_distinct(
    spec: &mut Spec,
    place: &[String],
    rows: impl IntoIterator<Item = String>,
) -> bool {
    let mut seen = BTreeSet::new();
    let twice = rows.into_iter().find(|row| !seen.insert(row.clone()));
    twice.inspect(|row| spec.report_at(place, format!("{row} is listed twice"), "remove one")).is_none()
}

pub(super) fn shown(row: &[Assignment]) -> String {
    row.iter().map(|one| format!("`{} = {}`", one.key, one.value)).collect::<Vec<_>>().join(" with ")
}

/// Zips lists of one length into an axis, and applies the flags that pin it.
fn axis(spec: &mut Spec, place: &[String], columns: &[Vec<Assignment>]) -> Option<Axis> {
    let length = columns.first()?.len();
    if let Some(other) = columns.iter().find(|column| column.len() != length) {
        let (a, b) = (&columns[0].first()?.key, &other.first()?.key);
        let message =
            format!("`{a}` has {length} values, and `{b}`, which is paired with it, has {}", other.len());
        spec.report_at(place, message, "give paired keys lists of the same length");
        return None;
    }
    let mut rows: Axis =
        (0..length).map(|row| columns.iter().map(|column| column[row].clone()).collect()).collect();
    are_distinct(spec, place, rows.iter().map(|row| shown(row)));
    for (index, column) in columns.iter().enumerate() {
        let Some(pin) = column.first()?.pinned(spec) else { continue };
        if rows.iter().any(|row| same(&row[index].value, &pin.value)) {
            rows.retain(|row| same(&row[index].value, &pin.value));
        } else {
            let mut seen = BTreeSet::new();
            for row in rows.iter_mut() {
                row[index] = pin.clone();
            }
            rows.retain(|row| seen.insert(shown(row)));
        }
    }
    Some(rows)
}

/// The grid's axes, then the paired ones, then that of `folds`.
pub(super) fn read_axes(spec: &mut Spec, paired: usize, folds: Option<Vec<u64>>) -> Vec<Axis> {
    let mut axes = Vec::new();
    let grid = split_key("sweep.grid");
    for (key, value) in leaves(spec, &grid, |_| false) {
        let column = listed(spec, &grid, &key, &value);
        axes.extend(axis(spec, &[&grid[..], &key].concat(), &[column]));
    }
    for root in (0..paired).map(|index| child(&split_key("sweep.paired"), index)) {
        let keys = leaves(spec, &root, |_| false);
        let columns: Vec<_> = keys.iter().map(|(key, value)| listed(spec, &root, key, value)).collect();
        axes.extend(axis(spec, &root, &columns));
    }
    let place = split_key("sweep.folds");
    if let Some((folds, first)) = folds.zip(Assignment::read(spec, &place, &split_key(FOLD))) {
        axes.extend(axis(spec, &place, &[folds.into_iter().map(|fold| first.with(fold.into())).collect()]));
    }
    axes
}

/// One row of each axis, in every combination. The last axis changes fastest.
pub(super) fn combinations(axes: &[Axis]) -> Vec<Vec<&Assignment>> {
    axes.iter().fold(vec![Vec::new()], |points, axis| {
        points
            .iter()
            .flat_map(|point| axis.iter().map(|row| point.iter().copied().chain(row).collect()))
            .collect()
    })
}

/// One table of `sweep.exclude`.
pub(super) struct ExcludedPoint {
    pub place: Key,
    pub variants: Option<Value>,
    pub values: Vec<(String, Value)>,
}

impl ExcludedPoint {
    /// Those of the table at `root`, which is that of the variant `owner`, if any.
    pub fn read_all(spec: &mut Spec, root: &[String], owner: Option<&str>) -> Vec<Self> {
        let place = child(root, "exclude");
        let count = match spec.merged.get(&place) {
            Some(Value::Array(tables)) if tables.iter().all(Value::is_object) => tables.len(),
            Some(_) if owner.is_some() => {
                spec.report_at(
                    &place,
                    "`exclude` must be a list of tables".into(),
                    "write [{ KEY = VALUE }]",
                );
                0
            }
            _ => 0,
        };
        (0..count).map(|index| Self::read(spec, child(&place, index), owner)).collect()
    }

    fn read(spec: &Spec, place: Key, owner: Option<&str>) -> Self {
        let mut values: Vec<_> =
            leaves(spec, &place, |_| false).into_iter().map(|(key, value)| (key.join("."), value)).collect();
        let variants = values.extract_if(.., |(key, _)| key == "variant").next().map(|(_, names)| names);
        Self { place, variants: variants.or(owner.map(Value::from)), values }
    }

    pub fn covers(&self, variant: &str) -> bool {
        let names = |names: &Value| {
            names == variant || names.as_array().is_some_and(|all| all.iter().any(|name| name == variant))
        };
        self.variants.as_ref().is_none_or(names)
    }

    /// Whether each of the exclusion's keys has one of its values among `assignments`.
    pub fn matches<'a>(&self, assignments: impl Iterator<Item = &'a Assignment> + Clone) -> bool {
        self.values.iter().all(|(key, wanted)| assignments.clone().any(|one| one.gives(key, wanted)))
    }
}
