//! The decoder that MedWriter shares with its baselines.

use std::ops::Range;

use burn::tensor::activation::log_softmax;
use clinlab_kernels::{AttentiveGru, DecoderOperands, Matrix, RowMap, Spans, gather, tanh};
use clinlab_nn::{Builder, Dense, Init, Parameter, Pass, layers::means};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{Decoder, DecoderInput, DecoderLayer, DecoderOutput, Decoding, Memory};
use crate::States;

/// A GRU decoder with attention and copying. It attends to each encoder, and its input includes the previous step's
/// context vectors. A gate chooses between generating a token and copying a keyword or a vertex of the graph.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CopyGruConfig {
    /// The hidden size of the GRU, which is also the size of the layer before the output over the vocabulary.
    #[default(512)]
    #[schemars(range(min = 1, max = 4096))]
    hidden: usize,
    /// The size of the projections that compare the decoder's hidden state with what it attends to or copies.
    #[default(512)]
    #[schemars(range(min = 1, max = 4096))]
    attention: usize,
    /// The dropout probability for the decoder's hidden state and context vectors, before the output layer.
    #[default(0.1)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Component for CopyGruConfig {
    const NAME: &'static str = "copy-gru";
    const SOURCE: &'static str = "Pan et al. 2020, MedWriter, COLING";
}

impl Decoder for CopyGruConfig {
    fn build(&self, input: DecoderInput, builder: &mut Builder) -> Box<dyn DecoderLayer> {
        let (&Self { hidden, attention, dropout }, DecoderInput { tokens, embedding, memories, width }) =
            (self, input);
        let (contexts, recurrent) = (memories * width, Init::fan_in(hidden));
        Box::new(CopyGru {
            first: Dense::usual(builder, "first", contexts, hidden),
            input: Dense::usual(builder, "input", embedding, 3 * hidden),
            pre_output: Dense::usual(builder, "narrowing", hidden + contexts, hidden),
            tokens: Dense::usual(builder, "tokens", hidden, tokens),
            gate: Dense::usual(builder, "gate", hidden + contexts, 1),
            copy_query: Dense::usual(builder, "copy", hidden + contexts, attention),
            feedback: builder.weight("feedback.weight", [3 * hidden, contexts], recurrent),
            weight: builder.weight("recurrent.weight", [3 * hidden, hidden], recurrent),
            bias: builder.bias("recurrent.bias", 3 * hidden, recurrent),
            memory_projections: (0..memories)
                .map(|index| {
                    let mut matrix = |name, inputs| {
                        builder.weight(
                            &format!("memory.{index}.{name}"),
                            [attention, inputs],
                            Init::xavier(inputs, attention),
                        )
                    };
                    MemoryProjections {
                        query: matrix("query", hidden),
                        key: matrix("key", width),
                        copy_key: matrix("copy", width),
                    }
                })
                .collect::<Vec<_>>(),
            scale: (attention as f32).sqrt().recip(),
            dropout,
        })
    }
}

/// The matrices that belong to one memory.
struct MemoryProjections {
    query: Parameter,
    key: Parameter,
    copy_key: Parameter,
}

struct CopyGru {
    first: Dense,
    input: Dense,
    pre_output: Dense,
    tokens: Dense,
    gate: Dense,
    copy_query: Dense,
    feedback: Parameter,
    weight: Parameter,
    bias: Parameter,
    memory_projections: Vec<MemoryProjections>,
    scale: f32,
    dropout: f64,
}

/// All memories as one, with each example's part in it.
struct AttentionCache<'a> {
    layer: &'a CopyGru,
    pass: &'a Pass,
    keys: Matrix,
    values: Matrix,
    positions: Vec<Vec<Range<usize>>>,
    copy_keys: Matrix,
    slots: Vec<Range<usize>>,
}

impl DecoderLayer for CopyGru {
    fn begin<'a>(&'a self, pass: &'a Pass, memories: &[Memory]) -> (Box<dyn Decoding + 'a>, Matrix) {
        let examples = memories[0].slots.len();
        let (mut positions, mut slots, mut before) =
            (vec![Vec::new(); examples], vec![Vec::new(); examples], 0);
        for Memory { states, slots: own, .. } in memories {
            let shifted = |rows: &Range<usize>| rows.start + before..rows.end + before;
            for (example, (span, own)) in states.spans.iter().zip(own).enumerate() {
                positions[example].push(shifted(&span));
                slots[example].extend(own.iter().map(|slot| shifted(&slot.rows)));
            }
            before += states.spans.rows();
        }
        let stacked = |project: &dyn Fn(&MemoryProjections, Matrix) -> Matrix| {
            Matrix::cat(
                self.memory_projections
                    .iter()
                    .zip(memories)
                    .map(|(projections, it)| project(projections, it.states.values.clone()))
                    .collect(),
                0,
            )
        };
        let through =
            |weight, values: Matrix| pass.product(values, pass.weight(weight).transpose()) * self.scale;
        let cache = AttentionCache {
            layer: self,
            pass,
            // The query's matrix is applied to the keys, which spares a product at every step.
            keys: stacked(&|projections, values| {
                pass.product(through(projections.key, values), pass.weight(projections.query))
            }),
            values: stacked(&|_, values| values),
            positions,
            copy_keys: means(
                pass,
                stacked(&|projections, values| through(projections.copy_key, values)),
                slots.concat(),
            ),
            slots: Spans::new(slots.iter().map(Vec::len)).iter().collect(),
        };
        let summary = Matrix::cat(memories.iter().map(|memory| memory.summary.clone()).collect(), 1);
        let contexts = Matrix::zeros(summary.dims(), pass.device());
        (Box::new(cache), Matrix::cat(vec![tanh(self.first.forward(pass, summary)), contexts], 1))
    }
}

impl AttentionCache<'_> {
    /// The log-probability of each slot, given that one is copied.
    fn copy_scores(&self, queries: Matrix, spans: &Spans, owners: &[usize]) -> Matrix {
        // Neighbours that write for one example, as a beam's do, share one product.
        let sequences: Vec<_> = owners.iter().zip(spans.iter()).collect();
        let groups = sequences.chunk_by(|a, b| a.0 == b.0);
        let steps = Spans::new(groups.clone().map(|group| group.iter().map(|(_, span)| span.len()).sum()));
        let own = groups.map(|group| self.slots[*group[0].0].clone());
        let (slots, [rows, width]) =
            (Spans::new(own.clone().map(|slots| slots.len())), self.copy_keys.dims());
        let pad = |packed, spans: &Spans| {
            gather(packed, spans.padding()).reshape([spans.count(), spans.longest(), width])
        };
        let keys = pad(gather(self.copy_keys.clone(), RowMap::picking(rows, own.flatten())), &slots);
        // A finite penalty, since infinities would meet in the gradient.
        let penalty = slots.padding_penalty(self.pass.device()).clamp_min(-1e9).unsqueeze_dim(1);
        let scores = self.pass.product(pad(queries, &steps), keys.swap_dims(1, 2)) + penalty;
        log_softmax(
            gather(scores.reshape([steps.count() * steps.longest(), slots.longest()]), steps.unpadding()),
            1,
        )
    }
}

impl Decoding for AttentionCache<'_> {
    fn advance(
        &self,
        States { values, spans, .. }: States,
        owners: &[usize],
        states: Matrix,
    ) -> DecoderOutput {
        let Self { layer, pass, .. } = *self;
        let memories = owners.iter().map(|&owner| self.positions[owner].clone()).collect();
        let gru = AttentiveGru { spans: spans.clone(), memories, precision: pass.precision() };
        let states = gru.apply(DecoderOperands {
            projected: layer.input.forward(pass, values),
            initial: states,
            feedback: pass.weight(layer.feedback),
            weight: pass.weight(layer.weight),
            bias: pass.weight(layer.bias),
            keys: self.keys.clone(),
            values: self.values.clone(),
        });
        let features = pass.dropout(states.clone(), layer.dropout);
        let logits = layer.tokens.forward(pass, layer.pre_output.forward(pass, features.clone()));
        let gate = layer.gate.forward(pass, features.clone());
        let choice = log_softmax(Matrix::cat(vec![Matrix::zeros(gate.dims(), pass.device()), gate], 1), 1);
        let copied = self.copy_scores(layer.copy_query.forward(pass, features), &spans, owners)
            + choice.clone().narrow(1, 1, 1);
        DecoderOutput { states, logits, routes: Matrix::cat(vec![choice.narrow(1, 0, 1), copied], 1) }
    }
}
