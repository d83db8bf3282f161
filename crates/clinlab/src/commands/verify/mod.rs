//! `clinlab verify`.

mod verdicts;

use std::{
    num::NonZeroU16,
    path::{Path, PathBuf},
};

use clap::Args;
use clinlab_experiment::Fetching;
use clinlab_report::Pack;
use clinlab_results::{Comparison, LoadedSweep, Recorded, Verdicts};
use clinlab_runs::{Runs, hide_from_git, nonce, write_atomically};
use clinlab_spec::{AtPath, Error, Result, data_folder};
use clinlab_sweep::PoolEnding;
use verdicts::{show_forecast, show_verdicts};

use super::{
    report::refuse_changes,
    run::{causes, disk, work_through},
};
use crate::{
    console::Console,
    flags::{Choices, RunsFlag},
    hardware::Hardware,
    output::{failures, near},
};

/// The file that tells a verification's folder from any other, whose runs would not be fresh.
const MARK: &str = ".verification";

/// Rerun a spec or a pack from scratch, and check that its results are reproduced.
///
/// Gives a verdict on each recorded score, and on each claim (an expected result that the spec states).
#[derive(Args)]
pub struct VerifyCommand {
    /// A pack, or a spec whose claims and finished runs are to be checked
    #[arg(value_name = "SPEC|PACK")]
    source: PathBuf,
    /// The folder that holds a pack's input files [default: $CLINLAB_DATA, or ./data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Check the claims against the recorded results, without running anything
    #[arg(long, conflicts_with_all = ["data", "dry_run", "anyway", "resume", "tolerance"])]
    recorded: bool,
    /// Compare the data with the recorded fingerprints and estimate the cost, without training
    #[arg(long)]
    dry_run: bool,
    /// Train even if the data or the settings differ from the recorded ones
    #[arg(long)]
    anyway: bool,
    /// How far a new score may be from the recorded score [default: three standard deviations over the seeds, and at
    /// least 0.005]
    #[arg(long, value_name = "X", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Resume the verification in this folder
    #[arg(long, value_name = "DIR")]
    resume: Option<PathBuf>,
    /// Allow downloading the pretrained models that a pack names
    #[arg(long)]
    download: bool,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    runs: RunsFlag,
    #[command(flatten)]
    hardware: Hardware,
    /// The number of runs to train at once [default: one for each GPU, or 1 on the CPU]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroU16>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("write a number that is 0 or more")
}

impl VerifyCommand {
    fn check_recorded(&self, pack: Option<Pack>, console: &Console) -> Result<()> {
        let selection = self.choices.selection();
        let record = match pack {
            Some(Pack { mut record, .. }) => {
                refuse_changes(&selection)?;
                record.keep_variants(&selection.variants)?;
                record
            }
            None => {
                let loaded = LoadedSweep::new(&self.source, &selection, console.registry.resolver())?;
                loaded.gather(&loaded.recorded(self.runs.open()?)?)?.record
            }
        };
        if record.claims.is_empty() {
            return Err(Error::input(format!("{} makes no claim about these runs", self.source.display()))
                .help("`clinlab report` shows their results"));
        }
        let findings = record.claims.iter().map(|claim| claim.judge(&record, None)).collect();
        show_verdicts(
            &Verdicts { findings, unchecked: record.omitted_claims, ..Verdicts::default() },
            console,
        )
    }

    fn folder(&self) -> Result<PathBuf> {
        let name = format!(".verify/{}-{}", chrono::Utc::now().format("%Y%m%dT%H%M%S"), &nonce()[..6]);
        match &self.resume {
            None => Ok(self.runs.open()?.root().join(name)),
            Some(folder) if folder.join(MARK).exists() => std::path::absolute(folder).reading(folder),
            Some(folder) => {
                Err(Error::input(format!("{} is not the folder of a verification", folder.display()))
                    .help("name the folder that `clinlab verify` printed"))
            }
        }
    }

    fn earlier(&self, pack: Option<Pack>, folder: &Path, console: &Console) -> Result<Recorded> {
        let (data, selection) = (self.data.clone().unwrap_or_else(data_folder), self.choices.selection());
        match pack {
            Some(pack) => Recorded::of_pack(
                pack,
                selection,
                &std::path::absolute(&data).reading(&data)?,
                folder,
                &console.registry.resolver(),
            ),
            None if self.data.is_some() => {
                Err(Error::input("`--data` is for a pack, and a spec names its own files")
                    .help("set CLINLAB_DATA, or change their paths with `--set`"))
            }
            None => {
                let resolver = console.registry.resolver().fetching(Fetching::Models, &console.terminal);
                Recorded::of_spec(&self.source, selection, self.runs.open()?, resolver)
            }
        }
    }

    pub(crate) fn execute(self, console @ Console { registry, terminal, .. }: &Console) -> Result<()> {
        let pack = Pack::open(&self.source)?;
        if self.recorded {
            return self.check_recorded(pack, console);
        }
        let (folder, jobs) = (self.folder()?, self.jobs.map(|jobs| jobs.get().into()));
        let earlier = self.earlier(pack, &folder, console)?;
        for caveat in earlier.caveats().iter() {
            terminal.warn(caveat);
        }
        hide_from_git(&folder)?;
        write_atomically(&folder.join(MARK), "")?;
        let mut resolver = registry.resolver();
        if self.download {
            resolver = resolver.fetching(Fetching::Models, terminal);
        }
        let loaded = LoadedSweep::new(&earlier.spec, &earlier.selection, resolver)?;
        let mut scheduler = loaded.scheduler(Runs::at(&folder)?).map_err(|error| earlier.advise(error))?;
        let mut comparison = Comparison::new(&earlier, &loaded, self.tolerance);
        let is_hopeless = comparison.dry_run(&scheduler, terminal)?;
        if is_hopeless && !self.anyway {
            terminal.say(
                "nothing is trained, since the results would not be comparable; pass `--anyway` to train regardless",
            );
            return show_verdicts(&comparison.verdicts(&scheduler, &folder)?, console);
        }
        let room = disk(&scheduler, jobs, &loaded.resolver, console)?;
        let cost = format!("{}. {} {}", scheduler.counts(), earlier.cost(), room.unwrap_or_default());
        if self.dry_run {
            return show_forecast(&comparison, &cost, &folder, console);
        }
        for line in comparison.differences().lines().iter() {
            terminal.say(line);
        }
        terminal.say(format_args!("{}\nverifying in {}", cost.trim_end(), near(&folder)));
        if let PoolEnding::Interrupted | PoolEnding::Cancelled =
            work_through(&earlier.spec, &mut scheduler, &self.hardware, jobs, terminal)?
        {
            return Err(Error::interrupted().help(format!("continue with `--resume {}`", near(&folder))));
        }
        let (_, causes) = causes(&scheduler);
        if !causes.is_empty() {
            terminal.say(failures(&causes));
        }
        show_verdicts(&comparison.verdicts(&scheduler, &folder)?, console)
    }
}
