//! Sliding windows over packed sequences, and the convolution that is made of them.

#[cfg(feature = "gpu")]
mod gpu;

use std::cell::OnceCell;

#[cfg(feature = "gpu")]
use crate::path::Path;
use crate::{Matrix, Precision, RowMap, Spans, function::differentiable};

/// The windows of consecutive rows in each sequence, with zeros past its ends.
pub struct Windows {
    pub(crate) inputs: Spans,
    /// The windows of each sequence.
    pub outputs: Spans,
    pub(crate) size: usize,
    /// The zeros before a sequence.
    pub(crate) before: usize,
    map: OnceCell<RowMap>,
}

impl Windows {
    /// A sequence of `n` rows has `outputs(n)` windows of `size`, the first of which starts `before` it.
    pub fn new(spans: &Spans, size: usize, before: usize, outputs: impl Fn(usize) -> usize) -> Self {
        let outputs = Spans::new(spans.iter().map(|span| outputs(span.len())));
        Self { inputs: spans.clone(), outputs, size, before, map: OnceCell::new() }
    }

    /// One window around each row.
    pub fn centred(spans: &Spans, size: usize) -> Self {
        Self::new(spans, size, size / 2, |rows| rows)
    }

    /// A row for each window, with its rows of `input` laid end to end.
    pub fn unfold(self, input: Matrix) -> Matrix {
        differentiable([input], |[input]| (self.forward(input), move |gradient| [self.backward(gradient)]))
    }

    /// `unfold(input) · weightᵀ`.
    ///
    /// The windows are many times the size of the input, so they are made again for the backward pass and not kept.
    pub fn convolve(self, input: Matrix, weight: Matrix, precision: Precision) -> Matrix {
        let wanted = input.is_tracked();
        differentiable([input, weight], |[input, weight]| {
            let output = precision.product(self.forward(input.clone()), weight.clone().transpose());
            (output, move |gradient: Matrix| {
                let d_weight = precision.product(gradient.clone().transpose(), self.forward(input.clone()));
                // What is not tracked is never asked for.
                [if wanted { self.backward(precision.product(gradient, weight)) } else { input }, d_weight]
            })
        })
    }

    fn map(&self) -> &RowMap {
        self.map.get_or_init(|| {
            let (size, before) = (self.size, self.before);
            let rows = self.inputs.iter().zip(self.outputs.iter()).flat_map(|(span, windows)| {
                let offsets = (0..windows.len()).flat_map(move |start| start..start + size);
                offsets.map(move |offset| {
                    offset.checked_sub(before).map(|token| span.start + token).filter(|&row| row < span.end)
                })
            });
            RowMap::picking(self.inputs.rows(), rows)
        })
    }

    fn forward(&self, input: Matrix) -> Matrix {
        #[cfg(feature = "gpu")]
        if Path::of(&input) == Path::Gpu {
            return gpu::unfold(input, self);
        }
        let shape = [self.outputs.rows(), self.size * input.dims()[1]];
        self.map().apply(input).reshape(shape)
    }

    fn backward(&self, gradient: Matrix) -> Matrix {
        #[cfg(feature = "gpu")]
        if Path::of(&gradient) == Path::Gpu {
            return gpu::fold(gradient, self);
        }
        let shape = [self.outputs.rows() * self.size, gradient.dims()[1] / self.size];
        self.map().transposed().apply(gradient.reshape(shape))
    }
}
