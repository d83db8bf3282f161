use clinlab_runs::Observer;
use clinlab_spec::{Component, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Corpus, ExampleSchema, Source};

/// No examples. This is the default when a pretrained encoder is only evaluated, as in the `similarity` task.
#[derive(Deserialize, JsonSchema)]
pub struct NoData {}

impl Component for NoData {
    const NAME: &'static str = "none";
}

impl Source for NoData {
    fn load(&self, _: ExampleSchema, _: &dyn Observer) -> Result<Corpus> {
        Ok(Corpus::default())
    }

    fn default_split(&self) -> Option<&'static str> {
        None
    }
}
