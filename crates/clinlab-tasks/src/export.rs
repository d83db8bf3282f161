//! A trained transformer as a folder for the transformers library.

use std::path::Path;

use clinlab_models::{Network, Outputs, SavedAs};
use clinlab_nn::Weights;
use clinlab_runs::{Observer, Report};
use clinlab_spec::{Error, Result};
use clinlab_text::Vocabulary;

use crate::Language;

/// What a user must know of a folder that lacks the model's head.
pub const NO_HEAD: &str = "transformers has no such head or pooling, so the folder holds the encoder alone, \
    and a classifier that transformers loads from it has a randomly initialised head; `head.type = \
    \"pooled\"` with `head.pooling = \"auto\"` can be exported whole, as can `token-classifier` on any \
    encoder but ModernBERT";

/// What an export has written.
#[non_exhaustive]
pub struct Exported {
    /// What transformers finds in the folder.
    pub form: SavedAs,
    /// Whether the model has a trained head that the folder lacks.
    pub lacks_head: bool,
    /// What the model does around its network, and transformers does not.
    pub differences: Vec<String>,
}

pub fn not_a_transformer() -> Error {
    Error::input("only a transformer can be exported, and this model has none").help(
        "name a run whose encoder is `transformer`, `bert`, `roberta` or `encoder-decoder`; to share any \
         other model, copy its run's `model` folder, which clinlab can predict with",
    )
}

impl Language<'_> {
    /// Writes a model that has no head of a task's own.
    pub(crate) fn export(&self, folder: &Path) -> Result<Exported> {
        let form = self.backbone.saved_as(None).ok_or_else(not_a_transformer)?;
        self.vocabulary.save(folder)?;
        self.backbone.save(self.weights, None, folder)?;
        let pooling = "the model pools its tokens' hidden states into one vector, but transformers returns \
            the hidden states";
        Ok(Exported {
            form,
            lacks_head: false,
            differences: Vec::from_iter((form == SavedAs::Encoder).then(|| pooling.into())),
        })
    }
}

/// Writes `network` with its head, if transformers has such a head and the `outputs` are known.
pub fn export_network(
    network: &Network,
    weights: &Weights,
    vocabulary: &dyn Vocabulary,
    outputs: Option<Outputs>,
    folder: &Path,
) -> Result<Exported> {
    let output = outputs.and_then(|outputs| network.output_layer(weights, outputs));
    let form = network.backbone.saved_as(output.as_ref()).ok_or_else(not_a_transformer)?;
    vocabulary.save(folder)?;
    network.backbone.save(weights, output.as_ref(), folder)?;
    let (length, kept) = (network.backbone.max_length(), vocabulary.max_tokens().saturating_add(2));
    let long_notes = if kept <= length {
        format!("the model reads the first {kept} tokens of a note, so pass `truncation=True`")
    } else {
        format!(
            "the model reads a note of over {length} tokens in windows, which transformers cannot do; with \
             `truncation=True`, transformers reads only the first window"
        )
    };
    let words =
        vocabulary.max_words().map(|words| format!("the model reads only the first {words} words of a note"));
    let differences = [long_notes].into_iter().chain(words).collect();
    Ok(Exported { form, lacks_head: !form.has_classifier(), differences })
}

/// Saves a trained network in a run's `model` folder, and says so if transformers would not find its head there.
pub fn save_network(
    network: &Network,
    weights: &Weights,
    outputs: Option<Outputs>,
    model: &Path,
    observer: &dyn Observer,
) -> Result<()> {
    if network.save(weights, outputs, model)? == Some(SavedAs::Encoder) {
        observer.report(Report::Note(&format!("model/: {NO_HEAD}")));
    }
    Ok(())
}
