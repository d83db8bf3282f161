//! Checks every point of a sweep and every stage that it needs, and freezes them.

mod ensembles;
mod templates;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use clinlab_spec::{
    Assignment, ClaimConfig, Error, FOLD, Problem, Resolved, Result, Selection, Setting, Sweep, Variant,
};
use rayon::prelude::*;
pub(crate) use templates::inheritance;
use templates::{CheckedStage, SpecFile};

use crate::{
    CheckedSpec, SpecResolver, SweepPlan, label, point_of, search::SearchPlan, sweep_plan::GridPoint,
};

/// What checking has to say, beside mistakes. Each line stands once.
#[derive(Clone, Default)]
pub struct Remarks {
    /// Things that the user should know.
    pub warnings: Vec<String>,
    /// What layering overrode or dropped.
    pub notes: Vec<String>,
}

impl Remarks {
    fn add(&mut self, warnings: Vec<String>, notes: Vec<String>) {
        for (kept, lines) in [(&mut self.warnings, warnings), (&mut self.notes, notes)] {
            for line in lines {
                if !kept.contains(&line) {
                    kept.push(line);
                }
            }
        }
    }
}

/// A sweep with no mistake.
pub struct CheckedSweep {
    /// The sweep's runs.
    pub sweep_plan: SweepPlan,
    /// Whether the spec has a `[sweep]`.
    pub is_sweep: bool,
    /// What the user should be told.
    pub remarks: Remarks,
    /// Each variant's name, with every value of its first point.
    pub settings: Vec<(String, Vec<Setting>)>,
    /// Each claim, with the group of runs that it is about and any that it is over. It has none if they are not chosen.
    pub claims: Vec<(ClaimConfig, Option<Vec<String>>)>,
}

impl CheckedSweep {
    /// Finds every mistake of every point, quickly. The plan can be counted, and not run.
    pub fn check(path: &Path, selection: &Selection, resolver: &dyn SpecResolver) -> Result<Self> {
        Checker { resolver, is_brief: true, stages: Mutex::default() }.check_all(path, selection)
    }

    /// Finds every mistake, and resolves each point, so that the plan can be run.
    pub fn freeze(path: &Path, selection: &Selection, resolver: &dyn SpecResolver) -> Result<Self> {
        Checker { resolver, is_brief: false, stages: Mutex::default() }.check_all(path, selection)
    }
}

struct Checker<'a> {
    resolver: &'a dyn SpecResolver,
    is_brief: bool,
    /// By spec and inherited values, each with its warnings.
    stages: Mutex<BTreeMap<(PathBuf, Vec<String>), CheckedStage>>,
}

impl Checker<'_> {
    fn check_all(&self, path: &Path, selection: &Selection) -> Result<CheckedSweep> {
        let (catalog, entries) = self.resolver.registry();
        let (sweep, place) = (Sweep::load(path, selection, catalog, entries)?, SpecFile::new(path, &[]));
        let (mut grid_points, mut remarks, mut settings, mut mistakes) =
            (Vec::new(), Remarks::default(), Vec::new(), Vec::new());
        for variant in &sweep.variants {
            let (points, first) = (variant.points(), grid_points.len());
            remarks.add(self.unreported_claims(&sweep, variant, points.first()), Vec::new());
            let check =
                |(index, point): (usize, &Vec<_>)| self.grid_point(variant, point, &place, index == 0);
            let checked: Vec<_> = points.par_iter().enumerate().map(check).collect();
            for (point, checked) in points.iter().zip(checked) {
                match checked {
                    Ok((grid_point, Remarks { warnings, notes }, values)) => {
                        remarks.add(warnings, notes);
                        settings.extend((!values.is_empty()).then(|| (variant.name.clone(), values)));
                        grid_points.push(grid_point);
                    }
                    Err(error) if !sweep.is_declared => return Err(error),
                    Err(error) => mistakes.push((crate::title(&variant.name, &point_of(point)), error)),
                }
            }
            if variant.has_ensemble {
                let name = ensembles::name_of_ensemble(&variant.name);
                if sweep.variants.iter().any(|other| other.name == name) {
                    let message = format!("`{name}` is the name of both a variant and an ensemble");
                    return Err(variant.mistake(Problem::new(
                        "sweep.ensemble",
                        message,
                        "rename the variant",
                    )));
                }
                let ensembles =
                    grid_points[first..].iter().map(|members| self.ensemble(variant, members, path));
                grid_points.extend(ensembles.collect::<Result<Vec<_>>>()?);
            }
        }
        if !mistakes.is_empty() {
            return Err(sum_up(path, &mistakes));
        }
        if grid_points.is_empty() {
            return Err(Error::input(format!("{} excludes every point", path.display()))
                .help("narrow `sweep.exclude`"));
        }
        let sweep_plan = SweepPlan { name: place.name, grid_points };
        let claims = sweep.claims.iter().map(|claim| (claim.clone(), groups_of(claim, &sweep))).collect();
        Ok(CheckedSweep { sweep_plan, is_sweep: sweep.is_declared, remarks, settings, claims })
    }

    /// A warning for each claim about a metric that `variant` does not report.
    fn unreported_claims(
        &self,
        sweep: &Sweep,
        variant: &Variant,
        point: Option<&Vec<&Assignment>>,
    ) -> Vec<String> {
        let claims: Vec<_> = sweep.claims.iter().filter(|claim| claim.variant == variant.name).collect();
        let checked = point
            .filter(|_| !claims.is_empty())
            .and_then(|point| self.resolver.check(variant.spec(point)).ok());
        let Some(CheckedSpec { resolved, profile }) = checked else { return Vec::new() };
        let is_reported = |(set, metric): (&str, &str)| {
            (["valid", "test"].contains(&set) || resolved.value(&format!("eval.sets.{set}")).is_some())
                && profile.metrics.iter().any(|reported| metric.split('/').next() == Some(&reported.metric))
        };
        let unreported =
            claims.into_iter().filter(|claim| !claim.metric.split_once('.').is_some_and(is_reported));
        unreported
            .map(|claim| {
                format!("a claim is about `{}`, which `{}` does not report", claim.metric, variant.name)
            })
            .collect()
    }

    /// Only the first point of a variant gives its settings.
    fn grid_point(
        &self,
        variant: &Variant,
        point: &[&Assignment],
        place: &SpecFile,
        is_first: bool,
    ) -> Result<(GridPoint, Remarks, Vec<Setting>)> {
        let is_brief = self.is_brief && !is_first && variant.search.is_none() && !variant.has_ensemble;
        let (mut templates, mut search, mut remarks, mut settings) =
            (Vec::new(), None, Remarks::default(), Vec::new());
        for shape in variant.shapes() {
            let whole: Vec<_> = point.iter().copied().chain(&shape).collect();
            let spec = variant.spec(&whole);
            let mut checked = self.resolver.check(if is_brief { spec.brief() } else { spec })?;
            if variant.search.is_some() {
                self.try_each_value(variant, &whole)?;
                let search_plan =
                    SearchPlan::new(variant, &checked).map_err(|problem| variant.mistake(problem))?;
                search.get_or_insert(search_plan);
            }
            templates.push(Arc::new(self.template(variant, &mut checked, place)?));
            let mut resolved = checked.resolved;
            resolved.warnings.extend(fold_warning(variant, &resolved));
            if is_first {
                let unused = unused_axes(variant, point, &resolved)?;
                resolved.warnings.extend(unused);
            }
            remarks.add(resolved.warnings, resolved.notes);
            if is_first && settings.is_empty() {
                settings = resolved.settings;
            }
        }
        let grid_point = GridPoint {
            variant: variant.name.clone(),
            point: point_of(point),
            seeds: variant.seeds.clone(),
            is_partial: variant.is_partial,
            templates,
            search,
        };
        Ok((grid_point, remarks, settings))
    }

    /// Checks each listed number and each end of a range, with the other keys as in `first`.
    fn try_each_value(&self, variant: &Variant, first: &[&Assignment]) -> Result<()> {
        let others = variant.space.iter().filter(|it| !it.shapes_the_spec()).flat_map(|it| &it.values[1..]);
        others.into_iter().try_for_each(|other| {
            let point: Vec<_> =
                first.iter().map(|&one| if one.key == other.key { other } else { one }).collect();
            self.resolver.check(variant.spec(&point).brief()).map(drop)
        })
    }
}

fn groups_of(claim: &ClaimConfig, sweep: &Sweep) -> Option<Vec<String>> {
    let group = |name: &String| {
        let points = sweep.variants.iter().find(|variant| variant.name == *name)?.points();
        let mut point = point_of(points.iter().find(|point| claim.fits(point))?);
        point.shift_remove(FOLD);
        Some(label(name, &point))
    };
    [&claim.variant].into_iter().chain(&claim.over).map(group).collect()
}

/// A warning for each swept key that changes nothing. Such folds would pass for a cross-validation.
fn unused_axes(variant: &Variant, point: &[&Assignment], resolved: &Resolved) -> Result<Vec<String>> {
    let unused = point.iter().filter(|one| resolved.value(&one.key).is_none());
    let warning = |Assignment { key, .. }: &Assignment| match key.as_str() {
        FOLD => Err(variant.mistake(Problem::new(
            "sweep.folds",
            "this data comes with its own splits, so it has no folds",
            "give all the examples as one unsplit dataset, and set `split.type = \"folds\"`",
        ))),
        _ => Ok(format!(
            "the variant `{}` does not use `{key}`, so its points that differ only in that key share one run",
            variant.name
        )),
    };
    unused.copied().map(warning).collect()
}

fn fold_warning(variant: &Variant, resolved: &Resolved) -> Option<String> {
    let (swept, all) = (variant.fold_count?, resolved.value("split.folds")?.as_u64()?);
    let advice = format!("set `split.folds = {swept}` to test every example");
    (swept < all).then(|| format!("`sweep.folds` runs only {swept} of the split's {all} folds; {advice}"))
}

/// Each distinct mistake once, with the first point that has it.
fn sum_up(path: &Path, mistakes: &[(String, Error)]) -> Error {
    let mut distinct: BTreeMap<String, (usize, &str, usize)> = BTreeMap::new();
    for (label, error) in mistakes {
        let whole = [error.to_string()];
        for excerpt in if error.diagnostics().is_empty() { &whole } else { error.diagnostics() } {
            let order = distinct.len();
            distinct.entry(excerpt.clone()).or_insert((order, label, 0)).2 += 1;
        }
    }
    let mut distinct = Vec::from_iter(distinct);
    distinct.sort_by_key(|(_, (order, ..))| *order);
    let excerpts = distinct.iter().map(|(excerpt, (_, label, count))| match count {
        1 => format!("{excerpt}\n  = note: at {label}"),
        _ => format!("{excerpt}\n  = note: at {count} points, first {label}"),
    });
    Error::mistakes(&path.display().to_string(), distinct.len(), excerpts)
}
