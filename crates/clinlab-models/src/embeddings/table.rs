//! The table of token vectors among a model's parameters.

use std::path::Path;

use clinlab_nn::{Builder, Parameter, ParameterGroup};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Result};

use crate::TableOptions;

/// The file of a model's folder that holds its weights.
pub const WEIGHTS_FILE: &str = "weights.safetensors";

/// The name of the token vectors in [`WEIGHTS_FILE`].
pub const TABLE: &str = "embedding.weight";

/// The token vectors among the matrices `stored` at `path`, which must have so many `rows`.
pub fn table_in<'a>(stored: &'a mut Tensors, rows: usize, path: &Path) -> Result<&'a mut Array> {
    stored.0.get_mut(TABLE).filter(|table| table.shape[0] == rows).ok_or_else(|| {
        Error::input(format!("{} has no word vectors that fit the vocabulary", path.display()))
            .help("name a neural model, with the spec that it was saved with")
    })
}

/// The weights in a model's folder, and zeros in the shape of its vectors for so many `tokens`.
pub(crate) fn stored_with_table(folder: &Path, tokens: usize) -> Result<(Tensors, Result<Array>)> {
    let path = folder.join(WEIGHTS_FILE);
    let (mut stored, ()) = Tensors::load(&path)?;
    let table = table_in(&mut stored, tokens, &path).map(|table| Array::zeros(table.shape));
    Ok((stored, table))
}

/// Declares the parameter [`TABLE`].
pub(crate) fn declare_table(builder: &mut Builder, initial: Array, options: &TableOptions) -> Parameter {
    builder.group(ParameterGroup::Embedding, |builder| builder.given("weight", initial, options.trainable))
}
