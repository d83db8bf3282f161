use clinlab_runs::Array;
use clinlab_spec::{Component, InputPath, Result};
use clinlab_text::vectors::read_vectors;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Embedding, EmbeddingContext, TableOptions};

/// Word vectors from a word2vec (text or binary) or GloVe file. A word that is missing from the file is initialised at
/// random.
#[derive(Deserialize, JsonSchema)]
pub struct FileEmbedding {
    /// The file of word vectors, which may be gzipped.
    path: InputPath,
    #[serde(flatten)]
    options: TableOptions,
}

impl Component for FileEmbedding {
    const NAME: &'static str = "file";
}

impl Embedding for FileEmbedding {
    fn vectors(&self, embedding_context: EmbeddingContext) -> Result<Array> {
        let table =
            read_vectors(&self.path, embedding_context.vocabulary.tokens(), embedding_context.observer)?;
        super::report_coverage(&table, &self.path, embedding_context.observer);
        Ok(table)
    }

    fn options(&self) -> &TableOptions {
        &self.options
    }
}
