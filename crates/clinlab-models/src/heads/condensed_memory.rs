use burn::tensor::activation::sigmoid;
use clinlab_kernels::{Matrix, RowMap, gather, tanh};
use clinlab_nn::{Builder, Dense, Init, Parameter, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::titles::{OptionalProjection, Texts};
use crate::{Head, HeadInput, HeadLayer, Logits, States, Subset};

/// C-MemNN: a condensed memory network with one memory slot for each label. The mean of a note's hidden states reads
/// the memory several times, and each reading is a hop. The earlier states are concatenated with the current state, and
/// are halved in size at each hop.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CondensedMemoryConfig {
    /// The number of times that the memory is read.
    #[default(5)]
    #[schemars(range(min = 1, max = 16))]
    hops: usize,
    /// The size of the hidden layer that computes each memory slot's gate.
    #[default(64)]
    #[schemars(range(min = 1, max = 8192))]
    attention: usize,
    /// The dropout probability for the final condensed state.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Component for CondensedMemoryConfig {
    const NAME: &'static str = "condensed-memory";
    const SOURCE: &'static str = "Prakash et al. 2017, arXiv:1612.01848";
}

impl Head for CondensedMemoryConfig {
    fn build(
        &self,
        input @ HeadInput { labels, .. }: HeadInput,
        builder: &mut Builder,
    ) -> Box<dyn HeadLayer> {
        let ((vectors, _), count) = (input.reader(), labels.count());
        let (width, mut condensed) = (vectors.shape[1], vectors.shape[1]);
        let hops: Vec<_> = (0..self.hops)
            .map(|index| {
                let (before, half) = (condensed, condensed.div_ceil(2));
                condensed = width + half;
                builder.within(&index.to_string(), |builder| Hop {
                    hidden: Dense::usual(builder, "hidden", 3 * width, self.attention),
                    gate: builder.weight("gate.weight", [self.attention, 1], Init::fan_in(self.attention)),
                    // The gates start with a sum of about one, however many there are.
                    bias: builder.bias("gate.bias", 1, Init::Constant(-(count as f32).ln())),
                    condense: Dense::usual(builder, "condense", before, half),
                })
            })
            .collect();
        Box::new(CondensedMemory {
            bridge: OptionalProjection::new(builder, input.width, width),
            keys: Texts::new(builder, "keys", &labels.texts, vectors),
            values: Texts::new(builder, "values", &labels.titles[..count], vectors),
            hops,
            output: Dense::new(builder, "output", condensed, count, Init::xavier(condensed, count)),
            dropout: self.dropout,
        })
    }

    fn reads_titles(&self) -> bool {
        true
    }
}

struct Hop {
    hidden: Dense,
    gate: Parameter,
    bias: Parameter,
    condense: Dense,
}

impl Hop {
    /// How far each slot is open to each note. No softmax makes them compete.
    fn gates(&self, pass: &Pass, state: Matrix, keys: Matrix) -> Matrix {
        let shape @ [notes, slots] = [state.dims()[0], keys.dims()[0]];
        let state = gather(state, RowMap::picking(notes, (0..notes * slots).map(|pair| pair / slots)));
        let keys = gather(keys, RowMap::picking(slots, (0..notes * slots).map(|pair| pair % slots)));
        let hidden =
            tanh(self.hidden.forward(pass, Matrix::cat(vec![state.clone(), keys.clone(), state * keys], 1)));
        sigmoid(pass.product(hidden, pass.weight(self.gate)) + pass.weight(self.bias)).reshape(shape)
    }
}

struct CondensedMemory {
    bridge: OptionalProjection,
    keys: Texts,
    values: Texts,
    hops: Vec<Hop>,
    output: Dense,
    dropout: f64,
}

impl HeadLayer for CondensedMemory {
    fn forward(&self, pass: &Pass, states: &States, labels: Subset) -> Logits {
        let [keys, values] =
            [&self.keys, &self.values].map(|texts| texts.read(pass, 0..texts.count()).means(pass));
        let mut state = self.bridge.forward(pass, states.clone().means(pass));
        let mut condensed = state.clone();
        for hop in &self.hops {
            state = pass.product(hop.gates(pass, state.clone(), keys.clone()), values.clone()) + state;
            condensed = Matrix::cat(vec![state.clone(), hop.condense.forward(pass, condensed)], 1);
        }
        labels.columns(self.output.forward(pass, pass.dropout(condensed, self.dropout))).into()
    }
}
