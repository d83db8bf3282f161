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
use clinlab_runs::{Lease, Observer, Report};
use clinlab_spec::Result;
use clinlab_sweep::{WorkerTask, serve, slurm};

use crate::{
    console::Console,
    hardware::{Hardware, worker},
    terminal::Terminal,
};

/// Train the runs that `run` hands over on stdin
#[derive(Args)]
pub struct WorkerCommand {
    #[command(flatten)]
    hardware: Hardware,
}

impl WorkerCommand {
    pub(crate) fn execute(self, Console { registry, terminal, .. }: &Console) -> Result<()> {
        terminal.listen()?;
        serve(terminal.shared(), || {
            let (compute, experiments) = (self.hardware.open()?, registry.resolver());
            Ok(move |task: &WorkerTask, lease: Lease, observer: &dyn Observer| {
                experiments.experiment(task)?.run(&task.request, lease, &compute, observer)
            })
        });
        Ok(())
    }
}

/// Be one Slurm job of a submitted sweep
#[derive(Args)]
pub struct JobCommand {
    /// The submission's folder
    submission: PathBuf,
    /// The job's class of resources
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
    fn worker(&self, threads: usize, has_gpu: bool) -> Command {
        // Slurm shows a job only its own GPU, as number 0.
        worker(Some(threads), if has_gpu { DeviceChoice::Cuda(0) } else { DeviceChoice::Cpu })
    }

    fn is_warned(&self) -> bool {
        self.is_warned.load(Ordering::Relaxed)
    }
}
