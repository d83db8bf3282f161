//! The order of an epoch's examples, and their batches.

use clinlab_runs::random;
use rand::seq::SliceRandom;

use super::TrainConfig;
use crate::config::BatchOrder;

/// Examples are sorted by length within stretches of this many steps.
const BUCKET_STEPS: usize = 50;

/// The examples of each step of one epoch. They depend on its number and the seed alone, and not on how a step is
/// divided into batches.
pub struct EpochOrder {
    /// In 32 bits, since an archive has tens of millions.
    examples: Vec<u32>,
    examples_per_step: usize,
    /// Each step, as its place among the consecutive runs of `examples`.
    steps: Vec<u32>,
}

impl EpochOrder {
    /// The order of so many examples, of which `length` gives the sizes.
    pub fn new(
        count: usize,
        length: impl Fn(usize) -> usize,
        train: &TrainConfig,
        seed: u64,
        epoch: usize,
    ) -> Self {
        let (mut random, examples_per_step) =
            (random(seed, "order", epoch as u64), train.examples_per_step());
        let mut examples: Vec<u32> = (0..count as u32).collect();
        let mut steps: Vec<u32> = (0..count.div_ceil(examples_per_step) as u32).collect();
        let sort =
            |examples: &mut [u32]| examples.sort_by_cached_key(|&example| length(example as usize) as u32);
        match train.order {
            BatchOrder::Sorted => sort(&mut examples),
            BatchOrder::Shuffled => examples.shuffle(&mut random),
            BatchOrder::Bucketed => {
                examples.shuffle(&mut random);
                examples.chunks_mut(BUCKET_STEPS * examples_per_step).for_each(sort);
                steps.shuffle(&mut random);
            }
        }
        Self { examples, examples_per_step, steps }
    }

    /// The examples of each step, after the first `skipped` steps.
    pub fn steps(&self, skipped: usize) -> impl Iterator<Item = Vec<usize>> {
        self.steps.iter().skip(skipped).map(|&step| {
            let own =
                self.examples[step as usize * self.examples_per_step..].iter().take(self.examples_per_step);
            own.map(|&example| example as usize).collect()
        })
    }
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

    fn batches(lengths: &[usize], train: &TrainConfig, seed: u64, epoch: usize) -> Vec<Vec<usize>> {
        EpochOrder::new(lengths.len(), |example| lengths[example], train, seed, epoch).steps(0).collect()
    }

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
