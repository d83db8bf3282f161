//! Moving rows: embedding look-up, padding and sums over spans.

mod cpu;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;

#[cfg(feature = "gpu")]
use crate::path::is_on_cpu;
use crate::{Matrix, RowMap, function::differentiable};

impl RowMap {
    pub(crate) fn apply(&self, input: Matrix) -> Matrix {
        assert_eq!(input.dims()[0], self.input_rows, "the map is for another number of rows");
        #[cfg(feature = "gpu")]
        if !is_on_cpu(&input) {
            return gpu::gather(input, self);
        }
        cpu::gather(input, self)
    }
}

/// Rearranges and sums the rows of `input` as `map` says.
pub fn gather(input: Matrix, map: RowMap) -> Matrix {
    differentiable([input], |[input]| (map.apply(input), move |gradient| [map.transposed().apply(gradient)]))
}
