//! The files that an evaluation leaves in a run's folder.

use clinlab_data::attach_example_ids;
use clinlab_runs::{Cohort, Results, RunFolder, SetStatistics, Stored, write_atomically, write_with};
use clinlab_spec::Result;
use clinlab_tasks::{Decisions, JsonRows};

use super::{
    RunAttempt,
    ranks::{Stage, with_ranks},
    trained_models::TrainedModels,
};
use crate::Model;

impl RunAttempt<'_> {
    /// Scores the model as it was stored, so that the results are what `predict` gives.
    pub(super) fn evaluate(&mut self, reused: bool) -> Result<Results> {
        let (model, step, recorder) =
            (self.folder.path().join(RunFolder::MODEL), self.last_step(), self.recorder);
        let preparation = self.experiment.preparation(self.data, &self.request.runs.cache())?;
        let (models, calibrated) = with_ranks(self.group, Stage::Calibrate(model.clone()), || {
            TrainedModels::open(self.experiment, self.data, &model, self.compute.device(), recorder)
        })?;
        let cohort =
            self.experiment.cohort(self.data, &*models.kept, calibrated.as_ref().map(|it| it.threshold))?;
        let evaluate = |(name, examples)| {
            let mut evaluation = models.evaluate(name, examples, recorder)?;
            evaluation.add_subgroups(&self.experiment.dataset.by, name, examples, recorder)?;
            attach_example_ids(&mut evaluation.sample, examples, self.experiment.dataset.schema);
            Ok((name, evaluation))
        };
        let evaluations = with_ranks(self.group, Stage::Evaluate, || {
            self.data.held_out().map(evaluate).collect::<Result<Vec<_>>>()
        })?;
        self.manifest.evaluation_warnings = recorder.take_warnings();

        // Earlier results are touched only now that the new ones are at hand.
        if reused {
            self.begin(true)?;
        }
        self.manifest.preparation = preparation;
        self.folder.put(Cohort::FILE, |path| cohort.save(path))?;
        if let Some(calibrated) = calibrated {
            self.folder.put(&format!("{}/{}", RunFolder::MODEL, Decisions::FILE), |path| {
                write_atomically(path, calibrated.labels_file)
            })?;
        }
        let layout = self.experiment.dataset.prepared_layout(self.data);
        Model::describe(
            &self.experiment.resolved,
            layout,
            &self.request.plan.id,
            self.data.corpus.synthetic,
            &self.folder,
        )?;
        for folder in ["predictions", "labels", SetStatistics::FOLDER].iter() {
            self.folder.discard(folder)?;
        }
        let (mut results, mut projections) = (Results::default(), Vec::new());
        for (name, evaluation) in evaluations {
            let put = |folder: &str, mut rows: JsonRows| {
                let write = |file: &mut dyn std::io::Write| {
                    rows.try_for_each(|row| writeln!(file, "{}", serde_json::Value::Object(row)))
                };
                self.folder.put(&format!("{folder}/{name}.jsonl"), |path| write_with(path, write))
            };
            put("predictions", evaluation.rows)?;
            if !evaluation.labels.is_empty() {
                put("labels", Box::new(evaluation.labels.into_iter()))?;
            }
            if !evaluation.sample.metrics.is_empty() || evaluation.sample.histogram.is_some() {
                self.folder.put(&SetStatistics::file(name), |path| evaluation.sample.save(path))?;
            }
            for (metric, value) in &evaluation.metrics {
                value
                    .as_f64()
                    .map(|value| self.events.scalar(&format!("final/{name}/{metric}"), step, value))
                    .transpose()?;
            }
            if !evaluation.curve.is_empty() {
                self.events.pr_curve(&format!("final/{name}/pr"), step, &evaluation.curve)?;
            }
            results.sets.insert(name.into(), evaluation.metrics);
            results
                .baseline
                .extend((!evaluation.baseline.is_empty()).then(|| (name.into(), evaluation.baseline)));
            results
                .signatures
                .extend((!evaluation.signatures.is_empty()).then(|| (name.into(), evaluation.signatures)));
            projections.push((name, evaluation.projection));
        }
        self.folder.project(&projections)?;
        self.folder.put(Results::FILE, |path| results.save(path))?;
        Ok(results)
    }
}
