//! The optimizers' updates, and the norm of the gradients.

use burn::tensor::Device;
use clinlab_kernels::*;

use crate::compare::{TOLERANCE, compute, distance, random};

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
