//! What is left to do in a sweep, as the run folders show it.

mod job;
mod jobs;

mod means;
mod run_info;
mod store;
mod study;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::PoisonError,
};

use clinlab_runs::{Damage, Digest, Holder, Outcome, RunFolder, RunRequest};
use clinlab_spec::{Error, Override, Result};
use job::Job;
use jobs::Jobs;
use rayon::prelude::*;
pub use run_info::{Role, RunInfo, RunStatus};
use store::{RunStore, RunsFolder};
use study::ActiveSearch;

use crate::{
    Failure, SchedulerOptions, SpecResolver, SweepPlan, WorkerTask,
    earlier::has_runs_of_another_build,
    failure::FailureLog,
    label::save_title,
    memory,
    planner::{InputDigests, Planner},
    sweep_plan::GridPoint,
};

/// One process's view of a sweep.
pub struct Scheduler<'a> {
    sweep_plan: &'a SweepPlan,
    jobs: Jobs<'a>,
    /// For each grid point, what stands for it.
    work: Vec<Work<'a>>,
    /// The classes of resources that this process takes runs of. Unset, it takes all.
    classes: Option<BTreeSet<String>>,
    /// The groups of grid points whose mean curves are still to be written.
    unaveraged: Vec<Vec<usize>>,
}

enum Work<'a> {
    /// A job for each seed.
    Runs(Vec<usize>),
    Search(Box<ActiveSearch<'a>>),
}

impl<'a> Scheduler<'a> {
    /// Reads the inputs and the run folders, and writes nothing but to the cache.
    pub fn new(
        sweep_plan: &'a SweepPlan,
        options: SchedulerOptions,
        resolver: &'a dyn SpecResolver,
    ) -> Result<Self> {
        Self::with_digests(sweep_plan, options, resolver, InputDigests::new())
    }

    /// Like [`Scheduler::new`], for inputs that must hold what they held at submission.
    pub(crate) fn with_digests(
        sweep_plan: &'a SweepPlan,
        options: SchedulerOptions,
        resolver: &'a dyn SpecResolver,
        digests: InputDigests,
    ) -> Result<Self> {
        Self::over_store(sweep_plan, Planner::new(resolver, &options, digests), options, &RunsFolder)
    }

    fn over_store(
        sweep_plan: &'a SweepPlan,
        planner: Planner<'a>,
        options: SchedulerOptions,
        store: &'a dyn RunStore,
    ) -> Result<Self> {
        let mut jobs = Jobs::new(planner, options, store);
        let plan = |grid_point: &GridPoint| {
            let seeds: Vec<_> = grid_point.each_seed().filter(|_| grid_point.search.is_none()).collect();
            let overrides =
                |seed: Option<u64>| seed.iter().map(|&seed| Override::set("seed", seed)).collect();
            seeds
                .into_par_iter()
                .map(|seed| jobs.planner.plan(&grid_point.templates[0], overrides(seed)))
                .collect()
        };
        let planned: Vec<Vec<_>> = sweep_plan.grid_points.par_iter().map(plan).collect::<Result<_>>()?;
        let mut work = Vec::new();
        for (grid_point, planned) in sweep_plan.grid_points.iter().zip(planned) {
            let runs: Vec<_> = planned
                .into_iter()
                .map(|run| jobs.add(run, &grid_point.variant, &grid_point.point))
                .collect::<Result<_>>()?;
            for &job in runs.iter() {
                jobs.require(job);
            }
            work.push(match &grid_point.search {
                Some(search_plan) => {
                    Work::Search(ActiveSearch::new(grid_point, search_plan, &mut jobs)?.into())
                }
                None => Work::Runs(runs),
            });
        }
        let mut scheduler =
            Self { sweep_plan, jobs, work, classes: None, unaveraged: means::groups(sweep_plan) };
        scheduler.decide(false).map(|()| scheduler)
    }

    /// The same sweep with the runs that an earlier version made of it, if it has work left and there are such runs.
    pub fn with_earlier_runs(&self, resolver: &'a dyn SpecResolver) -> Result<Option<Self>> {
        let options = self.options();
        let is_complete = self.is_settled() && self.unchosen() == 0;
        if is_complete
            || options.force.is_some()
            || !has_runs_of_another_build(&options.runs, &self.sweep_plan.name)
        {
            return Ok(None);
        }
        let options = SchedulerOptions { reuse_earlier: true, ..options.clone() };
        let scheduler = Self::with_digests(self.sweep_plan, options, resolver, self.digests())?;
        let has_any = scheduler.jobs.all.iter().any(|job| job.request.plan.is_outdated());
        Ok(has_any.then_some(scheduler))
    }

    pub(crate) fn sweep_plan(&self) -> &SweepPlan {
        self.sweep_plan
    }

    /// The folder of the sweep's spec's runs.
    pub fn home(&self) -> PathBuf {
        self.options().runs.root().join(&self.sweep_plan.name)
    }

    /// Whether any of the sweep's searches prunes.
    pub fn prunes(&self) -> bool {
        self.studies().any(|study| study.search_plan.sampler.search.prune.is_some())
    }

    pub(crate) fn is_open(&self, job: usize) -> bool {
        self.jobs.all[job].is_open()
    }

    /// What the scheduler was made with.
    pub fn options(&self) -> &SchedulerOptions {
        &self.jobs.options
    }

    pub(crate) fn digests(&self) -> InputDigests {
        self.jobs.planner.digests.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// What two commands share if they ask for the same, of the same data.
    pub(crate) fn scope(&self) -> Digest {
        Digest::of_value(&(self.sweep_plan.identity(), self.digests()))
    }

    pub(crate) fn take_only(&mut self, classes: BTreeSet<String>) {
        self.classes = Some(classes);
    }

    fn studies(&self) -> impl Iterator<Item = &ActiveSearch<'a>> {
        self.work.iter().filter_map(|work| if let Work::Search(study) = work { Some(&**study) } else { None })
    }

    /// The folders of the runs that are known so far, and the records of the searches that will add more.
    pub(crate) fn paths(&self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let inside = |path: &Path| self.options().runs.inside(path);
        (
            self.jobs.all.iter().map(|job| inside(&job.request.dir)).collect(),
            self.studies().map(|study| inside(&study.path)).collect(),
        )
    }

    /// Whether the sweep is one run, with no stage and no search.
    pub fn has_one_run(&self) -> bool {
        self.jobs.all.len() == 1 && self.studies().count() == 0
    }

    /// What a worker is told for a job.
    pub fn task(&self, job: usize) -> WorkerTask {
        self.jobs.all[job].task()
    }

    /// What messages call a job: its folder's name, but with the swept values as they were written.
    pub(crate) fn name(&self, job: usize) -> String {
        let Job { template, title, request, .. } = &self.jobs.all[job];
        let name = format!("{title}/{}-{}", request.plan.seed, request.plan.id);
        if template.name == self.sweep_plan.name { name } else { format!("{}/{name}", template.name) }
    }

    /// Records a job's swept values beside its folder, for `status`, which does not read the spec.
    pub(crate) fn save_title(&self, job: usize) -> Result<()> {
        save_title(&self.jobs.all[job].request.dir, &self.jobs.all[job].title)
    }

    pub(crate) fn request(&self, job: usize) -> &RunRequest {
        &self.jobs.all[job].request
    }

    /// The number of runs that searches have still to choose.
    pub fn unchosen(&self) -> usize {
        self.studies().map(ActiveSearch::unchosen).sum()
    }

    /// For each class of resources, about how many workers it could keep busy.
    pub fn demand(&self) -> BTreeMap<String, usize> {
        let mut demand = BTreeMap::new();
        for job in self.jobs.all.iter().filter(|job| job.is_open()) {
            *demand.entry(job.template.class.clone()).or_default() += 1;
        }
        let mut later = BTreeMap::<_, usize>::new();
        for study in self.studies().filter(|study| study.winner.is_none() && !demand.is_empty()) {
            let width = study
                .search_plan
                .sampler
                .search
                .parallel
                .min(study.search_plan.trials)
                .max(study.grid_point.seeds.len());
            for class in study.grid_point.classes() {
                *later.entry(class).or_default() += width;
            }
        }
        for (class, width) in later {
            demand.entry(class.into()).and_modify(|now| *now = width.max(*now)).or_insert(width);
        }
        demand
    }

    /// The damaged runs that the sweep needs, and that no process is repairing.
    pub fn damage(&self) -> Vec<&Damage> {
        let damaged = self.jobs.all.iter().filter(|job| job.folder.damage.is_some() && job.is_open());
        damaged
            .filter(|job| !self.jobs.store.is_leased(&job.request))
            .filter_map(|job| job.folder.damage.as_ref())
            .collect()
    }

    /// An error that names each damaged run, for a command that only reads results.
    pub fn refuse_damage(&self) -> Result<()> {
        const MOST_NAMED: usize = 20;
        let damage = self.damage();
        let mut lines: Vec<_> = damage.iter().take(MOST_NAMED).map(ToString::to_string).collect();
        if damage.len() > MOST_NAMED {
            lines
                .push(format!("and {} more, which `clinlab status --json` lists", damage.len() - MOST_NAMED));
        }
        if lines.is_empty() {
            return Ok(());
        }
        let flag = if self.options().reuse_earlier { " --reuse-earlier" } else { "" };
        Err(Error::input(lines.join("\n  "))
            .help(format!("repeat `clinlab run{flag}`, which repairs the damaged runs and no others")))
    }

    /// Why searches have no winner, once no more work can be done.
    pub fn obstacles(&self) -> Vec<Error> {
        self.studies().filter_map(|study| study.obstacle(&self.jobs.all)).collect()
    }

    fn decide(&mut self, writes: bool) -> Result<()> {
        for work in &mut self.work {
            if let Work::Search(study) = work {
                study.advance(&mut self.jobs, writes)?;
            }
        }
        Ok(())
    }

    /// Writes what follows from the runs: the searches' decisions, and the mean curves. Unless they are
    /// wanted `now`, some may wait.
    pub fn publish(&mut self, now: bool) -> Result<()> {
        for work in &mut self.work {
            if let Work::Search(study) = work {
                study.record(&self.jobs, now)?;
            }
        }
        self.write_means()
    }

    fn takes(&self, class: &str) -> bool {
        self.classes.as_ref().is_none_or(|classes| classes.contains(class))
    }

    /// Reads a job's folder again, and says whether its work is over.
    fn refresh(&mut self, index: usize, failures: &dyn FailureLog) -> bool {
        let job = &mut self.jobs.all[index];
        job.folder = self.jobs.store.read(&job.request);
        job.failure = failures.failure_of(&job.request);
        !job.is_open()
    }

    /// Takes a job that nobody is working on and that waits for nothing.
    pub(crate) fn take_next(&mut self, failures: &dyn FailureLog) -> Result<Option<usize>> {
        loop {
            self.decide(true)?;
            let mut has_news = false;
            // Others' jobs are looked at only when there is none of ours.
            let count = self.jobs.all.len();
            for (ours, index) in
                [true, false].into_iter().flat_map(|ours| (0..count).map(move |index| (ours, index)))
            {
                let (all, job) = (&self.jobs.all, &self.jobs.all[index]);
                if !job.is_open()
                    || job.is_ours
                    || self.takes(&job.template.class) != ours
                    || !(ours || job.is_awaited)
                {
                    continue;
                }
                if let Some(failure) = job.stages.iter().find_map(|&stage| all[stage].failure.as_ref()) {
                    self.give_up(index, failure.as_stage_error(), failure.log.clone(), failures)?;
                    has_news = true;
                } else if job.stages.iter().chain(&job.twin).all(|&needed| !all[needed].is_open())
                    && !self.jobs.store.is_leased(&job.request)
                {
                    if self.refresh(index, failures) {
                        has_news = true;
                    } else if ours {
                        self.jobs.all[index].is_ours = true;
                        return Ok(Some(index));
                    }
                }
            }
            if !has_news {
                return Ok(None);
            }
        }
    }

    /// A job's validation score, with its metric's name.
    pub(crate) fn score(&self, job: usize) -> Option<String> {
        let manifest = self.jobs.all[job].folder.manifest.as_ref()?;
        Some(format!("valid {} {:.4}", manifest.monitored_metric.as_ref()?.metric, manifest.score?))
    }

    /// Takes a job back from one of our workers.
    pub(crate) fn take_back(&mut self, index: usize, trained: bool, failures: &dyn FailureLog) {
        let job = &mut self.jobs.all[index];
        (job.is_ours, job.was_trained) = (false, job.was_trained || trained);
        self.refresh(index, failures);
    }

    /// The keys to lower if a job runs out of memory.
    pub(crate) fn memory_advice(&self, job: usize) -> String {
        let resolved = self.jobs.planner.resolve(&self.jobs.all[job].spec).unwrap_or_default();
        memory::advice(&resolved.settings)
    }

    /// Records in a job's manifest the `error` that its worker, the process `pid`, did not live to record.
    pub(crate) fn record_lost_attempt(
        &self,
        job: usize,
        pid: Option<u32>,
        error: &Error,
    ) -> Result<Option<Outcome>> {
        let request = self.request(job);
        let leases = request.runs.leases(&request.dir);
        if let Some(pid) = pid {
            leases.revoke_from(&request.dir, pid);
        }
        let Some(lease) = leases.try_acquire(&request.dir)? else { return Ok(None) };
        RunFolder::open(&request.dir, lease)?.record_lost_attempt(request, error)
    }

    /// Tells every process of this submission not to try the job again.
    pub(crate) fn give_up(
        &mut self,
        index: usize,
        error: Error,
        log: Option<PathBuf>,
        failures: &dyn FailureLog,
    ) -> Result<()> {
        let job = &mut self.jobs.all[index];
        let failure = Failure { run: job.request.dir.clone(), error, log };
        failures.record_failure(&job.request, &failure)?;
        job.failure = Some(failure);
        Ok(())
    }

    /// Whether no work remains, for anyone.
    pub fn is_settled(&self) -> bool {
        !self.jobs.all.iter().any(Job::is_open)
    }

    /// Whether a run of our classes is waiting for something, or may yet be chosen.
    pub(crate) fn may_need_us(&self) -> bool {
        let searches = |study: &ActiveSearch| {
            study.winner.is_none() && study.grid_point.classes().iter().any(|class| self.takes(class))
        };
        let waits = |job: &Job| {
            job.is_open() && self.takes(&job.template.class) && !self.jobs.store.is_leased(&job.request)
        };
        self.jobs.all.iter().any(waits) || (self.studies().any(searches) && !self.is_settled())
    }

    /// The processes that are working on its runs.
    pub(crate) fn holders(&self) -> impl Iterator<Item = Holder> {
        let others = self.jobs.all.iter().filter(|job| job.is_open() && !job.is_ours);
        others.filter_map(|job| job.request.holder())
    }

    /// Reads again every run that was unfinished.
    pub(crate) fn catch_up(&mut self, failures: &dyn FailureLog) -> Result<()> {
        for index in 0..self.jobs.all.len() {
            if self.jobs.all[index].is_open() {
                self.refresh(index, failures);
            }
        }
        self.decide(true)
    }
}
