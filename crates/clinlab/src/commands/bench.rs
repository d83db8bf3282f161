use clap::{Args, ValueEnum, value_parser};
use clinlab_experiment::compute_on;
use clinlab_kernels::KernelTime;
use clinlab_spec::{Error, Result};
use clinlab_tasks::Workload;
use clinlab_train::{Measurement, Timing};
use serde::Serialize;
use serde_json::json;

use crate::{console::Console, flags::Overrides, hardware::Hardware};

const MOST_TOKENS: usize = 1 << 21;

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum WorkloadName {
    /// CAML: 4 notes of 2,500 tokens, 8,929 labels
    CamlFull,
    /// LAAT with hidden size 256: 8 notes of 1,500 tokens, 50 labels
    #[value(name = "laat-50")]
    #[serde(rename = "laat-50")]
    Laat50,
    /// LAAT with hidden size 512: 2 notes of 2,000 tokens, 8,929 labels
    LaatFull,
    /// BERT with 6 layers and hidden size 384: 8 notes of 254 tokens and two special tokens, one label
    BertSmall,
    /// MedWriter at the paper's sizes: 8 texts of 100 tokens from 5 keywords and 8 triples, a vocabulary of 50,000
    /// words
    Medwriter,
    /// LAAT with hidden size 512: 8 notes of varying length, up to 4,000 tokens, 8,929 labels
    LaatLong,
    /// CAML: 16 notes of varying length, up to 2,500 tokens, 8,929 labels
    CamlLong,
    /// BERT-base: 32 notes of varying length, up to 510 tokens and two special tokens, one label
    BertBase,
    /// PLM-ICD at RoBERTa-base's sizes: 8 notes of varying length, up to 3,070 tokens in windows of 128, 8,929 labels
    PlmIcd,
    /// MedWriter: 32 texts of varying length, up to 200 tokens
    MedwriterLong,
    /// models/fine-tune with the encoder that `--set encoder.weights=DIR` names: one note of 4,094 tokens and two
    /// special tokens
    FineTune,
}

impl WorkloadName {
    fn definition(self) -> (&'static str, Workload) {
        let notes =
            |batch, tokens, labels| Workload { batch, tokens, is_ragged: false, labels, vocabulary: 50_000 };
        let ragged = |name: Self, batch, tokens| {
            let (spec, workload) = name.definition();
            (spec, Workload { batch, tokens, is_ragged: true, ..workload })
        };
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
            Self::LaatLong => ragged(Self::LaatFull, 8, 4000),
            Self::CamlLong => ragged(Self::CamlFull, 16, 2500),
            Self::BertBase => (
                "encoder = { type = 'bert', hidden = 768, layers = 12, heads = 12 }\nhead = { type = 'pooled', pooling = 'cls' }",
                Workload { vocabulary: 30_522, is_ragged: true, ..notes(32, 510, 1) },
            ),
            Self::PlmIcd => (
                "encoder = { type = 'roberta', hidden = 768, layers = 12, heads = 12, length = 128, mark_ends_only = true }\n\
                 head = { type = 'laat', attention = 768 }",
                Workload { vocabulary: 50_265, is_ragged: true, ..notes(8, 3070, 8929) },
            ),
            Self::MedwriterLong => ragged(Self::Medwriter, 32, 200),
            Self::FineTune => (
                "extends = 'models/fine-tune'\nencoder.allow_spare_tokens = true",
                Workload { vocabulary: 28_000, ..notes(1, 4094, 1) },
            ),
        }
    }
}

/// Time a model's training step on a batch of random notes
#[derive(Args)]
pub struct BenchCommand {
    /// The workload to time: a model and a batch size
    workload: WorkloadName,
    /// Override the number of notes in the batch
    #[arg(long = "batch-size", value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    batch: Option<u32>,
    /// Override the length of the longest note, in tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    tokens: Option<u32>,
    /// Report the median time of this many steps, after one warm-up step
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    steps: u32,
    /// On a GPU, run one extra step and show each kernel's number of launches and time
    #[arg(long)]
    profile: bool,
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

fn profile_table(kernels: &[KernelTime]) -> String {
    let header = kernels.first().map(|_| format!("\n{:>9} {:>9}  kernel", "ms", "launches"));
    let row =
        |it: &KernelTime| format!("\n{:9.3} {:9}  {}", 1e3 * it.time.as_secs_f64(), it.launches, it.name);
    header.into_iter().chain(kernels.iter().map(row)).collect()
}

impl BenchCommand {
    pub(crate) fn execute(self, Console { registry, output, .. }: &Console) -> Result<()> {
        let (text, usual) = self.workload.definition();
        let or = |flag: Option<u32>, usual: usize| flag.map_or(usual, |number| number as usize);
        let workload @ Workload { batch, tokens, labels, vocabulary, .. } =
            Workload { batch: or(self.batch, usual.batch), tokens: or(self.tokens, usual.tokens), ..usual };
        if batch * tokens > MOST_TOKENS {
            let message = format!(
                "{batch} notes of {tokens} tokens are over the limit of {MOST_TOKENS} tokens in a batch"
            );
            return Err(Error::input(message).help("lower `--batch-size` or `--tokens`"));
        }
        let compute = self.hardware.open()?;
        if self.profile && compute.gpu().is_none() {
            return Err(Error::input("`--profile` times a GPU's kernels").help("add `--device cuda`"));
        }
        let measurement = Measurement { steps: self.steps.into(), profiles: self.profile };
        let Timing { steps: mut times, parameters, peak_device_mib: peak_device, kernels, .. } =
            compute_on(&compute, || {
                workload.time(
                    registry.parse("the workload", text, &self.overrides.flags)?,
                    measurement,
                    compute.device(),
                )
            })?;
        times.sort_unstable();
        let seconds = (times[times.len() / 2] + times[(times.len() - 1) / 2]).as_secs_f64() / 2.0;
        let (device, threads, peak) = (compute.choice().to_string(), compute.threads(), peak_mib());
        let memory: String = [(peak, "main"), (peak_device, "device")]
            .iter()
            .filter_map(|(peak, place)| Some(format!(", peak {} MiB of {place} memory", (*peak)?)))
            .collect();
        let up_to = if workload.is_ragged { "up to " } else { "" };
        let kernel_json = |it: &KernelTime| json!({ "name": it.name, "launches": it.launches, "seconds": it.time.as_secs_f64() });
        output.either(
            json!({
                "workload": self.workload, "step_seconds": seconds, "peak_mib": peak, "peak_device_mib": peak_device,
                "batch_size": batch, "tokens": tokens, "labels": labels, "vocabulary": vocabulary, "parameters": parameters,
                "lengths": workload.lengths(), "device": device, "threads": threads,
                "kernels": kernels.iter().map(kernel_json).collect::<Vec<_>>(),
            }),
            format!("{seconds:.4} s per step{memory} ({batch} notes of {up_to}{tokens} tokens, {parameters} \
                parameters, {device}, {threads} threads){}", profile_table(&kernels)),
        )
    }
}
