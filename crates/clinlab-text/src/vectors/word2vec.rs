//! word2vec with negative sampling (Mikolov et al. 2013), at gensim's defaults.
//!
//! It runs on one thread: the usual lock-free updates would make the result depend on timing.

use clinlab_runs::{Array, Observer, Random, Report, random};
use clinlab_spec::{Error, Result};
use rand::Rng;
use rand_distr::weighted::WeightedAliasIndex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

const FINAL_RATE: f32 = 1e-4;
const LANES: usize = 16;

/// Rows are padded with zeros to whole blocks, so that every loop is whole vector instructions.
type TextBlock = [f32; LANES];

/// What is predicted from what.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    /// A word from the mean of its neighbours.
    #[default]
    Cbow,
    /// A word from each neighbour in turn.
    SkipGram,
}

/// The settings of word2vec.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Word2Vec {
    /// The length of a vector.
    #[default(100)]
    #[schemars(range(min = 1, max = 4096))]
    pub dimensions: usize,
    /// What is predicted from what.
    pub algorithm: Algorithm,
    /// Passes over the texts.
    #[default(5)]
    #[schemars(range(min = 1, max = 100_000))]
    pub epochs: u64,
    /// The farthest neighbour. Each word draws its own reach up to this.
    #[default(5)]
    #[schemars(range(min = 1, max = 1000))]
    pub window: usize,
    /// Noise words drawn for each true one.
    #[default(5)]
    #[schemars(range(min = 1, max = 1000))]
    pub negatives: usize,
    /// Words above this share of the text are skipped at random; 0 skips none.
    #[default(1e-3)]
    #[schemars(range(min = 0, max = 1))]
    pub subsample: f64,
    /// The first learning rate, which falls linearly to 0.0001.
    #[default(0.025)]
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub lr: f64,
    /// Chooses the vectors. It is apart from the run's seed, so that all seeds share them.
    pub seed: u64,
}

struct Word2VecTrainer<'a> {
    settings: &'a Word2Vec,
    /// The input rows that make up each word.
    parts: &'a [Vec<u32>],
    blocks: usize,
    inputs: Vec<TextBlock>,
    outputs: Vec<TextBlock>,
    noise: WeightedAliasIndex<f32>,
    hidden: Vec<TextBlock>,
    error: Vec<TextBlock>,
}

#[inline(always)]
fn add_scaled(sum: &mut [TextBlock], scale: f32, values: &[TextBlock]) {
    for (sum, value) in sum.as_flattened_mut().iter_mut().zip(values.as_flattened()) {
        *sum += scale * value;
    }
}

#[inline(always)]
fn dot(left: &[TextBlock], right: &[TextBlock]) -> f32 {
    let mut lanes = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        lanes = std::array::from_fn(|lane| lanes[lane] + left[lane] * right[lane]);
    }
    let quarter: [f32; 4] =
        std::array::from_fn(|lane| (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 4] + lanes[lane + 12]));
    quarter.iter().sum()
}

impl Word2VecTrainer<'_> {
    /// One step of predicting `target` from the mean of the input rows in `context`.
    #[inline(always)]
    fn predict(&mut self, context: &[u32], target: u32, rate: f32, rng: &mut Random) {
        let row = |word: usize| word * self.blocks..(word + 1) * self.blocks;
        self.hidden.fill([0.0; LANES]);
        self.error.fill([0.0; LANES]);
        for &word in context {
            add_scaled(&mut self.hidden, 1.0 / context.len() as f32, &self.inputs[row(word as usize)]);
        }
        for draw in 0..=self.settings.negatives {
            let word = if draw == 0 { target as usize } else { rng.sample(&self.noise) };
            if draw > 0 && word == target as usize {
                continue;
            }
            let output = &mut self.outputs[row(word)];
            let step = rate * (f32::from(draw == 0) - 1.0 / (1.0 + (-dot(&self.hidden, output)).exp()));
            add_scaled(&mut self.error, step, output);
            add_scaled(output, step, &self.hidden);
        }
        for &word in context {
            add_scaled(&mut self.inputs[row(word as usize)], 1.0, &self.error);
        }
    }

    #[inline(always)]
    fn learn(&mut self, words: &[u32], rate: f32, rng: &mut Random) {
        let (mut context, mut rows) = (Vec::<u32>::new(), Vec::new());
        for (position, &word) in words.iter().enumerate() {
            let reach = rng.random_range(1..=self.settings.window);
            context.clear();
            context.extend(&words[position.saturating_sub(reach)..position]);
            context.extend(words[position + 1..].iter().take(reach));
            let group = match self.settings.algorithm {
                Algorithm::Cbow => context.len().max(1),
                Algorithm::SkipGram => 1,
            };
            for context in context.chunks(group) {
                rows.clear();
                context.iter().for_each(|&neighbour| rows.extend_from_slice(&self.parts[neighbour as usize]));
                self.predict(&rows, word, rate, rng);
            }
        }
    }
}

impl Word2Vec {
    /// Trains a row for each of `vocabulary` ids on `texts`, which hold no unknown word.
    pub fn train(&self, texts: &[Vec<u32>], vocabulary: usize, observer: &dyn Observer) -> Result<Array> {
        self.train_parts(texts, &(0..vocabulary as u32).map(|own| vec![own]).collect::<Vec<_>>(), observer)
    }

    /// Trains the rows that the words are the means of. A word's first part is its own id.
    pub(super) fn train_parts(
        &self,
        texts: &[Vec<u32>],
        parts: &[Vec<u32>],
        observer: &dyn Observer,
    ) -> Result<Array> {
        let (vocabulary, rows) =
            (parts.len(), parts.iter().flatten().max().map_or(0, |&last| last as usize + 1));
        let mut counts = vec![0.0f64; vocabulary];
        texts.iter().flatten().for_each(|&id| counts[id as usize] += 1.0);
        let noise = WeightedAliasIndex::new(counts.iter().map(|count| count.powf(0.75) as f32).collect())
            .map_err(|_| {
                Error::input("word2vec has no known word to learn from").help("check `embedding.fit_on`")
            })?;
        let common = self.subsample * counts.iter().sum::<f64>();
        let keep = |&count: &f64| match count {
            0.0 => 0.0,
            _ if common == 0.0 => 1.0,
            _ => (((count / common).sqrt() + 1.0) * common / count) as f32,
        };
        let keep: Vec<f32> = counts.iter().map(keep).collect();

        clinlab_runs::check_memory_for_vectors([rows + vocabulary, self.dimensions])?;
        let blocks = self.dimensions.div_ceil(LANES);
        let zeros = |rows: usize| vec![[0.0; LANES]; rows * blocks];
        let (inputs, outputs) = (zeros(rows), zeros(vocabulary));
        let mut trainer = Word2VecTrainer {
            settings: self,
            parts,
            blocks,
            inputs,
            outputs,
            noise,
            hidden: zeros(1),
            error: zeros(1),
        };
        let rng = &mut random(self.seed, "word2vec", 0);
        for (_, row) in
            trainer.inputs.chunks_mut(blocks).enumerate().filter(|(row, _)| counts.get(*row) != Some(&0.0))
        {
            row.as_flattened_mut()[..self.dimensions]
                .fill_with(|| rng.random_range(-1.0..1.0) / self.dimensions as f32);
        }

        let total = self.epochs * texts.iter().map(|text| text.len() as u64).sum::<u64>();
        observer.report(Report::Began { work: "word vectors", unit: "words", done: 0, total });
        let mut done = 0;
        for text in (0..self.epochs).flat_map(|_| texts) {
            observer.check_interrupted()?;
            let rate = FINAL_RATE + (self.lr as f32 - FINAL_RATE) * (1.0 - done as f64 / total as f64) as f32;
            let words: Vec<u32> =
                text.iter().copied().filter(|&id| rng.random::<f32>() < keep[id as usize]).collect();
            pulp::Arch::new().dispatch(
                #[inline(always)]
                || trainer.learn(&words, rate, rng),
            );
            done += text.len() as u64;
            observer.report(Report::Advanced(text.len() as u64));
        }
        observer.report(Report::Ended);
        let values: Vec<f32> = trainer
            .inputs
            .chunks(blocks)
            .flat_map(|row| &row.as_flattened()[..self.dimensions])
            .copied()
            .collect();
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::failure("word2vec diverged").help("lower `embedding.lr`"));
        }
        Ok(Array { shape: [rows, self.dimensions], values })
    }
}

#[cfg(test)]
mod tests {
    use clinlab_runs::Silent;

    use super::*;

    #[test]
    fn words_of_one_topic_end_up_nearest_and_training_repeats() {
        let rng = &mut random(0, "texts", 0);
        let texts: Vec<Vec<u32>> = (0..300)
            .map(|text| (0..30).map(|_| 2 + text % 3 * 5 + rng.random_range(0..5)).collect())
            .collect();
        for algorithm in [Algorithm::Cbow, Algorithm::SkipGram] {
            let settings = Word2Vec { algorithm, dimensions: 20, subsample: 0.0, ..Word2Vec::default() };
            let table = settings.train(&texts, 18, &Silent).unwrap();
            assert_eq!(table, settings.train(&texts, 18, &Silent).unwrap());
            assert_eq!(table.row(17), [0.0; 20], "a word that never occurs has no vector");
            let product =
                |a: usize, b: usize| table.row(a).iter().zip(table.row(b)).map(|(x, y)| x * y).sum::<f32>();
            for (a, b) in (2..17).flat_map(|a| (2..17).map(move |b| (a, b))) {
                let cosine = product(a, b) / (product(a, a) * product(b, b)).sqrt();
                assert_eq!(
                    cosine > 0.8,
                    (a - 2) / 5 == (b - 2) / 5,
                    "{algorithm:?}: {a} and {b} have {cosine}"
                );
            }
        }
    }
}
