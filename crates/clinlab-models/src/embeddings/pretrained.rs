use std::collections::HashMap;

use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Component, InputPath, Result};
use clinlab_text::stored_tokens;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Embedding, EmbeddingContext, TableOptions, WEIGHTS_FILE, table_in};

/// The embeddings that another run learnt. A word that is missing from that run's vocabulary is initialised at random.
#[derive(Deserialize, JsonSchema)]
pub struct PretrainedEmbedding {
    /// The other run's model folder, or the spec that trains it, as in { from = "pretrain.toml" }.
    weights: InputPath,
    #[serde(flatten)]
    options: TableOptions,
}

impl Component for PretrainedEmbedding {
    const NAME: &'static str = "pretrained";
}

impl Embedding for PretrainedEmbedding {
    fn vectors(&self, embedding_context: EmbeddingContext) -> Result<Array> {
        let (words, path) = (stored_tokens(&self.weights)?, self.weights.join(WEIGHTS_FILE));
        let (mut stored, ()) = Tensors::load(&path)?;
        let learnt = table_in(&mut stored, words.len(), &path)?;
        let (rows, tokens) =
            (words.iter().zip(0..).collect::<HashMap<_, _>>(), embedding_context.vocabulary.tokens());
        let mut table = Array::zeros([tokens.len(), learnt.shape[1]]);
        for (ours, theirs) in
            tokens.iter().enumerate().filter_map(|(ours, token)| Some((ours, *rows.get(token)?)))
        {
            table.row_mut(ours).copy_from_slice(learnt.row(theirs));
        }
        super::report_coverage(&table, &self.weights, embedding_context.observer);
        Ok(table)
    }

    fn options(&self) -> &TableOptions {
        &self.options
    }
}
