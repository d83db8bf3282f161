//! What word2vec learns, and what it knows of the words' frequencies.

use clinlab_mapped::Sequences;
use clinlab_runs::Random;
use clinlab_spec::{Error, Result};
use rand::Rng;
use rand_distr::weighted::WeightedAliasIndex;

use super::{settings::Word2Vec, table::Table};

pub(super) struct Word2VecModel<'a> {
    pub settings: &'a Word2Vec,
    /// The input rows that make up each word.
    pub parts: &'a Sequences,
    pub input_rows: usize,
    pub inputs: Table,
    pub outputs: Table,
    /// How often each word occurs.
    pub counts: Vec<f64>,
    /// The probability that subsampling keeps each word.
    keep: Vec<f32>,
    pub noise: WeightedAliasIndex<f32>,
}

impl<'a> Word2VecModel<'a> {
    /// An untrained model, whose input vectors are drawn from `rng`.
    pub fn new(
        settings: &'a Word2Vec,
        texts: &Sequences,
        parts: &'a Sequences,
        rng: &mut Random,
    ) -> Result<Self> {
        let (vocabulary, input_rows) =
            (parts.len(), parts.iter().flatten().max().map_or(0, |&last| last as usize + 1));
        let mut counts = vec![0.0f64; vocabulary];
        texts.iter().flatten().for_each(|&id| counts[id as usize] += 1.0);
        let noise = WeightedAliasIndex::new(counts.iter().map(|count| count.powf(0.75) as f32).collect())
            .map_err(|_| {
                Error::input("word2vec has no known word to learn from").help("check `embedding.fit_on`")
            })?;
        let common = settings.subsample * counts.iter().sum::<f64>();
        let keep = |&count: &f64| match count {
            0.0 => 0.0,
            _ if common == 0.0 => 1.0,
            _ => (((count / common).sqrt() + 1.0) * common / count).min(1.0) as f32,
        };
        let keep = counts.iter().map(keep).collect();

        let dimensions = settings.dimensions;
        clinlab_runs::check_memory_for_vectors([input_rows + vocabulary, dimensions])?;
        let (mut inputs, outputs) =
            (Table::zeros(input_rows, dimensions), Table::zeros(vocabulary, dimensions));
        for row in (0..input_rows).filter(|&row| counts.get(row) != Some(&0.0)) {
            inputs.values_mut(row).fill_with(|| rng.random_range(-1.0..1.0) / dimensions as f32);
        }
        Ok(Self { settings, parts, input_rows, inputs, outputs, counts, keep, noise })
    }

    /// The words of `text` that subsampling keeps.
    pub fn subsample(&self, text: &[u32], rng: &mut Random) -> Vec<u32> {
        text.iter().copied().filter(|&id| rng.random::<f32>() < self.keep[id as usize]).collect()
    }

    /// Puts into `neighbours` the words around `position`, up to a distance that is drawn.
    #[inline(always)]
    pub fn draw_neighbours(
        &self,
        words: &[u32],
        position: usize,
        neighbours: &mut Vec<u32>,
        rng: &mut Random,
    ) {
        let reach = rng.random_range(1..=self.settings.window);
        neighbours.clear();
        neighbours.extend(&words[position.saturating_sub(reach)..position]);
        neighbours.extend(words[position + 1..].iter().take(reach));
    }
}
