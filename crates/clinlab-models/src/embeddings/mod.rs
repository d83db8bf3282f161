//! The components that `[embedding]` can choose.

mod fasttext;
mod file;
mod pretrained;
mod random;
mod table;
mod word2vec;

use std::path::Path;

use clinlab_data::Corpus;
use clinlab_nn::Init;
use clinlab_runs::{Array, Cache, Observer, Report};
use clinlab_spec::{Kind, Result};
use clinlab_text::{PADDING, UNKNOWN, Vocabulary, vectors::Subwords};
pub(crate) use fasttext::FastText;
pub(crate) use file::FileEmbedding;
pub(crate) use pretrained::PretrainedEmbedding;
pub(crate) use random::RandomEmbedding;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
pub use table::{TABLE, WEIGHTS_FILE, table_in};
pub(crate) use table::{declare_table, stored_with_table};
pub(crate) use word2vec::Trained;

/// The scale of the vector for a token that was given none.
const MISSING_DEVIATION: f64 = 0.1;

/// What word vectors can be made from.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct EmbeddingContext<'a> {
    /// The data.
    pub corpus: &'a Corpus,
    /// The tokens that need vectors.
    pub vocabulary: &'a dyn Vocabulary,
    /// Where costly results are kept.
    pub cache: &'a Cache,
    /// Who is told of progress.
    pub observer: &'a dyn Observer,
    /// The run's seed.
    pub seed: u64,
}

impl<'a> EmbeddingContext<'a> {
    /// Makes one from its fields.
    pub fn new(
        corpus: &'a Corpus,
        vocabulary: &'a dyn Vocabulary,
        cache: &'a Cache,
        observer: &'a dyn Observer,
        seed: u64,
    ) -> Self {
        Self { corpus, vocabulary, cache, observer, seed }
    }
}

/// How a table of vectors is used, wherever it came from.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TableOptions {
    /// Whether training updates the embeddings. If false, they are frozen.
    #[default(true)]
    pub trainable: bool,
    /// The dropout probability for each note's embeddings.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    pub dropout: f64,
    /// Whether each vector is normalised to unit length before training.
    pub normalize: bool,
}

/// A source of one vector for each token.
pub trait Embedding: Send + Sync {
    /// A row for each token. A row of zeros stands for a token that it has no vector for.
    fn vectors(&self, embedding_context: EmbeddingContext) -> Result<Array>;

    /// The length of a vector, found with as little work as it can be.
    fn width(&self, embedding_context: EmbeddingContext) -> Result<usize> {
        Ok(self.vectors(embedding_context)?.shape[1])
    }

    /// What gives a vector to a word outside the vocabulary, if anything does.
    fn subwords(&self, _: EmbeddingContext) -> Result<Option<Subwords>> {
        Ok(None)
    }

    /// How the table is used.
    fn options(&self) -> &TableOptions;
}

impl Kind for dyn Embedding {
    const NAME: &'static str = "embedding";
}

/// Says how many words of the vocabulary have a vector in a `table` that was read from `path`.
fn report_coverage(table: &Array, path: &Path, observer: &dyn Observer) {
    let words = UNKNOWN as usize + 1..table.shape[0];
    let found = words.clone().filter(|&word| table.row(word).iter().any(|&value| value != 0.0)).count();
    let coverage = format!("{} has vectors for {found} of {} words", path.display(), words.len());
    observer.report(if found * 2 < words.len() {
        Report::Warning(&coverage)
    } else {
        Report::Note(&coverage)
    });
}

impl dyn Embedding + '_ {
    /// Zeros in the shape of its table.
    pub fn blank_table(&self, embedding_context: EmbeddingContext) -> Result<Array> {
        let shape = [embedding_context.vocabulary.tokens().len(), self.width(embedding_context)?];
        clinlab_runs::check_memory_for_vectors(shape).map(|()| Array::zeros(shape))
    }

    /// The table that training starts from.
    pub fn table(&self, embedding_context: EmbeddingContext) -> Result<Array> {
        let mut table = self.vectors(embedding_context)?;
        let spare =
            Init::Normal(MISSING_DEVIATION).draw(table.shape, embedding_context.seed, "missing vectors");
        for token in 0..table.shape[0] {
            let row = table.row_mut(token);
            if row.iter().all(|&value| value == 0.0) {
                row.copy_from_slice(spare.row(token));
            }
            if self.options().normalize {
                let length = row.iter().map(|value| value * value).sum::<f32>().sqrt() + 1e-6;
                for value in row.iter_mut() {
                    *value /= length;
                }
            }
        }
        table
            .row_mut(
                embedding_context
                    .vocabulary
                    .special_tokens()
                    .map_or(PADDING, |special_tokens| special_tokens.padding) as usize,
            )
            .fill(0.0);
        Ok(table)
    }
}
