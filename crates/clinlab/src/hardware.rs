//! The flags that say where to compute, and how workers share what they name.

use std::{
    env,
    num::NonZeroU16,
    process::{Command, Stdio},
    str::FromStr,
};

use clap::Args;
use clinlab_experiment::cannot_open;
use clinlab_kernels::{Compute, DeviceChoice};
use clinlab_ranks::Launcher;
use clinlab_runs::Process;
use clinlab_spec::Result;

const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

#[derive(Clone, Copy)]
struct Device {
    choice: DeviceChoice,
    /// Whether the device is `cuda` with no number, which to a sweep means every GPU.
    is_any_gpu: bool,
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self { choice: text.parse()?, is_any_gpu: text == "cuda" })
    }
}

#[derive(Args)]
pub struct Hardware {
    /// The device to compute on: cpu, cuda or cuda:N [default: cpu]
    #[arg(long)]
    device: Option<Device>,
    /// The number of CPU threads, which does not affect the results [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU16>,
}

impl Hardware {
    /// The device, if one was named.
    pub fn device(&self) -> Option<DeviceChoice> {
        self.device.map(|device| device.choice)
    }

    pub fn threads(&self) -> Option<usize> {
        self.threads.map(|threads| threads.get().into())
    }

    pub fn open(&self) -> Result<Compute> {
        self.open_for_rank(0)
    }

    /// Opens the device of the rank with this number on its machine. Ranks take consecutive GPUs.
    pub fn open_for_rank(&self, local_rank: usize) -> Result<Compute> {
        let device = match self.device().unwrap_or_default() {
            DeviceChoice::Cuda(first) => DeviceChoice::Cuda(first + local_rank),
            device => device,
        };
        Compute::open(device, self.threads()).map_err(|error| cannot_open(device, error))
    }

    fn all_threads(&self) -> usize {
        self.threads().unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// The command for one worker that has all of this hardware.
    pub fn sole_worker(&self, ranks: Option<usize>) -> Result<Command> {
        let threads = ranks.map(|ranks| (self.all_threads() / ranks).max(1)).or(self.threads());
        launched(worker(threads, self.device().unwrap_or_default()), ranks)
    }

    /// Shares itself among `jobs` workers of so many `ranks`, or else one rank for each GPU, and at most `needed` workers.
    pub fn divide(&self, jobs: Option<usize>, ranks: Option<usize>, needed: usize) -> Workers {
        let gpus = if self.device.is_some_and(|device| device.is_any_gpu) { gpus() } else { Vec::new() };
        let size = jobs.unwrap_or(gpus.len() / ranks.unwrap_or(1)).min(needed).max(1);
        Workers { size, ranks, threads: self.all_threads(), gpus, device: self.device().unwrap_or_default() }
    }
}

/// The GPUs that this process may use, as CUDA names them. With none, a worker says what is wrong.
fn gpus() -> Vec<String> {
    let all = || {
        let query = Command::new("nvidia-smi")
            .args(["--query-gpu=uuid", "--format=csv,noheader"])
            .stderr(Stdio::null())
            .output();
        query
            .ok()
            .filter(|answer| answer.status.success())
            .and_then(|answer| String::from_utf8(answer.stdout).ok())
    };
    let list = env::var(VISIBLE).ok().or_else(all).unwrap_or_default();
    list.split([',', '\n']).map(str::trim).filter(|gpu| !gpu.is_empty()).map(String::from).collect()
}

/// The workers of one machine.
pub struct Workers {
    pub size: usize,
    ranks: Option<usize>,
    threads: usize,
    gpus: Vec<String>,
    device: DeviceChoice,
}

impl Workers {
    /// The command for the worker at `place`.
    pub fn command(&self, place: usize) -> Result<Command> {
        let share = self.threads / self.size + usize::from(place < self.threads % self.size);
        let ranks = self.ranks.unwrap_or(1);
        let mut command = worker(Some((share / ranks).max(1)), self.device);
        let gpus: Vec<_> =
            self.gpus.iter().cycle().skip(place * ranks).take(ranks.min(self.gpus.len())).cloned().collect();
        command.envs((!gpus.is_empty()).then(|| (VISIBLE, gpus.join(","))));
        launched(command, self.ranks)
    }
}

/// The command that makes this program a worker.
pub fn worker(threads: Option<usize>, device: DeviceChoice) -> Command {
    let mut command = Command::new(Process::executable());
    command.arg("worker").args(threads.map(|threads| format!("--threads={threads}")));
    command.arg(format!("--device={device}"));
    command
}

/// The command of a `worker` as it is, or else the one that starts so many `ranks` of it.
pub fn launched(mut worker: Command, ranks: Option<usize>) -> Result<Command> {
    let Some(ranks) = ranks else { return Ok(worker) };
    Ok(Launcher::find()?.command(ranks, worker.arg(format!("--ranks={ranks}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_worker_gets_one_gpu_and_its_share_of_the_threads() {
        let workers = Workers {
            size: 3,
            ranks: None,
            threads: 8,
            gpus: vec!["GPU-a".into(), "3".into()],
            device: DeviceChoice::Cuda(0),
        };
        for (place, (gpu, threads)) in
            [("GPU-a", "--threads=3"), ("3", "--threads=3"), ("GPU-a", "--threads=2")].into_iter().enumerate()
        {
            let command = workers.command(place).unwrap();
            assert_eq!(Vec::from_iter(command.get_args()), ["worker", threads, "--device=cuda:0"]);
            assert_eq!(Vec::from_iter(command.get_envs()), [(VISIBLE.as_ref(), Some(gpu.as_ref()))]);
        }
    }
}
