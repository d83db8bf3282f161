//! Finds the runs that an earlier version made of the same spec and inputs, whose ids are not today's.

use std::{
    collections::BTreeMap,
    fs,
    sync::{Arc, Mutex, PoisonError},
};

use clinlab_runs::{Manifest, Plan, RunFolder, Runs, Status};
use clinlab_spec::{Override, Resolved, StoredSpec, Upgrade, Upgrades};
use rayon::prelude::*;

struct StoredRun {
    manifest: Manifest,
    spec: StoredSpec,
}

/// The runs in a runs folder, read once for each spec's name.
pub struct EarlierRuns {
    runs: Runs,
    upgrades: Upgrades,
    by_spec: Mutex<BTreeMap<String, Arc<Vec<StoredRun>>>>,
}

/// Whether another build has worked on any run that is filed under the spec's `name`.
pub fn has_runs_of_another_build(runs: &Runs, name: &str) -> bool {
    let is_foreign = |manifest: Manifest| !manifest.is_by_this_build();
    runs.of_spec(name)
        .par_iter()
        .any(|run| RunFolder::manifest_at(run).ok().flatten().is_some_and(is_foreign))
}

/// Why the run of `manifest` has another id than `resolved` has today.
fn reasons(manifest: &Manifest, resolved: &Resolved, upgrades: &[Upgrade]) -> Vec<String> {
    let mut reasons = Vec::new();
    for (name, &version) in &resolved.components {
        // What had no version of its own was at its first.
        let stored = manifest.components.get(name).copied().unwrap_or(1);
        if stored != version {
            reasons.push(format!("{name} is at version {version} and was at {stored}"));
        }
    }
    reasons.extend(upgrades.iter().map(Upgrade::describe));
    if reasons.is_empty() {
        let cause =
            if resolved.plugins.is_empty() { "options were added" } else { "the plug-in was rebuilt" };
        reasons.push(cause.into());
    }
    reasons
}

impl EarlierRuns {
    pub fn new(runs: Runs, upgrades: Upgrades) -> Self {
        Self { runs, upgrades, by_spec: Mutex::default() }
    }

    fn of_spec(&self, name: &str) -> Arc<Vec<StoredRun>> {
        let read = || {
            let stored = self.runs.of_spec(name).into_iter().filter_map(|dir| {
                let manifest = RunFolder::manifest_at(&dir).ok()??;
                let spec = StoredSpec::parse(&fs::read_to_string(dir.join("spec.toml")).ok()?, self.upgrades);
                Some(StoredRun { manifest, spec })
            });
            Arc::new(stored.collect())
        };
        self.by_spec
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(name.into())
            .or_insert_with(read)
            .clone()
    }

    /// If an earlier version made the run of `plan`, points `plan` to that run, and returns the changes that restore the
    /// values that it had. A finished run comes before an unfinished one, and then a later before an earlier one.
    pub fn substitute(&self, name: &str, resolved: &Resolved, plan: &mut Plan) -> Vec<Override> {
        let all = self.of_spec(name);
        let has_our_inputs = |manifest: &Manifest| {
            let [ours, theirs] = [&plan.inputs, &manifest.inputs]
                .map(|inputs| inputs.iter().map(|(name, it)| (name, &it.digest)));
            manifest.seed == plan.seed && ours.eq(theirs)
        };
        let candidates = all
            .iter()
            .filter(|run| has_our_inputs(&run.manifest))
            .filter_map(|run| Some((&run.manifest, run.spec.upgrades_to(resolved)?)));
        let is_current = |manifest: &Manifest| {
            manifest.id == plan.id && (manifest.status != Status::Finished || plan.is_evaluated_in(manifest))
        };
        let best = candidates.max_by_key(|(manifest, _)| {
            let started = manifest.attempts.last().map(|attempt| attempt.started);
            (manifest.status == Status::Finished, !is_current(manifest), started)
        });
        let Some((manifest, upgrades)) = best.filter(|(manifest, _)| !is_current(manifest)) else {
            return Vec::new();
        };
        plan.stand_for(manifest, reasons(manifest, resolved, &upgrades));
        let mut overrides: Vec<_> = upgrades.iter().map(Upgrade::to_override).collect();
        // The first release drew such a split by rows, and a checkpoint must resume on the split that it began with.
        let names_no_patients =
            manifest.data_warnings.iter().any(|it| it.starts_with("no patients are named"));
        let is_generation = manifest.components.contains_key("task/generation");
        if names_no_patients && !is_generation && !manifest.components.contains_key("engine/data") {
            overrides.push(Override::set("split.group_by", "row"));
        }
        overrides
    }
}
