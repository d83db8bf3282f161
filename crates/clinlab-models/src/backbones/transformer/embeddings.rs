//! A transformer's input: the sum of the embeddings of each token, its type and its position.

use clinlab_kernels::Matrix;
use clinlab_nn::{Builder, Parameter, Pass, layers::LayerNorm};

use super::architecture::Architecture;
use crate::Sequence;

pub struct Embeddings {
    pub words: Parameter,
    /// With the row of the first position.
    positions: Option<(Parameter, usize)>,
    token_types: Option<Parameter>,
    norm: Option<LayerNorm>,
    dropout: f64,
}

impl Embeddings {
    pub fn new(model: &Architecture, builder: &mut Builder) -> Self {
        let layout = &model.embeddings;
        let mut table = |name: &str, rows: usize| {
            builder.weight(&format!("{name}.weight"), [rows, model.width], model.init())
        };
        Self {
            words: table(layout.words, model.vocab_size),
            positions: layout
                .first_position
                .map(|first| (table("position_embeddings", first + model.max_length), first)),
            token_types: layout.token_types.map(|count| table("token_type_embeddings", count)),
            norm: layout.norm.map(|name| model.norm(builder, name)),
            dropout: layout.dropout,
        }
    }

    pub fn forward(&self, pass: &Pass, sequences: &[Sequence]) -> Matrix {
        let look_up = |table: Parameter, row: &dyn Fn(Sequence, usize) -> usize| {
            let last = pass.weight(table).dims()[0] - 1;
            let rows = sequences
                .iter()
                .flat_map(|&one| (0..one.tokens.len()).map(move |at| [row(one, at).min(last)]));
            pass.look_up(table, rows)
        };
        let mut sum = look_up(self.words, &|sequence, at| sequence.tokens[at] as usize);
        if let Some(table) = self.token_types {
            sum = sum
                + look_up(table, &|sequence, at| {
                    usize::from(at + sequence.second_segment >= sequence.tokens.len())
                });
        }
        if let Some((table, first)) = self.positions {
            sum = sum + look_up(table, &|_, at| first + at);
        }
        if let Some(norm) = self.norm {
            sum = norm.forward(pass, sum);
        }
        pass.dropout(sum, self.dropout)
    }
}
