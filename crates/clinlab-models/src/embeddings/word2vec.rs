use clinlab_mapped::Sequences;
use clinlab_runs::{Array, Observer, Phase, map_in_blocks};
use clinlab_spec::{Component, Result};
use clinlab_text::{
    Split, SplitTexts,
    vectors::{Updates, Word2Vec},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smart_default::SmartDefault;

use crate::{Embedding, EmbeddingContext, TableOptions};

/// Word vectors trained with word2vec on the dataset's own texts. They are cached by the content that they were trained
/// on.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trained {
    #[serde(flatten)]
    settings: Word2Vec,
    /// How word2vec's updates are applied to the vectors.
    updates: Updates,
    /// The splits whose texts the word vectors are trained on.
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
        EmbeddingContext { corpus, vocabulary, cache, observer, seed }: EmbeddingContext,
        train: impl FnOnce((&Word2Vec, Updates), &Sequences, &dyn Observer) -> Result<T>,
    ) -> Result<T> {
        let settings = Word2Vec { seed: self.settings.seed.or(Some(seed)), ..self.settings.clone() };
        let key = (variant, &settings, self.updates, vocabulary.digest(), corpus.digest(&self.fit_on));
        cache.value("vectors", &key, observer, |observer| {
            let texts = corpus.texts(&self.fit_on);
            let known = |text: &&str| -> Vec<u32> {
                vocabulary.encode(text).into_iter().filter(|&id| id != vocabulary.unknown()).collect()
            };
            let phase = Phase::begin(observer, "tokenizing", "texts", texts.len());
            let tokens = Sequences::write(|writer| {
                map_in_blocks(&texts, |text| text.len(), phase, known, |ids| writer.push(ids))
            })?;
            train((&settings, self.updates), &tokens, observer)
        })
    }
}

impl Component for Trained {
    const NAME: &'static str = "word2vec";
    const VERSION: u32 = 2;
    const SOURCE: &'static str = "Mikolov et al. 2013, arXiv:1310.4546";
}

impl Embedding for Trained {
    fn vectors(&self, embedding_context: EmbeddingContext) -> Result<Array> {
        let tokens = embedding_context.vocabulary.tokens().len();
        self.cached(Self::NAME, embedding_context, |(settings, updates), texts, observer| {
            settings.train(updates, texts, tokens, observer)
        })
    }

    fn width(&self, _: EmbeddingContext) -> Result<usize> {
        Ok(self.settings.dimensions)
    }

    fn options(&self) -> &TableOptions {
        &self.options
    }
}
