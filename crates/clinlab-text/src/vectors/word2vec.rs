//! word2vec with negative sampling (Mikolov et al. 2013), at gensim's defaults.
//!
//! It makes none of the usual lock-free updates, since the result would then depend on timing.

use clinlab_mapped::Sequences;
use clinlab_runs::{Array, Observer, Phase, random};
use clinlab_spec::{Error, Result};

use super::{
    minibatch::MinibatchTrainer,
    model::Word2VecModel,
    sequential,
    settings::{Updates, Word2Vec},
};

impl Word2Vec {
    /// Trains a row for each of `vocabulary` ids on `texts`, which hold no unknown word.
    pub fn train(
        &self,
        updates: Updates,
        texts: &Sequences,
        vocabulary: usize,
        observer: &dyn Observer,
    ) -> Result<Array> {
        self.train_parts(updates, texts, &(0..vocabulary as u32).map(|own| [own]).collect(), observer)
    }

    /// Trains the rows that the words are the means of. A word's first part is its own id.
    pub(super) fn train_parts(
        &self,
        updates: Updates,
        texts: &Sequences,
        parts: &Sequences,
        observer: &dyn Observer,
    ) -> Result<Array> {
        let rng = &mut random(self.seed(), "word2vec", 0);
        let mut model = Word2VecModel::new(self, texts, parts, rng)?;
        let total = self.epochs as usize * texts.iter().map(<[u32]>::len).sum::<usize>();
        let phase = Phase::begin(observer, "word vectors", "words", total);
        match updates {
            Updates::Minibatch => MinibatchTrainer::new(&mut model).train(texts, total, &phase)?,
            Updates::Sequential => sequential::train(&mut model, texts, total, &phase, rng)?,
        }
        let values: Vec<f32> =
            (0..model.input_rows).flat_map(|row| model.inputs.values(row)).copied().collect();
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::failure("word2vec diverged").help("lower `embedding.lr`"));
        }
        Ok(Array { shape: [model.input_rows, self.dimensions], values })
    }
}

#[cfg(test)]
mod tests {
    use clinlab_runs::Silent;

    use super::{super::settings::Algorithm, *};
    use rand::Rng;

    #[test]
    fn the_number_of_threads_changes_no_bit() {
        let rng = &mut random(0, "texts", 0);
        let mut word = |_| (rng.random::<f32>().powi(3) * 5000.0) as u32;
        let texts: Sequences =
            (0..100).map(|text| (0..7 * text).map(&mut word).collect::<Vec<_>>()).collect();
        let parts: Sequences = (0..5000).map(|own| [own, 5000 + own % 7, 5007 + own % 300]).collect();
        for algorithm in [Algorithm::Cbow, Algorithm::SkipGram] {
            let settings = Word2Vec { algorithm, dimensions: 20, epochs: 2, ..Word2Vec::default() };
            let [one, two, five] = [1, 2, 5].map(|threads| {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                pool.install(|| settings.train_parts(Updates::Minibatch, &texts, &parts, &Silent).unwrap())
            });
            assert!(one == two && one == five, "{algorithm:?}");
        }
    }

    #[test]
    fn words_of_one_topic_end_up_nearest_and_training_repeats() {
        let rng = &mut random(0, "texts", 0);
        let texts: Sequences = (0..300)
            .map(|text| (0..30).map(|_| 2 + text % 3 * 5 + rng.random_range(0..5)).collect::<Vec<u32>>())
            .collect();
        let both = |algorithm| [(algorithm, Updates::Minibatch), (algorithm, Updates::Sequential)];
        for (algorithm, updates) in [Algorithm::Cbow, Algorithm::SkipGram].into_iter().flat_map(both) {
            let settings = Word2Vec { algorithm, dimensions: 20, subsample: 0.0, ..Word2Vec::default() };
            let table = settings.train(updates, &texts, 18, &Silent).unwrap();
            assert_eq!(table, settings.train(updates, &texts, 18, &Silent).unwrap());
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
