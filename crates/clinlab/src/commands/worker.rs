//! The commands that `run` starts for itself.

use std::{
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use clap::Args;
use clinlab_kernels::DeviceChoice;
use clinlab_ranks::ProcessGroup;
use clinlab_runs::{Lease, Observer, Report};
use clinlab_spec::Result;
use clinlab_sweep::{WorkerTask, serve, slurm};

use crate::{
    console::Console,
    hardware::{Hardware, launched, worker},
    ranks,
    terminal::Terminal,
};

/// Train the runs that `clinlab run` sends on stdin
#[derive(Args)]
pub struct WorkerCommand {
    #[command(flatten)]
    hardware: Hardware,
    /// Run as one of this many ranks; rank 0 receives the runs
    #[arg(long)]
    ranks: Option<usize>,
    /// Only check that the ranks can communicate, and print what they found
    #[arg(long, requires = "ranks")]
    check: bool,
}

impl WorkerCommand {
    pub(crate) fn execute(self, console @ Console { registry, terminal, output }: &Console) -> Result<()> {
        let group = self.ranks.map(ProcessGroup::join).transpose();
        // After MPI has set its own signal handlers.
        terminal.listen()?;
        let joined = group.as_ref().ok().copied().flatten();
        let open = || match group.clone()? {
            Some(group) => ranks::open_devices(group, &self.hardware),
            None => self.hardware.open(),
        };
        if self.check {
            let found = open().map(|_| joined.map(|group| group.mpi_version()));
            if joined.is_none_or(|group| group.rank() == 0) {
                output.line(serde_json::json!(found))?;
            }
        } else if let Some(group) = joined.filter(|group| group.rank() > 0) {
            // Rank 0 hears of a failure, and reports it.
            if let Ok(compute) = open() {
                ranks::assist(group, &compute, console);
            } else {
                group.end_task(None);
            }
        } else {
            serve(terminal.shared(), || {
                let (compute, experiments) = (open()?, registry.resolver());
                Ok(move |task: &WorkerTask, lease: Lease, observer: &dyn Observer| {
                    let experiment = experiments.experiment(task)?;
                    ranks::lead(joined, task, || {
                        experiment.run(&task.request, lease, &compute, joined, observer)
                    })
                })
            });
            // With no task in hand, this tells the other ranks to exit.
            joined.inspect(|group| group.end_task(None));
        }
        joined.inspect(|group| group.finalize());
        Ok(())
    }
}

/// Run as one Slurm job of a submitted sweep
#[derive(Args)]
pub struct JobCommand {
    /// The submission's folder
    submission: PathBuf,
    /// The job's resource class, from the site file
    class: String,
}

impl JobCommand {
    pub const NAME: &str = "job";

    pub(crate) fn execute(self, Console { registry, terminal, .. }: &Console) -> Result<()> {
        let is_warned = terminal.stop_gently()?;
        slurm::work(&self.submission, &self.class, &registry.resolver(), &InJob { terminal, is_warned })
    }
}

struct InJob<'a> {
    terminal: &'a Terminal,
    is_warned: Arc<AtomicBool>,
}

impl Observer for InJob<'_> {
    fn report(&self, report: Report) {
        self.terminal.report(report);
    }

    fn stop_requested(&self) -> bool {
        self.terminal.stop_requested()
    }
}

impl slurm::JobHost for InJob<'_> {
    fn worker(&self, threads: usize, has_gpu: bool, ranks: Option<usize>) -> Result<Command> {
        // Slurm shows a job only its own GPUs, numbered from 0.
        launched(
            worker(Some(threads), if has_gpu { DeviceChoice::Cuda(0) } else { DeviceChoice::Cpu }),
            ranks,
        )
    }

    fn is_warned(&self) -> bool {
        self.is_warned.load(Ordering::Relaxed)
    }
}
