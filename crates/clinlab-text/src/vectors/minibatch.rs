//! Stochastic gradient descent for word2vec on any number of threads, with one result.
//!
//! A minibatch has two stages. First the threads share out its words, and compute their gradients from tables that do not
//! change. Then they share out the tables' rows, and add each row's gradients in the order of the words.

use std::ops::Range;

use clinlab_mapped::Sequences;
use clinlab_runs::{Phase, Random, random};
use clinlab_spec::Result;
use pulp::{Simd, WithSimd};
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use super::{
    model::Word2VecModel,
    settings::Algorithm,
    table::{Block, add_scaled, dot},
};

/// The most words that one thread takes at a time.
const PIECE_WORDS: usize = 32;
const MOST_BATCH_WORDS: usize = 1024;
/// A common word gets many gradients in one minibatch, and their sum would overshoot. So a row's learning rate is lowered
/// until, times the number of its gradients, it is at most this: for an input row, and for an output row. Skip-gram diverges at
/// about four times the second.
const MOST_TOTAL_RATE: [f32; 2] = [4.0, 1.0];
/// The texts of about so many tokens are subsampled at once.
const TOKENS_AT_ONCE: usize = 1 << 20;

/// Some consecutive words of a text.
struct Piece<'a> {
    /// All the text's words that subsampling has kept.
    words: &'a [u32],
    positions: Range<usize>,
    rate: f32,
    seed: u64,
}

/// Adds `scale` times one of a piece's vectors, given by its first block, to a row of a shard.
#[derive(Clone, Copy)]
struct Update {
    row: u32,
    vector: u32,
    scale: f32,
}

/// The gradients of one piece.
#[derive(Default)]
struct Gradients {
    /// The hidden vector of each word, and then the error of each.
    vectors: Vec<Block>,
    /// For each shard, the updates of the input table and those of the output table.
    updates: Vec<[Vec<Update>; 2]>,
}

pub(super) struct MinibatchTrainer<'a, 'm> {
    model: &'a mut Word2VecModel<'m>,
    batch_words: usize,
    /// For each shard of either table, how many gradients each row has in the present minibatch.
    uses: Vec<[Vec<u32>; 2]>,
}

impl<'a, 'm> MinibatchTrainer<'a, 'm> {
    pub fn new(model: &'a mut Word2VecModel<'m>) -> Self {
        // With few distinct words, each would be used many times in a large minibatch.
        let batch_words =
            (model.counts.iter().filter(|&&count| count > 0.0).count() / 4).clamp(1, MOST_BATCH_WORDS);
        let unused =
            [&model.inputs, &model.outputs].map(|table| vec![0; table.shards[0].len() / table.blocks]);
        Self { uses: vec![unused; model.inputs.shards.len()], model, batch_words }
    }

    /// Trains on `total` words: every epoch of `texts`.
    pub fn train(&mut self, texts: &Sequences, total: usize, phase: &Phase) -> Result<()> {
        let (settings, size, mut done) = (self.model.settings, self.batch_words.min(PIECE_WORDS), 0);
        let mut rest = (0..settings.epochs).flat_map(|_| texts.iter()).zip(0..).peekable();
        while rest.peek().is_some() {
            let (mut group, mut tokens) = (Vec::new(), 0);
            while let Some((text, number)) = rest.next_if(|_| tokens < TOKENS_AT_ONCE) {
                group.push((text, number, settings.rate(done + tokens, total)));
                tokens += text.len();
            }
            let subsample = |(text, number, rate)| {
                let rng = &mut random(settings.seed(), "subsample", number);
                (self.model.subsample(text, rng), rate, rng.random::<u64>())
            };
            let kept: Vec<_> = group.into_par_iter().map(subsample).collect();
            let pieces = kept.iter().flat_map(|&(ref words, rate, seed)| {
                (0..words.len()).step_by(size).map(move |start| {
                    let positions = start..words.len().min(start + size);
                    Piece { words, positions, rate, seed: seed.wrapping_add(start as u64) }
                })
            });
            self.train_on(pieces, phase)?;
            done += tokens;
            phase.advance(tokens)?;
        }
        Ok(())
    }

    fn train_on<'p>(&mut self, pieces: impl Iterator<Item = Piece<'p>>, phase: &Phase) -> Result<()> {
        let (mut pieces, mut batch, mut gradients) = (pieces.peekable(), Vec::new(), Vec::new());
        while pieces.peek().is_some() {
            phase.advance(0)?;
            let mut words = 0;
            batch.clear();
            while let Some(piece) = pieces.next_if(|_| words < self.batch_words) {
                words += piece.positions.len();
                batch.push(piece);
            }
            gradients.resize_with(batch.len().max(gradients.len()), Gradients::default);
            gradients.par_iter_mut().zip(&batch).for_each(|(gradients, piece)| {
                pulp::Arch::new().dispatch(ComputeGradients { model: self.model, piece, gradients });
            });
            self.update(&gradients[..batch.len()], batch[0].rate);
        }
        Ok(())
    }

    fn update(&mut self, batch: &[Gradients], rate: f32) {
        let Word2VecModel { inputs, outputs, .. } = &mut *self.model;
        let blocks = inputs.blocks;
        let shards = inputs.shards.par_iter_mut().zip(&mut outputs.shards).zip(&mut self.uses).enumerate();
        shards.for_each(|(shard, ((inputs, outputs), uses))| {
            pulp::Arch::new().dispatch(UpdateShard {
                tables: [inputs, outputs],
                uses,
                shard,
                blocks,
                batch,
                rate,
            });
        });
    }
}

/// The first stage, for one piece.
struct ComputeGradients<'a> {
    model: &'a Word2VecModel<'a>,
    piece: &'a Piece<'a>,
    gradients: &'a mut Gradients,
}

impl WithSimd for ComputeGradients<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { model, piece, gradients: Gradients { vectors, updates } } = self;
        let (blocks, words, rng) = (model.inputs.blocks, piece.words, &mut Random::seed_from_u64(piece.seed));
        let count = piece.positions.len() * blocks;
        vectors.clear();
        vectors.resize(2 * count, Block::default());
        updates.resize_with(model.inputs.shards.len(), Default::default);
        updates.iter_mut().flatten().for_each(Vec::clear);
        let mut record = |table: usize, row: usize, vector: usize, scale: f32| {
            let (shard, row) = model.inputs.locate(row);
            updates[shard][table].push(Update { row: row as u32, vector: vector as u32, scale });
        };
        let (hiddens, errors) = vectors.split_at_mut(count);
        let (mut neighbours, mut rows, mut answers) = (Vec::<u32>::new(), Vec::<u32>::new(), Vec::new());
        for (start, position) in (0..).step_by(blocks).zip(piece.positions.clone()) {
            model.draw_neighbours(words, position, &mut neighbours, rng);
            if neighbours.is_empty() {
                continue;
            }
            let (given, predicted) = match model.settings.algorithm {
                Algorithm::Cbow => (&neighbours[..], &words[position..=position]),
                Algorithm::SkipGram => (&words[position..=position], &neighbours[..]),
            };
            rows.clear();
            given.iter().for_each(|&word| rows.extend_from_slice(&model.parts[word as usize]));
            let (hidden, error) = (&mut hiddens[start..][..blocks], &mut errors[start..][..blocks]);
            for &row in &rows {
                add_scaled(simd, hidden, 1.0 / rows.len() as f32, model.inputs.row(row as usize));
            }
            answers.clear();
            for &target in predicted {
                answers.push((target as usize, 1.0, 0.0));
                let noise = (0..model.settings.negatives).map(|_| rng.sample(&model.noise));
                answers.extend(noise.filter(|&word| word != target as usize).map(|word| (word, 0.0, 0.0)));
            }
            // The logits come first, so that the loads of their rows overlap.
            for (word, _, logit) in &mut answers {
                *logit = dot(simd, hidden, model.outputs.row(*word));
            }
            for &(word, label, logit) in &answers {
                let gradient = label - 1.0 / (1.0 + (-logit).exp());
                add_scaled(simd, error, gradient, model.outputs.row(word));
                record(1, word, start, gradient);
            }
            rows.iter().for_each(|&row| record(0, row as usize, count + start, 1.0));
        }
    }
}

/// The second stage, for one shard of the input table and of the output table.
struct UpdateShard<'a> {
    tables: [&'a mut [Block]; 2],
    uses: &'a mut [Vec<u32>; 2],
    shard: usize,
    /// The number of blocks in a row.
    blocks: usize,
    batch: &'a [Gradients],
    rate: f32,
}

impl WithSimd for UpdateShard<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { tables, uses, shard, blocks, batch, rate } = self;
        for (kind, (table, uses)) in tables.into_iter().zip(uses).enumerate() {
            let rows = || {
                batch.iter().flat_map(|piece| &piece.updates[shard][kind]).map(|update| update.row as usize)
            };
            rows().for_each(|row| uses[row] += 1);
            for Gradients { vectors, updates } in batch {
                for &Update { row, vector, scale } in &updates[shard][kind] {
                    let (row, vector) = (row as usize, &vectors[vector as usize..][..blocks]);
                    let rate = rate.min(MOST_TOTAL_RATE[kind] / uses[row] as f32);
                    add_scaled(simd, &mut table[row * blocks..][..blocks], rate * scale, vector);
                }
            }
            rows().for_each(|row| uses[row] = 0);
        }
    }
}
