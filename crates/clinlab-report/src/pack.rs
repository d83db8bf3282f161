//! One file that records a sweep's results, and all that is needed to repeat them but the data.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use clinlab_runs::Stored;
use clinlab_spec::{AtPath, Error, Result};
use serde::{Deserialize, Serialize};

use crate::{Resampling, SweepRecord};

/// A sweep's specs and results as one JSON object, so that anyone can see what they publish, and opening one unpacks nothing.
#[derive(Default, Serialize, Deserialize)]
pub struct Pack {
    /// The commit of the project that held the spec.
    pub commit: Option<String>,
    /// Whether the spec's files had been edited since the runs were made.
    pub edited: bool,
    /// The components that clinlab does not come with, as `kind/name`.
    pub plugins: BTreeSet<String>,
    /// The files and folders that the specs read, from the data folder.
    pub inputs: BTreeSet<String>,
    /// Each resolved spec, stages included, by the name of its file.
    pub specs: BTreeMap<String, String>,
    /// The time that the stages took.
    pub stage_seconds: f64,
    /// The results.
    pub record: SweepRecord,
}

impl Stored for Pack {
    const FORMAT: u32 = 1;
    const IS_INDENTED: bool = false;
}

impl Pack {
    /// The most bytes in one.
    pub const LARGEST: usize = 256 << 20;

    /// Reads the file at `path`, unless it is a spec. No TOML begins as JSON does.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let mut file = BufReader::new(File::open(path).reading(path)?);
        if file.fill_buf().reading(path)?.iter().find(|byte| byte.is_ascii_graphic()) != Some(&b'{') {
            return Ok(None);
        }
        let refusal = |cause: &str| {
            Error::input(format!("{} {cause}", path.display()))
                .help("get it again, or make it with `clinlab pack`")
        };
        let mut text = String::new();
        file.take(Self::LARGEST as u64 + 1).read_to_string(&mut text).reading(path)?;
        if text.len() > Self::LARGEST {
            return Err(refusal("is over 256 MiB, the limit for a pack"));
        }
        let pack = Self::from_json(text.trim_start_matches('\u{FEFF}'), path)
            .map_err(|error| error.help("get it again, or upgrade clinlab if a later version made it"))?;
        pack.why_invalid().map_or(Ok(()), |flaw| Err(refusal(&format!("is not a valid pack: {flaw}"))))?;
        Ok(Some(pack))
    }

    /// Why the pack may not be opened, if so.
    pub fn why_invalid(&self) -> Option<&'static str> {
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_.+=,@".contains(letter);
        let is_a_file = |name: &String| {
            name.len() < 200
                && name.ends_with(".toml")
                && !name.starts_with(['.', '-'])
                && name.chars().all(is_plain)
        };
        let (SweepRecord { rows, claims, resampling, .. }, mut names) = (&self.record, BTreeSet::new());
        let runs: usize = rows.iter().map(|row| row.runs.len().max(1)).sum();
        let metrics: usize = self.record.sets().iter().map(|set| self.record.metrics(set).len()).sum();
        let flaws = [
            (runs.max(claims.len()) > 100_000, "it has over 100,000 runs or claims"),
            (rows.len().saturating_mul(metrics) > 10_000_000, "its tables have over ten million cells"),
            (!self.specs.keys().all(is_a_file), "a spec's name is not a plain file name"),
            (
                rows.iter().flat_map(|row| &row.runs).any(|run| !self.specs.contains_key(&run.spec)),
                "a run has no spec",
            ),
            (!rows.iter().all(|row| names.insert(&row.name)), "two rows have the same name"),
            (
                claims.iter().any(|it| it.statement(|_| String::new()).is_empty()),
                "a claim has no expected value or bound",
            ),
            (resampling.iter().any(|it| it.resamples > Resampling::MOST), "it has over a million resamples"),
        ];
        flaws.into_iter().find_map(|(holds, flaw)| holds.then_some(flaw))
    }
}
