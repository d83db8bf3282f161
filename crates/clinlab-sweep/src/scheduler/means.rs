//! The mean curves of each group of seeds and folds, as one more TensorBoard run.

use std::collections::BTreeMap;

use clinlab_runs::{Digest, Epoch, Events, History, Results, Stored, create_private_dir, entries};
use clinlab_spec::{Result, Setting};

use super::{Scheduler, Work, job::Job};
use crate::{SweepPlan, label};

/// The grid points that differ only in their fold, where they have more than one run between them.
pub fn groups(sweep_plan: &SweepPlan) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, grid_point) in
        sweep_plan.grid_points.iter().enumerate().filter(|(_, grid_point)| !grid_point.is_partial)
    {
        groups.entry(label(&grid_point.variant, &grid_point.point_without_fold())).or_default().push(index);
    }
    groups
        .into_values()
        .filter(|grid_points| grid_points.len() > 1 || sweep_plan.grid_points[grid_points[0]].seeds.len() > 1)
        .collect()
}

/// Nothing unless every value is defined.
fn mean(values: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = values.len() as f64;
    Some(values.sum::<Option<f64>>()? / count)
}

impl Scheduler<'_> {
    /// The runs of these grid points, if all have finished.
    fn members(&self, grid_points: &[usize]) -> Option<Vec<&Job>> {
        let mut members = Vec::new();
        for &grid_point in grid_points {
            let jobs = match &self.work[grid_point] {
                Work::Runs(jobs) => jobs,
                Work::Search(study) => &study.winner.as_ref()?.1,
            };
            for job in jobs.iter().map(|&job| &self.jobs.all[job]) {
                members.push(job.folder.is_done.then_some(job)?);
            }
        }
        Some(members)
    }

    pub(super) fn write_means(&mut self) -> Result<()> {
        for grid_points in std::mem::take(&mut self.unaveraged) {
            match self.members(&grid_points) {
                Some(members) if self.write_mean(grid_points[0], &members)? => {}
                _ => self.unaveraged.push(grid_points),
            }
        }
        Ok(())
    }

    /// Gives `false` if another process is writing it.
    fn write_mean(&self, grid_point: usize, members: &[&Job]) -> Result<bool> {
        let (grid_point, runs) = (&self.sweep_plan.grid_points[grid_point], &self.options().runs);
        let folder =
            self.home().join(label(&grid_point.variant, &grid_point.point_without_fold())).join("mean");
        let files: Vec<_> = members
            .iter()
            .map(|job| {
                job.folder
                    .manifest
                    .as_ref()
                    .map(|it| [History::FILE, Results::FILE].map(|name| it.files.get(name)))
            })
            .collect();
        let content = Digest::of_value(&files).short().to_owned();
        if entries(&folder).iter().any(|file| file.extension().is_some_and(|end| *end == *content)) {
            return Ok(true);
        }
        let Some(lease) = runs.leases(&folder).try_acquire(&folder)? else { return Ok(false) };
        lease.put(&folder, |temporary| {
            create_private_dir(temporary)?;
            let mut events = Events::create(&temporary.join(format!("{}.{content}", Events::file_name(0))))?;
            events.start_from(0)?;
            let synthetic =
                members.iter().any(|job| job.folder.manifest.as_ref().is_some_and(|it| it.synthetic));
            let facts = [
                ("synthetic", synthetic.into()),
                ("variant", grid_point.variant.as_str().into()),
                ("mean_of", members.len().into()),
            ];
            events.hparams(&self.common_settings(members)?, &facts)?;
            let step = log_curves(members, &mut events)?;
            for (set, scores) in &members[0].folder.results.sets {
                for metric in scores.keys() {
                    let value = mean(members.iter().map(|job| job.folder.results.get(set, metric)));
                    value
                        .map(|value| events.scalar(&format!("final/{set}/{metric}"), step, value))
                        .transpose()?;
                }
            }
            events.end(step, true).map(|()| true)
        })
    }

    fn common_settings(&self, members: &[&Job]) -> Result<Vec<Setting>> {
        let settings = |job: &Job| Ok(self.jobs.planner.resolve(&job.spec)?.settings);
        members[1..].iter().try_fold(settings(members[0])?, |mut common: Vec<Setting>, job| {
            let theirs: Vec<Setting> = settings(job)?;
            common.retain(|ours| theirs.iter().any(|it| it.key == ours.key && it.value == ours.value));
            Ok(common)
        })
    }
}

/// Logs the epochs that every run reached, since a mean of the survivors would jump. Gives the last step.
fn log_curves(members: &[&Job], events: &mut Events) -> Result<u64> {
    let history =
        |job: &&Job| Ok(History::load_if_any(&job.request.dir.join(History::FILE))?.unwrap_or_default());
    let histories = members.iter().map(history).collect::<Result<Vec<_>>>()?;
    let mut step = 0;
    for epoch in 0..histories.iter().map(|history| history.epochs.len()).min().unwrap_or(0) {
        let of = |value: &dyn Fn(&Epoch) -> Option<f64>| {
            mean(histories.iter().map(|history| value(&history.epochs[epoch])))
        };
        step = of(&|it| Some(it.step as f64)).unwrap_or_default().round() as u64;
        let valid = histories[0].epochs[epoch]
            .valid
            .keys()
            .map(|name| (format!("valid/{name}"), of(&|it| it.valid.get(name)?.as_f64())));
        for (tag, value) in valid.chain([("train/epoch_loss".into(), of(&|it| Some(it.loss)))]) {
            value.map(|value| events.scalar(&tag, step, value)).transpose()?;
        }
    }
    Ok(step)
}
