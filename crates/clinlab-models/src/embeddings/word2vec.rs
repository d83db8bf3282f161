use clinlab_data::{Split, vectors::Word2Vec};
use clinlab_runs::{Array, Digest};
use clinlab_spec::{Component, Result};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Embedding, Materials, TableOptions};

/// Vectors trained on the data's own texts with word2vec, and cached by their content.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trained {
    #[serde(flatten)]
    settings: Word2Vec,
    /// The texts to train on.
    #[default(vec![Split::Train, Split::Unlabelled])]
    #[schemars(length(min = 1))]
    fit_on: Vec<Split>,
    #[serde(flatten)]
    options: TableOptions,
}

impl Component for Trained {
    const NAME: &'static str = "word2vec";
    const SOURCE: &'static str = "Mikolov et al. 2013, arXiv:1310.4546";
}

impl Embedding for Trained {
    fn vectors(&self, Materials { corpus, vocabulary, cache, observer, .. }: Materials) -> Result<Array> {
        let texts = corpus.texts(&self.fit_on);
        let key = (&self.settings, vocabulary.digest(), Digest::of_texts(&texts));
        cache.value("vectors", &key, observer, |observer| {
            let texts: Vec<_> = texts.par_iter().map(|text| vocabulary.encode(text)).collect();
            self.settings.train(&texts, vocabulary.tokens().len(), observer)
        })
    }

    fn width(&self, _: Materials) -> Result<usize> {
        Ok(self.settings.dimensions)
    }

    fn options(&self) -> &TableOptions {
        &self.options
    }
}
