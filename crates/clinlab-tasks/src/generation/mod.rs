//! The `generation` task.

mod bench;
mod components;
mod evaluator;
mod pipeline;
mod predictor;
mod samples;
mod search;
mod source;

use clinlab_data::ExampleSchema;
use clinlab_spec::{Component, Spec};
pub use evaluator::measure_texts;
use schemars::JsonSchema;
pub use search::DecodeConfig;
use serde::Deserialize;

use crate::{Pipeline, Task};

/// A text for each set of keywords and triples.
#[derive(Deserialize, JsonSchema)]
pub struct Generation {}

impl Component for Generation {
    const NAME: &'static str = "generation";
}

impl Task for Generation {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::GRAPH_TO_TEXT
    }

    fn takes_chosen_metrics(&self) -> bool {
        true
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        Some(Box::new(components::GenerationPipeline::assemble(spec)?))
    }
}
