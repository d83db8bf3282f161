//! The `binary`, `multiclass` and `multilabel` tasks.

mod bench;
mod breakdown;
mod calibration;
mod calibration_map;
mod classifier;
mod coder;
mod conformance;
mod decisions;
mod ensemble;
mod evaluator;
mod evidence;
mod labels;
mod learner;
mod linear;
mod neural;
mod note_classifier;
mod pipeline;
mod predictor;
mod rows;
mod score_file;
mod scoring;
mod solvers;
mod tokens;
mod validation;

use std::sync::Arc;

pub use calibration::CalibrationConfig;
use clinlab_data::ExampleSchema;
use clinlab_metrics::Target;
use clinlab_spec::{Catalog, Component, Problem, Spec, register};
pub use conformance::conform;
pub use decisions::Decisions;
use labels::PositiveClass;
pub use learner::Learner;
use pipeline::ClassificationPipeline;
use schemars::JsonSchema;
pub use score_file::ScoreFile;
use serde::Deserialize;

use crate::{Members, Pipeline, Task, documents::GradientConfig};

/// Predicts yes or no for each note.
#[derive(Deserialize, JsonSchema)]
pub struct Binary {
    /// The label of the positive class. If unset, the labels must be 1 and 0, true and false, or yes and no.
    positive: Option<String>,
    /// Makes a binary task from notes with any number of labels. A note is positive if it has this label.
    has_label: Option<String>,
}

impl Component for Binary {
    const NAME: &'static str = "binary";

    fn problems(&self) -> Vec<Problem> {
        let problem = Problem::new("has_label", "`positive` and `has_label` are both set", "remove one");
        Vec::from_iter((self.positive.is_some() && self.has_label.is_some()).then_some(problem))
    }
}

impl Binary {
    fn positive_class(&self) -> Option<PositiveClass> {
        self.has_label.clone().map(PositiveClass::Among).or(self.positive.clone().map(PositiveClass::Named))
    }
}

impl Task for Binary {
    fn schema(&self) -> ExampleSchema {
        if self.has_label.is_some() { ExampleSchema::LABELS } else { ExampleSchema::BINARY }
    }

    fn takes_chosen_metrics(&self) -> bool {
        true
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        ClassificationPipeline::assemble(spec, Target::Binary, self.positive_class(), None)
    }

    fn assemble_ensemble(&self, spec: &mut Spec, members: Arc<dyn Members>) -> Option<Box<dyn Pipeline>> {
        ClassificationPipeline::assemble(spec, Target::Binary, self.positive_class(), Some(members))
    }
}

/// Predicts exactly one class for each note.
#[derive(Deserialize, JsonSchema)]
pub struct Multiclass {}

impl Component for Multiclass {
    const NAME: &'static str = "multiclass";
}

impl Task for Multiclass {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::CLASS
    }

    fn takes_chosen_metrics(&self) -> bool {
        true
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        ClassificationPipeline::assemble(spec, Target::Multiclass, None, None)
    }

    fn assemble_ensemble(&self, spec: &mut Spec, members: Arc<dyn Members>) -> Option<Box<dyn Pipeline>> {
        ClassificationPipeline::assemble(spec, Target::Multiclass, None, Some(members))
    }
}

/// Predicts any number of labels for each note, as in ICD coding.
#[derive(Deserialize, JsonSchema)]
pub struct Multilabel {}

impl Component for Multilabel {
    const NAME: &'static str = "multilabel";
}

impl Task for Multilabel {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::LABELS
    }

    fn takes_chosen_metrics(&self) -> bool {
        true
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        ClassificationPipeline::assemble(spec, Target::Multilabel, None, None)
    }

    fn assemble_ensemble(&self, spec: &mut Spec, members: Arc<dyn Members>) -> Option<Box<dyn Pipeline>> {
        ClassificationPipeline::assemble(spec, Target::Multilabel, None, Some(members))
    }
}

/// Registers the three tasks and their learners.
pub(crate) fn register(catalog: &mut Catalog) {
    register!(catalog, dyn Task: Binary, Multiclass, Multilabel);
    register!(catalog, dyn Learner: GradientConfig, solvers::Logistic, solvers::Svm, coder::PhrasesConfig, coder::CoderConfig);
}
