use std::collections::HashMap;

use clinlab_data::stored_tokens;
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Component, Error, InputPath, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Embedding, Materials, TableOptions, WEIGHTS_FILE, network::TABLE};

/// The vectors that another run learnt. A word that it lacks starts at random.
#[derive(Deserialize, JsonSchema)]
pub struct Pretrained {
    /// A run's model folder, or the spec that makes it: { from = "pretrain.toml" }.
    weights: InputPath,
    #[serde(flatten)]
    options: TableOptions,
}

impl Component for Pretrained {
    const NAME: &'static str = "pretrained";
}

impl Embedding for Pretrained {
    fn vectors(&self, materials: Materials) -> Result<Array> {
        let (words, (mut stored, ())) =
            (stored_tokens(&self.weights)?, Tensors::load(&self.weights.join(WEIGHTS_FILE))?);
        let learnt =
            stored.0.remove(TABLE).filter(|table| table.shape[0] == words.len()).ok_or_else(|| {
                Error::input(format!("the model in {} has no word vectors", self.weights.display()))
                    .help("name a neural model in `embedding.weights`")
            })?;
        let (rows, tokens) =
            (words.iter().zip(0..).collect::<HashMap<_, _>>(), materials.vocabulary.tokens());
        let mut table = Array::zeros([tokens.len(), learnt.shape[1]]);
        for (ours, theirs) in
            tokens.iter().enumerate().filter_map(|(ours, token)| Some((ours, *rows.get(token)?)))
        {
            table.row_mut(ours).copy_from_slice(learnt.row(theirs));
        }
        super::report_coverage(&table, &self.weights, materials.observer);
        Ok(table)
    }

    fn options(&self) -> &TableOptions {
        &self.options
    }
}
