use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};
use clinlab_clinical::synth::{Release, Simulation};
use clinlab_spec::Result;
use serde_json::json;

use crate::console::Console;

#[derive(Clone, Copy, ValueEnum)]
enum TableShape {
    Mimic2,
    Mimic3,
    Mimic4,
    /// Generic hospital tables of admissions, patients and notes
    Hospital,
}

/// Generate synthetic tables in the format of MIMIC or of a generic hospital.
///
/// MIMIC's data cards run on these tables, so you can try them without credentials.
#[derive(Args)]
pub struct SynthCommand {
    /// The format of the tables
    shape: TableShape,
    /// The output folder. Set CLINLAB_DATA to this folder to use the tables
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// The number of hospital stays
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    stays: u32,
    /// The mean number of notes in a stay, not counting its discharge summaries
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u32).range(..=1000))]
    notes_per_stay: u32,
    /// The mean number of words in a note; a discharge summary is five times as long
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(..=10_000))]
    words: u32,
    /// The number of invented codes to add to the 51 codes of the papers' top-50 lists
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(..=12_000))]
    rare_codes: u32,
    /// The probability that a note misstates each sign of an outcome
    #[arg(long, value_name = "P", default_value_t = 0.02, value_parser = probability)]
    noise: f64,
    /// Write uncompressed files instead of gzipped files
    #[arg(long)]
    plain: bool,
    /// The random seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

fn probability(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.0..=1.0).contains(number)).ok_or("write a number from 0 to 1")
}

impl SynthCommand {
    pub(super) fn execute(self, Console { output, terminal, .. }: &Console) -> Result<()> {
        let release = match self.shape {
            TableShape::Mimic2 => Release::Mimic2,
            TableShape::Mimic3 => Release::Mimic3,
            TableShape::Hospital => Release::Hospital,
            TableShape::Mimic4 => Release::Mimic4,
        };
        let [stays, notes_per_stay, words, rare_codes] =
            [self.stays, self.notes_per_stay, self.words, self.rare_codes].map(|count| count as usize);
        let simulation = Simulation {
            release,
            stays,
            notes_per_stay,
            words,
            rare_codes,
            noise: self.noise,
            gzip: !self.plain,
            seed: self.seed,
        };
        terminal.stop_gently()?;
        let folders = simulation.write(&self.output, terminal)?;
        let folders: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
        let text = format!(
            "Wrote {stays} synthetic stays in {}\nTo use them, set CLINLAB_DATA to {}",
            folders.join(" and "),
            self.output.display()
        );
        output.either(json!({ "dirs": folders, "stays": stays, "synthetic": true }), text)
    }
}
