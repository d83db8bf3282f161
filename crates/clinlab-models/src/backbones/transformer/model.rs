//! A built transformer of any family.

use std::path::Path;

use clinlab_kernels::{Activation, Matrix, Rotary, RowMap, Spans, gather, to_values};
use clinlab_nn::{Builder, Pass, Weights, layers::LayerNorm};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Result};

use super::{
    architecture::Architecture,
    block::{BatchContext, Block, Wanted},
    config_file::ConfigFile,
    embeddings::Embeddings,
    heads::{HeadPlan, Heads},
    save::SavedModel,
};
use crate::{Backbone, LmLogits, LmSample, LoraConfig, OutputLayer, SavedAs, Sequence, States};

/// How a [`Transformer`] is to be trained and read.
pub struct Usage<'a> {
    pub heads: HeadPlan,
    /// Whether the head pools, so that a Longformer's first token is global.
    pub has_summary: bool,
    /// If set, the embeddings and this many of the lowest blocks are not trained.
    pub frozen_layers: Option<usize>,
    pub lora: Option<&'a LoraConfig>,
    /// The most tokens in a window.
    pub length: usize,
}

pub struct Transformer {
    config: ConfigFile,
    model: Architecture,
    length: usize,
    embeddings: Embeddings,
    blocks: Vec<Block>,
    final_norm: Option<LayerNorm>,
    heads: Heads,
}

impl Transformer {
    pub fn new(config: ConfigFile, model: Architecture, usage: &Usage, builder: &mut Builder) -> Self {
        let encoder = |builder: &mut Builder| {
            let embeddings = builder.frozen_if(usage.frozen_layers.is_some(), |builder| {
                builder.within("embeddings", |builder| Embeddings::new(&model, builder))
            });
            let mut blocks = Vec::new();
            for (index, &layout) in model.blocks.iter().enumerate() {
                let is_frozen = index < usage.frozen_layers.unwrap_or(0);
                let (name, lora) =
                    (format!("{}.{index}", model.names.layers), usage.lora.filter(|_| !is_frozen));
                blocks.push(builder.frozen_if(is_frozen, |builder| {
                    builder
                        .within(&name, |builder| Block::new(&model, layout, usage.has_summary, lora, builder))
                }));
            }
            let is_all_frozen = usage.frozen_layers == Some(blocks.len());
            let final_norm =
                builder.frozen_if(is_all_frozen, |it| model.final_norm.map(|name| model.norm(it, name)));
            (embeddings, blocks, final_norm)
        };
        let (embeddings, blocks, final_norm) =
            builder.frozen_if(usage.lora.is_some(), |builder| builder.within(model.names.prefix, encoder));
        let heads = Heads::new(&model, &usage.heads, embeddings.words, builder);
        Self { config, model, length: usage.length, embeddings, blocks, final_norm, heads }
    }

    fn context<'a>(&self, pass: &'a Pass, sequences: &[Sequence]) -> BatchContext<'a> {
        let (model, spans) =
            (&self.model, Spans::new(sequences.iter().map(|sequence| sequence.tokens.len())));
        let mut rotaries = Vec::<(f64, Rotary)>::new();
        for base in model.blocks.iter().filter_map(|block| block.attention.rope_theta) {
            if rotaries.iter().all(|(known, _)| *known != base) {
                rotaries.push((base, Rotary::new(&spans, model.width / model.heads, base, pass.device())));
            }
        }
        // Eight states of the model's width, and the feed-forward network's before and after its activation function.
        let inner_states = if model.blocks[0].feed_forward.is_gated { 3 } else { 2 };
        let kept = spans.rows() * self.blocks.len() * (8 * model.width + inner_states * model.intermediate);
        BatchContext { pass, spans, rotaries, recomputes: pass.should_recompute(kept) }
    }

    /// The input of the block with this `index`.
    fn input_of(&self, index: usize, batch: &BatchContext, sequences: &[Sequence]) -> Activation {
        let embedded = self.embeddings.forward(batch.pass, sequences).into();
        self.blocks[..index].iter().fold(embedded, |input, block| block.forward(batch, input, Wanted::All))
    }

    fn apply_final_norm(&self, pass: &Pass, input: Activation) -> Matrix {
        match self.final_norm {
            Some(norm) => norm.forward(pass, input),
            None => input.value,
        }
    }

    /// The last hidden states of the `wanted` tokens.
    fn encode(&self, pass: &Pass, sequences: &[Sequence], wanted: Wanted) -> States {
        let (batch, last) = (self.context(pass, sequences), self.blocks.len() - 1);
        let output = self.blocks[last].forward(&batch, self.input_of(last, &batch, sequences), wanted);
        let spans = if wanted == Wanted::First { Spans::new(vec![1; sequences.len()]) } else { batch.spans };
        States::new(self.apply_final_norm(pass, output), spans)
    }

    fn saved_form(&self, output: Option<&OutputLayer>) -> SavedAs {
        // ModernBERT's token classifier has a pretrained layer before the last, which ours lacks.
        let tags_alike = !matches!(
            self.model.classifier.transform,
            super::architecture::ClassifierTransform::Pretrained(_)
        );
        match self.heads.masked_lm {
            Some(_) if self.heads.has_next_sentence() => SavedAs::PreTraining,
            Some(_) => SavedAs::MaskedLm,
            None if tags_alike && output.is_some_and(|output| output.is_per_token) => {
                SavedAs::TokenClassification
            }
            None if output.is_some() && self.heads.is_transformers_classifier => {
                SavedAs::SequenceClassification
            }
            None => SavedAs::Encoder,
        }
    }
}

impl Backbone for Transformer {
    fn width(&self) -> usize {
        self.model.width
    }

    fn max_length(&self) -> usize {
        self.model.max_length
    }

    /// If the summary needs only each sequence's first state, no other is computed or given.
    fn forward(&self, pass: &Pass, sequences: &[Sequence]) -> States {
        let Some(summarizer) = &self.heads.summarizer else {
            return self.encode(pass, sequences, Wanted::All);
        };
        let wanted = if summarizer.reads_only_the_first_token() { Wanted::First } else { Wanted::All };
        let states = self.encode(pass, sequences, wanted);
        let summary = summarizer.forward(pass, &states);
        states.with_summary(Some(summary))
    }

    fn attention_heads(&self) -> Option<[usize; 2]> {
        Some([self.blocks.len(), self.model.heads])
    }

    fn hidden_states(&self, pass: &Pass, sequences: &[Sequence]) -> Vec<States> {
        let batch = self.context(pass, sequences);
        let (mut hidden, mut layers) = (self.input_of(0, &batch, sequences), Vec::new());
        for block in &self.blocks {
            hidden = block.forward(&batch, hidden, Wanted::All);
            layers.push(States::new(hidden.value.clone(), batch.spans.clone()));
        }
        layers[self.blocks.len() - 1].values = self.apply_final_norm(pass, hidden);
        layers
    }

    fn lm_logits(&self, pass: &Pass, samples: &[LmSample]) -> LmLogits {
        let sequences: Vec<_> = samples
            .iter()
            .map(|one| Sequence { tokens: &one.tokens, second_segment: one.second_part })
            .collect();
        let states = self.encode(pass, &sequences, Wanted::All);
        let asked = states.spans.iter().zip(samples);
        let asked: Vec<_> =
            asked.flat_map(|(span, one)| one.positions.iter().map(move |at| span.start + at)).collect();
        let answers = self.heads.masked_lm.as_ref().filter(|_| !asked.is_empty()).map(|head| {
            head.forward(pass, gather(states.values.clone(), RowMap::picking(states.spans.rows(), asked)))
        });
        let unrelated = samples[0].is_unrelated.and_then(|_| self.heads.next_sentence_logits(pass, &states));
        LmLogits { states, answers, unrelated }
    }

    fn attention(&self, pass: &Pass, tokens: &[u32], layer: usize, head: usize) -> Result<(Vec<u32>, Array)> {
        for (what, asked, count) in [("layer", layer, self.blocks.len()), ("head", head, self.model.heads)] {
            if asked >= count {
                let help = format!("choose one from 0 to {}", count - 1);
                return Err(Error::input(format!("this model has no {what} {asked}")).help(help));
            }
        }
        let sequences = [Sequence::new(tokens)];
        let batch = self.context(pass, &sequences);
        let weights =
            self.blocks[layer].attention_weights(&batch, self.input_of(layer, &batch, &sequences), head);
        Ok((tokens.into(), Array { shape: [tokens.len(); 2], values: to_values(&weights) }))
    }

    fn save(&self, weights: &Weights, output: Option<&OutputLayer>, folder: &Path) -> Result<Tensors> {
        let form = self.saved_form(output);
        SavedModel {
            config: &self.config,
            model: &self.model,
            form,
            length: self.length,
            linears: self.blocks.iter().flat_map(Block::linears).collect(),
            output: output.filter(|_| form.has_classifier()),
        }
        .save(weights, folder)
    }

    fn saved_as(&self, output: Option<&OutputLayer>) -> Option<SavedAs> {
        Some(self.saved_form(output))
    }
}
