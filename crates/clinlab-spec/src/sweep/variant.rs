//! One variant of a sweep, and the spec at each of its points.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use super::{
    Assignment, Dimension, FOLD, Search, SweepConfig,
    axes::{Axis, ExcludedPoint, are_distinct, combinations, is_within, read_axes},
    space::read_space,
    table::Numbers,
    variants_key,
};
use crate::{
    Catalog, Error, Problem, Spec,
    diagnostic::Diagnostic,
    extends::Stack,
    keys::{CLAIMS, SWEEP},
    layer::{Layer, Rank, child, split_key},
    suggestion,
};

/// A named spec with its axes.
pub struct Variant<'a> {
    /// The variant's name.
    pub name: String,
    /// The seeds of each point. With none, a point runs once, with its own `seed`.
    pub seeds: Vec<u64>,
    /// Whether a flag picks among its seeds or folds.
    pub is_partial: bool,
    /// The number of folds, if `sweep.folds` counts rather than lists them.
    pub fold_count: Option<u64>,
    /// Whether the seeds of each point are combined into one more model.
    pub has_ensemble: bool,
    /// The class of resources that it asks for.
    pub resources: Option<String>,
    /// What is searched at each point, if anything.
    pub search: Option<Search>,
    /// The keys of that search.
    pub space: Vec<Dimension>,
    axes: Vec<Axis>,
    exclusions: Vec<ExcludedPoint>,
    spec_name: String,
    catalog: &'a Catalog,
    layers: Vec<Layer>,
    diagnostics: Vec<Diagnostic>,
    /// Points that differ in no `type` share the slow merging, and the checks of their other tables.
    drafts: Mutex<BTreeMap<Vec<usize>, Arc<Spec<'a>>>>,
}

/// A warning if the variant at `own` gives the swept `key` a value, which then never runs.
fn overridden_warning(spec: &Spec, own: &[String], key: &str) -> Option<Diagnostic> {
    let place =
        spec.merged.origin(&[own, &split_key(key)].concat()).filter(|_| !spec.merged.is_pinned(key))?;
    let message = format!("`{key}` is swept, so the value that this variant gives it is never used");
    let help = "give the variant its own list for that axis, or `unset` the axis there";
    Some(Diagnostic::warning(Some(place.name.clone()), message, help))
}

impl<'a> Variant<'a> {
    /// Reads the `[sweep]` table of `spec`, to which it reports the mistakes there.
    pub(super) fn read(name: &str, spec: &mut Spec<'a>, mut stack: Stack, seeds: &[u64]) -> Self {
        spec.validate(|key| key == SWEEP);
        let table = spec.checked.shift_remove(SWEEP).and_then(|table| serde_json::from_value(table).ok());
        let table: SweepConfig = table.unwrap_or_default();
        let own = child(&variants_key(), name);
        let axes = read_axes(
            spec,
            table.paired.map_or(0, |tables| tables.len()),
            table.folds.as_ref().map(Numbers::all),
        );
        let space = table.search.as_ref().map_or(Vec::new(), |search| read_space(spec, search));

        let rows = axes.iter().filter_map(|axis| axis.first()).flatten();
        let keys: Vec<_> = rows.chain(space.iter().map(|it| &it.values[0])).map(|one| &one.key).collect();
        if let Some((_, key)) = keys.iter().enumerate().find(|&(index, key)| keys[..index].contains(key)) {
            spec.report_at(
                &[SWEEP.into()],
                format!("`{key}` is swept twice"),
                "keep it on one axis, or in the search",
            );
        }
        let listed =
            table.seeds.filter(|_| !spec.merged.is_pinned("seed")).map_or(Vec::new(), |seeds| seeds.all());
        are_distinct(spec, &split_key("sweep.seeds"), listed.iter().map(|seed| format!("the seed {seed}")));
        let wants_ensemble =
            table.ensemble == Some(true) && seeds.len() != 1 && !spec.merged.is_pinned("seed");
        let obstacle = if table.search.is_some() && !space.is_empty() {
            Some((
                "a search's winner is not known beforehand, so its seeds cannot be combined here",
                "combine them afterwards with `clinlab ensemble`",
            ))
        } else {
            (listed.len().max(seeds.len()) < 2)
                .then_some(("an ensemble needs at least two seeds", "set `sweep.seeds`"))
        };
        if let Some((message, help)) = obstacle.filter(|_| wants_ensemble) {
            spec.report_at(&split_key("sweep.ensemble"), message.into(), help);
        }
        let swept = keys.into_iter().map(String::as_str).chain((!listed.is_empty()).then_some("seed"));
        stack.diagnostics.extend(swept.filter_map(|key| overridden_warning(spec, &own, key)));
        let mut exclusions = ExcludedPoint::read_all(spec, &[SWEEP.into()], None);
        exclusions.extend(ExcludedPoint::read_all(spec, &own, Some(name)));
        Self {
            name: name.into(),
            seeds: if seeds.is_empty() { listed } else { seeds.into() },
            is_partial: !seeds.is_empty() || spec.merged.is_pinned("seed") || spec.merged.is_pinned(FOLD),
            fold_count: if let Some(Numbers::Count(count)) = table.folds { Some(count) } else { None },
            has_ensemble: wants_ensemble,
            resources: table.resources,
            search: table.search.filter(|_| !space.is_empty()),
            space,
            axes,
            exclusions,
            spec_name: spec.name.clone(),
            catalog: spec.catalog,
            layers: stack.layers,
            diagnostics: stack.diagnostics,
            drafts: Mutex::default(),
        }
    }

    fn assignments(&self) -> impl Iterator<Item = &Assignment> + Clone {
        self.axes.iter().flatten().flatten()
    }

    /// Reports the exclusions that could leave nothing out of any of `all` variants.
    pub(super) fn check_exclusions(&self, spec: &mut Spec, all: &[Self]) {
        for rule in &self.exclusions {
            let covered = || all.iter().filter(|variant| rule.covers(&variant.name));
            let swept = || covered().flat_map(Self::assignments).map(|one| &one.key);
            let (message, help) = if covered().next().is_none() {
                let named = rule.variants.as_ref().and_then(|name| name.as_str()).unwrap_or_default();
                ("names no variant of this sweep".into(), suggestion(named, all.iter().map(|it| &it.name)))
            } else if let Some((key, _)) =
                rule.values.iter().find(|(key, _)| swept().all(|it| !is_within(key, it)))
            {
                (
                    format!("names `{key}`, which is not swept"),
                    suggestion(key, std::collections::BTreeSet::from_iter(swept())),
                )
            } else if !covered().any(|variant| rule.matches(variant.assignments()))
                && !rule.values.iter().any(|(key, _)| spec.merged.is_pinned(key))
            {
                ("matches no point".into(), "use values that the axes list".into())
            } else {
                continue;
            };
            spec.report_at(&rule.place, format!("this exclusion {message}"), &help);
        }
    }

    /// The number of trials of its search at each point.
    pub fn trials(&self) -> usize {
        let all = || self.space.iter().map(|it| it.values.len()).fold(1, usize::saturating_mul);
        self.search.as_ref().map_or(0, |search| search.trials.unwrap_or_else(all))
    }

    /// A mistake that only the caller can see, shown where it was written.
    pub fn mistake(&self, problem: Problem) -> Error {
        let mut spec = Spec::unchecked(self.spec_name.clone(), self.layers.clone(), Vec::new(), self.catalog);
        spec.report(problem);
        spec.verdict().expect_err("a mistake was just reported")
    }

    /// Before exclusions, so that it is known at once.
    pub(super) fn most_runs(&self) -> usize {
        let shapes = self.shaping_axes().iter().map(Vec::len).fold(1, usize::saturating_mul);
        let each = self.trials().max(shapes - 1).saturating_add(self.seeds.len().max(1));
        self.axes.iter().map(Vec::len).fold(each, usize::saturating_mul)
    }

    /// The variant's points, folds included.
    pub fn points(&self) -> Vec<Vec<&Assignment>> {
        let rules: Vec<_> = self.exclusions.iter().filter(|rule| rule.covers(&self.name)).collect();
        let mut points = combinations(&self.axes);
        points.retain(|point| !rules.iter().any(|rule| rule.matches(point.iter().copied())));
        points
    }

    fn shaping_axes(&self) -> Vec<Axis> {
        let shaping = self.space.iter().filter(|it| it.shapes_the_spec());
        shaping.map(|it| it.values.chunks(1).map(Vec::from).collect()).collect()
    }

    /// Each combination of the searched values that [shape the spec](Dimension::shapes_the_spec), with
    /// the first value of every other searched key. Without a search, there is one, and it is empty.
    pub fn shapes(&self) -> Vec<Vec<Assignment>> {
        let firsts = self.space.iter().filter(|it| !it.shapes_the_spec()).map(|it| &it.values[0]);
        let axes = self.shaping_axes();
        combinations(&axes)
            .into_iter()
            .map(|shape| shape.into_iter().chain(firsts.clone()).cloned().collect())
            .collect()
    }

    /// The spec with these of its values.
    pub fn spec(&self, point: &[&Assignment]) -> Spec<'a> {
        let plain = || point.iter().filter(|one| !one.reshapes());
        let is_open = |table: &str| plain().any(|one| one.key.split('.').next() == Some(table));
        let identity =
            point.iter().map(|one| if one.reshapes() { Arc::as_ptr(&one.layer).addr() } else { 0 });
        let mut drafts = self.drafts.lock().unwrap_or_else(PoisonError::into_inner);
        let draft = drafts
            .entry(identity.collect())
            .or_insert_with(|| {
                // A `type` comes first, so that a swept option that it lacks is reported and not dropped.
                let swept = point.iter().filter(|one| one.reshapes()).chain(plain());
                let layers = self.layers.iter().cloned().chain(swept.map(|one| Layer::clone(&one.layer)));
                let mut draft = Spec::unchecked(
                    self.spec_name.clone(),
                    layers.collect(),
                    self.diagnostics.clone(),
                    self.catalog,
                );
                for key in [SWEEP, CLAIMS] {
                    draft.merged.values.as_object_mut().map(|root| root.shift_remove(key));
                }
                draft.validate(|table| !is_open(table));
                Arc::new(draft)
            })
            .clone();
        drop(drafts);
        let mut spec = Spec::clone(&draft);
        // A flag may have pinned, unset or dropped the key.
        let applies = |one: &&&Assignment| {
            draft.merged.setter(&split_key(&one.key)).is_some_and(|it| it.rank == Rank::Point)
        };
        for one in plain().filter(applies) {
            spec.merged.cover(&one.layer);
        }
        spec.validate(is_open);
        spec
    }
}
