//! The components of a generator, as a spec chooses them.

use clinlab_metrics::{Metric, Target};
use clinlab_models::generation::Seq2SeqConfig;
use clinlab_spec::{Problem, Spec};
use clinlab_text::{Tokenizer, Units};
use clinlab_train::{TrainConfig, Trainer};

use crate::{DecodeConfig, EvalConfig, class_weights, eval::metric_for};

pub struct GenerationPipeline {
    pub tokenizer: Box<dyn Tokenizer>,
    pub config: Seq2SeqConfig,
    pub trainer: Trainer,
    pub decode: DecodeConfig,
    pub metrics: Vec<Box<dyn Metric>>,
    /// The metric that chooses the epoch. Unset, the loss does.
    pub select_by: Option<Box<dyn Metric>>,
}

impl GenerationPipeline {
    pub fn assemble(spec: &mut Spec) -> Option<Self> {
        let (generator, trainer) = (Seq2SeqConfig::assemble(spec), Trainer::assemble(spec));
        let tokenizer = spec.component_or::<dyn Tokenizer>("text");
        if tokenizer.as_ref().is_some_and(|tokenizer| tokenizer.units() != Units::Text) {
            let message =
                format!("a text cannot be rebuilt from the tokens of `{}`", spec.type_of::<dyn Tokenizer>());
            spec.report(Problem::new("tokenizer.type", message, "choose `text`, `characters` or `jieba`"));
        }
        EvalConfig::refuse_label_options(spec);
        class_weights::refuse_any(spec);
        let select_by = spec.settings::<TrainConfig>("train").select_by;
        let select_by = select_by
            .map_or(Some(None), |it| metric_for(spec, "train.select_by", &it, Target::Generation).map(Some));
        let (metrics, decode) = (EvalConfig::metrics(spec, Target::Generation), spec.settings("decode"));
        Some(Self {
            tokenizer: tokenizer?,
            config: generator?,
            trainer: trainer?,
            decode,
            metrics: metrics?,
            select_by: select_by?,
        })
    }
}

pub const LOSS: &str = "loss";
