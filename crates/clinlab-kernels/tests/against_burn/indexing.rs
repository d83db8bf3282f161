//! Operations that choose rows or columns: gather, windows and top-k.

use burn::tensor::{Device, activation::softmax};
use clinlab_kernels::*;

use crate::compare::{F32, TOLERANCE, assert_agree, compute, distance, random};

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
