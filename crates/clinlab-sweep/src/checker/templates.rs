//! Freezes a checked spec, with the stages that it needs.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, PoisonError},
};

use clinlab_runs::Runs;
use clinlab_spec::{Error, FOLD, Override, Problem, Resolved, Result, Selection, Stage, Sweep, Variant};

use super::Checker;
use crate::{
    CheckedSpec,
    run_spec::Tables,
    sweep_plan::{StageLink, Template},
};

const DEEPEST_STAGE: usize = 8;

pub type CheckedStage = Result<(Arc<Template>, Arc<Resolved>)>;

/// The file that a template comes from.
pub struct SpecFile {
    pub name: String,
    label: Option<String>,
    /// The specs that lead to it as a stage, and then itself.
    chain: Vec<PathBuf>,
}

impl SpecFile {
    pub fn new(path: &Path, before: &[PathBuf]) -> Self {
        let (name, run) = Runs::name_of(path);
        let label = run.and_then(|run| Some(run.parent()?.file_name()?.to_str()?.into()));
        Self { name, label, chain: [before, &[path.canonicalize().unwrap_or_else(|_| path.into())]].concat() }
    }
}

/// The changes that give a stage the values that `resolved` has for `keys`. An error is a key that has none.
pub fn inheritance<'k>(keys: &'k [String], resolved: &Resolved) -> Result<Vec<Override>, &'k str> {
    let mut overrides = Vec::new();
    for key in keys.iter().filter(|key| !resolved.unused.contains(key)) {
        let value = resolved.value(key).ok_or(key.as_str())?;
        // A table is taken whole, and not merged with the stage's own.
        if value.is_object() {
            overrides.push(Override::Unset(key.clone()));
        }
        overrides.push(Override::set(key, value.clone()));
    }
    let is_inherited = |table: &str| keys.iter().any(|key| key.split('.').next() == Some(table));
    let implied = resolved.stage_overrides.iter().filter(|(table, _)| is_inherited(table));
    overrides.extend(implied.map(|(_, change)| change.clone()));
    Ok(overrides)
}

impl Checker<'_> {
    /// Freezes a checked spec. The warnings of its stages are added to those of `checked`.
    pub(super) fn template(
        &self,
        variant: &Variant,
        CheckedSpec { resolved, profile }: &mut CheckedSpec,
        place: &SpecFile,
    ) -> Result<Template> {
        let mut stages = Vec::new();
        for stage @ Stage { key, inherit, .. } in &resolved.stages.clone() {
            let inherited = inheritance(inherit, resolved).map_err(|missing| {
                let (message, help) = (
                    format!("`{key}` inherits `{missing}`, which has no value here"),
                    "name a key that `clinlab check --show` lists",
                );
                variant.mistake(Problem::new(format!("{key}.inherit"), message, help))
            })?;
            // As flags, so that a mistake in an inherited value is shown with that value.
            let flags = inherited.iter().map(Override::to_flag).collect();
            let (template, theirs) =
                self.stage(stage, flags, place).map_err(|error| match error.diagnostics() {
                    [] => {
                        variant.mistake(Problem::new(format!("{key}.from"), error.message(), error.remedy()))
                    }
                    _ => error,
                })?;
            for (_, shared) in resolved.agreements.iter().filter(|(stage, _)| stage == key) {
                let [here, there] = [&*resolved, &theirs]
                    .map(|spec| spec.value(shared).map_or("unset".into(), ToString::to_string));
                if here != there {
                    let message =
                        format!("`{shared}` is {here} here, but {there} in the stage that makes `{key}`");
                    return Err(variant.mistake(Problem::new(shared, message, "make them the same")));
                }
            }
            resolved.warnings.extend_from_slice(&theirs.warnings);
            let has_the_fold = stage.is_bound() || inherit.iter().any(|key| key == FOLD || key == "split");
            if resolved.value(FOLD).is_some() && !has_the_fold {
                let advice = "make sure that the stage reads none of the folds' notes";
                resolved.warnings.push(format!(
                    "`{key}` does not inherit `{FOLD}`, so all folds share that stage; {advice}"
                ));
            }
            stages.push(StageLink { key: key.clone(), inherit: inherit.clone(), template });
        }
        let class = variant
            .resources
            .clone()
            .unwrap_or_else(|| if profile.uses_device { "gpu" } else { "cpu" }.into());
        let tables = if self.is_brief && !variant.has_ensemble {
            Tables::default()
        } else {
            resolved.tables().clone().into()
        };
        Ok(Template { name: place.name.clone(), tables, label: place.label.clone(), class, stages })
    }

    fn stage(&self, stage: &Stage, flags: Vec<String>, reader: &SpecFile) -> CheckedStage {
        let known = || self.stages.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (stage.from.to_path_buf(), flags);
        if let Some(checked) = known().get(&key) {
            return checked.clone();
        }
        let checked = self.new_stage(stage, key.1.clone(), SpecFile::new(&stage.from, &reader.chain));
        known().insert(key, checked.clone());
        checked
    }

    fn new_stage(&self, stage: &Stage, flags: Vec<String>, place: SpecFile) -> CheckedStage {
        let path = &*stage.from;
        if place.chain.split_last().is_some_and(|(last, before)| before.contains(last)) {
            return Err(Error::input(format!("{} needs its own output", path.display()))
                .help("break the cycle of stages"));
        }
        if place.chain.len() > DEEPEST_STAGE + 1 {
            return Err(Error::input(format!("stages are nested more than {DEEPEST_STAGE} deep"))
                .help("run the earliest stages separately"));
        }
        let (catalog, entries) = self.resolver.registry();
        let selection = Selection { flags, ..Selection::default() };
        let sweep = match stage.entry() {
            Some(entry) => Sweep::of_entry(entry, &place.chain[0], &selection, catalog, entries)?,
            None => Sweep::load(path, &selection, catalog, entries)?,
        };
        let (variant, points) = (&sweep.variants[0], sweep.variants[0].points());
        if sweep.variants.len() > 1
            || points.len() != 1
            || !variant.seeds.is_empty()
            || variant.search.is_some()
        {
            return Err(Error::input(format!(
                "{} describes several runs, but a stage must be a single run",
                path.display()
            ))
            .help("add the keys that it sweeps to `inherit` (`seed` for its seeds), or remove its [sweep]"));
        }
        let mut checked = self.resolver.check(variant.spec(&points[0]))?;
        Ok((Arc::new(self.template(variant, &mut checked, &place)?), Arc::new(checked.resolved)))
    }
}
