//! What the heads that read the labels' titles share.

use std::collections::BTreeSet;

use clinlab_kernels::Matrix;
use clinlab_nn::{Builder, Dense, Parameter, Pass};
use clinlab_runs::Array;
use clinlab_text::outline::unmarked;

use crate::States;

/// Texts with a copy of the token vectors for themselves. It holds only the rows that they use.
pub struct Texts {
    table: Parameter,
    texts: Vec<Vec<u32>>,
}

impl Texts {
    pub fn new(builder: &mut Builder, name: &str, texts: &[Vec<u32>], vectors: &Array) -> Self {
        let used =
            Vec::from_iter(texts.iter().flatten().map(|&token| unmarked(token)).collect::<BTreeSet<_>>());
        let values = used.iter().flat_map(|&token| vectors.row(token as usize)).copied().collect();
        let renumber =
            |&token: &u32| token - unmarked(token) + used.partition_point(|&it| it < unmarked(token)) as u32;
        Self {
            table: builder.given(name, Array { shape: [used.len(), vectors.shape[1]], values }, true),
            texts: texts.iter().map(|tokens| tokens.iter().map(renumber).collect()).collect(),
        }
    }

    /// The vectors of the tokens of the `chosen` ones.
    pub fn read(&self, pass: &Pass, chosen: impl IntoIterator<Item = usize>) -> States {
        States::look_up(
            pass,
            self.table,
            &chosen.into_iter().map(|index| &self.texts[index]).collect::<Vec<_>>(),
        )
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }
}

/// The mean token vector of each text.
pub fn mean_vectors(texts: &[Vec<u32>], vectors: &Array) -> Array {
    let mean = |tokens: &Vec<u32>| vectors.mean_of(tokens.iter().map(|&token| unmarked(token) as usize));
    Array { shape: [texts.len(), vectors.shape[1]], values: texts.iter().flat_map(mean).collect() }
}

/// A dense layer between two widths, or nothing if they are the same.
pub struct OptionalProjection(Option<Dense>);

impl OptionalProjection {
    pub fn new(builder: &mut Builder, from: usize, to: usize) -> Self {
        Self((from != to).then(|| Dense::usual(builder, "bridge", from, to)))
    }

    pub fn forward(&self, pass: &Pass, input: Matrix) -> Matrix {
        self.0.iter().fold(input, |input, dense| dense.forward(pass, input))
    }
}
