//! A built BERT or RoBERTa.

use std::path::Path;

use clinlab_kernels::{Matrix, RowMap, Spans, gather, tanh, to_values};
use clinlab_nn::{Builder, Pass, Weights};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Result};
use clinlab_text::SpecialTokens;

use super::{
    BertOptions, TENSOR_NAMES,
    config::Config,
    heads::{BertHeads, HeadChoice},
    layers::{BertLayer, DropoutRates, Embeddings},
};
use crate::{
    Backbone, LmLogits, LmSample, Purpose, Sequence, States, Summary,
    backbones::checkpoint::{self, Checkpoint},
};

pub struct Bert {
    config: Config,
    special_tokens: SpecialTokens,
    purpose: Purpose,

    dropout: f64,
    embeddings: Embeddings,
    encoder_layers: Vec<BertLayer>,
    heads: BertHeads,
}

fn firsts(States { values, spans, .. }: &States) -> Matrix {
    gather(values.clone(), RowMap::picking(spans.rows(), spans.iter().map(|span| span.start)))
}

impl Bert {
    pub(super) fn new(
        config: Config,
        options: &BertOptions,
        purpose: Purpose,
        special_tokens: SpecialTokens,
        checkpoint: Option<Checkpoint>,
        builder: &mut Builder,
    ) -> Self {
        let dropout = DropoutRates {
            hidden: options.dropout.unwrap_or(config.hidden_dropout_prob),
            attention: options.dropout.unwrap_or(config.attention_probs_dropout_prob),
        };
        let (family, choice) = (config.family.name(), HeadChoice::new(purpose, checkpoint.as_ref()));
        builder.with_source(checkpoint, |builder| {
            let embeddings = builder.frozen_if(options.frozen_layers.is_some(), |builder| {
                builder.within(&format!("{family}.embeddings"), |builder| Embeddings::new(&config, builder))
            });
            let encoder_layers: Vec<_> = (0..config.num_hidden_layers)
                .map(|index| {
                    builder.frozen_if(index < options.frozen_layers.unwrap_or(0), |builder| {
                        builder.within(&format!("{family}.encoder.layer.{index}"), |it| {
                            BertLayer::new(&config, dropout, it)
                        })
                    })
                })
                .collect();
            let heads = BertHeads::new(&config, choice, builder);
            Self {
                config,
                special_tokens,
                purpose,
                dropout: dropout.hidden,
                embeddings,
                encoder_layers,
                heads,
            }
        })
    }

    /// Runs the lowest `depth` layers, and shows each one's output to `visit`.
    fn encode(
        &self,
        pass: &Pass,
        sequences: &[Sequence],
        depth: usize,
        mut visit: impl FnMut(&States),
    ) -> States {
        let spans = Spans::new(sequences.iter().map(|sequence| sequence.tokens.len()));
        let embedded = pass.dropout(self.embeddings.forward(pass, sequences), self.dropout);
        let mut states = States::new(embedded, spans);
        for layer in &self.encoder_layers[..depth] {
            states.values = layer.forward(pass, states.values, &states.spans);
            visit(&states);
        }
        states
    }

    fn pooled(&self, pass: &Pass, states: &States) -> Option<Matrix> {
        Some(tanh(self.heads.pooler.as_ref()?.forward(pass, firsts(states))))
    }
}

impl Backbone for Bert {
    fn width(&self) -> usize {
        self.config.hidden_size
    }

    fn max_length(&self) -> usize {
        self.config.longest()
    }

    fn forward(&self, pass: &Pass, sequences: &[Sequence]) -> States {
        let states = self.encode(pass, sequences, self.encoder_layers.len(), |_| {});
        let summary = match self.purpose {
            Purpose::States(Some(Summary::First)) => Some(firsts(&states)),
            Purpose::States(Some(Summary::Pooler)) => {
                self.pooled(pass, &states).map(|pooled| pass.dropout(pooled, self.dropout))
            }
            _ => None,
        };
        states.with_summary(summary)
    }

    fn attention_heads(&self) -> Option<[usize; 2]> {
        Some([self.encoder_layers.len(), self.config.num_attention_heads])
    }

    fn hidden_states(&self, pass: &Pass, sequences: &[Sequence]) -> Vec<States> {
        let mut layers = Vec::new();
        self.encode(pass, sequences, self.encoder_layers.len(), |states| layers.push(states.clone()));
        layers
    }

    fn lm_logits(&self, pass: &Pass, samples: &[LmSample]) -> LmLogits {
        let sequences: Vec<_> = samples
            .iter()
            .map(|one| Sequence { tokens: &one.tokens, second_segment: one.second_part })
            .collect();
        let states = self.encode(pass, &sequences, self.encoder_layers.len(), |_| {});
        let asked = states
            .spans
            .iter()
            .zip(samples)
            .flat_map(|(span, one)| one.positions.iter().map(move |at| span.start + at));
        let asked = Vec::from_iter(asked);
        let answers = self.heads.tokens.as_ref().filter(|_| !asked.is_empty()).map(|head| {
            let asked = gather(states.values.clone(), RowMap::picking(states.spans.rows(), asked));
            head.forward(pass, asked, self.embeddings.words)
        });
        let next_sentence = self.heads.next_sentence.as_ref().filter(|_| samples[0].is_unrelated.is_some());
        let unrelated = next_sentence.and_then(|head| Some(head.forward(pass, self.pooled(pass, &states)?)));
        LmLogits { states, answers, unrelated }
    }

    fn attention(&self, pass: &Pass, tokens: &[u32], layer: usize, head: usize) -> Result<(Vec<u32>, Array)> {
        for (what, asked, count) in
            [("layer", layer, self.encoder_layers.len()), ("head", head, self.config.num_attention_heads)]
        {
            if asked >= count {
                let help = format!("choose one from 0 to {}", count - 1);
                return Err(Error::input(format!("this model has no {what} {asked}")).help(help));
            }
        }

        let (States { values, spans, .. }, count) =
            (self.encode(pass, &[Sequence::new(tokens)], layer, |_| {}), tokens.len());
        let weights = self.encoder_layers[layer].weights(pass, values, &spans).narrow(0, head * count, count);
        Ok((tokens.into(), Array { shape: [count, count], values: to_values(&weights) }))
    }

    fn save(&self, weights: &Weights, folder: &Path) -> Result<Tensors> {
        self.config.save(folder, self.heads.class(), self.special_tokens)?;
        checkpoint::save(weights, &TENSOR_NAMES, folder)
    }
}
