//! One search under way: it adds trials to the jobs, sets their goals, and repeats the winner.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use clinlab_runs::{Digest, Status, Stored};
use clinlab_spec::{Error, Override, Result};

use super::{
    job::{Goal, Job},
    jobs::Jobs,
};
use crate::{
    Point, label,
    search::{
        Proposal, SearchPlan, SearchRecord, TrialDecision, TrialRecord,
        asha::{End, TrialProgress, Verdict, judge},
    },
    sweep_plan::GridPoint,
    title,
};

/// A record of many trials is large, and only people wait for it.
const RECORD_EVERY: Duration = Duration::from_secs(2);

pub struct Trial {
    /// The searched values.
    pub point: Point,
    /// An error if the trial's values make no valid spec.
    pub job: Result<usize>,
    pub verdict: Verdict,
}

pub struct ActiveSearch<'a> {
    pub grid_point: &'a GridPoint,
    pub search_plan: &'a SearchPlan,
    pub trials: Vec<Trial>,
    /// The best trial, and the jobs that repeat it.
    pub winner: Option<(usize, Vec<usize>)>,
    /// Where the search's decisions are recorded.
    pub path: PathBuf,
    proposals: PathBuf,
    recorded: Option<(Instant, usize)>,
}

impl<'a> ActiveSearch<'a> {
    pub fn new(grid_point: &'a GridPoint, search_plan: &'a SearchPlan, jobs: &mut Jobs) -> Result<Self> {
        let ids =
            grid_point.templates.iter().map(|template| Ok(jobs.planner.plan(template, Vec::new())?.plan.id));
        let id = Digest::of_value(&(
            &search_plan.sampler,
            &search_plan.monitored_metric,
            ids.collect::<Result<Vec<_>>>()?,
        ));
        let home = jobs.options.runs.root().join(&grid_point.templates[0].name);
        let path = home.join(label(&grid_point.variant, &grid_point.point)).join(format!(
            "search-{}-{}.json",
            search_plan.trials,
            Digest::of_value(&(&id, &grid_point.seeds)).short()
        ));
        let proposals = home.join(".searches").join(id.short());
        let mut study = Self {
            grid_point,
            search_plan,
            trials: Vec::new(),
            winner: None,
            path,
            proposals,
            recorded: None,
        };
        for point in search_plan.sampler.opening(search_plan.trials) {
            study.add_trial(point, jobs)?;
        }
        Ok(study)
    }

    /// The grid point with a trial's values.
    pub fn whole(&self, searched: &Point) -> Point {
        self.grid_point.point.clone().into_iter().chain(searched.clone()).collect()
    }

    fn add_job(&self, point: &Point, seed: Option<u64>, jobs: &mut Jobs) -> Result<usize> {
        let (template, mut overrides) = self.search_plan.apply(point);
        overrides.extend(seed.map(|seed| Override::set("seed", seed)));
        let planned = jobs.planner.plan(&self.grid_point.templates[template], overrides)?;
        jobs.add(planned, &self.grid_point.variant, &self.whole(point))
    }

    fn add_trial(&mut self, point: Point, jobs: &mut Jobs) -> Result<()> {
        let job = match self.add_job(&point, None, jobs) {
            // Values that are each allowed may still not go together.
            Err(error) if !error.diagnostics().is_empty() => Err(error),
            job => Ok(job?),
        };
        if let Ok(job) = job {
            jobs.all[job].is_awaited = true;
        }
        self.trials.push(Trial { point, job, verdict: Verdict::Wait });
        Ok(())
    }

    /// Makes every decision that the results allow. Unless it `writes`, it records none.
    pub fn advance(&mut self, jobs: &mut Jobs, writes: bool) -> Result<()> {
        while self.winner.is_none() {
            self.judge(&mut jobs.all);
            let ended = self.trials.iter().take_while(|trial| Self::has_ended(trial, &jobs.all)).count();
            if ended == self.search_plan.trials {
                self.choose_winner(jobs)?;
                break;
            }
            let Some(point) = self.propose(ended, jobs, writes)? else { break };
            self.add_trial(point, jobs)?;
        }
        Ok(())
    }

    fn judge(&mut self, jobs: &mut [Job]) {
        let evidence = self.trials.iter().map(|trial| {
            let Ok(folder) = trial.job.as_ref().map(|&job| &jobs[job].folder) else {
                return TrialProgress { selection_scores: &[], end: Some(End::Hopeless) };
            };
            // Any other failure might not recur, so it is no result, and decisions wait for a retry.
            let finished = (folder.status() == Some(Status::Finished)).then_some(End::Finished);
            TrialProgress {
                selection_scores: folder.selection_scores(),
                end: finished.or(folder.has_diverged().then_some(End::Hopeless)),
            }
        });
        let verdicts = judge(self.search_plan.sampler.search.prune, evidence);
        for (trial, verdict) in self.trials.iter_mut().zip(verdicts) {
            let goal = match verdict {
                Verdict::Train(Some(epoch)) => Goal::Epoch(epoch),
                Verdict::Train(None) | Verdict::Finished => Goal::End,
                Verdict::Wait | Verdict::Pruned(..) | Verdict::Failed => Goal::Rest,
            };
            if let Ok(job) = trial.job {
                jobs[job].goal = jobs[job].goal.max(goal);
            }
            trial.verdict = verdict;
        }
    }

    fn has_ended(trial: &Trial, jobs: &[Job]) -> bool {
        match trial.verdict {
            Verdict::Finished => trial.job.as_ref().is_ok_and(|&job| jobs[job].folder.is_done),
            verdict => matches!(verdict, Verdict::Pruned(..) | Verdict::Failed),
        }
    }

    /// The validation score of a trial that was not pruned. No other split's is ever read.
    fn score(&self, trial: &Trial, jobs: &[Job]) -> Option<f64> {
        let job = trial.job.as_ref().ok().filter(|_| trial.verdict == Verdict::Finished)?;
        jobs[*job].folder.results.get("valid", &self.search_plan.monitored_metric.metric)
    }

    /// The first `count` trials from the best down: the finished, then the pruned by how far they came.
    fn ranking(&self, count: usize, jobs: &[Job]) -> Vec<usize> {
        let worth = |trial: &Trial| match (self.score(trial, jobs), trial.verdict) {
            (Some(score), _) => (usize::MAX, self.search_plan.monitored_metric.selection_score(score)),
            (None, Verdict::Pruned(epoch, selection_score)) => (epoch, selection_score),
            _ => (0, 0.0),
        };
        let mut ranked: Vec<_> = self.trials[..count].iter().map(worth).enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        ranked.into_iter().map(|(trial, _)| trial).collect()
    }

    fn propose(&self, ended: usize, jobs: &Jobs, writes: bool) -> Result<Option<Point>> {
        let (sampler, number) = (&self.search_plan.sampler, self.trials.len());
        if number == self.search_plan.trials || ended < sampler.awaits(number) {
            return Ok(None);
        }
        let path = self.proposals.join(format!("trial-{number}.json"));
        let proposal = match jobs.store.proposal(&path)? {
            Some(recorded) => recorded,
            None => {
                let earlier: Vec<_> = self.trials.iter().map(|trial| &trial.point).collect();
                let new = Proposal {
                    point: sampler.next(&earlier, &self.ranking(sampler.awaits(number), &jobs.all)),
                };
                if writes { jobs.store.propose(&path, new)? } else { new }
            }
        };
        proposal.checked(sampler, &path).map(Some)
    }

    fn choose_winner(&mut self, jobs: &mut Jobs) -> Result<()> {
        let best = self.ranking(self.trials.len(), &jobs.all)[0];
        if self.score(&self.trials[best], &jobs.all).is_some() {
            let point = &self.trials[best].point;
            let repeats = self
                .grid_point
                .each_seed()
                .map(|seed| self.add_job(point, seed, jobs))
                .collect::<Result<Vec<_>>>()?;
            for &job in repeats.iter() {
                jobs.require(job);
            }
            self.winner = Some((best, repeats));
        }
        Ok(())
    }

    /// The number of runs that it has still to choose.
    pub fn unchosen(&self) -> usize {
        let repeats = self.grid_point.seeds.len().saturating_sub(1);
        if self.winner.is_some() { 0 } else { self.search_plan.trials - self.trials.len() + repeats }
    }

    /// Why the search has no winner, once no more work can be done.
    pub fn obstacle(&self, jobs: &[Job]) -> Option<Error> {
        let name = format!("the search of {}", title(&self.grid_point.variant, &self.grid_point.point));
        let error = match self.trials.iter().position(|trial| !Self::has_ended(trial, jobs)) {
            Some(trial) => Error::failure(format!("{name} waits for trial {trial}, which failed"))
                .help("fix the cause and repeat the command; skipping the trial would change the search"),
            None => Error::failure(format!(
                "{name} has no finished trial with a `{}`",
                self.search_plan.monitored_metric.metric
            ))
            .help("change `sweep.search.space`"),
        };
        self.winner.is_none().then_some(error)
    }

    /// Writes the search's decisions if there are new ones. Unless they are wanted `now`, they may wait a moment.
    pub fn record(&mut self, jobs: &Jobs, now: bool) -> Result<()> {
        let is_complete = |&(_, extent): &(_, usize)| extent > 2 * self.search_plan.trials;
        if self
            .recorded
            .as_ref()
            .is_some_and(|last| is_complete(last) || (!now && last.0.elapsed() < RECORD_EVERY))
        {
            return Ok(());
        }
        let run = |&job: &usize| jobs.options.runs.inside(&jobs.all[job].request.dir);
        let trial = |trial: &Trial| {
            let (decision, epoch, score) = match trial.verdict {
                _ if !Self::has_ended(trial, &jobs.all) => (TrialDecision::Open, None, None),
                Verdict::Pruned(epoch, selection_score) => (
                    TrialDecision::Pruned,
                    Some(epoch),
                    Some(self.search_plan.monitored_metric.selection_score(selection_score)),
                ),
                Verdict::Finished => (TrialDecision::Finished, None, self.score(trial, &jobs.all)),
                _ => (TrialDecision::Failed, None, None),
            };
            TrialRecord {
                point: trial.point.clone(),
                run: trial.job.as_ref().ok().map(run),
                decision,
                epoch,
                score,
            }
        };
        let record = SearchRecord {
            monitored_metric: self.search_plan.monitored_metric.clone(),
            unchosen: self.unchosen(),
            winner: self.winner.as_ref().map(|(trial, _)| *trial),
            repeats: self.winner.iter().flat_map(|(_, repeats)| repeats).map(run).collect(),
            trials: self.trials.iter().map(trial).collect(),
        };
        if self.recorded.is_some_and(|(_, extent)| extent == record.extent()) {
            return Ok(());
        }
        // Another process may have seen more.
        let is_news =
            |old: SearchRecord| old != record && (record.winner.is_some() || old.extent() <= record.extent());
        if SearchRecord::load(&self.path).ok().is_none_or(is_news) {
            record.save(&self.path)?;
        }
        self.recorded = Some((Instant::now(), record.extent()));
        Ok(())
    }
}
