//! What runs inside one Slurm job.

use std::{env, path::Path, process::Command, time::Duration};

use clinlab_runs::{Observer, Process, Report, RunRequest, Stored};
use clinlab_spec::{Error, Result};

use super::{
    FROZEN,
    command::call,
    frozen::{Frozen, JobArray},
    oom::killed_last_holder,
    placement::Placement,
    queue::Queue,
};
use crate::{Monitor, Pool, PoolEnding, Scheduler, SpecResolver, Submission};

/// What a job needs from the program that it runs in.
pub trait JobHost: Observer {
    /// The command for a worker, on the job's GPUs or else on the CPU. Each of its `ranks` has so many threads.
    fn worker(&self, threads: usize, has_gpu: bool, ranks: Option<usize>) -> Result<Command>;

    /// Whether the stop that was requested is Slurm's warning of the time limit.
    fn is_warned(&self) -> bool;
}

struct JobMonitor<'a> {
    host: &'a dyn JobHost,
    submission: &'a Submission,
}

impl Observer for JobMonitor<'_> {
    fn report(&self, report: Report) {
        self.host.report(report);
    }

    fn stop_requested(&self) -> bool {
        self.host.stop_requested()
    }
}

impl Monitor for JobMonitor<'_> {
    fn earlier_oom_kill(&self, request: &RunRequest) -> Option<String> {
        killed_last_holder(self.submission, request)
    }
}

/// Works on the submission in `dir` as a job of `class`, one run at a time, until none is left for it.
pub fn work(dir: &Path, class: &str, resolver: &dyn SpecResolver, host: &dyn JobHost) -> Result<()> {
    let (submission, Frozen { sweep_plan, options, digests, mut job_arrays }) =
        (Submission::open(dir)?, Frozen::load(&dir.join(FROZEN))?);
    let JobArray { class, serves } = job_arrays
        .remove(class)
        .ok_or_else(|| Error::input(format!("{} has no class `{class}`", dir.display())))?;
    let us = Process::current();
    host.report(Report::Note(&format!("{us} starts, after {} requeues", us.restarts)));
    let ranks = options.ranks;
    let mut scheduler = Scheduler::with_digests(&sweep_plan, options, resolver, digests)
        .inspect_err(|error| submission.pause(error))?;
    scheduler.take_only(serves);
    let command = |_| host.worker(class.cpus(), class.has_gpu(), ranks);
    let pool = Pool {
        workers: 1,
        command: &command,
        patience: Some(Duration::from_secs(class.idle_seconds())),
        is_foreground: false,
        monitor: &JobMonitor { host, submission: &submission },
    };
    let reason = match pool.run(&mut scheduler, &submission)? {
        PoolEnding::Done => return Ok(()),
        PoolEnding::Interrupted if host.is_warned() => "the time limit is near",
        // Slurm requeues a preempted job by itself, and a cancelled one must not come back. Neither may exit with 0.
        PoolEnding::Interrupted | PoolEnding::Cancelled => return Err(Error::interrupted()),
        PoolEnding::Idle
            if scheduler.holders().next().is_some() || has_other_class(&submission, &scheduler) =>
        {
            "every run that is left waits for another job"
        }
        PoolEnding::Idle => {
            let error = Error::failure("the remaining runs need a resource class that has no job")
                .help("repeat the command");
            submission.pause(&error);
            return Err(error);
        }
    };
    host.report(Report::Note(&format!("returning to the queue, since {reason}")));
    requeue(us, class.requeues(), own_cluster(dir).as_deref()).inspect_err(|error| submission.pause(error))
}

/// Whether this sweep has a job of another class, from any command. If Slurm cannot say, it may have.
fn has_other_class(submission: &Submission, scheduler: &Scheduler) -> bool {
    let Ok(mut all) = Submission::all_named(&scheduler.options().runs, &scheduler.sweep_plan().name) else {
        return true;
    };
    all.retain(|it| it.record.scope == submission.record.scope);
    let Ok(queue) = Queue::of_submissions(&all) else { return true };
    let jobs = || all.iter().flat_map(|it| queue.of(&it.name()));
    let ours = jobs().find(|job| Some(&job.id) == Process::current().job.as_ref()).map(|job| &job.class);
    jobs().any(|job| job.is_alive() && Some(&job.class) != ours)
}

/// The cluster that this job runs on, if the submission in `dir` was sent there by name.
fn own_cluster(dir: &Path) -> Option<String> {
    let clusters = Placement::clusters(dir).ok()?;
    match env::var("SLURM_CLUSTER_NAME") {
        Ok(name) => clusters.get(&Some(name))?.clone(),
        Err(_) => clusters.first().filter(|_| clusters.len() == 1)?.clone(),
    }
}

fn requeue(us: &Process, most: u32, cluster: Option<&str>) -> Result<()> {
    let job = us.job.as_ref().filter(|_| us.restarts < most).ok_or_else(|| {
        Error::failure(format!("{us} has used its {most} requeues"))
            .help("repeat the command, with more `time` or `requeues` in the site file")
    })?;
    // Slurm ends this process, and its call, as soon as it agrees.
    let mut answer = call("scontrol", cluster, &["requeue", job]);
    if answer.is_err() && cluster.is_some() {
        // `-M` needs the accounting database, which some sites keep from their compute nodes.
        answer = call("scontrol", None, &["requeue", job]);
    }
    answer.map_err(|error| error.help("repeat the command to resume"))?;
    Ok(())
}
