//! The `spans` task: entities in a note, found by tagging its words.

mod chain;
mod ensemble;
mod metrics;
mod network_tagger;
mod neural;
mod pipeline;
mod predictor;
mod score_file;
mod tagger;
mod tags;
mod words;

use std::sync::Arc;

use clinlab_data::ExampleSchema;
use clinlab_spec::{Catalog, Component, Spec, register};
use pipeline::SpansPipeline;
use schemars::JsonSchema;
pub use score_file::score_spans;
use serde::Deserialize;

use crate::{Members, Pipeline, Task};

/// Predicts any number of labelled spans in each note, as in named-entity recognition.
#[derive(Deserialize, JsonSchema)]
struct SpansTask {}

impl Component for SpansTask {
    const NAME: &'static str = "spans";
}

impl Task for SpansTask {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::SPANS
    }

    fn takes_chosen_metrics(&self) -> bool {
        true
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        SpansPipeline::around(neural::NeuralTagging::assemble(spec), spec)
    }

    fn assemble_ensemble(&self, spec: &mut Spec, members: Arc<dyn Members>) -> Option<Box<dyn Pipeline>> {
        SpansPipeline::around(Some(ensemble::Ensemble(members)), spec)
    }
}

/// Registers the task with its metrics.
pub(crate) fn register(catalog: &mut Catalog) {
    register!(catalog, dyn Task: SpansTask);
    metrics::register(catalog);
}
