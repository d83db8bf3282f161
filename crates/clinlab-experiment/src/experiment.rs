//! A spec that has passed every check.

use std::sync::Arc;

use burn::tensor::Device;
use clinlab_data::{Dataset, InputKind, Prepared};
use clinlab_runs::{
    Cache, DataFingerprint, Digest, Fingerprint, Observer, Plan, Preparation, Profile, Silent, Size,
};
use clinlab_spec::{Error, Problem, Resolved, Result, Spec};
use clinlab_tasks::{EvalConfig, Pipeline, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EnsembleConfig, versions};

/// The random seed for the initial weights, the word vectors, the order of the examples and dropout.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Seed(u64);

/// If true, the model is trained a second time on the training and validation splits together. The second training uses
/// the number of epochs and the threshold that were chosen on the validation split. The reported validation metrics
/// come from the first model.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Refit(Option<bool>);

/// A checked spec.
pub struct Experiment {
    pub(crate) dataset: Dataset,
    pub(crate) pipeline: Arc<dyn Pipeline>,
    pub(crate) resolved: Resolved,
    pub(crate) refits: bool,
}

/// The data that an experiment last read without being run.
#[derive(Default)]
pub struct LastData(Option<(Digest, Prepared)>);

impl Experiment {
    /// Finds every mistake in `spec` that can be found without its data.
    pub fn check(mut spec: Spec) -> Result<Self> {
        spec.settings::<Seed>("seed");
        let task = spec.component::<dyn Task>();
        let pipeline = task.as_deref().and_then(|task| EnsembleConfig::pipeline_of(task, &mut spec));
        let refits = spec.sets("refit") && spec.settings::<Refit>("refit").0 == Some(true);
        let has_targets = task
            .as_ref()
            .map(|task| task.schema())
            .is_none_or(|it| it.has_target() && it.input != InputKind::TextPair);
        if refits && (!has_targets || spec.sets("ensemble")) {
            spec.report(Problem::new(
                "refit",
                "this model learns nothing from the targets of a training split, so it cannot be refitted",
                "remove it",
            ));
        }
        let dataset = EvalConfig::dataset(&mut spec, task.map(|task| task.schema()));
        if refits && spec.sets("calibration") {
            spec.report(Problem::new(
                "calibration",
                "a refitted model has trained on the validation split, so it cannot be calibrated there",
                "remove `refit`, or calibrate on other notes with `clinlab calibrate`",
            ));
        }
        if dataset
            .as_ref()
            .zip(pipeline.as_ref())
            .is_some_and(|(data, model)| !data.features().names().is_empty() && !model.reads_features())
        {
            spec.report(Problem::new(
                "data.columns.features",
                "this model reads only the text",
                "remove the features, or choose a linear or neural learner for classification or regression",
            ));
        }
        let ((mut dataset, pipeline), mut resolved) = spec.finish(dataset.zip(pipeline))?;
        dataset.reads_references = pipeline.reads_references();
        dataset.reads_titles = pipeline.reads_titles();
        dataset.reads_evidence = pipeline.reads_evidence();
        dataset.mark_dependencies(&mut resolved);
        dataset.settle_attributes(&mut resolved);
        resolved.count_as_evaluation("calibration");
        if !pipeline.uses_seed() {
            resolved.count_as_evaluation("seed");
        }
        versions::add_to(&mut resolved);
        Ok(Self { dataset, pipeline: pipeline.into(), resolved, refits })
    }

    /// What the experiment reports and needs.
    pub fn profile(&self) -> Profile {
        self.pipeline.profile()
    }

    /// Every value in use.
    pub fn resolved(&self) -> &Resolved {
        &self.resolved
    }

    /// An error for the first input that is missing, which says how to get it.
    pub fn find_inputs(&self) -> Result<()> {
        self.dataset.find_inputs(&self.resolved)
    }

    /// The experiment's data, and every value in use.
    pub fn into_parts(self) -> (Dataset, Resolved) {
        (self.dataset, self.resolved)
    }

    /// The disk that the experiment's run would take. This reads the data, unless `last` holds the same.
    pub fn size(&self, plan: &Plan, cache: &Cache, device: &Device, last: &mut LastData) -> Result<Size> {
        let corpus = &self.load_again(plan, cache, last, &Silent)?.corpus;
        self.pipeline.size(corpus, cache, device).map_err(|error| self.resolved.name_sizes(error))
    }

    /// The fingerprints of what the run would make of its inputs, and whether they are synthetic. A vocabulary is unknown until
    /// the stage that it is from has run.
    pub fn dry_run(
        &self,
        plan: &Plan,
        cache: &Cache,
        last: &mut LastData,
        observer: &dyn Observer,
    ) -> Result<(Preparation, bool)> {
        let data = self.load_again(plan, cache, last, observer)?;
        let preparation = match self.preparation(data, cache) {
            Err(_) if !self.resolved.stages.is_empty() => data.preparation.clone(),
            found => found?,
        };
        Ok((preparation, data.corpus.synthetic))
    }

    pub(crate) fn preparation(&self, data: &Prepared, cache: &Cache) -> Result<Preparation> {
        let vocabulary = self.pipeline.vocabulary(&data.corpus, cache)?;
        let vocabulary = vocabulary
            .map(|it| DataFingerprint { digest: it.digest(), size: format!("{} tokens", it.tokens().len()) });
        Ok(Preparation { vocabulary, ..data.preparation.clone() })
    }

    fn load_again<'a>(
        &self,
        plan: &Plan,
        cache: &Cache,
        last: &'a mut LastData,
        observer: &dyn Observer,
    ) -> Result<&'a Prepared> {
        let key = Digest::of_value(&(
            self.dataset.schema,
            self.dataset.reads_titles,
            self.dataset.reads_evidence,
            Dataset::TABLES.map(|table| self.resolved.value(table)),
            ["eval.sets", "eval.by"].map(|key| self.resolved.value(key)),
        ));
        let data = match last.0.take().filter(|(loaded, _)| *loaded == key) {
            Some((_, data)) => data,
            None => self.load(plan, cache, observer)?,
        };
        Ok(&last.0.insert((key, data)).1)
    }

    /// Reads and vets all data, so that no mistake in it waits until after training.
    pub(crate) fn load(&self, plan: &Plan, cache: &Cache, observer: &dyn Observer) -> Result<Prepared> {
        if let Some(path) =
            plan.changed_input(&Fingerprint::of_all(&self.resolved.inputs, |path| cache.digest(path))?)
        {
            return Err(Error::input(format!("{} has changed since this run was planned", path.display()))
                .help("restore it, or repeat the command to start new runs on it as it is now"));
        }
        let data = self.dataset.prepare(&self.resolved, &plan.inputs, cache, observer)?;
        if self.dataset.needs_examples {
            data.corpus.check_usable()?;
        }
        for stage in data.corpus.flow.iter() {
            stage.report(observer);
        }
        EnsembleConfig::check_members(&self.resolved, &self.dataset.layout())?;
        let further: Vec<_> = data.further.iter().map(|(_, examples)| examples.as_slice()).collect();
        self.pipeline.validate(&data.corpus, &further).map(|()| data)
    }
}
