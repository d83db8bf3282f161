use clinlab_nn::Init;
use clinlab_runs::Array;
use clinlab_spec::{Component, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Embedding, EmbeddingContext, TableOptions};

/// Embeddings initialised at random from a normal distribution.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RandomEmbedding {
    /// The number of dimensions of each vector.
    #[default(100)]
    #[schemars(range(min = 1, max = 4096))]
    dimensions: usize,
    /// The standard deviation of the initial values.
    #[default(1.0)]
    #[schemars(range(max = 100), extend("exclusiveMinimum" = 0))]
    deviation: f64,
    #[serde(flatten)]
    options: TableOptions,
}

impl Component for RandomEmbedding {
    const NAME: &'static str = "random";
}

impl Embedding for RandomEmbedding {
    fn vectors(&self, embedding_context: EmbeddingContext) -> Result<Array> {
        let shape = [embedding_context.vocabulary.tokens().len(), self.dimensions];
        clinlab_runs::check_memory_for_vectors(shape)?;
        Ok(Init::Normal(self.deviation).draw(shape, embedding_context.seed, "embedding"))
    }

    fn width(&self, _: EmbeddingContext) -> Result<usize> {
        Ok(self.dimensions)
    }

    fn options(&self) -> &TableOptions {
        &self.options
    }
}
