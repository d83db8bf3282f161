//! RoBERTa (Liu et al. 2019, arXiv:1907.11692), XLM-R and CamemBERT: BERT's encoder with other positions and heads.

use serde::Deserialize;

use super::{FamilyConfig, bert};
use crate::backbones::transformer::architecture::{
    ActivationFunction, Architecture, ClassifierLayout, ClassifierTransform, MaskedLmLayout, TransformLayout,
};

#[derive(Deserialize)]
pub struct Config {
    pad_token_id: Option<u32>,
    #[serde(flatten)]
    bert: bert::Config,
}

impl FamilyConfig for Config {
    fn set_dropout(&mut self, rate: f64) {
        self.bert.set_dropout(rate);
    }

    fn architecture(self) -> Result<Architecture, String> {
        let mut model = self.bert.architecture()?;
        (model.class, model.names.prefix) = ("Roberta", "roberta");

        // Positions are numbered from just after the id of the padding token.
        let first_position = self.pad_token_id.unwrap_or(1) as usize + 1;
        model.embeddings.first_position = Some(first_position);
        model.max_length = model.max_length.saturating_sub(first_position);

        model.next_sentence = None;
        model.masked_lm = MaskedLmLayout {
            transform: TransformLayout {
                dense: "lm_head.dense",
                has_bias: true,
                activation: ActivationFunction::Gelu,
                norm: Some("lm_head.layer_norm"),
            },
            decoder: "lm_head.decoder",
            bias: Some("lm_head.bias"),
            ..model.masked_lm
        };
        model.classifier = ClassifierLayout {
            input_dropout: model.classifier.output_dropout,
            transform: ClassifierTransform::New(TransformLayout {
                dense: "classifier.dense",
                has_bias: true,
                activation: ActivationFunction::Tanh,
                norm: None,
            }),
            output: "classifier.out_proj",
            ..model.classifier
        };
        Ok(model)
    }
}
