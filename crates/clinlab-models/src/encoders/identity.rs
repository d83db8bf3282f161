use clinlab_nn::{Builder, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{EncoderLayer, States, VectorEncoder};

/// Passes the token embeddings to the head unchanged.
#[derive(Deserialize, JsonSchema)]
pub struct IdentityConfig {}

impl Component for IdentityConfig {
    const NAME: &'static str = "identity";
}

impl VectorEncoder for IdentityConfig {
    fn build(&self, width: usize, _: &mut Builder) -> Box<dyn EncoderLayer> {
        Box::new(Identity { width })
    }
}

struct Identity {
    width: usize,
}

impl EncoderLayer for Identity {
    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, _: &Pass, input: States) -> States {
        input
    }
}
