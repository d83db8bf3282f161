//! The families of pretrained models, and what they share: windowing and checkpoints.

mod checkpoint;
mod elmo;
mod transformer;
mod windowed;

use clinlab_spec::Problem;
pub(crate) use elmo::ElmoConfig;
pub(crate) use transformer::{BertConfig, RobertaConfig, TransformerConfig};
pub use transformer::{check_family, is_sentence_model};
pub use windowed::Windowed;

/// A problem for each size that is set although `weights` decide it.
fn sizes_beside_weights(has_weights: bool, sizes: &impl serde::Serialize) -> Vec<Problem> {
    let sizes = serde_json::json!(sizes);
    let set = sizes.as_object().into_iter().flatten().filter(|(_, size)| has_weights && !size.is_null());
    let help = "remove it, or start from scratch with `unset = \"encoder.weights\"`";
    set.map(|(key, _)| Problem::new(key, format!("`{key}` is decided by the pretrained `weights`"), help))
        .collect()
}
