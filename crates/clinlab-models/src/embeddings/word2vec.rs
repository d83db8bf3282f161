use clinlab_runs::{Array, Digest, Observer, map_with_progress};
use clinlab_spec::{Component, Result};
use clinlab_text::{Split, SplitTexts, vectors::Word2Vec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smart_default::SmartDefault;

use crate::{Embedding, EmbeddingContext, TableOptions};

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

impl Trained {
    /// What `train` makes of the known tokens of each text, cached under `variant` and all else that decides it.
    pub(super) fn cached<T: Serialize + DeserializeOwned>(
        &self,
        variant: impl Serialize,
        EmbeddingContext { corpus, vocabulary, cache, observer, .. }: EmbeddingContext,
        train: impl FnOnce(&Word2Vec, &[Vec<u32>], &dyn Observer) -> Result<T>,
    ) -> Result<T> {
        let texts = corpus.texts(&self.fit_on);
        let key = (variant, &self.settings, vocabulary.digest(), Digest::of_texts(&texts));
        cache.value("vectors", &key, observer, |observer| {
            let known = |text: &&str| {
                vocabulary.encode(text).into_iter().filter(|&id| id != vocabulary.unknown()).collect()
            };
            train(
                &self.settings,
                &map_with_progress(&texts, "tokenizing", "texts", observer, known)?,
                observer,
            )
        })
    }
}

impl Component for Trained {
    const NAME: &'static str = "word2vec";
    const SOURCE: &'static str = "Mikolov et al. 2013, arXiv:1310.4546";
}

impl Embedding for Trained {
    fn vectors(&self, embedding_context: EmbeddingContext) -> Result<Array> {
        let tokens = embedding_context.vocabulary.tokens().len();
        self.cached(Self::NAME, embedding_context, |settings, texts, observer| {
            settings.train(texts, tokens, observer)
        })
    }

    fn width(&self, _: EmbeddingContext) -> Result<usize> {
        Ok(self.settings.dimensions)
    }

    fn options(&self) -> &TableOptions {
        &self.options
    }
}
