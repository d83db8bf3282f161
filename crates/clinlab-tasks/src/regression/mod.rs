//! The `regression` task.

mod ensemble;
mod learner;
mod least_squares;
mod losses;
mod metrics;
mod neural;
mod pipeline;
mod predictor;
mod ridge;
mod score_file;
mod targets;

use std::sync::Arc;

use clinlab_data::ExampleSchema;
use clinlab_spec::{Catalog, Component, Spec, register};
use schemars::JsonSchema;
pub use score_file::score_numbers;
use serde::Deserialize;

use crate::{Members, Pipeline, Task, documents::GradientConfig};

/// Predicts one number for each note, such as the length of a stay in days.
#[derive(Deserialize, JsonSchema)]
struct Regression {}

impl Component for Regression {
    const NAME: &'static str = "regression";
}

impl Task for Regression {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::NUMBER
    }

    fn takes_chosen_metrics(&self) -> bool {
        true
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        Some(Box::new(pipeline::RegressionPipeline::assemble(spec)?))
    }

    fn assemble_ensemble(&self, spec: &mut Spec, members: Arc<dyn Members>) -> Option<Box<dyn Pipeline>> {
        Some(Box::new(pipeline::RegressionPipeline::around(
            Some(Box::new(ensemble::Ensemble(members))),
            spec,
        )?))
    }
}

/// Registers the task with its learners, losses and metrics.
pub(crate) fn register(catalog: &mut Catalog) {
    register!(catalog, dyn Task: Regression);
    register!(catalog, dyn learner::RegressionLearner: GradientConfig, ridge::Ridge);
    register!(catalog, dyn losses::RegressionLoss: losses::SquaredError, losses::AbsoluteError, losses::Huber);
    metrics::register(catalog);
}
