//! Each fused operation against the same formula in burn's stock operations on the CPU.
//!
//! `CLINLAB_TEST_DEVICE=cuda` runs the fused side on a GPU.

use burn::tensor::{
    Device,
    activation::{sigmoid, softmax},
};
use clinlab_kernels::*;
use rand::{Rng, SeedableRng};

fn compute(threads: usize) -> Compute {
    let name = std::env::var("CLINLAB_TEST_DEVICE").unwrap_or("cpu".into());
    Compute::open(name.parse().unwrap(), Some(threads)).unwrap()
}

fn random(shape: [usize; 2], seed: usize, device: &Device) -> Matrix {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed as u64);
    matrix((0..shape[0] * shape[1]).map(|_| rng.random_range(-0.5..0.5)).collect(), shape, device)
}

/// The output, then the gradient of each input.
fn evaluate(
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

fn assert_agree(
    shapes: &[[usize; 2]],
    fused: impl Fn(Vec<Matrix>) -> Matrix + Sync,
    stock: impl Fn(Vec<Matrix>) -> Matrix,
) {
    let [ours, threaded] = [1, 5].map(compute).map(|on| on.install(|| evaluate(shapes, on.device(), &fused)));
    // A GPU's matrix units round their inputs to 10 bits.
    let tolerance = if compute(1).choice() == DeviceChoice::Cpu { 2e-5 } else { 3e-3 };
    assert!(ours == threaded, "the result depends on the number of threads");
    for (index, (ours, theirs)) in ours.iter().zip(evaluate(shapes, &Device::flex(), stock)).enumerate() {
        assert_eq!(ours.len(), theirs.len());
        let scale = theirs.iter().fold(0.0f32, |peak, value| peak.max(value.abs()));
        for (a, b) in ours.iter().zip(theirs) {
            assert!((a - b).abs() <= tolerance * scale, "result {index} of {shapes:?}: {a} against {b}");
        }
    }
}

fn stock_recurrence(cell: Cell, inputs: &[Matrix], spans: &Spans, direction: usize) -> Matrix {
    let hidden = inputs[1].dims()[1];
    let width = cell.gates() * hidden;
    let own = |index: usize, dim: usize| inputs[index].clone().narrow(dim, direction * width, width);
    let mut outputs = vec![None; spans.rows()];
    for span in spans.iter() {
        let mut state = Matrix::zeros([1, hidden], &inputs[0].device());
        let mut memory = state.clone();
        let rows: Vec<usize> = if direction == 0 { span.collect() } else { span.rev().collect() };
        for row in rows {
            let (x, h) =
                (own(0, 1).narrow(0, row, 1), state.clone().matmul(own(1, 0).transpose()) + own(2, 1));
            let part = |of: &Matrix, gate: usize| of.clone().narrow(1, gate * hidden, hidden);
            let sum = |gate: usize| part(&x, gate) + part(&h, gate);
            state = match cell {
                Cell::Lstm => {
                    memory = sigmoid(sum(1)) * memory + sigmoid(sum(0)) * sum(2).tanh();
                    sigmoid(sum(3)) * memory.clone().tanh()
                }
                Cell::Gru => {
                    let candidate = (part(&x, 2) + sigmoid(sum(0)) * part(&h, 2)).tanh();
                    (-sigmoid(sum(1)) + 1.0) * candidate + sigmoid(sum(1)) * state
                }
            };
            outputs[row] = Some(state.clone());
        }
    }
    Matrix::cat(outputs.into_iter().flatten().collect(), 0)
}

fn check_recurrence(cell: Cell) {
    for (hidden, directions, lengths) in [(37, 2, vec![3, 9, 1, 9, 4, 2, 7, 5, 6, 3]), (4, 1, vec![1, 6])] {
        let spans = Spans::new(lengths);
        let stacked = directions * cell.gates() * hidden;
        assert_agree(
            &[[spans.rows(), stacked], [stacked, hidden], [1, stacked]],
            |x| recur(cell, x[0].clone(), x[1].clone(), x[2].clone(), &spans),
            |x| Matrix::cat((0..directions).map(|d| stock_recurrence(cell, &x, &spans, d)).collect(), 1),
        );
    }
}

#[test]
fn lstm_matches_its_equations() {
    check_recurrence(Cell::Lstm);
}

#[test]
fn gru_matches_its_equations() {
    check_recurrence(Cell::Gru);
}

#[test]
fn attention_matches_a_softmax_for_each_document() {
    let spans = Spans::new([40, 1, 333]);
    for fused in [attend, attend_padded] {
        assert_agree(
            &[[300, 24], [spans.rows(), 24], [spans.rows(), 50]],
            |x| fused(x[0].clone(), x[1].clone(), x[2].clone(), &spans),
            |x| {
                let pooled = spans.iter().map(|span| {
                    let own = |index: usize| x[index].clone().narrow(0, span.start, span.len());
                    softmax(x[0].clone().matmul(own(1).transpose()), 1).matmul(own(2))
                });
                Matrix::cat(pooled.collect(), 0)
            },
        );
    }
}

#[test]
fn gather_matches_a_product_with_counts() {
    let groups = [vec![2], vec![], vec![0, 2, 2], vec![3]];
    let counts =
        groups.iter().flat_map(|group| (0..5).map(|row| group.iter().filter(|&&r| r == row).count() as f32));
    let counts = matrix(counts.collect(), [4, 5], &Device::flex());
    assert_agree(
        &[[5, 7]],
        |x| gather(x[0].clone(), RowMap::summing(5, groups.clone())),
        |x| counts.clone().matmul(x[0].clone()),
    );
}

#[test]
fn tanh_matches() {
    assert_agree(&[[700, 51]], |x| tanh(x[0].clone() * 6.0), |x| (x[0].clone() * 6.0).tanh());
}

#[test]
fn dropout_drops_its_share_and_masks_gradients_alike() {
    let shape = [900, 101];
    let mask = |key| dropout(Matrix::ones(shape, &Device::flex()), 0.3, key);
    let (first, second) = (to_values(&mask(7 << 40 | 5)), to_values(&mask(7 << 40 | 6)));
    let share = |count: usize| count as f64 / first.len() as f64;
    assert!((share(first.iter().filter(|&&kept| kept == 0.0).count()) - 0.3).abs() < 0.01);
    assert!((share(first.iter().zip(&second).filter(|(a, b)| **a + **b == 0.0).count()) - 0.09).abs() < 0.01);
    assert!(first.iter().all(|&kept| kept == 0.0 || (kept - 1.0 / 0.7).abs() < 1e-6));
    assert_agree(&[shape], |x| dropout(x[0].clone(), 0.3, 7 << 40 | 5), |x| x[0].clone() * mask(7 << 40 | 5));
}

#[test]
fn adam_and_the_norm_follow_their_formulas() {
    let on = compute(2);
    let [weight, gradient, mean] = [0, 1, 2].map(|seed| random([300, 70], seed, on.device()));
    let [w, g, m] = [&weight, &gradient, &mean].map(to_values);
    let exact: f64 = w.iter().chain(&g).map(|&value| f64::from(value).powi(2)).sum();
    assert!((squared_norm([&weight, &gradient]) / exact - 1.0).abs() < 1e-5);

    let step = AdamStep {
        step_size: 0.1,
        betas: [0.9, 0.99],
        correction: 2.0,
        epsilon: 1e-3,
        l2: 0.2,
        shrink: 0.95,
    };
    let (updated, _) = step.apply(weight, gradient, [mean.clone(), mean.square()]);
    for (i, updated) in to_values(&updated).into_iter().enumerate() {
        let g = g[i] + 0.2 * w[i];
        let change = 0.1 * (0.9 * m[i] + 0.1 * g) / ((0.99 * m[i] * m[i] + 0.01 * g * g).sqrt() * 2.0 + 1e-3);
        assert!((updated - (0.95 * w[i] - change)).abs() < 1e-5);
    }
}

#[test]
fn gelu_layer_norm_and_surprisal_agree() {
    let wide = |inputs: &[Matrix]| inputs[0].clone() * 12.0;
    assert_agree(&[[70, 301]], |x| gelu(wide(&x)), |x| burn::tensor::activation::gelu(wide(&x)));
    let normed = |norm: fn(Matrix, Matrix, Matrix, f32) -> Matrix| {
        move |x: Vec<Matrix>| norm(x[0].clone() + 3.0, x[1].clone(), x[2].clone(), 1e-3)
    };
    assert_agree(&[[150, 37], [1, 37], [1, 37]], normed(layer_norm), normed(layer_norm_unfused));
    let targets = [0, 300, 7, 7];
    assert_agree(&[[4, 301]], |x| surprisal(wide(&x), &targets), |x| surprisal_unfused(wide(&x), &targets));
}

#[test]
fn self_attention_agrees_with_a_padded_batch_and_drops_the_same_weights() {
    let spans = Spans::new([5, 1, 70, 18]);
    let ring =
        spans.iter().flat_map(|span| (0..span.len()).map(move |place| [place, (place + 2) % span.len()]));
    let ring = Some(RowMap::summing(70, ring));
    for (heads, rate, neighbours) in [(1, 0.0, None), (3, 0.0, ring), (3, 0.3, None)] {
        let attention = SelfAttention { heads, spans: spans.clone(), dropout: (rate, 7), neighbours };
        assert_agree(
            &[[94, 3 * 21]],
            |x| attention.apply(x[0].clone() * 4.0),
            |x| attention.apply_padded(x[0].clone() * 4.0),
        );
    }
}

#[test]
fn linear_matches_a_product_and_a_sum() {
    for (rows, inputs, outputs) in [(1, 1, 1), (1, 70, 2), (700, 33, 1), (600, 37, 530)] {
        assert_agree(
            &[[rows, inputs], [outputs, inputs], [1, outputs]],
            |x| linear(x[0].clone(), x[1].clone(), x[2].clone()),
            |x| x[0].clone().matmul(x[1].clone().transpose()) + x[2].clone(),
        );
    }
}

#[test]
fn the_attentive_gru_agrees_with_a_padded_batch() {
    let (hidden, width, spans) = (19, 6, Spans::new([3, 11, 1, 7, 11]));
    let both = [[0..4, 9..10], [4..5, 10..17], [5..9, 17..20], [5..9, 17..20], [0..2, 12..20]];
    for count in [1, 2] {
        let gru = AttentiveGru {
            spans: spans.clone(),
            memories: both.iter().map(|own| own[..count].into()).collect(),
        };
        let (gates, fed) = (3 * hidden, count * width);
        let operands = |x: Vec<Matrix>| {
            let [projected, initial, feedback, weight, bias, keys, values] = x.try_into().unwrap();
            DecoderOperands { projected, initial, feedback, weight, bias, keys, values }
        };
        assert_agree(
            &[
                [33, gates],
                [5, hidden + fed],
                [gates, fed],
                [gates, hidden],
                [1, gates],
                [20, hidden],
                [20, width],
            ],
            |x| gru.apply(operands(x)),
            |x| gru.apply_padded(operands(x)),
        );
    }
}
