use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Builder, EncoderLayer, Pass, States, VectorEncoder};

/// Gives the head the token vectors as they are.
#[derive(Deserialize, JsonSchema)]
pub struct Identity {}

impl Component for Identity {
    const NAME: &'static str = "identity";
}

impl VectorEncoder for Identity {
    fn build(&self, width: usize, _: &mut Builder) -> Box<dyn EncoderLayer> {
        Box::new(Layer { width })
    }
}

struct Layer {
    width: usize,
}

impl EncoderLayer for Layer {
    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, _: &Pass, input: States) -> States {
        input
    }
}
