//! Stochastic gradient descent for word2vec, with an update after each word.

use clinlab_mapped::Sequences;
use clinlab_runs::{Phase, Random};
use clinlab_spec::Result;
use pulp::{Simd, WithSimd};
use rand::Rng;

use super::{
    model::Word2VecModel,
    settings::Algorithm,
    table::{Block, add_scaled, dot},
};

/// Trains on `total` words: every epoch of `texts`.
pub(super) fn train(
    model: &mut Word2VecModel,
    texts: &Sequences,
    total: usize,
    phase: &Phase,
    rng: &mut Random,
) -> Result<()> {
    let mut done = 0;
    for text in (0..model.settings.epochs).flat_map(|_| texts.iter()) {
        let (words, rate) = (model.subsample(text, rng), model.settings.rate(done, total));
        pulp::Arch::new().dispatch(Learn { model, words: &words, rate, rng });
        done += text.len();
        phase.advance(text.len())?;
    }
    Ok(())
}

/// Trains on the words of one text.
struct Learn<'a, 'm> {
    model: &'a mut Word2VecModel<'m>,
    words: &'a [u32],
    rate: f32,
    rng: &'a mut Random,
}

impl WithSimd for Learn<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { model, words, rate, rng } = self;
        let (mut neighbours, mut rows) = (Vec::new(), Vec::new());
        let mut vectors = vec![Block::default(); 2 * model.inputs.blocks];
        for (position, &word) in words.iter().enumerate() {
            model.draw_neighbours(words, position, &mut neighbours, rng);
            let group = match model.settings.algorithm {
                Algorithm::Cbow => neighbours.len().max(1),
                Algorithm::SkipGram => 1,
            };
            for context in neighbours.chunks(group) {
                rows.clear();
                context
                    .iter()
                    .for_each(|&neighbour| rows.extend_from_slice(&model.parts[neighbour as usize]));
                predict(simd, model, &rows, word as usize, rate, &mut vectors, rng);
            }
        }
    }
}

/// One step of predicting `target` from the mean of these input `rows`. `vectors` has room for two.
#[inline(always)]
fn predict(
    simd: impl Simd,
    model: &mut Word2VecModel,
    rows: &[u32],
    target: usize,
    rate: f32,
    vectors: &mut [Block],
    rng: &mut Random,
) {
    vectors.fill(Block::default());
    let (hidden, error) = vectors.split_at_mut(model.inputs.blocks);
    for &row in rows {
        add_scaled(simd, hidden, 1.0 / rows.len() as f32, model.inputs.row(row as usize));
    }
    for draw in 0..=model.settings.negatives {
        let word = if draw == 0 { target } else { rng.sample(&model.noise) };
        if draw > 0 && word == target {
            continue;
        }
        let output = model.outputs.row_mut(word);
        let step = rate * (f32::from(draw == 0) - 1.0 / (1.0 + (-dot(simd, hidden, output)).exp()));
        add_scaled(simd, error, step, output);
        add_scaled(simd, output, step, hidden);
    }
    for &row in rows {
        add_scaled(simd, model.inputs.row_mut(row as usize), 1.0, error);
    }
}
