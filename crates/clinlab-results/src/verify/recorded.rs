//! The results that are to be verified, and the sweep that repeats them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use clinlab_experiment::ExperimentResolver;
use clinlab_report::{Claim, Pack, Row, Run, RunResults, Settings, SweepRecord, printable};
use clinlab_runs::{Manifest, RunFolder, Runs, Status, entries};
use clinlab_spec::{Error, Result, Selection, escape_path};
use indicatif::HumanDuration;

use crate::{Gathered, LoadedSweep, RunKey, Unpacked, unpack, unpacking::locate};

const EDITED_SEARCH: &str = "run the spec's search first; to verify a search that was run before the spec \
    or the data was edited, use its pack";

/// The results to verify.
pub struct Recorded {
    /// The results themselves.
    pub record: SweepRecord,
    /// Those of each chosen run that finished.
    pub settings: BTreeMap<RunKey, Settings>,
    /// The sweep that repeats the runs.
    pub spec: PathBuf,
    /// The runs of that sweep that are chosen.
    pub selection: Selection,
    /// The only seeds that are run, if any are named.
    pub seeds: Vec<u64>,
    /// Whether the runs come from a pack, and not from a runs folder.
    pub is_a_pack: bool,
    stage_seconds: f64,
}

/// The finished run that the one at `dir` is, or else the latest of the same point and seed, from before an edit.
fn nearest(dir: &Path, seed: u64) -> Option<(PathBuf, Manifest)> {
    let read = |run: PathBuf| Some((RunFolder::manifest_at(&run).ok()??, run));
    let all = entries(dir.parent()?).into_iter().filter(|run| Runs::id_in(run).is_some()).filter_map(read);
    let finished = all.filter(|(manifest, _)| manifest.seed == seed && manifest.status == Status::Finished);
    let (manifest, run) =
        finished.max_by_key(|(manifest, run)| (run == dir, manifest.attempts.last().map(|it| it.started)))?;
    Some((run, manifest))
}

fn is_searching(record: &SweepRecord) -> bool {
    record.rows.iter().flat_map(|row| &row.runs).any(|run| run.status == "searching")
}

impl Recorded {
    /// The results that the runs folder holds for `spec`.
    pub fn of_spec(
        spec: &Path,
        selection: Selection,
        runs: Runs,
        resolver: ExperimentResolver,
    ) -> Result<Self> {
        let loaded = LoadedSweep::new(spec, &selection, resolver)?;
        let scheduler = loaded.recorded(runs)?;
        let (Gathered { mut record, jobs, .. }, mut settings) = (loaded.gather(&scheduler)?, BTreeMap::new());
        for (name, run) in
            record.rows.iter_mut().flat_map(|row| row.runs.iter_mut().map(|run| (&row.name, run)))
        {
            let key = (name.clone(), run.fold, run.seed);
            if let Some((dir, manifest)) =
                jobs.get(&key).and_then(|&job| nearest(&scheduler.task(job).request.dir, run.seed))
            {
                run.outcome = Some(RunResults::read(&dir, &manifest)?);
                settings
                    .insert(key, Settings::of(&loaded.resolver.resolve_stored(&dir)?).bearing_on_scores());
            }
        }
        if settings.is_empty() && record.claims.is_empty() {
            return Err(Error::input(format!(
                "{} has neither a claim nor a finished run to verify",
                spec.display()
            ))
            .help(if is_searching(&record) {
                EDITED_SEARCH
            } else {
                "add [[claims]], run it first, or name the folder of its runs with `--runs`"
            }));
        }
        let stages = scheduler.runs().into_iter().filter(|line| line.role == clinlab_sweep::Role::Stage);
        let stage_seconds = stages.filter_map(|line| Some(line.manifest?.seconds())).sum();
        let seeds = selection.seeds.clone();
        Ok(Self { record, settings, spec: spec.into(), selection, seeds, is_a_pack: false, stage_seconds })
    }

    /// Writes the specs into `folder`, to read from `data`.
    pub fn of_pack(
        mut pack: Pack,
        chosen: Selection,
        data: &Path,
        folder: &Path,
        resolver: &ExperimentResolver,
    ) -> Result<Self> {
        let Selection { flags, variants, seeds } = chosen;
        pack.record.keep_variants(&variants)?;
        let all = pack.record.rows.iter().flat_map(|row| row.runs.iter().map(move |run| (row, run)));
        let mut runs: Vec<_> = all.filter(|(_, run)| seeds.is_empty() || seeds.contains(&run.seed)).collect();
        if let Some(seed) = seeds.iter().find(|&&seed| runs.iter().all(|(_, run)| run.seed != seed)) {
            return Err(Error::input(format!("the pack has no run with the seed {seed}"))
                .help("choose among the seeds that the pack has"));
        }
        if runs.iter().all(|(_, run)| run.outcome.is_none()) {
            return Err(Error::input("the pack has no result for any of the chosen runs")
                .help("choose other runs; `clinlab report PACK` names the runs that did not finish"));
        }
        let claimed: BTreeSet<_> = pack.record.claims.iter().flat_map(Claim::rows).collect();
        runs.retain(|(row, run)| run.outcome.is_some() || claimed.contains(&row.name));
        let place = |name: &Path| escape_path(&locate(data, name).to_string_lossy());
        let Unpacked { sweep, settings } =
            unpack(&pack, &runs.iter().map(|it| it.1).collect::<Vec<_>>(), folder, resolver, &place)?;
        let finished = runs.iter().filter(|(_, run)| run.outcome.is_some());
        let settings = finished.map(|(row, run)| {
            ((row.name.clone(), run.fold, run.seed), settings[&run.spec].clone().bearing_on_scores())
        });
        // A flag for one of the pack's variants is one for each of its specs.
        let aimed = |flag: &String| {
            let own = runs.iter().filter_map(|(row, run)| {
                Some(format!("{}:{}", run.spec, flag.strip_prefix(&row.variant)?.strip_prefix(':')?))
            });
            Some(BTreeSet::from_iter(own)).filter(|own| !own.is_empty()).unwrap_or([flag.clone()].into())
        };
        let (settings, selection) = (
            settings.collect(),
            Selection { flags: flags.iter().flat_map(aimed).collect(), ..Selection::default() },
        );
        let Pack { record, stage_seconds, .. } = pack;
        Ok(Self { record, settings, spec: sweep, selection, seeds, is_a_pack: true, stage_seconds })
    }

    /// Whether `run` is among those that are repeated.
    pub fn is_chosen(&self, run: &Run) -> bool {
        self.seeds.is_empty() || self.seeds.contains(&run.seed)
    }

    /// What a reviewer might expect to be compared, and is not.
    pub fn caveats(&self) -> Option<String> {
        let runs = self.record.rows.iter().flat_map(|row| &row.runs);
        let (recorded, lacking): (Vec<_>, Vec<_>) =
            runs.filter(|run| self.is_chosen(run)).partition(|run| run.outcome.is_some());
        (!recorded.is_empty() && !lacking.is_empty() || is_searching(&self.record)).then(|| {
            format!(
                "runs with no recorded result, which count only towards claims about means: {}",
                lacking.len()
            )
        })
    }

    /// The runs of a pack's sweep, which has a variant for each spec, in the pack's own rows.
    pub fn regroup(&self, mut gathered: Gathered) -> Gathered {
        if !self.is_a_pack {
            return gathered;
        }
        let all = gathered.record.rows.into_iter().flat_map(|Row { name, runs, .. }| {
            runs.into_iter().map(move |run| ((name.clone(), None, run.seed), run))
        });
        let (mut fresh, mut jobs) = (BTreeMap::from_iter(all), BTreeMap::new());
        let rows: Vec<_> = self
            .record
            .rows
            .iter()
            .map(|Row { name, runs, .. }| {
                let runs = runs.iter().filter_map(|&Run { ref spec, fold, seed, .. }| {
                    let key = (spec.clone(), None, seed);
                    jobs.insert((name.clone(), fold, seed), gathered.jobs.remove(&key)?);
                    Some(Run { fold, ..fresh.remove(&key)? })
                });
                Row { name: name.clone(), runs: runs.collect(), ..Row::default() }
            })
            .collect();
        Gathered { record: SweepRecord { rows, ..SweepRecord::default() }, jobs, searches: BTreeMap::new() }
    }

    /// Gives an error in finding a pack's inputs the remedy that fits this command.
    pub fn advise(&self, error: Error) -> Error {
        match error.message() {
            _ if !self.is_a_pack => error,
            message if message.contains("has not been downloaded") => {
                error.help("allow that with `--download`")
            }
            _ => error.help(
                "name the folder that holds the pack's inputs with `--data`; `clinlab pack PACK` lists them",
            ),
        }
    }

    /// A sentence on the time that the chosen runs took.
    pub fn cost(&self) -> String {
        let runs = self.record.rows.iter().flat_map(|row| &row.runs).filter(|run| self.is_chosen(run));
        let outcomes: Vec<_> = runs.clone().filter_map(|run| run.outcome.as_ref()).collect();
        let (all, seconds) = (runs.count() as f64, outcomes.iter().map(|it| it.seconds).sum::<f64>());
        let Ok(time) =
            Duration::try_from_secs_f64(seconds * all / outcomes.len() as f64 + self.stage_seconds)
        else {
            return "No recorded run shows how long the runs take.".into();
        };
        let devices: BTreeSet<_> = outcomes.iter().flat_map(|it| &it.provenance.devices).collect();
        let devices = printable(&devices.into_iter().cloned().collect::<Vec<_>>().join(" and "));
        let is_searched = !self.is_a_pack && self.record.rows.iter().any(|row| !row.trials.is_empty());
        let searches = if is_searched { ", without their searches" } else { "" };
        format!("The recorded runs took {} in total ({devices}){searches}.", HumanDuration(time))
    }
}
