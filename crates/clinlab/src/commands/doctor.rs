use clap::Args;
use clinlab_experiment::cannot_open;
use clinlab_kernels::{DeviceChoice, GpuFacts, LibraryInfo};
use clinlab_runs::{Attempt, Build};
use clinlab_spec::Result;
use serde_json::{Map, Value};

use crate::console::Console;

/// Say whether this machine can train, and what to install if not
#[derive(Args)]
pub struct DoctorCommand {
    /// The device to check: cpu, cuda or cuda:N
    #[arg(long, default_value = "cpu")]
    device: DeviceChoice,
}

/// What was found of a GPU, by name.
fn findings(facts: GpuFacts) -> impl Iterator<Item = (&'static str, String)> {
    let library = |LibraryInfo { version, path }| format!("{version} at {}", path.display());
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
            rows.push(("known_answers", "a kernel and a matrix product are right".into()));
        }

        let mut lines: Vec<_> =
            rows.iter().map(|(name, value)| format!("{:14} {value}", name.replace('_', " "))).collect();
        lines.extend(device.is_ok().then(|| format!("This machine can train on {}.", self.device)));
        let mut json = Map::from_iter(rows.into_iter().map(|(name, value)| (name.into(), value.into())));
        json.insert("device".into(), self.device.to_string().into());
        json.insert("can_train".into(), device.is_ok().into());
        output.either(Value::Object(json), lines.join("\n"))?;
        device.map(drop).map_err(|error| cannot_open(self.device, error))
    }
}
