//! A built BERT or RoBERTa.

use std::{ops::Range, path::Path};

use clinlab_data::Markers;
use clinlab_kernels::{Matrix, RowMap, Spans, gather, tanh, to_values};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Result};

use super::{
    Options,
    config::Config,
    file::{self, WeightsFile},
    heads::{Choice, Heads},
    layers::{Block, Dropout, Embeddings, Sequence},
};
use crate::{Builder, Exercise, Guesses, LanguageLayer, Pass, Purpose, States, Summary};

pub struct Transformer {
    config: Config,
    markers: Markers,
    purpose: Purpose,
    window: usize,
    mark_ends_only: bool,
    dropout: f64,
    embeddings: Embeddings,
    blocks: Vec<Block>,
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
        markers: Markers,
        file: Option<WeightsFile>,
        builder: &mut Builder,
    ) -> Self {
        let dropout = Dropout {
            hidden: options.dropout.unwrap_or(config.hidden_dropout_prob),
            attention: options.dropout.unwrap_or(config.attention_probs_dropout_prob),
        };
        let (family, choice) = (config.family.name(), Choice::new(purpose, file.as_ref()));
        builder.stocked(file, |builder| {
            let embeddings = builder.frozen_if(options.frozen_layers.is_some(), |builder| {
                builder.within(&format!("{family}.embeddings"), |builder| Embeddings::new(&config, builder))
            });
            let blocks = Vec::from_iter((0..config.num_hidden_layers).map(|index| {
                builder.frozen_if(index < options.frozen_layers.unwrap_or(0), |builder| {
                    builder.within(&format!("{family}.encoder.layer.{index}"), |it| {
                        Block::new(&config, dropout, it)
                    })
                })
            }));
            let (heads, window) =
                (Heads::new(&config, choice, builder), options.length.unwrap_or(config.longest()));
            let mark_ends_only = options.mark_ends_only;
            Self {
                config,
                markers,
                purpose,
                window,
                mark_ends_only,
                dropout: dropout.hidden,
                embeddings,
                blocks,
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
        self.blocks[..depth].iter().fold(
            States::new(embedded, spans),
            |States { values, spans, .. }, block| {
                let states = States::new(block.forward(pass, values, &spans), spans);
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
        let windows = Vec::from_iter(documents.iter().map(|tokens| match mark_ends_only {
            true => Vec::from_iter(self.markers.frame(&[tokens]).chunks(self.window).map(Vec::from)),
            false => tokens.chunks(self.window - 2).map(|part| self.markers.frame(&[part])).collect(),
        }));
        let counts = Spans::new(windows.iter().map(Vec::len));
        let sequences = Vec::from_iter(windows.iter().flatten().map(|tokens| (&tokens[..], 0)));
        (self.encode(pass, &sequences, self.blocks.len(), |states| visit(states, &counts)), counts)
    }

    fn pooled(&self, pass: &Pass, states: &States) -> Option<Matrix> {
        Some(tanh(self.heads.pooler.as_ref()?.forward(pass, firsts(states))))
    }
}

impl LanguageLayer for Transformer {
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
        Some([self.blocks.len(), self.config.num_attention_heads])
    }

    fn layers(&self, pass: &Pass, documents: &[&[u32]]) -> Vec<States> {
        let mut layers = Vec::new();
        self.encode_windows(pass, documents, false, |states, counts| {
            layers.push(joined(states.clone().inner(), counts))
        });
        layers
    }

    fn guess(&self, pass: &Pass, exercises: &[Exercise]) -> Guesses {
        let sequences = Vec::from_iter(exercises.iter().map(|one| (&one.tokens[..], one.second_part)));
        let states = self.encode(pass, &sequences, self.blocks.len(), |_| {});
        let asked = states
            .spans
            .iter()
            .zip(exercises)
            .flat_map(|(span, one)| one.positions.iter().map(move |at| span.start + at));
        let asked = Vec::from_iter(asked);
        let answers = self.heads.tokens.as_ref().filter(|_| !asked.is_empty()).map(|head| {
            let asked = gather(states.values.clone(), RowMap::picking(states.spans.rows(), asked));
            head.forward(pass, asked, self.embeddings.words)
        });
        let next_sentence = self.heads.next_sentence.as_ref().filter(|_| exercises[0].is_unrelated.is_some());
        let unrelated = next_sentence.and_then(|head| Some(head.forward(pass, self.pooled(pass, &states)?)));
        Guesses { states, answers, unrelated }
    }

    fn attention(
        &self,
        pass: &Pass,
        document: &[u32],
        layer: usize,
        head: usize,
    ) -> Result<(Vec<u32>, Array)> {
        for (what, asked, count) in
            [("layer", layer, self.blocks.len()), ("head", head, self.config.num_attention_heads)]
        {
            if asked >= count {
                let help = format!("choose one from 0 to {}", count - 1);
                return Err(Error::input(format!("this model has no {what} {asked}")).help(help));
            }
        }
        let tokens = self.markers.frame(&[&document[..document.len().min(self.window - 2)]]);
        let (States { values, spans, .. }, count) =
            (self.encode(pass, &[(&tokens, 0)], layer, |_| {}), tokens.len());
        let weights = self.blocks[layer].weights(pass, values, &spans).narrow(0, head * count, count);
        Ok((tokens, Array { shape: [count, count], values: to_values(&weights) }))
    }

    fn save(&self, matrices: Tensors, folder: &Path) -> Result<()> {
        self.config.save(folder, self.heads.class(), self.markers)?;
        file::save(&matrices, folder)
    }
}
