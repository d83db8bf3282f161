//! A built BERT or RoBERTa.

use std::{ops::Range, path::Path};

use clinlab_data::SpecialTokens;
use clinlab_kernels::{Matrix, RowMap, Spans, gather, tanh, to_values};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Result};

use super::{
    Options,
    config::Config,
    file::{self, WeightsFile},
    heads::{Choice, Heads},
    layers::{BertLayer, Dropout, Embeddings, Sequence},
};
use crate::{Backbone, Builder, LmLogits, LmSample, Pass, Purpose, States, Summary};

pub struct Transformer {
    config: Config,
    special_tokens: SpecialTokens,
    purpose: Purpose,
    window: usize,
    mark_ends_only: bool,
    dropout: f64,
    embeddings: Embeddings,
    encoder_layers: Vec<BertLayer>,
    heads: Heads,
}

fn firsts(States { values, spans, .. }: &States) -> Matrix {
    gather(values.clone(), RowMap::picking(spans.rows(), spans.iter().map(|span| span.start)))
}

/// Makes one document of each `counts` consecutive ones.
fn joined(States { values, spans, .. }: States, counts: &Spans) -> States {
    let lengths = Vec::from_iter(spans.iter().map(|span| span.len()));
    States::new(values, Spans::new(counts.iter().map(|windows| lengths[windows].iter().sum())))
}

impl Transformer {
    pub(super) fn new(
        config: Config,
        options: &Options,
        purpose: Purpose,
        special_tokens: SpecialTokens,
        file: Option<WeightsFile>,
        builder: &mut Builder,
    ) -> Self {
        let dropout = Dropout {
            hidden: options.dropout.unwrap_or(config.hidden_dropout_prob),
            attention: options.dropout.unwrap_or(config.attention_probs_dropout_prob),
        };
        let (family, choice) = (config.family.name(), Choice::new(purpose, file.as_ref()));
        builder.with_source(file, |builder| {
            let embeddings = builder.frozen_if(options.frozen_layers.is_some(), |builder| {
                builder.within(&format!("{family}.embeddings"), |builder| Embeddings::new(&config, builder))
            });
            let encoder_layers = Vec::from_iter((0..config.num_hidden_layers).map(|index| {
                builder.frozen_if(index < options.frozen_layers.unwrap_or(0), |builder| {
                    builder.within(&format!("{family}.encoder.layer.{index}"), |it| {
                        BertLayer::new(&config, dropout, it)
                    })
                })
            }));
            let (heads, window) =
                (Heads::new(&config, choice, builder), options.length.unwrap_or(config.longest()));
            let mark_ends_only = options.mark_ends_only;
            Self {
                config,
                special_tokens,
                purpose,
                window,
                mark_ends_only,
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
        let spans = Spans::new(sequences.iter().map(|(tokens, _)| tokens.len()));
        let embedded = pass.dropout(self.embeddings.forward(pass, sequences), self.dropout);
        self.encoder_layers[..depth].iter().fold(
            States::new(embedded, spans),
            |States { values, spans, .. }, layer| {
                let states = States::new(layer.forward(pass, values, &spans), spans);
                visit(&states);
                states
            },
        )
    }

    /// The last layer for each window, and the windows of each document.
    fn encode_windows(
        &self,
        pass: &Pass,
        documents: &[&[u32]],
        mark_ends_only: bool,
        mut visit: impl FnMut(&States, &Spans),
    ) -> (States, Spans) {
        let windows = Vec::from_iter(documents.iter().map(|tokens| {
            match mark_ends_only {
                true => Vec::from_iter(
                    self.special_tokens.add_special_tokens(&[tokens]).chunks(self.window).map(Vec::from),
                ),
                false => tokens
                    .chunks(self.window - 2)
                    .map(|part| self.special_tokens.add_special_tokens(&[part]))
                    .collect(),
            }
        }));
        let counts = Spans::new(windows.iter().map(Vec::len));
        let sequences = Vec::from_iter(windows.iter().flatten().map(|tokens| (&tokens[..], 0)));
        (self.encode(pass, &sequences, self.encoder_layers.len(), |states| visit(states, &counts)), counts)
    }

    fn pooled(&self, pass: &Pass, states: &States) -> Option<Matrix> {
        Some(tanh(self.heads.pooler.as_ref()?.forward(pass, firsts(states))))
    }
}

impl Backbone for Transformer {
    fn width(&self) -> usize {
        self.config.hidden_size
    }

    fn longest(&self) -> usize {
        self.window
    }

    fn forward(&self, pass: &Pass, documents: &[&[u32]]) -> States {
        let (windows, counts) = self.encode_windows(pass, documents, self.mark_ends_only, |_, _| {});
        let summaries = match self.purpose {
            Purpose::States(Some(Summary::First)) => Some(firsts(&windows)),
            Purpose::States(Some(Summary::Pooler)) => {
                self.pooled(pass, &windows).map(|it| pass.dropout(it, self.dropout))
            }
            _ => None,
        };
        let summary = summaries.map(|summaries| States::new(summaries, counts.clone()).means(pass));
        joined(windows, &counts).with_summary(summary)
    }

    fn positions(&self, document: &[u32]) -> Vec<Range<usize>> {
        let tokens = Vec::from_iter((0..document.len()).map(|token| token..token + 1));
        let parts = tokens.chunks(if self.mark_ends_only { usize::MAX } else { self.window - 2 });
        let marker = || std::iter::once(0..0);
        parts.flat_map(|part| marker().chain(part.iter().cloned()).chain(marker())).collect()
    }

    fn attention_heads(&self) -> Option<[usize; 2]> {
        Some([self.encoder_layers.len(), self.config.num_attention_heads])
    }

    fn layers(&self, pass: &Pass, documents: &[&[u32]]) -> Vec<States> {
        let mut layers = Vec::new();
        self.encode_windows(pass, documents, false, |states, counts| {
            layers.push(joined(states.clone().inner(), counts))
        });
        layers
    }

    fn lm_logits(&self, pass: &Pass, samples: &[LmSample]) -> LmLogits {
        let sequences = Vec::from_iter(samples.iter().map(|one| (&one.tokens[..], one.second_part)));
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

    fn attention(
        &self,
        pass: &Pass,
        document: &[u32],
        layer: usize,
        head: usize,
    ) -> Result<(Vec<u32>, Array)> {
        for (what, asked, count) in
            [("layer", layer, self.encoder_layers.len()), ("head", head, self.config.num_attention_heads)]
        {
            if asked >= count {
                let help = format!("choose one from 0 to {}", count - 1);
                return Err(Error::input(format!("this model has no {what} {asked}")).help(help));
            }
        }
        let tokens =
            self.special_tokens.add_special_tokens(&[&document[..document.len().min(self.window - 2)]]);
        let (States { values, spans, .. }, count) =
            (self.encode(pass, &[(&tokens, 0)], layer, |_| {}), tokens.len());
        let weights = self.encoder_layers[layer].weights(pass, values, &spans).narrow(0, head * count, count);
        Ok((tokens, Array { shape: [count, count], values: to_values(&weights) }))
    }

    fn save(&self, matrices: Tensors, folder: &Path) -> Result<()> {
        self.config.save(folder, self.heads.class(), self.special_tokens)?;
        file::save(&matrices, folder)
    }
}
