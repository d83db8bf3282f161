//! Runs a fused operation and its formula, and compares their values and gradients.

use burn::tensor::Device;
use clinlab_kernels::*;
use rand::{Rng, SeedableRng};

pub const F32: Precision = Precision::F32;

/// The same on every device, since a GPU's products are in true f32 unless they are asked to round.
pub const TOLERANCE: f32 = 2e-5;

pub fn compute(threads: usize) -> Compute {
    let name = std::env::var("CLINLAB_TEST_DEVICE").unwrap_or("cpu".into());
    Compute::open(name.parse().unwrap(), Some(threads)).unwrap()
}

pub fn random(shape: [usize; 2], seed: usize, device: &Device) -> Matrix {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed as u64);
    matrix((0..shape[0] * shape[1]).map(|_| rng.random_range(-0.5..0.5)).collect(), shape, device)
}

/// The output, then the gradient of each input.
pub fn evaluate(
    shapes: &[[usize; 2]],
    device: &Device,
    function: impl Fn(Vec<Matrix>) -> Matrix,
) -> Vec<Vec<f32>> {
    let inputs: Vec<_> = shapes
        .iter()
        .enumerate()
        .map(|(seed, &shape)| random(shape, seed, device).autodiff().require_grad())
        .collect();
    let output = function(inputs.clone());
    let gradients = (output.clone() * random(output.dims(), 99, device)).sum_dim(1).sum_dim(0).backward();
    let gradients = inputs.iter().map(|input| to_values(&input.grad(&gradients).unwrap()));
    [to_values(&output)].into_iter().chain(gradients).collect()
}

/// The largest difference, as a share of the largest value expected.
pub fn distance(found: &[f32], expected: &[f32]) -> f32 {
    assert!(found.len() == expected.len() && found.iter().all(|value| value.is_finite()));
    let scale = expected.iter().fold(f32::MIN_POSITIVE, |peak, value| peak.max(value.abs()));
    found.iter().zip(expected).map(|(a, b)| (a - b).abs() / scale).fold(0.0, f32::max)
}

pub fn assert_agree(
    shapes: &[[usize; 2]],
    fused: impl Fn(Vec<Matrix>) -> Matrix + Sync,
    stock: impl Fn(Vec<Matrix>) -> Matrix,
) {
    let [ours, threaded] = [1, 5].map(compute).map(|on| on.install(|| evaluate(shapes, on.device(), &fused)));
    assert!(ours == threaded, "the result depends on the number of threads");
    for (index, (ours, theirs)) in ours.iter().zip(evaluate(shapes, &Device::flex(), stock)).enumerate() {
        let distance = distance(ours, &theirs);
        assert!(distance <= TOLERANCE, "result {index} of {shapes:?} is off by {distance}");
    }
}
