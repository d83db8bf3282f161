use clap::{Args, ValueEnum, value_parser};
use clinlab_spec::{Error, Result};
use clinlab_train::Workload;
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::{Console, Overrides},
    hardware::Hardware,
};

const MOST_TOKENS: usize = 1 << 21;

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Name {
    /// CAML: 4 notes of 2,500 tokens, 8,929 labels
    CamlFull,
    /// LAAT of width 256: 8 notes of 1,500 tokens, 50 labels
    #[value(name = "laat-50")]
    #[serde(rename = "laat-50")]
    Laat50,
    /// LAAT of width 512: 2 notes of 2,000 tokens, 8,929 labels
    LaatFull,
    /// MedWriter at the paper's sizes: 8 texts of 100 tokens from 5 keywords and 8 triples, 50,000 words
    Medwriter,
}

impl Name {
    fn definition(self) -> (&'static str, Workload) {
        match self {
            Self::CamlFull => (
                "extends = 'models/caml'\noptimizer.type = 'adamw'",
                Workload { batch: 4, tokens: 2500, labels: 8929 },
            ),
            Self::Laat50 => (
                "extends = 'models/laat'\nencoder.hidden = 256\nhead.attention = 256",
                Workload { batch: 8, tokens: 1500, labels: 50 },
            ),
            Self::LaatFull => ("extends = 'models/laat'", Workload { batch: 2, tokens: 2000, labels: 8929 }),
            Self::Medwriter => {
                ("extends = 'models/medwriter'", Workload { batch: 8, tokens: 100, labels: 50_000 })
            }
        }
    }
}

/// Time the real training step, on random notes
#[derive(Args)]
pub struct Bench {
    /// The model and the size of its batch
    workload: Name,
    /// Change the number of notes
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    batch: Option<u32>,
    /// Change the length of each note
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    tokens: Option<u32>,
    /// Report the median of this many steps, after one to warm up
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    steps: u32,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    hardware: Hardware,
}

/// The most main memory that this process has held, where the system says.
fn peak_mib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: u64 = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    Some(kib / 1024)
}

impl Bench {
    pub(crate) fn execute(self, Console { registry, output, .. }: &Console) -> Result<()> {
        let (text, usual) = self.workload.definition();
        let or = |flag: Option<u32>, usual: usize| flag.map_or(usual, |number| number as usize);
        let workload @ Workload { batch, tokens, labels } =
            Workload { batch: or(self.batch, usual.batch), tokens: or(self.tokens, usual.tokens), ..usual };
        if batch * tokens > MOST_TOKENS {
            let message = format!(
                "{batch} notes of {tokens} tokens are over the limit of {MOST_TOKENS} tokens in a batch"
            );
            return Err(Error::input(message).help("lower `--batch` or `--tokens`"));
        }
        let compute = self.hardware.open()?;
        let mut times = compute.install(|| {
            workload.time(
                registry.parse("the workload", text, &self.overrides.flags)?,
                self.steps.into(),
                compute.device(),
            )
        })?;
        times.sort_unstable();
        let seconds = (times[times.len() / 2] + times[(times.len() - 1) / 2]).as_secs_f64() / 2.0;
        let (device, threads, peak) = (compute.choice().to_string(), compute.threads(), peak_mib());
        let memory = peak.map_or(String::new(), |peak| format!(", {peak} MiB of main memory at most"));
        output.either(
            json!({
                "workload": self.workload, "step_seconds": seconds, "peak_mib": peak,
                "batch": batch, "tokens": tokens, "labels": labels, "device": device, "threads": threads,
            }),
            format!("{seconds:.4} s a step{memory} ({batch} notes of {tokens} tokens, {labels} labels, {device}, {threads} threads)"),
        )
    }
}
