//! The mean curves of each group of seeds and folds, as one more TensorBoard run.

use std::collections::BTreeMap;

use clinlab_runs::{Digest, Epoch, Events, History, Results, Stored, create_private_dir, entries};
use clinlab_spec::{Result, Setting};

use super::{Board, Work, job::Job};
use crate::{Blueprint, label};

/// The cells that differ only in their fold, where they have more than one run between them.
pub fn groups(blueprint: &Blueprint) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, cell) in blueprint.cells.iter().enumerate().filter(|(_, cell)| !cell.is_partial) {
        groups.entry(label(&cell.variant, &cell.point_without_fold())).or_default().push(index);
    }
    groups
        .into_values()
        .filter(|cells| cells.len() > 1 || blueprint.cells[cells[0]].seeds.len() > 1)
        .collect()
}

/// Nothing unless every value is defined.
fn mean(values: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = values.len() as f64;
    Some(values.sum::<Option<f64>>()? / count)
}

impl Board<'_> {
    /// The runs of these cells, if all have finished.
    fn members(&self, cells: &[usize]) -> Option<Vec<&Job>> {
        let mut members = Vec::new();
        for &cell in cells {
            let jobs = match &self.work[cell] {
                Work::Runs(jobs) => jobs,
                Work::Search(study) => &study.winner.as_ref()?.1,
            };
            for job in jobs.iter().map(|&job| &self.jobs.all[job]) {
                members.push(job.seen.is_done.then_some(job)?);
            }
        }
        Some(members)
    }

    pub(super) fn write_means(&mut self) -> Result<()> {
        for cells in std::mem::take(&mut self.unaveraged) {
            match self.members(&cells) {
                Some(members) if self.write_mean(cells[0], &members)? => {}
                _ => self.unaveraged.push(cells),
            }
        }
        Ok(())
    }

    /// Gives `false` if another process is writing it.
    fn write_mean(&self, cell: usize, members: &[&Job]) -> Result<bool> {
        let (cell, runs) = (&self.blueprint.cells[cell], &self.options().runs);
        let folder = self.home().join(label(&cell.variant, &cell.point_without_fold())).join("mean");
        let files: Vec<_> = members
            .iter()
            .map(|job| {
                job.seen
                    .manifest
                    .as_ref()
                    .map(|it| [History::FILE, Results::FILE].map(|name| it.files.get(name)))
            })
            .collect();
        let content = Digest::of_value(&files).short().to_owned();
        if entries(&folder).iter().any(|file| file.extension().is_some_and(|end| *end == *content)) {
            return Ok(true);
        }
        let Some(claim) = runs.claims(&folder).try_claim(&folder)? else { return Ok(false) };
        claim.put(&folder, |draft| {
            create_private_dir(draft)?;
            let mut events = Events::create(&draft.join(format!("{}.{content}", Events::file_name(0))))?;
            events.start_from(0)?;
            let synthetic =
                members.iter().any(|job| job.seen.manifest.as_ref().is_some_and(|it| it.synthetic));
            let facts = [
                ("synthetic", synthetic.into()),
                ("variant", cell.variant.as_str().into()),
                ("mean_of", members.len().into()),
            ];
            events.hparams(&self.common_settings(members)?, &facts)?;
            let step = log_curves(members, &mut events)?;
            for (set, scores) in &members[0].seen.results.sets {
                for metric in scores.keys() {
                    let value = mean(members.iter().map(|job| job.seen.results.get(set, metric)));
                    value
                        .map(|value| events.scalar(&format!("final/{set}/{metric}"), step, value))
                        .transpose()?;
                }
            }
            events.end(step, true).map(|()| true)
        })
    }

    fn common_settings(&self, members: &[&Job]) -> Result<Vec<Setting>> {
        let settings = |job: &Job| Ok(self.jobs.planner.resolve(&job.template, &job.flags)?.settings);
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
        |job: &&Job| Ok(History::load_if_any(&job.order.dir.join(History::FILE))?.unwrap_or_default());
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
