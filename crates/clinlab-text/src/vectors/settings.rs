//! The settings of word2vec, which fastText shares.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

const FINAL_RATE: f32 = 1e-4;

/// How the vectors are updated. Either way, they are the same at any number of threads.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Updates {
    /// Updates the vectors in minibatches of words, using every thread.
    #[default]
    Minibatch,
    /// Updates the vectors after each word, on one thread, as gensim does with one worker.
    Sequential,
}

/// The word2vec training objective.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    /// Continuous bag of words: predicts a word from the mean of its neighbours' vectors.
    #[default]
    Cbow,
    /// Predicts one word from another, for each pair of neighbouring words.
    SkipGram,
}

/// The settings of word2vec.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Word2Vec {
    /// The number of dimensions of each vector.
    #[default(100)]
    #[schemars(range(min = 1, max = 4096))]
    pub dimensions: usize,
    /// The word2vec training objective.
    pub algorithm: Algorithm,
    /// The number of passes over the texts.
    #[default(5)]
    #[schemars(range(min = 1, max = 100_000))]
    pub epochs: u64,
    /// The maximum distance between a word and its neighbours. Each word samples its own window size, up to this
    /// maximum.
    #[default(5)]
    #[schemars(range(min = 1, max = 1000))]
    pub window: usize,
    /// The number of negative samples for each true word.
    #[default(5)]
    #[schemars(range(min = 1, max = 1000))]
    pub negatives: usize,
    /// The subsampling threshold. Words that make up more than this fraction of the text are skipped at random. With 0,
    /// no word is skipped.
    #[default(1e-3)]
    #[schemars(range(min = 0, max = 1))]
    pub subsample: f64,
    /// The initial learning rate, which decays linearly to 0.0001.
    #[default(0.025)]
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub lr: f64,
    /// The random seed for training the vectors. Unset, an embedding follows the run's `seed`, and linking uses 0.
    /// Set it to train the vectors only once for all of a sweep's seeds.
    pub seed: Option<u64>,
}

impl Word2Vec {
    pub(super) fn seed(&self) -> u64 {
        self.seed.unwrap_or_default()
    }

    /// The learning rate after so many of all the words.
    pub(super) fn rate(&self, done: usize, total: usize) -> f32 {
        FINAL_RATE + (self.lr as f32 - FINAL_RATE) * (1.0 - done as f64 / total as f64) as f32
    }
}
