//! A tokenizer that reads nothing, for a model of the features alone.

use std::path::Path;

use clinlab_runs::{Cache, Digest, Observer};
use clinlab_spec::{Component, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{SplitTexts, Tokenizer, Vocabulary, tokenizer::RESERVED};

/// Reads no text, so that a model uses only `data.columns.features`. Compare it with a model of both text and features
/// to see what the text adds.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct NoText {}

impl Component for NoText {
    const NAME: &'static str = "none";
}

struct EmptyVocabulary([String; 2]);

impl Tokenizer for NoText {
    fn fit(&self, _: &dyn SplitTexts, _: &Cache, _: &dyn Observer) -> Result<Box<dyn Vocabulary>> {
        self.load(Path::new(""))
    }

    fn load(&self, _: &Path) -> Result<Box<dyn Vocabulary>> {
        Ok(Box::new(EmptyVocabulary(RESERVED.map(String::from))))
    }
}

impl Vocabulary for EmptyVocabulary {
    fn encode(&self, _: &str) -> Vec<u32> {
        Vec::new()
    }

    fn tokens(&self) -> &[String] {
        &self.0
    }

    fn digest(&self) -> Digest {
        Digest::of_value(&NoText::NAME)
    }

    fn max_tokens(&self) -> usize {
        1
    }

    fn reads_text(&self) -> bool {
        false
    }

    fn save(&self, _: &Path) -> Result<()> {
        Ok(())
    }
}
