//! Scaling gradients down to a norm.

use clinlab_kernels::{Gradient, Matrix, row_sums};

/// The factor that brings each of `norms` down to `most`, with PyTorch's arithmetic.
pub fn clip_factor(norms: Matrix, most: f64) -> Matrix {
    (norms.full_like(most) / (norms + 1e-6)).clamp_max(1.0)
}

/// Clips the gradient of one weight by its own norm. Where the weight holds several `matrices` end to end, each is
/// clipped by itself.
pub fn clip_separately(gradient: Gradient, matrices: usize, most: f64) -> Gradient {
    if matrices == 1 {
        let norm = Gradient::norm([&gradient]).expect("one gradient has a norm");
        return gradient.times(clip_factor(norm, most));
    }
    let values = gradient.dense();
    let [rows, columns] = values.dims();
    let parts = values.reshape([matrices, rows * columns / matrices]);
    let norms = row_sums(parts.clone().square()).sqrt();
    (parts * clip_factor(norms, most)).reshape([rows, columns]).into()
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use clinlab_kernels::{matrix, to_values};

    use super::*;

    #[test]
    fn query_key_and_value_are_clipped_one_by_one() {
        for shape in [[3, 2], [1, 6]] {
            let gradient = matrix(vec![3.0, 4.0, 0.3, 0.4, 0.0, -20.0], shape, &Device::flex());
            let clipped = to_values(&clip_separately(gradient.into(), 3, 1.0).dense());
            for (found, expected) in clipped.into_iter().zip([0.6, 0.8, 0.3, 0.4, 0.0, -1.0]) {
                assert!((found - expected).abs() < 1e-5, "{found} is not {expected}");
            }
        }
    }
}
