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
    /// Where to compute: cpu, cuda or cuda:N [default: cpu]
    #[arg(long)]
    device: Option<Device>,
    /// CPU threads, which change no result [default: one for each core]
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
        let device = self.device().unwrap_or_default();
        Compute::open(device, self.threads()).map_err(|error| cannot_open(device, error))
    }

    /// Shares itself among `jobs` workers, or one for each GPU, and at most `needed`.
    pub fn divide(&self, jobs: Option<usize>, needed: usize) -> Workers {
        let gpus = if self.device.is_some_and(|device| device.is_any_gpu) { gpus() } else { Vec::new() };
        let size = jobs.unwrap_or(gpus.len()).min(needed).max(1);
        let threads =
            self.threads().unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        Workers { size, threads, gpus, device: self.device().unwrap_or_default() }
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
    threads: usize,
    gpus: Vec<String>,
    device: DeviceChoice,
}

impl Workers {
    /// The command for the worker at `place`.
    pub fn command(&self, place: usize) -> Command {
        let share = self.threads / self.size + usize::from(place < self.threads % self.size);
        let mut command = worker(Some(share.max(1)), self.device);
        command.envs(self.gpus.iter().cycle().nth(place).map(|gpu| (VISIBLE, gpu)));
        command
    }
}

/// The command that makes this program a worker.
pub fn worker(threads: Option<usize>, device: DeviceChoice) -> Command {
    let mut command = Command::new(Process::executable());
    command.arg("worker").args(threads.map(|threads| format!("--threads={threads}")));
    command.arg(format!("--device={device}"));
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_worker_gets_one_gpu_and_its_share_of_the_threads() {
        let workers = Workers {
            size: 3,
            threads: 8,
            gpus: vec!["GPU-a".into(), "3".into()],
            device: DeviceChoice::Cuda(0),
        };
        for (place, (gpu, threads)) in
            [("GPU-a", "--threads=3"), ("3", "--threads=3"), ("GPU-a", "--threads=2")].into_iter().enumerate()
        {
            let command = workers.command(place);
            assert_eq!(Vec::from_iter(command.get_args()), ["worker", threads, "--device=cuda:0"]);
            assert_eq!(Vec::from_iter(command.get_envs()), [(VISIBLE.as_ref(), Some(gpu.as_ref()))]);
        }
    }
}
