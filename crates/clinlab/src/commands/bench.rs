use clap::{Args, ValueEnum, value_parser};
use clinlab_spec::{Error, Result};
use clinlab_train::{Timing, Workload, compute_on};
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
    /// BERT with 6 layers of 384: 8 notes of 254 tokens and two markers, one label
    BertSmall,
    /// MedWriter at the paper's sizes: 8 texts of 100 tokens from 5 keywords and 8 triples, 50,000 words
    Medwriter,
}

impl Name {
    fn definition(self) -> (&'static str, Workload) {
        let notes = |batch, tokens, labels| Workload { batch, tokens, labels, vocabulary: 50_000 };
        match self {
            Self::CamlFull => ("extends = 'models/caml'\noptimizer.type = 'adamw'", notes(4, 2500, 8929)),
            Self::Laat50 => {
                ("extends = 'models/laat'\nencoder.hidden = 256\nhead.attention = 256", notes(8, 1500, 50))
            }
            Self::LaatFull => ("extends = 'models/laat'", notes(2, 2000, 8929)),
            Self::BertSmall => (
                "encoder = { type = 'bert', hidden = 384, layers = 6, heads = 12 }\nhead = { type = 'pooled', pooling = 'cls' }",
                Workload { vocabulary: 30_522, ..notes(8, 254, 1) },
            ),
            Self::Medwriter => ("extends = 'models/medwriter'", notes(8, 100, 0)),
        }
    }
}

/// Time the real training step, on random notes
#[derive(Args)]
pub struct Bench {
    /// The model and the size of its batch
    workload: Name,
    /// Change the number of notes
    #[arg(long = "batch-size", value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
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
        let workload @ Workload { batch, tokens, labels, vocabulary } =
            Workload { batch: or(self.batch, usual.batch), tokens: or(self.tokens, usual.tokens), ..usual };
        if batch * tokens > MOST_TOKENS {
            let message = format!(
                "{batch} notes of {tokens} tokens are over the limit of {MOST_TOKENS} tokens in a batch"
            );
            return Err(Error::input(message).help("lower `--batch-size` or `--tokens`"));
        }
        let compute = self.hardware.open()?;
        let Timing { steps: mut times, parameters, peak_device_mib: peak_device, .. } =
            compute_on(&compute, || {
                workload.time(
                    registry.parse("the workload", text, &self.overrides.flags)?,
                    self.steps.into(),
                    compute.device(),
                )
            })?;
        times.sort_unstable();
        let seconds = (times[times.len() / 2] + times[(times.len() - 1) / 2]).as_secs_f64() / 2.0;
        let (device, threads, peak) = (compute.choice().to_string(), compute.threads(), peak_mib());
        let memory = String::from_iter(
            [(peak, "main"), (peak_device, "device")]
                .iter()
                .filter_map(|(peak, place)| Some(format!(", {} MiB of {place} memory at most", (*peak)?))),
        );
        output.either(
            json!({
                "workload": self.workload, "step_seconds": seconds, "peak_mib": peak, "peak_device_mib": peak_device,
                "batch_size": batch, "tokens": tokens, "labels": labels, "vocabulary": vocabulary, "parameters": parameters,
                "device": device, "threads": threads,
            }),
            format!("{seconds:.4} s a step{memory} ({batch} notes of {tokens} tokens, {parameters} parameters, {device}, {threads} threads)"),
        )
    }
}
