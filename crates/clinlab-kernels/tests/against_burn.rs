//! Each fused operation against the same formula in burn's stock operations on the CPU.
//!
//! `CLINLAB_TEST_DEVICE=cuda` runs the fused side on a GPU, and `emulated` on a software driver.

use burn::tensor::{
    Device,
    activation::{sigmoid, softmax},
};
use clinlab_kernels::*;
use rand::{Rng, SeedableRng};

const F32: Precision = Precision::F32;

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

/// The same on every device, since a GPU's products are in true f32 unless they are asked to round.
const TOLERANCE: f32 = 2e-5;

/// The largest difference, as a share of the largest value expected.
fn distance(found: &[f32], expected: &[f32]) -> f32 {
    assert!(found.len() == expected.len() && found.iter().all(|value| value.is_finite()));
    let scale = expected.iter().fold(f32::MIN_POSITIVE, |peak, value| peak.max(value.abs()));
    found.iter().zip(expected).map(|(a, b)| (a - b).abs() / scale).fold(0.0, f32::max)
}

fn assert_agree(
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

fn stock_recurrence(cell: RecurrentCell, inputs: &[Matrix], spans: &Spans, direction: usize) -> Matrix {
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
                RecurrentCell::Lstm => {
                    memory = sigmoid(sum(1)) * memory + sigmoid(sum(0)) * sum(2).tanh();
                    sigmoid(sum(3)) * memory.clone().tanh()
                }
                RecurrentCell::Gru => {
                    let candidate = (part(&x, 2) + sigmoid(sum(0)) * part(&h, 2)).tanh();
                    (-sigmoid(sum(1)) + 1.0) * candidate + sigmoid(sum(1)) * state
                }
            };
            outputs[row] = Some(state.clone());
        }
    }
    Matrix::cat(outputs.into_iter().flatten().collect(), 0)
}

fn check_recurrence(cell: RecurrentCell) {
    let ragged = || vec![3, 9, 1, 9, 4, 2, 7, 5, 6, 3];
    // A GPU takes the last two a step at a time, in tiles that the one leaves ragged and the other fills.
    let cases = [(37, 2, ragged()), (4, 1, vec![1, 6]), (131, 2, ragged()), (160, 1, vec![4; 8])];
    for (hidden, directions, lengths) in cases {
        let spans = Spans::new(lengths);
        let stacked = directions * cell.gates() * hidden;
        assert_agree(
            &[[spans.rows(), stacked], [stacked, hidden], [1, stacked]],
            |x| recur(cell, x[0].clone(), x[1].clone(), x[2].clone(), &spans, F32),
            |x| Matrix::cat((0..directions).map(|d| stock_recurrence(cell, &x, &spans, d)).collect(), 1),
        );
    }
}

#[test]
fn lstm_matches_its_equations() {
    check_recurrence(RecurrentCell::Lstm);
}

#[test]
fn gru_matches_its_equations() {
    check_recurrence(RecurrentCell::Gru);
}

#[test]
fn attention_matches_a_softmax_for_each_document() {
    let long = || Spans::new([40, 1, 333]);
    // The last has several blocks on a GPU.
    for (labels, spans, block) in [
        (300, long(), None),
        (300, long(), Some(128)),
        (300, long(), Some(300)),
        (33_000, Spans::new([3, 2]), None),
    ] {
        assert_agree(
            &[[labels, 24], [spans.rows(), 24], [spans.rows(), 50]],
            |x| {
                let [queries, keys, values] = x.try_into().unwrap();
                match block {
                    None => attend(queries, keys, values, &spans, F32),
                    Some(block) => attend_padded(queries, keys, values, &spans, block),
                }
            },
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

fn label_attention(x: &[Matrix], spans: &Spans, precision: Precision) -> LabelAttention {
    let [queries, keys, values, outputs, bias] = [0, 1, 2, 3, 4].map(|index| x[index].clone());
    LabelAttention { queries: queries * 4.0, keys, values, outputs, bias, spans: spans.clone(), precision }
}

fn stock_logits(x: &[Matrix], spans: &Spans) -> Matrix {
    let rows = spans.iter().map(|span| {
        let own = |index: usize| x[index].clone().narrow(0, span.start, span.len());
        let vectors = softmax((x[0].clone() * 4.0).matmul(own(1).transpose()), 1).matmul(own(2));
        (vectors * x[3].clone()).sum_dim(1).transpose() + x[4].clone()
    });
    Matrix::cat(rows.collect(), 0)
}

/// Differs from label to label, so that a block in the wrong place shows.
fn loss_of(labels: std::ops::Range<usize>, logits: Matrix) -> Matrix {
    let shape = [1, labels.len()];
    let aims =
        matrix(labels.map(|label| (label % 7) as f32).collect(), shape, &logits.device().without_autodiff());
    (logits - aims).square().sum_dim(1).sum_dim(0)
}

fn attention_shapes(labels: usize, spans: &Spans) -> [[usize; 2]; 5] {
    [[labels, 24], [spans.rows(), 24], [spans.rows(), 50], [labels, 50], [1, labels]]
}

#[test]
fn label_attention_in_blocks_matches_the_whole() {
    // The last has several blocks on a GPU too.
    for (labels, lengths) in [(1, vec![1]), (300, vec![40, 1, 333]), (33_000, vec![3, 2])] {
        let spans = Spans::new(lengths);
        let (shapes, fused) =
            (attention_shapes(labels, &spans), |x: &[Matrix]| label_attention(x, &spans, Precision::F32));
        assert_agree(&shapes, |x| fused(&x).loss(loss_of), |x| loss_of(0..labels, stock_logits(&x, &spans)));
        assert_agree(&shapes, |x| fused(&x).logits(), |x| stock_logits(&x, &spans));

        let on = compute(2);
        let untracked = |device| {
            shapes.iter().zip(0..).map(|(&shape, seed)| random(shape, seed, device)).collect::<Vec<_>>()
        };
        let (cpu, found) = (Device::flex(), to_values(&fused(&untracked(on.device())).logits()));
        let expected = to_values(&stock_logits(&untracked(&cpu), &spans));
        assert!(distance(&found, &expected) < TOLERANCE);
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
fn a_gather_of_long_groups_matches_too() {
    let groups =
        [Vec::from_iter(0..300), vec![], vec![7; 128], (0..129).map(|row| row % 3).collect::<Vec<_>>()];
    assert_agree(
        &[[300, 7]],
        |x| gather(x[0].clone(), RowMap::summing(300, groups.clone())),
        |x| {
            let sum = |group: &Vec<usize>| {
                group.iter().fold(x[0].clone().narrow(0, 0, 1) * 0.0, |sum, &row| {
                    sum + x[0].clone().narrow(0, row, 1)
                })
            };
            Matrix::cat(groups.iter().map(sum).collect(), 0)
        },
    );
}

#[test]
fn windows_match_slices_of_a_padded_sequence() {
    let spans = Spans::new([5, 1, 40, 2]);
    // Centred, with one more output than rows, and whole windows only.
    for (size, before, extra) in [(3, 1, 2), (4, 2, 4), (4, 0, 0)] {
        let outputs = |rows: usize| (rows + extra).max(size) - size + 1;
        let unfolded = |input: &Matrix| {
            let zeros = |rows| Matrix::zeros([rows, 37], &Device::flex());
            let windows = spans.iter().flat_map(|span| {
                let own = input.clone().narrow(0, span.start, span.len());
                let padded = Matrix::cat(vec![zeros(before + 1), own, zeros(size)], 0);
                (0..outputs(span.len()))
                    .map(move |start| padded.clone().narrow(0, start + 1, size).reshape([1, size * 37]))
            });
            Matrix::cat(windows.collect(), 0)
        };
        let windows = || Windows::new(&spans, size, before, outputs);
        assert_agree(&[[48, 37]], |x| windows().unfold(x[0].clone()), |x| unfolded(&x[0]));
        assert_agree(
            &[[48, 37], [5, size * 37]],
            |x| windows().convolve(x[0].clone(), x[1].clone(), F32),
            |x| unfolded(&x[0]).matmul(x[1].clone().transpose()),
        );
    }
}

#[test]
fn sums_and_a_bias_match() {
    // The last has two stages on a GPU.
    for shape @ [_, width] in [[1, 1], [3, 700], [700, 37]] {
        assert_agree(&[shape], |x| column_sums(x[0].clone()), |x| x[0].clone().sum_dim(0));
        assert_agree(&[shape], |x| row_sums(x[0].clone()), |x| x[0].clone().sum_dim(1));
        assert_agree(
            &[shape, [1, width]],
            |x| add_bias(x[0].clone(), x[1].clone()),
            |x| x[0].clone() + x[1].clone(),
        );
    }
}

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
fn top_k_gives_the_start_of_a_sorted_softmax() {
    let (on, asked) = (compute(2), [vec![], vec![699, 0, 0], vec![5]]);
    // Rounded, so that there are ties.
    let logits = |device| (random([3, 700], 0, device) * 40.0).round();
    let cpu = Device::flex();
    let all = to_values(&softmax(logits(&cpu), 1));
    for count in [1, 30, 900] {
        for ((found, row), asked) in
            top_k(logits(on.device()), count, &asked).iter().zip(all.chunks(700)).zip(&asked)
        {
            let mut order = Vec::from_iter(0..700u32);
            order.sort_by(|&a, &b| row[b as usize].total_cmp(&row[a as usize]));
            order.truncate(count);
            let (columns, probabilities): (Vec<u32>, Vec<f32>) = found.best.iter().copied().unzip();
            assert_eq!(columns, order);
            let expected: Vec<_> = order.iter().chain(asked).map(|&column| row[column as usize]).collect();
            assert!(distance(&[probabilities, found.asked.clone()].concat(), &expected) < TOLERANCE);
        }
    }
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

fn update(rule: UpdateRule, weight: Matrix, gradient: Gradient, state: Vec<Matrix>) -> (Matrix, Vec<Matrix>) {
    WeightUpdate::apply_all(vec![WeightUpdate { rule, weight, gradient, state }]).remove(0)
}

#[test]
fn many_weights_in_one_step_change_as_each_does_alone_and_their_copies_do_not() {
    let (on, cpu) = (compute(2), Device::flex());
    let shapes: Vec<_> = (0..40).map(|index| [1 + index * index % 97, 1 + index * 7]).collect();
    let step = |index: usize, device: &Device| {
        let [weight, gradient, mean] = [0, 1, 2].map(|seed| random(shapes[index], 3 * index + seed, device));
        let shrink = 1.0 - index as f32 / 100.0;
        let adam =
            AdamStep { step_size: 0.1, betas: [0.9, 0.99], correction: 2.0, epsilon: 1e-3, l2: 0.2, shrink };
        let scale = index.is_multiple_of(3).then(|| matrix(vec![shrink], [1, 1], device));
        let gradient = scale.into_iter().fold(Gradient::from(gradient), Gradient::times);
        WeightUpdate {
            rule: UpdateRule::Adam(adam),
            weight,
            gradient,
            state: vec![mean.clone(), mean.square()],
        }
    };
    let [updates, references] =
        [on.device(), &cpu].map(|device| (0..40).map(|index| step(index, device)).collect::<Vec<_>>());
    let norm = |all: &[WeightUpdate]| to_values(&Gradient::norm(all.iter().map(|it| &it.gradient)).unwrap());
    assert!(distance(&norm(&updates), &norm(&references)) < TOLERANCE);

    let copies: Vec<_> =
        updates.iter().step_by(2).map(|it| (it.weight.clone(), to_values(&it.weight))).collect();
    for ((weight, state), alone) in WeightUpdate::apply_all(updates).into_iter().zip(references) {
        let (expected, expected_state) = update(alone.rule, alone.weight, alone.gradient, alone.state);
        for (found, expected) in state.iter().chain([&weight]).zip(expected_state.iter().chain([&expected])) {
            assert!(distance(&to_values(found), &to_values(expected)) < TOLERANCE);
        }
    }
    assert!(copies.iter().all(|(copy, before)| to_values(copy) == *before));
}

#[test]
fn adam_and_the_norm_follow_their_formulas() {
    let on = compute(2);
    let [weight, gradient, mean] = [0, 1, 2].map(|seed| random([300, 70], seed, on.device()));
    let [w, g, m] = [&weight, &gradient, &mean].map(to_values);
    let exact: f64 = w.iter().chain(&g).map(|&value| f64::from(value).powi(2)).sum();
    let norm = Gradient::norm(&[weight.clone().into(), gradient.clone().into()]).unwrap();
    assert!((f64::from(to_values(&norm)[0]) / exact.sqrt() - 1.0).abs() < 1e-5);

    let step = AdamStep {
        step_size: 0.1,
        betas: [0.9, 0.99],
        correction: 2.0,
        epsilon: 1e-3,
        l2: 0.2,
        shrink: 0.95,
    };
    let (updated, _) =
        update(UpdateRule::Adam(step), weight, gradient.into(), vec![mean.clone(), mean.square()]);
    for (i, updated) in to_values(&updated).into_iter().enumerate() {
        let g = g[i] + 0.2 * w[i];
        let change = 0.1 * (0.9 * m[i] + 0.1 * g) / ((0.99 * m[i] * m[i] + 0.01 * g * g).sqrt() * 2.0 + 1e-3);
        assert!((updated - (0.95 * w[i] - change)).abs() < 1e-5);
    }
}

#[test]
fn a_gradient_of_some_rows_acts_as_one_with_zeros_in_the_rest() {
    let (on, shape) = (compute(2), [900, 70]);
    let some = |rows: &[usize], seed| {
        Gradient::of_rows(random([rows.len(), 70], seed, on.device()), rows.into(), 900)
    };
    let parts = [some(&[0, 58, 59, 400], 1), some(&[58, 401, 899], 2)];
    let sparse = (parts[0].clone() + parts[1].clone()).times(matrix(vec![0.25], [1, 1], on.device()));
    let dense = (parts[0].clone().dense() + parts[1].clone().dense()) * 0.25;
    assert_eq!(to_values(&dense).chunks(70).filter(|row| row[0] != 0.0).count(), 6);
    let same = |a: &Matrix, b: &Matrix| assert!(distance(&to_values(a), &to_values(b)) < 1e-6);
    same(&sparse.clone().dense(), &dense);
    same(&Gradient::norm([&sparse]).unwrap(), &dense.clone().square().sum_dim(1).sum_dim(0).sqrt());

    let [weight, memory] = [3, 4].map(|seed| random(shape, seed, on.device()));
    let adam =
        AdamStep { step_size: 0.1, betas: [0.9, 0.99], correction: 2.0, epsilon: 1e-3, l2: 0.2, shrink: 0.9 };
    let step = |gradient| {
        update(
            UpdateRule::Adam(adam),
            weight.clone(),
            gradient,
            vec![memory.clone(), memory.clone().square()],
        )
        .0
    };
    same(&step(sparse.clone()), &step(dense.clone().into()));
    for (l2, velocity) in [(0.0, None), (0.2, None), (0.0, Some(memory.clone()))] {
        let direction =
            velocity.iter().fold(dense.clone() + weight.clone() * l2, |sum, it| sum + it.clone() * 0.9);
        let (updated, kept) = update(
            UpdateRule::Sgd(SgdStep { lr: 0.5, momentum: 0.9, l2 }),
            weight.clone(),
            sparse.clone(),
            Vec::from_iter(velocity),
        );
        same(&updated, &(weight.clone() - direction.clone() * 0.5));
        kept.iter().for_each(|kept| same(kept, &direction));
    }
}

#[test]
fn the_portable_path_passes_these_tests_too() {
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let again =
        again.args(["--skip", "portable"]).env("CLINLAB_PORTABLE", "1").env_remove("CLINLAB_TEST_DEVICE");
    let outcome = again.output().unwrap();
    assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stdout));
}

#[test]
fn gelu_layer_norm_and_surprisal_agree() {
    let wide = |inputs: &[Matrix]| inputs[0].clone() * 12.0;
    assert_agree(&[[70, 301]], |x| gelu(wide(&x)), |x| burn::tensor::activation::gelu(wide(&x)));
    let normed = |norm: fn(Matrix, Matrix, Matrix, f32) -> Matrix| {
        move |x: Vec<Matrix>| norm(x[0].clone() + 3.0, x[1].clone(), x[2].clone(), 1e-3)
    };
    assert_agree(&[[301, 37], [1, 37], [1, 37]], normed(layer_norm), normed(layer_norm_unfused));
    let targets = [0, 300, 7, 7];
    assert_agree(
        &[[4, 301]],
        |x| cross_entropy(wide(&x), &targets),
        |x| cross_entropy_unfused(wide(&x), &targets),
    );
}

#[test]
fn self_attention_agrees_with_a_padded_batch_and_drops_the_same_weights() {
    let spans = Spans::new([5, 1, 70, 18]);
    let ring =
        spans.iter().flat_map(|span| (0..span.len()).map(move |place| [place, (place + 2) % span.len()]));
    let ring = Some(RowMap::summing(70, ring));
    for (heads, rate, neighbours) in [(1, 0.0, None), (3, 0.0, ring), (3, 0.3, None)] {
        let attention =
            SelfAttention { heads, spans: spans.clone(), dropout: (rate, 7), neighbours, precision: F32 };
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
            |x| linear(x[0].clone(), x[1].clone(), x[2].clone(), Precision::F32),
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
            precision: F32,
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
