use std::process::Stdio;

use clap::{Args, value_parser};
use clinlab_experiment::cannot_open;
use clinlab_kernels::{DeviceChoice, GpuFacts, LibraryInfo, nccl};
use clinlab_ranks::Launcher;
use clinlab_runs::{Attempt, Build};
use clinlab_spec::{Error, Result};
use serde_json::{Map, Value};

use crate::{
    console::Console,
    hardware::{launched, worker},
};

/// Check that this machine can train, and say what to install if it cannot
#[derive(Args)]
pub struct DoctorCommand {
    /// The device to check: cpu, cuda or cuda:N
    #[arg(long, default_value = "cpu")]
    device: DeviceChoice,
    /// Also start this many ranks (the processes of a distributed run), and check that they can communicate
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(2..))]
    ranks: Option<u16>,
}

/// Starts so many `ranks` on `device`, and gives the version of their MPI.
fn try_ranks(ranks: usize, device: DeviceChoice) -> Result<String> {
    let mut worker = worker(Some(1), device);
    worker.arg("--check");
    let ended = launched(worker, Some(ranks))?.stdin(Stdio::null()).output();
    let ended = ended.map_err(|cause| Error::input(format!("cannot start MPI's launcher: {cause}")))?;
    let [printed, complaints] = [&ended.stdout, &ended.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    printed.lines().find_map(|line| serde_json::from_str(line).ok()).unwrap_or_else(|| {
        Err(Error::input(format!(
            "the ranks could not be started ({}):\n{}",
            ended.status,
            (printed + complaints).trim()
        ))
        .help("fix the problem that the launcher reports, or name another launcher in `CLINLAB_MPIEXEC`"))
    })
}

/// What `--ranks` would need on `device`, and whether it is there.
fn needs_of_ranks(device: DeviceChoice) -> Vec<(&'static str, String)> {
    let launcher = Launcher::find().map(|launcher| launcher.program().display().to_string());
    let mut rows = vec![("mpi_launcher", launcher)];
    if cfg!(feature = "cuda") && device != DeviceChoice::Cpu {
        rows.push(("nccl", nccl::load().map(library).map_err(|error| cannot_open(device, error))));
    }
    let missing = |error: Error| format!("none, and only `--ranks` needs one: {}", error.remedy());
    rows.into_iter().map(|(name, found)| (name, found.unwrap_or_else(missing))).collect()
}

fn library(LibraryInfo { version, path }: LibraryInfo) -> String {
    format!("{version} at {}", path.display())
}

/// What was found of a GPU, by name.
fn findings(facts: GpuFacts) -> impl Iterator<Item = (&'static str, String)> {
    let cache = facts.kernel_cache.map(|(folder, writable)| match writable {
        Ok(()) => folder.display().to_string(),
        Err(cause) => format!(
            "{} cannot be written ({cause}), so each process compiles its kernels; set `CLINLAB_KERNEL_CACHE`",
            folder.display()
        ),
    });
    let all = [
        ("card", facts.card),
        ("driver", facts.driver),
        ("nvrtc", facts.nvrtc.map(library)),
        ("cublas", facts.cublas.map(library)),
        ("kernel_cache", cache),
        ("kernels", facts.is_plain.then(|| "plain, as `CLINLAB_GPU_KERNELS` asks".into())),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

impl DoctorCommand {
    pub(crate) fn execute(self, Console { output, .. }: &Console) -> Result<()> {
        let features = if cfg!(feature = "cuda") { "with" } else { "without" };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut rows = vec![
            ("clinlab", format!("{}, {features} CUDA support", Build::current().version)),
            ("processor", format!("{}, {cores} cores", Attempt::processor())),
        ];
        let (facts, device) = self.device.open();
        rows.extend(facts.into_iter().flat_map(findings));
        if device.is_ok() && self.device != DeviceChoice::Cpu {
            rows.push((
                "known_answers",
                "a test kernel and a matrix multiplication give correct results".into(),
            ));
        }
        rows.extend(needs_of_ranks(self.device));
        let mut verdict = device.map(drop).map_err(|error| cannot_open(self.device, error));
        if let Some(ranks) = self.ranks.filter(|_| verdict.is_ok()) {
            verdict = try_ranks(ranks.into(), self.device).map(|version| rows.push(("mpi", version)));
        }

        let mut lines: Vec<_> =
            rows.iter().map(|(name, value)| format!("{:14} {value}", name.replace('_', " "))).collect();
        let over = self.ranks.map_or(String::new(), |ranks| format!(", over {ranks} ranks"));
        lines.extend(verdict.is_ok().then(|| format!("This machine can train on {}{over}.", self.device)));
        let mut json = Map::from_iter(rows.into_iter().map(|(name, value)| (name.into(), value.into())));
        json.insert("device".into(), self.device.to_string().into());
        json.insert("can_train".into(), verdict.is_ok().into());
        output.either(Value::Object(json), lines.join("\n"))?;
        verdict
    }
}
