use clinlab_runs::Array;
use clinlab_spec::{Component, Problem, Result};
use clinlab_text::vectors::Subwords;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::Trained;
use crate::{Embedding, EmbeddingContext, TableOptions};

/// Word vectors trained with fastText on the dataset's own texts. A word's vector is the mean of the vectors of the
/// whole word and of its character n-grams.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FastText {
    /// The minimum length of a character n-gram. The boundary symbol at each end of the word counts as a character.
    #[default(3)]
    #[schemars(range(min = 1, max = 32))]
    min_ngram: usize,
    /// The maximum length of a character n-gram. The boundary symbol at each end of the word counts as a character.
    #[default(6)]
    #[schemars(range(min = 1, max = 32))]
    max_ngram: usize,
    #[serde(flatten)]
    words: Trained,
}

impl Component for FastText {
    const NAME: &'static str = "fasttext";
    const VERSION: u32 = 2;
    const SOURCE: &'static str = "Bojanowski et al. 2017, arXiv:1607.04606";

    fn problems(&self) -> Vec<Problem> {
        let problem = Problem::new("min_ngram", "`min_ngram` is above `max_ngram`", "lower it");
        Vec::from_iter((self.min_ngram > self.max_ngram).then_some(problem))
    }
}

impl FastText {
    fn train(&self, embedding_context: EmbeddingContext) -> Result<(Array, Subwords)> {
        let lengths = [self.min_ngram, self.max_ngram];
        self.words.cached((Self::NAME, lengths), embedding_context, |settings, texts, observer| {
            Subwords::train(settings, lengths, texts, embedding_context.vocabulary.tokens(), observer)
        })
    }
}

impl Embedding for FastText {
    fn vectors(&self, embedding_context: EmbeddingContext) -> Result<Array> {
        Ok(self.train(embedding_context)?.0)
    }

    fn subwords(&self, embedding_context: EmbeddingContext) -> Result<Option<Subwords>> {
        Ok(Some(self.train(embedding_context)?.1))
    }

    fn width(&self, embedding_context: EmbeddingContext) -> Result<usize> {
        self.words.width(embedding_context)
    }

    fn options(&self) -> &TableOptions {
        self.words.options()
    }
}
