//! Stochastic gradient descent for word2vec on any number of threads, with one result.
//!
//! A minibatch has two stages. First the threads share out its words, and compute their gradients from tables that do not
//! change. Then they share out the tables' rows, and add each row's gradients in the order of the words.

use std::ops::Range;

use clinlab_mapped::Sequences;
use clinlab_runs::{Phase, Random, random};
use clinlab_spec::Result;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use super::{
    model::{Word2VecModel, noise_weight},
    settings::Algorithm,
    table::{Block, add_scaled, dot},
};

/// The most words that one thread takes at a time.
const PIECE_WORDS: usize = 64;
/// The texts of about so many tokens are subsampled at once.
const TOKENS_AT_ONCE: usize = 1 << 20;

fn tune(name: &str, usual: f32) -> f32 {
    std::env::var(name).map_or(usual, |it| it.parse().unwrap())
}

/// Some consecutive words of a text.
struct Piece<'a> {
    /// All the text's words that subsampling has kept.
    words: &'a [u32],
    positions: Range<usize>,
    rate: f32,
    seed: u64,
}

/// Adds `scale` times one of a piece's vectors to a row. Both are given by their first block.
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
    /// The highest learning rate of each input row, and of each output row.
    rate_limits: [Vec<f32>; 2],
}

/// Each of `weights` as a share of them all.
fn shares(weights: impl Iterator<Item = f64> + Clone) -> Vec<f32> {
    let total: f64 = weights.clone().sum();
    weights.map(|weight| (weight / total) as f32).collect()
}

impl<'a, 'm> MinibatchTrainer<'a, 'm> {
    pub fn new(model: &'a mut Word2VecModel<'m>) -> Self {
        let Word2VecModel { settings, parts, counts, keep, .. } = &*model;
        let kept = shares(counts.iter().zip(keep).map(|(count, &keep)| count * f64::from(keep)));
        let drawn = shares(counts.iter().map(|&count| noise_weight(count).into()));
        let distinct = counts.iter().filter(|&&count| count > 0.0).count();
        let batch_words = (distinct / 4).clamp(1, tune("W_BATCH", 1024.0) as usize);

        // How many gradients each row gets for each word, on average.
        let neighbours = (settings.window + 1) as f32;
        let predictions = if matches!(settings.algorithm, Algorithm::Cbow) { 1.0 } else { neighbours };
        let mut input_uses = vec![0.0; model.input_rows];
        for (rows, share) in parts.iter().zip(&kept) {
            rows.iter().for_each(|&row| input_uses[row as usize] += neighbours * share);
        }
        let output_uses = kept
            .iter()
            .zip(&drawn)
            .map(|(kept, drawn)| predictions * (kept + settings.negatives as f32 * drawn));
        let (a, b) = (tune("W_IN", 1.0), tune("W_OUT", 1.0));
        let rate_limits = [
            input_uses.into_iter().map(|uses| a / (uses * batch_words as f32)).collect(),
            output_uses.map(|uses| b / (uses * batch_words as f32)).collect(),
        ];
        Self { model, batch_words, rate_limits }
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
                let rng = &mut random(settings.seed, "subsample", number);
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
                pulp::Arch::new().dispatch(
                    #[inline(always)]
                    || self.compute_gradients(piece, gradients),
                );
            });
            self.update(&gradients[..batch.len()]);
        }
        Ok(())
    }

    #[inline(always)]
    fn compute_gradients(&self, piece: &Piece, Gradients { vectors, updates }: &mut Gradients) {
        let model = &*self.model;
        let (blocks, words, rng) = (model.inputs.blocks, piece.words, &mut Random::seed_from_u64(piece.seed));
        let count = piece.positions.len() * blocks;
        vectors.clear();
        vectors.resize(2 * count, Block::default());
        updates.resize_with(model.inputs.shards.len(), Default::default);
        updates.iter_mut().flatten().for_each(Vec::clear);
        let mut record = |table: usize, row: usize, vector: usize, gradient: f32| {
            let ((shard, start), rate) =
                (model.inputs.locate(row), piece.rate.min(self.rate_limits[table][row]));
            updates[shard][table].push(Update {
                row: start as u32,
                vector: vector as u32,
                scale: rate * gradient,
            });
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
                add_scaled(hidden, 1.0 / rows.len() as f32, model.inputs.row(row as usize));
            }
            answers.clear();
            for &target in predicted {
                answers.push((target as usize, 1.0, 0.0));
                let noise = (0..model.settings.negatives).map(|_| rng.sample(&model.noise));
                answers.extend(noise.filter(|&word| word != target as usize).map(|word| (word, 0.0, 0.0)));
            }
            // The logits come first, so that the loads of their rows overlap.
            for (word, _, logit) in &mut answers {
                *logit = dot(hidden, model.outputs.row(*word));
            }
            for &(word, label, logit) in &answers {
                let gradient = label - 1.0 / (1.0 + (-logit).exp());
                add_scaled(error, gradient, model.outputs.row(word));
                record(1, word, start, gradient);
            }
            rows.iter().for_each(|&row| record(0, row as usize, count + start, 1.0));
        }
    }

    fn update(&mut self, batch: &[Gradients]) {
        let Word2VecModel { inputs, outputs, .. } = &mut *self.model;
        let blocks = inputs.blocks;
        let shards = inputs.shards.par_iter_mut().zip(&mut outputs.shards).enumerate();
        shards.for_each(|(shard, (inputs, outputs))| {
            pulp::Arch::new().dispatch(
                #[inline(always)]
                || {
                    for Gradients { vectors, updates } in batch {
                        for (table, updates) in [&mut *inputs, &mut *outputs].into_iter().zip(&updates[shard])
                        {
                            for &Update { row, vector, scale } in updates {
                                add_scaled(
                                    &mut table[row as usize..][..blocks],
                                    scale,
                                    &vectors[vector as usize..][..blocks],
                                );
                            }
                        }
                    }
                },
            );
        });
    }
}
