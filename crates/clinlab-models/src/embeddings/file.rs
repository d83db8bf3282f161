use clinlab_data::vectors::read_vectors;
use clinlab_runs::Array;
use clinlab_spec::{Component, InputPath, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Embedding, Materials, TableOptions};

/// Vectors from a word2vec (text or binary) or GloVe file. A word that it lacks starts at random.
#[derive(Deserialize, JsonSchema)]
pub struct File {
    /// The file, which may be gzipped.
    path: InputPath,
    #[serde(flatten)]
    options: TableOptions,
}

impl Component for File {
    const NAME: &'static str = "file";
}

impl Embedding for File {
    fn vectors(&self, materials: Materials) -> Result<Array> {
        let table = read_vectors(&self.path, materials.vocabulary.tokens(), materials.observer)?;
        super::report_coverage(&table, &self.path, materials.observer);
        Ok(table)
    }

    fn options(&self) -> &TableOptions {
        &self.options
    }
}
