//! The settings of word2vec, which fastText shares.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

const FINAL_RATE: f32 = 1e-4;

/// How the vectors are updated. Either way, they are the same at any number of threads.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Updates {
    /// In minibatches of words, on every thread.
    #[default]
    Minibatch,
    /// After each word, on one thread, as gensim does with one worker.
    Sequential,
}

/// What is predicted from what.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    /// A word from the mean of its neighbours.
    #[default]
    Cbow,
    /// One word from another, for each pair of neighbours.
    SkipGram,
}

/// The settings of word2vec.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Word2Vec {
    /// The length of a vector.
    #[default(100)]
    #[schemars(range(min = 1, max = 4096))]
    pub dimensions: usize,
    /// What is predicted from what.
    pub algorithm: Algorithm,
    /// Passes over the texts.
    #[default(5)]
    #[schemars(range(min = 1, max = 100_000))]
    pub epochs: u64,
    /// The farthest neighbour. Each word draws its own reach up to this.
    #[default(5)]
    #[schemars(range(min = 1, max = 1000))]
    pub window: usize,
    /// Noise words drawn for each true one.
    #[default(5)]
    #[schemars(range(min = 1, max = 1000))]
    pub negatives: usize,
    /// Words above this share of the text are skipped at random; 0 skips none.
    #[default(1e-3)]
    #[schemars(range(min = 0, max = 1))]
    pub subsample: f64,
    /// The first learning rate, which falls linearly to 0.0001.
    #[default(0.025)]
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub lr: f64,
    /// Chooses the vectors. It is apart from the run's seed, so that all seeds share them.
    pub seed: u64,
}

impl Word2Vec {
    /// The learning rate after so many of all the words.
    pub(super) fn rate(&self, done: usize, total: usize) -> f32 {
        FINAL_RATE + (self.lr as f32 - FINAL_RATE) * (1.0 - done as f64 / total as f64) as f32
    }
}
