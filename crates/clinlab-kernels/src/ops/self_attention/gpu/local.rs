//! Sliding-window attention. Each chunk of queries meets its own chunk of keys and the two beside it.
//!
//! The chunks of all heads are one batch of matrices, so a head's end meets the next head's start. The softmax masks that.

use crate::{
    Precision,
    gpu::{buffer::Buffer, product::View},
    ops::attention::gpu::{Band, MaskedSoftmax},
};

/// One of the products that fill a row of scores.
#[derive(Clone, Copy)]
enum Keys {
    /// The chunk before the query's, its own, or the one after: 0, 1 or 2.
    Chunk(usize),
    /// The start of the sequence.
    Global,
}

/// Cuts views of `[heads, positions, ..]` into what each product needs.
struct Chunks {
    band: Band,
    /// The number of chunks in all heads.
    count: usize,
    precision: Precision,
}

impl Chunks {
    fn new(band: Band, queries: &View, precision: Precision) -> Self {
        Self { band, count: queries.shape[0] * queries.shape[1] / band.chunk, precision }
    }

    fn products(&self) -> impl Iterator<Item = Keys> + use<> {
        let chunks = if self.count > 1 { 0..3 } else { 1..2 };
        chunks.map(Keys::Chunk).chain(self.band.first_is_global.then_some(Keys::Global))
    }

    /// The chunks that have one on the side that `place` names.
    fn with_neighbour(&self, view: &View, place: usize) -> View {
        let chunks = usize::from(place == 0)..self.count - usize::from(place == 2);
        view.in_chunks(self.band.chunk).matrices(chunks)
    }

    /// Of a matrix with a row for each query.
    fn query_side(&self, view: &View, keys: Keys) -> View {
        match keys {
            Keys::Chunk(place) => self.with_neighbour(view, place),
            Keys::Global => view.clone(),
        }
    }

    /// Of a matrix with a row for each key.
    fn key_side(&self, view: &View, keys: Keys) -> View {
        match keys {
            Keys::Chunk(place) => self.with_neighbour(view, 2 - place),
            Keys::Global => view.rows(0..Band::GLOBAL_COLUMNS),
        }
    }

    fn score_side(&self, scores: &Buffer, keys: Keys) -> View {
        let columns = match keys {
            Keys::Chunk(place) => place * self.band.chunk..(place + 1) * self.band.chunk,
            Keys::Global => 3 * self.band.chunk..self.band.columns(),
        };
        self.query_side(&View::new(scores, scores.dims()), keys).columns(columns)
    }

    /// `queries · keysᵀ` within the band.
    fn scores(&self, queries: &View, keys: &View) -> Buffer {
        let scores = queries.buffer.zeros_beside([queries.shape[0], queries.shape[1], self.band.columns()]);
        for part in self.products() {
            let (queries, keys) = (self.query_side(queries, part), self.key_side(keys, part));
            self.score_side(&scores, part).set_product(&queries, &keys.transposed(), self.precision);
        }
        scores
    }

    /// `sums += scores · by_key`
    fn add_to_queries(&self, sums: &View, scores: &Buffer, by_key: &View) {
        for part in self.products() {
            let (scores, by_key) = (self.score_side(scores, part), self.key_side(by_key, part));
            self.query_side(sums, part).add_product(&scores, &by_key, self.precision);
        }
    }

    /// `sums += scoresᵀ · by_query`
    fn add_to_keys(&self, sums: &View, scores: &Buffer, by_query: &View) {
        for part in self.products() {
            let (scores, by_query) = (self.score_side(scores, part), self.query_side(by_query, part));
            self.key_side(sums, part).add_product(&scores.transposed(), &by_query, self.precision);
        }
    }
}

/// Adds the attention's output to `output`.
pub(super) fn forward(
    softmax: &MaskedSoftmax,
    band: Band,
    precision: Precision,
    [queries, keys, values]: [View; 3],
    output: &View,
) {
    let chunks = Chunks::new(band, &queries, precision);
    let weights = chunks.scores(&queries, &keys);
    softmax.forward(&weights);
    chunks.add_to_queries(output, &weights, &values);
}

/// Adds to the gradients of the queries, the keys and the values.
pub(super) fn backward(
    softmax: &MaskedSoftmax,
    band: Band,
    precision: Precision,
    [queries, keys, values]: [View; 3],
    upstream: &View,
    [d_queries, d_keys, d_values]: [View; 3],
) {
    let chunks = Chunks::new(band, &queries, precision);
    let (weights, d_scores) = (chunks.scores(&queries, &keys), chunks.scores(upstream, &values));
    softmax.backward(&weights, &d_scores);
    chunks.add_to_queries(&d_queries, &d_scores, &keys);
    chunks.add_to_keys(&d_keys, &d_scores, &queries);
    chunks.add_to_keys(&d_values, &weights, upstream);
}
