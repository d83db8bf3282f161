//! Megatron-BERT (Shoeybi et al. 2019, arXiv:1909.08053), which GatorTron is: BERT with each norm before its layer.

use serde::Deserialize;

use super::{FamilyConfig, bert};
use crate::backbones::transformer::architecture::{Architecture, NormPlacement};

#[derive(Deserialize)]
pub struct Config(bert::Config);

impl FamilyConfig for Config {
    fn set_dropout(&mut self, rate: f64) {
        self.0.set_dropout(rate);
    }

    fn architecture(self) -> Result<Architecture, String> {
        let mut model = self.0.architecture()?;
        model.class = "MegatronBert";
        model.embeddings.norm = None;
        for block in &mut model.blocks {
            block.norm_placement = NormPlacement::Pre;
            block.attention.norm = Some("attention.ln");
            block.feed_forward.norm = "ln";
        }
        model.final_norm = Some("encoder.ln");
        Ok(model)
    }
}
