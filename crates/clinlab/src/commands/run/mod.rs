//! `clinlab run`.

mod forecast;
mod local;
mod results;
mod single;
mod slurm;

use std::{collections::BTreeSet, num::NonZeroU16, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum, value_parser};
use clinlab_experiment::Fetching;
use clinlab_runs::{Leases, RunFolder, Runs};
use clinlab_spec::{Error, Result};
use clinlab_sweep::{CheckedSweep, Scheduler, SchedulerOptions, Submission};

pub(super) use self::{
    forecast::disk,
    local::{causes, work_through},
};
use crate::{
    console::Console,
    flags::{Choices, RunsFlag},
    hardware::Hardware,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LauncherFlag {
    /// Train on this machine
    Local,
    /// Submit Slurm jobs, and exit without waiting for them
    Slurm,
}

/// Train and evaluate the model, or the whole sweep, that a spec describes.
///
/// Repeating the command resumes the unfinished runs, and reuses the finished runs.
#[derive(Args)]
pub struct RunCommand {
    /// The spec: a TOML file that describes the experiment
    spec: PathBuf,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    runs: RunsFlag,
    #[command(flatten)]
    hardware: Hardware,
    /// The number of runs to train at once [default: one for each GPU, or 1 on the CPU; under Slurm, as the site file
    /// says]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroU16>,
    /// Train each run with data parallelism over this many processes (ranks).
    ///
    /// The ranks share the `train.accumulate` batches of each step. This needs MPI, and also NCCL on GPUs.
    #[arg(long, value_name = "N")]
    ranks: Option<NonZeroU16>,
    /// Where to train the runs
    #[arg(long, value_enum, default_value = "local")]
    launcher: LauncherFlag,
    /// The site file, which describes the Slurm cluster [default: $CLINLAB_SITE, or ./site.toml, or
    /// ~/.config/clinlab/site.toml]
    #[arg(long, value_name = "FILE")]
    site: Option<PathBuf>,
    /// Train again from the start. The old result is kept until the new result is complete
    #[arg(long)]
    force: bool,
    /// Reuse the runs that an earlier version of clinlab made from this spec, and resume those that are unfinished
    #[arg(long, conflicts_with = "force")]
    reuse_earlier: bool,
    /// Show what would be done, without writing anything
    #[arg(long)]
    dry_run: bool,
    /// Save a checkpoint at this interval, as well as after each epoch
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    checkpoint_every: u64,
    /// Let another worker process take over a run whose worker has been unresponsive or blocked for this long
    #[arg(long, value_name = "SECONDS", default_value_t = Leases::LEASE_SECONDS, value_parser = value_parser!(u64).range(2..))]
    replace_after: u64,
}

/// How many of the runs of `scheduler` an earlier version made, and a line for each thing that has changed since.
fn outdated(scheduler: &Scheduler) -> (usize, String) {
    let (mut runs, mut changes) = (BTreeSet::new(), BTreeSet::new());
    for line in scheduler.runs().into_iter().filter(|line| line.request.plan.is_outdated()) {
        runs.insert(line.job);
        changes.extend(&line.request.plan.outdated_by);
    }
    (runs.len(), changes.into_iter().map(|change| format!("\n  {change}")).collect())
}

impl RunCommand {
    pub(crate) fn execute(self, console @ Console { registry, terminal, .. }: &Console) -> Result<()> {
        let site = self.site()?;
        let mut resolver = registry.resolver();
        if !self.dry_run {
            // Compute nodes often have no network.
            resolver = resolver
                .fetching(if site.is_some() { Fetching::ModelsAndData } else { Fetching::Models }, terminal);
        }
        let CheckedSweep { sweep_plan, is_sweep, remarks, .. } =
            resolver.freeze(&self.spec, &self.choices.selection())?;
        for warning in remarks.warnings.iter() {
            terminal.say(warning);
        }

        let runs = self
            .runs
            .open()?
            .with_lease_duration(Duration::from_secs(self.replace_after))
            .observed_by(terminal.shared());
        let options = SchedulerOptions {
            force: if self.force {
                Some(Submission::force_request(&runs, &self.spec, &sweep_plan)?)
            } else {
                None
            },
            runs: if self.dry_run { runs.without_caching() } else { runs },
            reuse_earlier: self.reuse_earlier,
            checkpoint_every: Duration::from_secs(self.checkpoint_every),
            ranks: self.ranks(),
        };
        let mut scheduler = Scheduler::new(&sweep_plan, options, &resolver)?;
        self.refuse_changed_inputs(&scheduler)?;
        if self.reuse_earlier {
            let (count, changes) = outdated(&scheduler);
            terminal
                .say(format_args!("{count} of these runs are kept as an earlier version made them{changes}"));
        } else if let Some(earlier) = scheduler.with_earlier_runs(&resolver)? {
            let (count, changes) = outdated(&earlier);
            terminal.say(format_args!(
                "an earlier version made {count} of these runs, which would train again because the results could \
                 differ:{changes}\nThe earlier runs stay where they are. `--reuse-earlier` uses them instead."
            ));
        }
        let is_single = scheduler.has_one_run() && !is_sweep;
        if self.dry_run || site.is_some() {
            // Otherwise the worker that repairs a run says so.
            for damage in scheduler.damage() {
                terminal.say(damage);
            }
        }
        if self.dry_run {
            forecast::show(&scheduler, is_single, self.jobs(), &resolver, console)?;
        }
        match site {
            Some(site) => self.submit(&mut scheduler, &site, console),
            None if self.dry_run => Ok(()),
            None if is_single => self.run_single(&mut scheduler, console),
            None => self.run_locally(&mut scheduler, console),
        }
    }

    /// The number of ranks, if there are several.
    fn ranks(&self) -> Option<usize> {
        self.ranks.map(|ranks| ranks.get().into()).filter(|&ranks| ranks > 1)
    }

    fn jobs(&self) -> Option<usize> {
        self.jobs.map(|jobs| jobs.get().into())
    }

    /// A run's own `spec.toml` stands for that run, and so for what its inputs held then.
    fn refuse_changed_inputs(&self, scheduler: &Scheduler) -> Result<()> {
        let earlier = Runs::name_of(&self.spec)
            .1
            .filter(|_| !self.force)
            .and_then(|run| RunFolder::manifest_at(&run).ok()?);
        let changed = earlier
            .zip(scheduler.runs().pop())
            .and_then(|(earlier, line)| line.request.plan.changed_input(&earlier.inputs));
        changed.map_or(Ok(()), |path| {
            Err(Error::input(format!(
                "{} has changed since the run of {} read it",
                path.display(),
                self.spec.display()
            ))
            .help("restore the file, or pass `--force` to train on the file as it is now"))
        })
    }
}
