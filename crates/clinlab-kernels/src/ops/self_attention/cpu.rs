//! Self-attention, a task for each head of each sequence. The backward pass recomputes the weights.

use std::ops::Range;

use rayon::prelude::*;

use crate::{
    Matrix, RowMap, Spans,
    cpu::{
        Host, math,
        product::{View, serial_product},
    },
    ops::dropout::{DropoutMask, cpu::drop_values},
    vectorised,
};

pub(crate) struct SelfAttention {
    projected: Host,
    heads: usize,
    /// The width of one head.
    depth: usize,
    spans: Spans,
    neighbours: Option<RowMap>,
    mask: Option<DropoutMask>,
}

/// One head of one sequence.
struct HeadTask {
    /// The task's place among all tasks.
    number: usize,
    head: usize,
    rows: Range<usize>,
}

impl SelfAttention {
    pub fn new(projected: Matrix, layout: &crate::SelfAttention, mask: Option<DropoutMask>) -> Self {
        let (projected, crate::SelfAttention { heads, spans, neighbours, .. }) =
            (Host::new(projected), layout.clone());
        assert!(projected.rows == spans.rows() && projected.width.is_multiple_of(3 * heads));
        Self { depth: projected.width / (3 * heads), projected, heads, spans, neighbours, mask }
    }

    pub fn forward(&self) -> Matrix {
        self.assemble(|task| {
            let mut weights = self.weights(task);
            self.drop_out(task, &mut weights);
            [serial_product(View::new(&weights, task.rows.len()), self.part(&self.projected, task, 2))]
        })
    }

    pub fn backward(&self, gradient: Matrix) -> Matrix {
        let gradient = Host::new(gradient);
        self.assemble(|task| {
            let [queries, keys, values] = [0, 1, 2].map(|index| self.part(&self.projected, task, index));
            let (upstream, length, scale) = (self.part(&gradient, task, 0), task.rows.len(), self.scale());
            let mut weights = self.weights(task);
            let mut d_scores = serial_product(upstream, values.transposed());
            self.drop_out(task, &mut d_scores);
            for (slopes, weights) in d_scores.chunks_mut(length).zip(weights.chunks(length)) {
                vectorised!({
                    let mean = math::dot(slopes, weights);
                    for (slope, weight) in slopes.iter_mut().zip(weights) {
                        *slope = scale * weight * (*slope - mean);
                    }
                });
            }
            self.drop_out(task, &mut weights);
            let d_scores = View::new(&d_scores, length);
            [
                serial_product(d_scores, keys),
                serial_product(d_scores.transposed(), queries),
                serial_product(View::new(&weights, length).transposed(), upstream),
            ]
        })
    }

    /// Lays `N` results of each task side by side, each with its heads in order.
    fn assemble<const N: usize>(&self, work: impl Fn(&HeadTask) -> [Vec<f32>; N] + Sync) -> Matrix {
        let (heads, depth, width) = (self.heads, self.depth, N * self.heads * self.depth);
        let mut output = Host::zeros(self.spans.rows(), width);
        let mut rest = &mut *output;
        let own = |rows: Range<usize>| (rest.split_off_mut(..rows.len() * width).expect("its rows"), rows);
        let sequences: Vec<_> = self.spans.iter().map(own).collect();
        sequences.into_par_iter().enumerate().for_each(|(sequence, (output, rows))| {
            let task = |head| work(&HeadTask { number: sequence * heads + head, head, rows: rows.clone() });
            let results: Vec<_> = (0..heads).into_par_iter().map(task).collect();
            for (index, block) in output.chunks_mut(depth).enumerate() {
                let (row, part, head) = (index / (N * heads), index / heads % N, index % heads);
                block.copy_from_slice(&results[head][part][row * depth..][..depth]);
            }
        });
        output.into_matrix()
    }

    /// The task's columns in the `index`th of the matrices that lie side by side in `all`.
    fn part<'a>(&self, all: &'a Host, task: &HeadTask, index: usize) -> View<'a> {
        let rows = View::new(&all[task.rows.start * all.width..task.rows.end * all.width], all.width);
        rows.columns((index * self.heads + task.head) * self.depth, self.depth)
    }

    fn scale(&self) -> f32 {
        (self.depth as f32).sqrt().recip()
    }

    fn weights(&self, task: &HeadTask) -> Vec<f32> {
        let ([queries, keys], scale) =
            ([0, 1].map(|index| self.part(&self.projected, task, index)), self.scale());
        let mut weights = serial_product(queries, keys.transposed());
        for (row, token) in weights.chunks_mut(task.rows.len()).zip(task.rows.clone()) {
            self.neighbours.iter().for_each(|neighbours| neighbours.bar_others(token, row));
            vectorised!({
                row.iter_mut().for_each(|score| *score *= scale);
                math::softmax(row);
            });
        }
        weights
    }

    /// With the mask that a padded batch would get, so that every device drops the same weights.
    fn drop_out(&self, task: &HeadTask, weights: &mut [f32]) {
        let Some(mask) = self.mask else { return };
        let longest = self.spans.longest();
        for (query, row) in weights.chunks_mut(task.rows.len()).enumerate() {
            drop_values(row, (task.number * longest + query) * longest, mask);
        }
    }
}
