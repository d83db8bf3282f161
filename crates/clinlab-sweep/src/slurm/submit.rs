//! Freezes a sweep, and queues jobs for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    path::{Path, PathBuf},
};

use clinlab_runs::{
    Build, Observer, Process, Runs, Stored, create_private_dir, hide_from_git, write_atomically, write_with,
};
use clinlab_spec::{AtPath, Error, Result};

use super::{
    FROZEN, Site,
    command::call_with_retries,
    frozen::{Frozen, JobArray},
    queue::{Queue, job_name, largest_array, plain},
    sbatch::{Queued, Submitter},
};
use crate::{Launcher, Scheduler, Submission};

/// The jobs that a sweep needs.
pub struct SubmitRequest {
    job_arrays: BTreeMap<String, JobArray>,
    /// How many of each class.
    pub jobs: BTreeMap<String, usize>,
    /// How many are not needed, because the same command has queued them already.
    pub queued: usize,
    ranks: Option<usize>,
}

impl SubmitRequest {
    /// A job for each run that is left, up to the `most` for one class.
    pub fn new(scheduler: &Scheduler, site: &Site, most: Option<usize>) -> Result<Self> {
        let (mut job_arrays, mut jobs) = (BTreeMap::<_, JobArray>::new(), BTreeMap::<_, usize>::new());
        for (asked, width) in scheduler.demand() {
            let (name, class) = site.serving(&asked)?;
            job_arrays
                .entry(name.clone())
                .or_insert_with(|| JobArray { class: class.clone(), serves: BTreeSet::new() })
                .serves
                .insert(asked);
            let count = jobs.entry(name.clone()).or_default();
            *count = (*count + width).min(most.unwrap_or(class.jobs()));
        }
        Ok(Self { job_arrays, jobs, queued: 0, ranks: scheduler.options().ranks })
    }

    /// Whether any job takes a GPU.
    pub fn needs_a_gpu(&self) -> bool {
        self.job_arrays.values().any(|job_array| job_array.class.has_gpu())
    }

    /// What each class asks of sbatch.
    pub fn arguments(&self, class: &str) -> Vec<String> {
        self.job_arrays[class].class.arguments(self.ranks)
    }

    /// Leaves out the jobs that the same command has in the queue.
    pub fn deduct_queued(&mut self, spec: &Path, scheduler: &Scheduler) -> Result<()> {
        let (scope, options) = (scheduler.scope(), scheduler.options());
        let mut same = Submission::all(&options.runs, spec)?;
        same.retain(|it| it.record.scope == scope && it.record.force == options.force && !it.is_cancelled());
        let queue = Queue::of_submissions(&same).map_err(|error| {
            error.help(
                "it is not known which jobs are queued already, so none was added; repeat the command later",
            )
        })?;
        // Those jobs will not try their failed runs again.
        let fewest =
            same.last().map(Submission::failures).transpose()?.map_or(0, |failures| failures.len().min(1));
        for (class, count) in &mut self.jobs {
            let jobs = same.iter().flat_map(|it| queue.of(&it.name()));
            let alive = jobs.filter(|job| job.is_alive() && job.class == plain(class)).count();
            *count = count.saturating_sub(alive).max(fewest);
            self.queued += alive;
        }
        self.jobs.retain(|_, count| *count > 0);
        Ok(())
    }

    /// Queues the jobs, and gives each array. `command` is the one that makes this program [`work`](super::work),
    /// given a submission's folder and a class.
    pub fn submit(
        self,
        spec: &Path,
        scheduler: &mut Scheduler,
        command: &str,
        observer: &dyn Observer,
    ) -> Result<(Submission, Vec<Queued>)> {
        let advise = |error: Error| {
            if error.remedy().is_empty() {
                error.help("correct the site file, then repeat the command")
            } else {
                error
            }
        };
        let mut largest_arrays = Vec::new();
        for name in self.jobs.keys() {
            let class = &self.job_arrays[name].class;
            largest_arrays.push(largest_array(&class.clusters()).map_err(advise)?);
            let trial =
                [class.arguments(self.ranks), vec!["--test-only".into(), "--wrap=true".into()]].concat();
            call_with_retries("sbatch", None, &trial).map_err(advise)?;
        }
        let submission = Submission::begin(spec, scheduler, Launcher::Slurm)?;
        // Until its jobs are in the queue, only this lease tells `clean` that the program is needed.
        let _lease = scheduler.options().runs.leases(submission.dir()).try_acquire(submission.dir())?;
        let program = freeze_program(&scheduler.options().runs)?;
        scheduler.publish(true)?;
        let (dir, sweep_plan) = (submission.dir(), scheduler.sweep_plan());
        let frozen = Frozen {
            sweep_plan: sweep_plan.clone(),
            options: scheduler.options().clone(),
            digests: scheduler.digests(),
            job_arrays: self.job_arrays,
        };
        frozen.save(&dir.join(FROZEN))?;
        // sbatch accepts a log folder that is missing, and the job then fails without a word.
        create_private_dir(&dir.join("logs"))?;

        let mut submitter = Submitter::new(&submission, observer);
        for (number, (name, &count)) in self.jobs.iter().enumerate() {
            let (class, script) = (&frozen.job_arrays[name].class, dir.join(format!("job-{number}.sh")));
            write_atomically(
                &script,
                script_text(class.setup(), &[&program, command.as_ref(), "--".as_ref(), dir, name.as_ref()])?,
            )?;
            let largest = largest_arrays[number];
            for first in (0..count).step_by(largest.max(1)) {
                let mut arguments = class.arguments(self.ranks);
                arguments.extend(["--parsable", "--requeue", "--open-mode=append"].map(String::from));
                if self.ranks.is_none() {
                    arguments.extend(["--nodes=1", "--ntasks=1"].map(String::from));
                }
                arguments
                    .push(format!("--job-name={}", job_name(&sweep_plan.name, &submission.name(), name)));
                arguments.push(format!("--output={}", log_pattern(&dir.join("logs"), largest > 0)));
                arguments
                    .extend((largest > 0).then(|| format!("--array=0-{}", (count - first).min(largest) - 1)));
                arguments.push(script.display().to_string());
                if let Err(error) = submitter.submit(&arguments, &class.clusters()) {
                    let ids: Vec<_> = submitter.queued.iter().map(|array| array.id.as_str()).collect();
                    if ids.is_empty() {
                        return Err(advise(error));
                    }
                    return Err(error.help(format!(
                        "the jobs {} are queued, and will run; repeat the command to add the rest",
                        ids.join(", ")
                    )));
                }
            }
        }
        let queued = submitter.queued;
        Ok((submission, queued))
    }
}

/// Where jobs write their logs, in the form that sbatch reads.
fn log_pattern(folder: &Path, is_array: bool) -> String {
    let folder = folder.to_string_lossy();
    // A backslash turns Slurm's patterns off, so the jobs must then share a file.
    match folder.contains('\\') {
        true => format!("{}/job-all.log", folder.replace('\\', "\\\\")),
        false => format!("{}/job-{}.log", folder.replace('%', "%%"), if is_array { "%A_%a" } else { "%j" }),
    }
}

/// Where the programs of queued jobs are kept.
pub(crate) fn programs(runs: &Runs) -> PathBuf {
    runs.root().join(".builds")
}

/// Copies this program, so that a rebuild changes no queued or requeued job.
fn freeze_program(runs: &Runs) -> Result<PathBuf> {
    let (source, copy) =
        (Process::executable(), programs(runs).join(Build::current().executable.short()).join("clinlab"));
    if !copy.exists() {
        hide_from_git(&programs(runs))?;
        let mut program = File::open(&source).reading(&source)?;
        write_with(&copy, |file| std::io::copy(&mut program, file).map(drop))?;
    }
    source
        .metadata()
        .and_then(|program| std::fs::set_permissions(&copy, program.permissions()))
        .writing(&copy)?;
    Ok(copy)
}

/// The program replaces the shell, which would die of the time limit's warning. It is not run under srun,
/// which answers the signal of a preemption by killing it before it can save.
fn script_text(setup: &[String], command: &[&Path]) -> Result<String> {
    let command = shlex::try_join(command.iter().map(|word| word.to_str().unwrap_or_default()))
        .map_err(|cause| Error::input(format!("cannot write the job's script: {cause}")))?;
    let setup: String = setup.iter().map(|line| format!("{line}\n")).collect();
    Ok(format!("#!/bin/bash\nset -e\n{setup}exec {command}\n"))
}
