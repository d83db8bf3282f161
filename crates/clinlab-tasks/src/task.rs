//! What a run asks of a task.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, ExampleSchema, Provenance};
use clinlab_runs::{Cache, Profile, Size};
use clinlab_spec::{Kind, Problem, Result, Spec};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use crate::{AnyPredictor, EvalConfig, Members, class_weights};

/// The components that `[task]` can choose.
pub trait Task: Send + Sync {
    /// The fields that each example must have.
    fn schema(&self) -> ExampleSchema;

    /// Takes the tables that the task needs from `spec`, and reports those that do not fit together.
    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>>;

    /// Like [`Task::assemble`], for a model that combines trained `members`.
    #[doc(hidden)]
    fn assemble_ensemble(&self, spec: &mut Spec, _members: Arc<dyn Members>) -> Option<Box<dyn Pipeline>> {
        let message = format!("models of the `{}` task cannot be combined", spec.type_in("task"));
        spec.report(Problem::new(
            "ensemble",
            message,
            "an ensemble can combine only classifiers, regressors or taggers",
        ));
        None
    }

    /// Whether `eval.metrics` and `train.select_by` choose its metrics. If not, a spec that sets them is refused.
    #[doc(hidden)]
    fn takes_chosen_metrics(&self) -> bool {
        false
    }
}

impl dyn Task {
    /// [`Task::assemble`], after refusing the keys that the task would ignore.
    #[doc(hidden)]
    pub fn pipeline(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        if !self.takes_chosen_metrics() {
            EvalConfig::refuse_chosen_metrics(spec);
            class_weights::refuse_any(spec);
        }
        self.assemble(spec)
    }
}

impl Kind for dyn Task {
    const NAME: &'static str = "task";
}

/// A task with its components.
pub trait Pipeline: Send + Sync {
    /// The metrics that a run reports, and whether a GPU would be of use.
    fn profile(&self) -> Profile;

    /// Whether the pipeline's model is given something of the reference texts, which the audit then reports.
    #[doc(hidden)]
    fn reads_references(&self) -> bool {
        false
    }

    /// Whether the pipeline's model reads the labels' titles.
    #[doc(hidden)]
    fn reads_titles(&self) -> bool {
        false
    }

    /// Whether the pipeline's model or metrics read the spans that are evidence for labels.
    #[doc(hidden)]
    fn reads_evidence(&self) -> bool {
        false
    }

    /// Whether the pipeline's model reads `data.columns.features`. If not, a spec that lists any is refused.
    #[doc(hidden)]
    fn reads_features(&self) -> bool {
        false
    }

    /// Whether training draws anything at random. If not, the runs of all seeds share one model.
    #[doc(hidden)]
    fn uses_seed(&self) -> bool {
        true
    }

    /// The vocabulary that the pipeline would fit on `corpus`, if it has one.
    #[doc(hidden)]
    fn vocabulary(&self, _corpus: &Corpus, _: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        Ok(None)
    }

    /// The disk that a run on `corpus` would take, found without training.
    #[doc(hidden)]
    fn size(&self, _: &Corpus, _: &Cache, _: &Device) -> Result<Size> {
        Ok(Size::default())
    }

    /// Refuses data that the pipeline could not train on or score, before any work is spent. `further` holds the sets of
    /// `[eval.sets]`.
    fn validate(&self, _corpus: &Corpus, _further: &[&[Example]]) -> Result<()> {
        Ok(())
    }

    /// The record of the notes that training reads, if those are not the training split.
    #[doc(hidden)]
    fn provenance(&self, _: &Corpus) -> Result<Option<Provenance>> {
        Ok(None)
    }

    /// Trains, and writes all that [`Pipeline::open`] needs into the folder `model`.
    fn train(&self, corpus: &Corpus, model: &Path, context: &mut RunContext) -> Result<TrainOutput>;

    /// Gives the `refitted` model what the `first` one chose on the validation split, such as a threshold.
    #[doc(hidden)]
    fn keep_choices(&self, _first: &Path, _refitted: &Path) -> Result<()> {
        Ok(())
    }

    /// Reads a trained model.
    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>>;
}
