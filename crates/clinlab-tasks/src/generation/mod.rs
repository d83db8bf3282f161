//! The `generation` and `text-to-text` tasks.
//!
//! The files here hold the generators that learn from scratch, and the search and the evaluation. `pretrained/` holds
//! the encoder-decoders, which share those.

mod bench;
mod components;
mod evaluator;
mod number_guard;
mod pipeline;
mod predictor;
mod pretrained;
mod samples;
mod search;
mod settings;
mod source;

use clinlab_data::ExampleSchema;
use clinlab_models::backbones::EncoderDecoderConfig;
use clinlab_spec::{Component, Spec};
pub use evaluator::measure_texts;
use pretrained::PretrainedPipeline;
use schemars::JsonSchema;
pub use search::DecodeConfig;
use serde::Deserialize;

use crate::{Pipeline, Task};

/// Generates a text from each set of keywords and triples.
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
        if spec.type_in("encoder") == EncoderDecoderConfig::NAME {
            return Some(Box::new(PretrainedPipeline::assemble(spec, self.schema())?));
        }
        Some(Box::new(components::GenerationPipeline::assemble(spec)?))
    }
}

/// Generates a text from each note, such as its summary.
#[derive(Deserialize, JsonSchema)]
pub struct TextToText {}

impl Component for TextToText {
    const NAME: &'static str = "text-to-text";
}

impl Task for TextToText {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::TEXT_TO_TEXT
    }

    fn takes_chosen_metrics(&self) -> bool {
        true
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        Some(Box::new(PretrainedPipeline::assemble(spec, self.schema())?))
    }
}
