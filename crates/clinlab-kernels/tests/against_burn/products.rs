//! Matrix products, in each precision.

use burn::tensor::Device;
use clinlab_kernels::*;

use crate::{
    attention::{attention_shapes, label_attention, loss_of},
    compare::{F32, assert_agree, compute, distance, evaluate},
};

#[test]
fn products_take_transposes_slices_and_batches() {
    type Operands = fn(&[Matrix]) -> [Matrix; 2];
    let cases: [([[usize; 2]; 2], Operands); 5] = [
        ([[5, 37], [37, 9]], |x| [x[0].clone(), x[1].clone()]),
        ([[37, 5], [9, 37]], |x| [x[0].clone().transpose(), x[1].clone().transpose()]),
        ([[37, 1], [1, 37]], |x| [x[0].clone().transpose(), x[1].clone().transpose()]),
        ([[1, 5], [9, 1]], |x| [x[0].clone().transpose(), x[1].clone().transpose()]),
        ([[7, 384], [384, 128]], |x| [x[0].clone().narrow(1, 128, 128), x[1].clone().narrow(0, 256, 128)]),
    ];
    for (shapes, operands) in cases {
        let with = |multiply: fn(Matrix, Matrix) -> Matrix| {
            move |x: Vec<Matrix>| {
                let [left, right] = operands(&x);
                multiply(left, right)
            }
        };
        assert_agree(&shapes, with(|left, right| F32.product(left, right)), with(Matrix::matmul));
    }
    let batches =
        |x: &[Matrix]| (x[0].clone().reshape([3, 5, 37]), x[1].clone().reshape([3, 9, 37]).swap_dims(1, 2));
    assert_agree(
        &[[15, 37], [27, 37]],
        |x| F32.product(batches(&x).0, batches(&x).1).reshape([15, 9]),
        |x| batches(&x).0.matmul(batches(&x).1).reshape([15, 9]),
    );
}

#[test]
fn linear_matches_a_product_and_a_sum() {
    for (rows, inputs, outputs) in [(1, 1, 1), (1, 70, 2), (700, 33, 1), (600, 37, 530)] {
        assert_agree(
            &[[rows, inputs], [outputs, inputs], [1, outputs]],
            |x| linear(x[0].clone(), x[1].clone(), x[2].clone(), Precision::F32),
            |x| x[0].clone().matmul(x[1].clone().transpose()) + x[2].clone(),
        );
    }
}

#[test]
fn tf32_products_are_within_their_rounding() {
    let on = compute(2);
    let [rounded, exact] = [Precision::Tf32, F32].map(|precision| {
        evaluate(&[[256, 512], [128, 512], [1, 128]], on.device(), |x| {
            linear(x[0].clone(), x[1].clone(), x[2].clone(), precision)
        })
    });
    for (rounded, exact) in rounded.iter().zip(&exact) {
        assert!(distance(rounded, exact) < if on.gpu().is_some() { 3e-3 } else { f32::MIN_POSITIVE });
    }
}

#[test]
fn bf16_products_differ_from_exact_ones_only_by_their_rounding() {
    let (spans, on) = (Spans::new([40, 1, 133]), compute(2));
    // A GPU's plain path multiplies in f32 at any precision.
    let is_plain = on.gpu().is_some_and(|gpu| gpu.is_plain);
    let device = if is_plain { Device::flex() } else { on.device().clone() };
    let check = |shapes: &[[usize; 2]], function: &dyn Fn(Vec<Matrix>, Precision) -> Matrix| {
        let [rounded, exact] =
            [Precision::Bf16, Precision::F32].map(|it| evaluate(shapes, &device, |x| function(x, it)));
        let worst =
            rounded.iter().zip(&exact).map(|(rounded, exact)| distance(rounded, exact)).fold(0.0, f32::max);
        assert!((1e-3..3e-2).contains(&worst), "{shapes:?}: {worst}");
    };
    check(&attention_shapes(200, &spans), &|x, it| label_attention(&x, &spans, it).loss(loss_of));
    check(&[[60, 37], [53, 37], [1, 53]], &|x, it| linear(x[0].clone(), x[1].clone(), x[2].clone(), it));
    check(&[[174, 9], [5, 27]], &|x, it| {
        Windows::centred(&spans, 3).convolve(x[0].clone(), x[1].clone(), it)
    });
}
