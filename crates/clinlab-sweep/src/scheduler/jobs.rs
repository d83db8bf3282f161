//! The distinct runs of a sweep, each after those that it needs.

use std::collections::BTreeMap;

use clinlab_runs::RunRequest;
use clinlab_spec::{DEFAULT_VARIANT, Result, Stage};

use super::{
    job::{Goal, Job},
    store::RunStore,
};
use crate::{
    Point, SchedulerOptions,
    planner::{Planned, Planner, RunIndex},
    title,
};

pub struct Jobs<'a> {
    pub planner: Planner<'a>,
    pub options: SchedulerOptions,
    pub store: &'a dyn RunStore,
    pub all: Vec<Job>,
    /// The jobs that are stages, each with the values that it inherits.
    pub stages: Vec<(usize, Point)>,
    run_index: RunIndex,
    /// By spec and id.
    known: BTreeMap<(String, String), Vec<usize>>,
}

impl<'a> Jobs<'a> {
    pub fn new(planner: Planner<'a>, options: SchedulerOptions, store: &'a dyn RunStore) -> Self {
        Self {
            planner,
            options,
            store,
            all: Vec::new(),
            stages: Vec::new(),
            run_index: RunIndex::default(),
            known: BTreeMap::new(),
        }
    }

    /// The job for `planned`, which is added, with its stages, if it is new. Nothing is wanted of it yet.
    pub fn add(&mut self, planned: Planned, variant: &str, point: &Point) -> Result<usize> {
        let force = self.options.force.clone();
        self.add_forced(planned, variant, point, force)
    }

    /// Wants the job taken to its end, as more than a trial.
    pub fn require(&mut self, index: usize) {
        (self.all[index].goal, self.all[index].is_only_a_trial) = (Goal::End, false);
    }

    fn add_stage(&mut self, planned: Planned, point: Point) -> Result<usize> {
        let index = self.add_forced(planned, DEFAULT_VARIANT, &point, None)?;
        self.require(index);
        self.all[index].is_awaited = true;
        if self.stages.iter().all(|(known, _)| *known != index) {
            self.stages.push((index, point));
        }
        Ok(index)
    }

    /// A stage's model, which `clean` may have removed, is needed only while a reader has work left.
    fn supply(&mut self, reader: usize) {
        for stage in self.all[reader].stages.clone() {
            if !self.all[reader].folder.is_done && !self.all[stage].request.needs_model {
                self.all[stage].request.needs_model = true;
                self.all[stage].folder = self.store.read(&self.all[stage].request);
                self.supply(stage);
            }
        }
    }

    fn add_forced(
        &mut self,
        mut planned: Planned,
        variant: &str,
        point: &Point,
        force: Option<String>,
    ) -> Result<usize> {
        let key = (planned.template.name.clone(), planned.plan.id.clone());
        let alike = self.known.get(&key).cloned().unwrap_or_default();
        if let Some(&same) =
            alike.iter().find(|&&job| self.all[job].request.plan.evaluation == planned.plan.evaluation)
        {
            return Ok(same);
        }
        let mut stages = Vec::new();
        for (key, point, stage) in std::mem::take(&mut planned.stages) {
            let index = self.add_stage(stage, point)?;
            let RunRequest { dir, plan, .. } = &self.all[index].request;
            planned.spec.overrides.push(Stage::binding(&key, dir, &plan.id));
            stages.push(index);
        }
        if !stages.is_empty() {
            // The id knows each stage already, but the inputs do not know its folder.
            let resolved = self.planner.resolve(&planned.spec)?;
            planned.plan.inputs = self.planner.fingerprint(&resolved)?.inputs;
        }
        let SchedulerOptions { runs, checkpoint_every, .. } = self.options.clone();
        let (dir, old_twin) = self.run_index.place(&runs, &planned, variant, point);
        let twin = alike.first().copied();
        let request = RunRequest {
            plan: planned.plan,
            runs,
            dir,
            variant: variant.into(),
            twin: twin.map(|job| self.all[job].request.dir.clone()).or(old_twin.filter(|_| force.is_none())),
            force,
            last_epoch: None,
            needs_model: false,
            checkpoint_every,
        };
        if let Some(job) = twin {
            self.all[job].is_awaited = true;
        }
        self.known.entry(key).or_default().push(self.all.len());
        self.all.push(Job {
            template: planned.template,
            spec: planned.spec,
            title: title(variant, point),
            folder: self.store.read(&request),
            request,
            stages,
            twin,
            goal: Goal::Rest,
            is_awaited: false,
            is_only_a_trial: true,
            failure: None,
            is_ours: false,
            was_trained: false,
        });
        self.supply(self.all.len() - 1);
        Ok(self.all.len() - 1)
    }
}
