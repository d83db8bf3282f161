//! The order of an epoch's examples, and their batches.

use clinlab_runs::random;
use rand::seq::SliceRandom;

use super::TrainConfig;
use crate::config::BatchOrder;

/// Examples are sorted by length within stretches of this many steps.
const BUCKET_STEPS: usize = 50;

/// The examples of each step of one epoch. They depend on its number and the seed alone, and not on how a step is
/// divided into batches.
pub fn batches(lengths: &[usize], train: &TrainConfig, seed: u64, epoch: usize) -> Vec<Vec<usize>> {
    let mut random = random(seed, "order", epoch as u64);
    let mut order: Vec<usize> = (0..lengths.len()).collect();
    if train.order == BatchOrder::Sorted {
        order.sort_by_key(|&example| lengths[example]);
        return order.chunks(train.examples_per_step()).map(<[usize]>::to_vec).collect();
    }
    order.shuffle(&mut random);
    if train.order == BatchOrder::Bucketed {
        for stretch in order.chunks_mut(BUCKET_STEPS * train.examples_per_step()) {
            stretch.sort_by_key(|&example| lengths[example]);
        }
    }
    let mut batches: Vec<_> = order.chunks(train.examples_per_step()).map(<[usize]>::to_vec).collect();
    if train.order == BatchOrder::Bucketed {
        batches.shuffle(&mut random);
    }
    batches
}

/// Cuts `examples` into batches of at most `size` of them and `tokens` tokens. A longer example is a batch by itself.
pub fn limited_batches(
    examples: &[usize],
    size: usize,
    tokens: Option<usize>,
    length: impl Fn(usize) -> usize,
) -> Vec<&[usize]> {
    let mut batches = Vec::new();
    for batch in examples.chunks(size) {
        let (mut start, mut total) = (0, 0);
        for (index, &example) in batch.iter().enumerate() {
            total += length(example);
            if index > start && tokens.is_some_and(|most| total > most) {
                batches.push(&batch[start..index]);
                (start, total) = (index, length(example));
            }
        }
        batches.push(&batch[start..]);
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_cut_where_it_would_pass_the_limit_of_tokens() {
        let lengths = [3, 4, 20, 1, 9, 2];
        let cut = |tokens| limited_batches(&[0, 1, 2, 3, 4, 5], 5, tokens, |example| lengths[example]);
        assert_eq!(cut(None), [&[0, 1, 2, 3, 4][..], &[5]]);
        assert_eq!(cut(Some(10)), [&[0, 1][..], &[2], &[3, 4], &[5]]);
    }

    #[test]
    fn sorted_batches_are_the_same_in_every_epoch() {
        let train = TrainConfig { order: BatchOrder::Sorted, batch_size: 2, ..TrainConfig::default() };
        assert!((0..2).all(|epoch| batches(&[5, 1, 9], &train, 1, epoch) == [vec![1, 0], vec![2]]));
    }

    #[test]
    fn an_epoch_holds_each_example_once_and_buckets_cut_the_padding() {
        let lengths: Vec<usize> = (0..1003).map(|example| example * 7919 % 500).collect();
        let padded = |order| {
            let train = TrainConfig { order, ..TrainConfig::default() };
            let epoch = batches(&lengths, &train, 1, 0);
            assert_ne!(epoch, batches(&lengths, &train, 1, 1));
            let mut seen = epoch.concat();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..lengths.len()));
            epoch
                .iter()
                .map(|batch| batch.iter().map(|&example| lengths[example]).max().unwrap())
                .sum::<usize>()
        };
        assert!(padded(BatchOrder::Bucketed) * 3 < padded(BatchOrder::Shuffled) * 2);
    }
}
