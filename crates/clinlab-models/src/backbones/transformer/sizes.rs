//! The sizes of a BERT or RoBERTa that starts from scratch.

use clinlab_spec::Problem;
use clinlab_text::SpecialTokens;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::backbones::config_json::MOST_LAYERS;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BertSizes {
    /// The hidden size, when training from scratch. Defaults to 768.
    #[schemars(range(min = 1, max = 8192))]
    hidden: Option<usize>,
    /// The number of layers, when training from scratch. Defaults to 12.
    #[schemars(range(min = 1, max = MOST_LAYERS))]
    layers: Option<usize>,
    /// The number of attention heads, when training from scratch. Defaults to one head for every 64 units of `hidden`.
    #[schemars(range(min = 1, max = 1024))]
    heads: Option<usize>,
    /// The inner size of the feed-forward network, when training from scratch. Defaults to four times `hidden`.
    #[schemars(range(min = 1, max = 65_536))]
    feed_forward: Option<usize>,
    /// The maximum sequence length in tokens, when training from scratch. Defaults to 512.
    #[schemars(range(min = 8, max = 8192))]
    positions: Option<usize>,
}

impl BertSizes {
    fn hidden(&self) -> usize {
        self.hidden.unwrap_or(768)
    }

    fn heads(&self) -> usize {
        self.heads.unwrap_or((self.hidden() / 64).max(1))
    }

    pub fn problems(&self) -> Vec<Problem> {
        let (hidden, heads) = (self.hidden(), self.heads());
        let message = format!("{heads} attention heads do not divide a hidden size of {hidden}");
        let problem = Problem::new("heads", message, "set `heads` to a divisor of `hidden`");
        Vec::from_iter((!hidden.is_multiple_of(heads)).then_some(problem))
    }

    /// The keys of the model's `config.json`. `model_type` is `bert` or `roberta`.
    pub fn config(
        &self,
        model_type: &str,
        vocab_size: usize,
        special_tokens: SpecialTokens,
    ) -> Map<String, Value> {
        let (first_position, token_types, epsilon) = if model_type == "roberta" {
            (special_tokens.padding as usize + 1, 1, 1e-5)
        } else {
            (0, 2, 1e-12)
        };
        let keys = [
            ("model_type", json!(model_type)),
            ("vocab_size", json!(vocab_size)),
            ("hidden_size", json!(self.hidden())),
            ("num_hidden_layers", json!(self.layers.unwrap_or(12))),
            ("num_attention_heads", json!(self.heads())),
            ("intermediate_size", json!(self.feed_forward.unwrap_or(4 * self.hidden()))),
            ("hidden_act", json!("gelu")),
            ("hidden_dropout_prob", json!(0.1)),
            ("attention_probs_dropout_prob", json!(0.1)),
            ("max_position_embeddings", json!(first_position + self.positions.unwrap_or(512))),
            ("type_vocab_size", json!(token_types)),
            ("layer_norm_eps", json!(epsilon)),
            ("pad_token_id", json!(special_tokens.padding)),
        ];
        keys.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }
}
