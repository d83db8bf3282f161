//! Compares the fresh runs with the earlier ones: their fingerprints before training, and their scores after.

use std::{collections::BTreeMap, path::Path};

use clinlab_experiment::LastData;
use clinlab_report::{
    ClaimVerdict, Difference, Finding, PreparationStep, Row, RunFingerprints, Settings, SweepRecord,
};
use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_sweep::Scheduler;

use super::verdicts::{Differences, Verdicts};
use crate::{Gathered, LoadedSweep, Recorded, RunKey};

/// The fresh runs of a verification, beside the recorded ones.
pub struct Comparison<'a> {
    earlier: &'a Recorded,
    loaded: &'a LoadedSweep<'a>,
    tolerance: Option<f64>,
    /// For each run that has an earlier one.
    differences: BTreeMap<RunKey, Vec<Difference>>,
    /// Whether each row's notes are simulated.
    synthetic: BTreeMap<String, bool>,
}

impl<'a> Comparison<'a> {
    /// `tolerance` is how far a recorded score may move, if the user has said.
    pub fn new(earlier: &'a Recorded, loaded: &'a LoadedSweep<'a>, tolerance: Option<f64>) -> Self {
        Self { earlier, loaded, tolerance, differences: BTreeMap::new(), synthetic: BTreeMap::new() }
    }

    fn gather(&self, scheduler: &Scheduler) -> Result<Gathered> {
        Ok(self.earlier.regroup(self.loaded.gather(scheduler)?))
    }

    fn compare(
        &mut self,
        key @ (row, fold, seed): &RunKey,
        fresh: &RunFingerprints,
        settings: Settings,
        synthetic: bool,
    ) -> Option<&mut Vec<Difference>> {
        let run =
            self.earlier.record.row(row)?.runs.iter().find(|run| (run.fold, run.seed) == (*fold, *seed))?;
        let settings = [self.earlier.settings.get(key)?, &settings.bearing_on_scores()];
        let recorded = run.outcome.as_ref()?;
        let mut found = recorded.provenance.differences(fresh, settings);
        found.extend((recorded.synthetic != synthetic).then(|| Difference {
            step: PreparationStep::Cohort,
            detail: format!(
                "the notes are {} marked as synthetic",
                if synthetic { "newly" } else { "no longer" }
            ),
            is_decisive: true,
        }));
        Some(self.differences.entry(key.clone()).insert_entry(found).into_mut())
    }

    /// Prepares every run's data, and says whether that already rules a comparison out.
    pub fn dry_run(&mut self, scheduler: &Scheduler, observer: &dyn Observer) -> Result<bool> {
        let (Gathered { jobs, searches, .. }, mut last, earlier) =
            (self.gather(scheduler)?, LastData::default(), self.earlier);
        // A search's runs are not known yet, but its data is that of any of its trials.
        let searched = searches.iter().flat_map(|((row, fold), &job)| {
            let known = earlier.settings.keys().find(|key| (&key.0, key.1) == (row, *fold));
            Some((known.cloned().unwrap_or((row.clone(), *fold, 0)), job, true))
        });
        for (key, job, is_a_trial) in searched.chain(jobs.iter().map(|(key, &job)| (key.clone(), job, false)))
        {
            let task = scheduler.task(job);
            let (experiment, plan) = (self.loaded.resolver.experiment(&task)?, &task.request.plan);
            let (preparation, synthetic) =
                experiment.dry_run(plan, &task.request.runs.cache(), &mut last, observer)?;
            let resolved = experiment.into_parts().1;
            let fresh = RunFingerprints {
                inputs: plan
                    .inputs
                    .iter()
                    .map(|(name, input)| (name.clone(), input.digest.clone()))
                    .collect(),
                preparation,
                settings: plan.settings.clone(),
                components: resolved.components.clone(),
                ..RunFingerprints::default()
            };
            if let Some(found) = self.compare(&key, &fresh, Settings::of(&resolved), synthetic) {
                found.retain(|it| {
                    !is_a_trial || (PreparationStep::Cohort..=PreparationStep::LabelSet).contains(&it.step)
                });
            }
            self.synthetic.insert(key.0, synthetic);
        }
        let is_moot = earlier.settings.is_empty()
            && earlier.record.claims.iter().all(|it| self.is_of_other_notes(it).is_some());
        Ok(is_moot || self.differences.values().flatten().any(|it| it.is_decisive))
    }

    fn is_of_other_notes(&self, claim: &clinlab_report::Claim) -> Option<String> {
        claim.rows().find_map(|row| claim.is_of_other_notes(*self.synthetic.get(row)?))
    }

    /// Whether any fresh run has a recorded one to be compared with.
    pub fn has_compared_runs(&self) -> bool {
        !self.differences.is_empty()
    }

    /// How the fresh runs differ from the recorded ones.
    pub fn differences(&self) -> Differences {
        Differences::new(
            self.differences.iter().flat_map(|((row, ..), found)| found.iter().map(move |it| (row, it))),
        )
    }

    /// Why the runs that are `chosen` are of another experiment than their earlier ones, if they are.
    fn obstacle(&self, chosen: impl Fn(&RunKey) -> bool) -> Option<String> {
        let found = self.differences.iter().filter(|(key, _)| chosen(key)).flat_map(|(_, found)| found);
        Difference::cause(found.filter(|it| it.is_decisive))
            .map(|step| format!("the fingerprint of the {step} differs"))
    }

    /// The draws are fixed, so rows whose runs are all identical must have the recorded intervals and tests.
    fn misstatements(&self, fresh: &mut SweepRecord, findings: &[Finding]) -> Result<Vec<Finding>> {
        let recorded = &self.earlier.record;
        let is_identical = |row: &&Row| {
            row.runs.iter().all(|run| run.outcome.is_some() && self.earlier.is_chosen(run))
                && findings.iter().all(|it| it.claim.row != row.name || it.verdict == ClaimVerdict::Identical)
        };
        let rows: Vec<_> = recorded.rows.iter().filter(is_identical).collect();
        let Some(mut resampling) = recorded.resampling.clone().filter(|_| !rows.is_empty()) else {
            return Ok(Vec::new());
        };
        resampling.baseline.take_if(|name| rows.iter().all(|row| row.name != *name));
        let (sets, with_tests) =
            (fresh.sets().into_iter().map(String::from).collect::<Vec<_>>(), resampling.baseline.is_some());
        fresh.resample(&sets, &[], resampling)?;
        Ok(rows
            .iter()
            .filter_map(|row| Some(row.misstatements(fresh.row(&row.name)?, with_tests)))
            .flatten()
            .collect())
    }

    /// Judges every recorded score and every claim by the finished runs of `scheduler`.
    pub fn verdicts(mut self, scheduler: &Scheduler, folder: &Path) -> Result<Verdicts> {
        let (Gathered { mut record, jobs, .. }, earlier) = (self.gather(scheduler)?, self.earlier);
        for (row, run) in record.rows.iter().flat_map(|row| row.runs.iter().map(move |run| (row, run))) {
            let (key, Some(outcome)) = ((row.name.clone(), run.fold, run.seed), &run.outcome) else {
                continue;
            };
            let settings = Settings::of(&self.loaded.resolver.resolve(&scheduler.task(jobs[&key]))?);
            self.compare(&key, &outcome.provenance, settings, outcome.synthetic);
        }
        let mut findings = Vec::new();
        for row in &earlier.record.rows {
            for run in row.runs.iter().filter(|run| earlier.is_chosen(run)) {
                let obstacle = self.obstacle(|key| *key == (row.name.clone(), run.fold, run.seed));
                findings.extend(row.judge_again(run, record.row(&row.name), obstacle, self.tolerance));
            }
        }
        findings.extend(self.misstatements(&mut record, &findings)?);
        // A claim is about the mean of all seeds, and a spec's is not tied to the runs that happen to be at hand.
        let is_cut = |row: &String| match earlier.record.row(row).filter(|_| earlier.is_a_pack) {
            Some(row) => row.is_partial || !row.runs.iter().all(|run| earlier.is_chosen(run)),
            None => record.row(row).is_some_and(|row| row.is_partial),
        };
        let (mut unchecked, has_results) = (earlier.record.omitted_claims, !findings.is_empty());
        for claim in &earlier.record.claims {
            let is_partial = claim.rows().any(is_cut);
            let obstacle = (self.is_of_other_notes(claim))
                .or_else(|| self.obstacle(|key| earlier.is_a_pack && claim.rows().any(|row| *row == key.0)))
                .or_else(|| is_partial.then(|| "only some of its seeds or folds were run".into()));
            match is_partial && has_results {
                true => unchecked = unchecked.saturating_add(1),
                false => findings.push(claim.judge(&record, obstacle)),
            }
        }
        Ok(Verdicts { findings, unchecked, differences: self.differences(), folder: Some(folder.into()) })
    }
}
