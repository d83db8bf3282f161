//! From a template to a run: its id, its stages and its folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use clinlab_runs::{Digest, Fingerprint, Plan, RunFolder, Runs, Status};
use clinlab_spec::{DEFAULT_VARIANT, Error, FOLD, Override, Resolved, Result, Stage};

use crate::{
    Point, RunSpec, SchedulerOptions, SpecResolver, checker::inheritance, earlier::EarlierRuns, label,
    sweep_plan::Template,
};

/// The digest of each input, as it was when the sweep was submitted.
pub type InputDigests = BTreeMap<PathBuf, Digest>;

/// A run whose folder is not yet chosen.
pub struct Planned {
    pub template: Arc<Template>,
    pub spec: RunSpec,
    pub plan: Plan,
    /// Each stage's key, the single values that it inherits, and its run.
    pub stages: Vec<(String, Point, Planned)>,
}

/// The inherited values that name a stage's folder: the fold, and single values other than the seed and paths.
fn point_of(inherit: &[String], resolved: &Resolved) -> Point {
    let keys = inherit.iter().map(|key| if key == "split" { FOLD } else { key });
    let values =
        keys.filter(|&key| key != "seed").filter_map(|key| Some((key.into(), resolved.value(key)?.clone())));
    let is_path = |text: &str| Path::new(text).is_absolute();
    values
        .filter(|(_, value)| !value.is_object() && !value.as_str().or(value[0].as_str()).is_some_and(is_path))
        .collect()
}

pub struct Planner<'a> {
    resolver: &'a dyn SpecResolver,
    runs: Runs,
    pub digests: Mutex<InputDigests>,
    /// Set if runs that an earlier version made may stand for the planned ones.
    earlier: Option<EarlierRuns>,
}

impl<'a> Planner<'a> {
    pub fn new(resolver: &'a dyn SpecResolver, options: &SchedulerOptions, digests: InputDigests) -> Self {
        let runs = options.runs.clone();
        let earlier =
            options.reuse_earlier.then(|| EarlierRuns::new(runs.clone(), resolver.registry().0.upgrades));
        Self { resolver, runs, digests: digests.into(), earlier }
    }

    pub fn resolve(&self, spec: &RunSpec) -> Result<Resolved> {
        Ok(self.resolver.check(spec.load(self.resolver.registry().0))?.resolved)
    }

    fn digest(&self, path: &Path) -> Result<Digest> {
        // The lock is held meanwhile, so that many runs of one large file read it once.
        let mut digests = self.digests.lock().unwrap_or_else(PoisonError::into_inner);
        if !digests.contains_key(path) {
            digests.insert(path.into(), self.runs.cache().digest(path)?);
        }
        Ok(digests[path].clone())
    }

    fn lacks_an_input(&self, resolved: &Resolved) -> bool {
        let digests = self.digests.lock().unwrap_or_else(PoisonError::into_inner);
        resolved.inputs.iter().any(|input| {
            input.made_by.is_none() && !digests.contains_key(&input.path) && !input.path.exists()
        })
    }

    pub fn plan(&self, template: &Arc<Template>, overrides: Vec<Override>) -> Result<Planned> {
        let mut spec = template.with(overrides);
        let mut resolved = self.resolve(&spec)?;
        if self.lacks_an_input(&resolved) {
            self.resolver.fetch_inputs(spec.load(self.resolver.registry().0))?;
            resolved = self.resolve(&spec)?;
        }
        let mut stages = Vec::new();
        let mut bound = spec.clone();
        for link in &template.stages {
            let inherited = inheritance(&link.inherit, &resolved).map_err(|key| {
                Error::input(format!("`{}` inherits `{key}`, which has no value", link.key))
            })?;
            let stage = self.plan(&link.template, inherited)?;
            // Its folder bears on no id, and is set when it is placed.
            bound.overrides.push(Stage::binding(
                &link.key,
                &self.runs.path_of(&link.key, "", 0, ""),
                &stage.plan.id,
            ));
            stages.push((link.key.clone(), point_of(&link.inherit, &resolved), stage));
        }
        if !stages.is_empty() {
            resolved = self.resolve(&bound)?;
        }
        let mut plan = self.fingerprint(&resolved)?;
        if let Some(earlier) = &self.earlier {
            spec.overrides.extend(earlier.substitute(&template.name, &resolved, &mut plan));
        }
        Ok(Planned { template: template.clone(), spec, plan, stages })
    }

    pub fn fingerprint(&self, resolved: &Resolved) -> Result<Plan> {
        Ok(Plan::new(resolved, Fingerprint::of_all(&resolved.inputs, |path| self.digest(path))?))
    }
}

/// Finds the folders that runs already have, whatever their points were called then.
#[derive(Default)]
pub struct RunIndex {
    /// By spec, and then by id.
    known: BTreeMap<String, BTreeMap<String, Vec<PathBuf>>>,
    /// The folders that runs of this sweep have been given.
    taken: BTreeSet<PathBuf>,
}

impl RunIndex {
    /// The folder for a run, and that of a finished twin: one with the same id, evaluated in another way.
    pub fn place(
        &mut self,
        runs: &Runs,
        planned: &Planned,
        variant: &str,
        point: &Point,
    ) -> (PathBuf, Option<PathBuf>) {
        let (Template { name, label: own_label, .. }, plan) = (&*planned.template, &planned.plan);
        let label = own_label
            .clone()
            .filter(|_| variant == DEFAULT_VARIANT && point.is_empty())
            .unwrap_or_else(|| label(variant, point));
        let mut own = runs.path_of(name, &label, plan.seed, &plan.id);
        if self.taken.contains(&own) {
            own = runs.path_of(name, &format!("{label}+{}", plan.evaluation.short()), plan.seed, &plan.id);
        }
        let by_id = self.known.entry(name.clone()).or_insert_with(|| {
            let mut by_id = BTreeMap::<_, Vec<_>>::new();
            for run in runs.of_spec(name) {
                by_id.entry(Runs::id_in(&run).unwrap_or_default().into()).or_default().push(run);
            }
            by_id
        });
        let others = by_id.get(&plan.id).filter(|_| !own.exists());
        let mut twin = None;
        for run in others.into_iter().flatten().filter(|&run| !self.taken.contains(run)) {
            match RunFolder::manifest_at(run) {
                Ok(Some(manifest))
                    if manifest.status == Status::Finished && !plan.is_evaluated_in(&manifest) =>
                {
                    twin = Some(run.clone())
                }
                // A model that draws nothing at random has one id for all seeds.
                Ok(Some(manifest)) if manifest.seed != plan.seed => {}
                Ok(_) => {
                    (own, twin) = (run.clone(), None);
                    break;
                }
                Err(_) => {}
            }
        }
        self.taken.insert(own.clone());
        (own, twin)
    }
}
