//! `clinlab verify`.

mod earlier;
mod trial;
mod verdicts;

use std::{
    num::NonZeroU16,
    path::{Path, PathBuf},
};

use clap::Args;
use clinlab_report::Pack;
use clinlab_runs::{Runs, hide_from_git, nonce, write_atomically};
use clinlab_spec::{AtPath, Error, Result, data_folder};
use clinlab_sweep::Ending;
use earlier::Earlier;
use trial::Trial;
use verdicts::Verdicts;

use super::{
    report::{keep_variants, refuse_changes},
    run::{causes, disk, work_through},
};
use crate::{
    cli::{Choices, Console, RunsFolder},
    hardware::Hardware,
    output::{failures, near},
    resolver::{ExperimentResolver, Fetching},
    review::LoadedSweep,
};

/// The file that tells a verification's folder from any other, whose runs would not be fresh.
const MARK: &str = ".verification";

/// Run a spec or a pack again from the start, and give a verdict on each claim
#[derive(Args)]
pub struct Verify {
    /// A pack; or a spec, whose claims and finished runs are checked
    #[arg(value_name = "SPEC|PACK")]
    source: PathBuf,
    /// Where a pack's input files are [default: $CLINLAB_DATA, or ./data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Check the claims against the recorded results, and run nothing
    #[arg(long, conflicts_with_all = ["data", "dry_run", "anyway", "resume", "tolerance"])]
    recorded: bool,
    /// Compare the data and estimate the cost, and train nothing
    #[arg(long)]
    dry_run: bool,
    /// Train even if the data or the settings differ
    #[arg(long)]
    anyway: bool,
    /// How far a recorded score may move [default: three standard deviations over the seeds, and at least 0.005]
    #[arg(long, value_name = "X", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Go on with the verification in this folder
    #[arg(long, value_name = "DIR")]
    resume: Option<PathBuf>,
    /// Let a pack download the pretrained models that it names
    #[arg(long)]
    download: bool,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    runs: RunsFolder,
    #[command(flatten)]
    hardware: Hardware,
    /// How many runs at once [default: one for each GPU, or else one]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroU16>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value)).ok_or("write a number from 0")
}

impl Verify {
    fn check_recorded(&self, pack: Option<Pack>, console: &Console) -> Result<()> {
        let selection = self.choices.selection();
        let record = match pack {
            Some(Pack { mut record, .. }) => {
                refuse_changes(&selection)?;
                keep_variants(&mut record, &selection.variants)?;
                record
            }
            None => {
                let loaded =
                    LoadedSweep::new(&self.source, &selection, ExperimentResolver::new(console.registry))?;
                loaded.gather(&loaded.recorded(self.runs.open()?)?)?.record
            }
        };
        if record.claims.is_empty() {
            return Err(Error::input(format!("{} makes no claim about these runs", self.source.display()))
                .help("`clinlab report` shows their results"));
        }
        let findings = record.claims.iter().map(|claim| claim.judge(&record, None)).collect();
        Verdicts { findings, unchecked: record.omitted_claims, ..Verdicts::default() }.deliver(console)
    }

    fn folder(&self) -> Result<PathBuf> {
        let name = format!(".verify/{}-{}", chrono::Utc::now().format("%Y%m%dT%H%M%S"), &nonce()[..6]);
        match &self.resume {
            None => Ok(self.runs.open()?.root().join(name)),
            Some(folder) if folder.join(MARK).exists() => std::path::absolute(folder).reading(folder),
            Some(folder) => Err(Error::input(format!("{} is no verification's folder", folder.display()))
                .help("name the one that `clinlab verify` printed")),
        }
    }

    fn earlier(&self, pack: Option<Pack>, folder: &Path, console: &Console) -> Result<Earlier> {
        let (data, selection) = (self.data.clone().unwrap_or_else(data_folder), self.choices.selection());
        match pack {
            Some(pack) => Earlier::of_pack(
                pack,
                selection,
                &std::path::absolute(&data).reading(&data)?,
                folder,
                console.registry,
            ),
            None if self.data.is_some() => {
                Err(Error::input("`--data` is for a pack, and a spec names its own files")
                    .help("set CLINLAB_DATA, or change their paths with `--set`"))
            }
            None => {
                let resolver =
                    ExperimentResolver::new(console.registry).fetching(Fetching::Models, &console.terminal);
                Earlier::of_spec(&self.source, selection, self.runs.open()?, resolver, console.registry)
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
        earlier.caveats().iter().for_each(|caveat| terminal.warn(caveat));
        hide_from_git(&folder)?;
        write_atomically(&folder.join(MARK), "")?;
        let mut resolver = ExperimentResolver::new(registry);
        if self.download {
            resolver = resolver.fetching(Fetching::Models, terminal);
        }
        let loaded = LoadedSweep::new(&earlier.spec, &earlier.selection, resolver)?;
        let mut scheduler = loaded.scheduler(Runs::at(&folder)?).map_err(|error| earlier.advise(error))?;
        let mut trial = Trial::new(&earlier, &loaded, self.tolerance);
        let is_hopeless = trial.dry_run(&scheduler, terminal)?;
        if is_hopeless && !self.anyway {
            terminal.say(
                "nothing is trained, since the results could not be compared; `--anyway` trains all the same",
            );
            return trial.verdicts(&scheduler, &folder)?.deliver(console);
        }
        let room = disk(&scheduler, jobs, &loaded.resolver, console)?;
        let cost = format!("{}. {} {}", scheduler.counts(), earlier.cost(), room.unwrap_or_default());
        if self.dry_run {
            return trial.forecast(&cost, &folder, console);
        }
        trial.differences().lines().iter().for_each(|line| terminal.say(line));
        terminal.say(format_args!("{}\nverifying in {}", cost.trim_end(), near(&folder)));
        if let Ending::Interrupted | Ending::Cancelled =
            work_through(&earlier.spec, &mut scheduler, &self.hardware, jobs, terminal)?
        {
            return Err(Error::interrupted().help(format!("go on with `--resume {}`", near(&folder))));
        }
        Some(causes(&scheduler).1).filter(|all| !all.is_empty()).inspect(|all| terminal.say(failures(all)));
        trial.verdicts(&scheduler, &folder)?.deliver(console)
    }
}
