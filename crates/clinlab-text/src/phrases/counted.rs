//! A plug-in's tokenizer, which only says how a text divides.

use std::{borrow::Cow, path::Path, sync::Arc};

use clinlab_runs::{Cache, Observer, Stored};
use clinlab_spec::{Component, Problem, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::{Cut, FILE, PhraseOptions, PhraseRecord};
use crate::{SplitTexts, Tokenizer, Vocabulary, lost_numbers};

/// Divides a text into tokens. clinlab counts them, numbers them and stores them with the model, and adds the options
/// `lowercase`, `min_documents`, `max_vocabulary`, `max_tokens` and `fit_on`.
pub trait TextSplitter: Send + Sync {
    /// The tokens of `text`, in order. They must follow from the text and the options alone, and so from no file.
    /// `explain` highlights those that are spelt as they stand in the text.
    fn tokens(&self, text: &str) -> Vec<String>;
}

/// A [`TextSplitter`] as a [`Tokenizer`].
pub struct CountedTokenizer<D> {
    divider: Arc<D>,
    options: PhraseOptions,
    written: Value,
}

impl<'de, D: Component> Deserialize<'de> for CountedTokenizer<D> {
    fn deserialize<R: Deserializer<'de>>(reader: R) -> Result<Self, R::Error> {
        let written = Value::deserialize(reader)?;
        let divider = Arc::new(D::deserialize(&written).map_err(R::Error::custom)?);
        Ok(Self {
            divider,
            options: PhraseOptions::deserialize(&written).map_err(R::Error::custom)?,
            written,
        })
    }
}

impl<D: Component> JsonSchema for CountedTokenizer<D> {
    fn schema_name() -> Cow<'static, str> {
        D::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (mut own, shared) = (D::json_schema(generator), PhraseOptions::json_schema(generator));
        let options =
            [&own, &shared].map(|schema| schema.get("properties").and_then(Value::as_object).cloned());
        own.insert("properties".into(), options.into_iter().flatten().flatten().collect());
        own
    }
}

impl<D: Component> Component for CountedTokenizer<D> {
    const NAME: &'static str = D::NAME;
    const VERSION: u32 = D::VERSION;
    const SOURCE: &'static str = D::SOURCE;

    fn problems(&self) -> Vec<Problem> {
        self.divider.problems()
    }
}

impl<D: Component + TextSplitter> Cut for CountedTokenizer<D> {
    fn cut(&self, text: &str) -> Vec<String> {
        let text = String::from_iter(text.nfc());
        self.divider.tokens(&if self.options.lowercase { text.to_lowercase() } else { text })
    }

    fn join(&self, tokens: &[&str]) -> String {
        tokens.join(" ")
    }

    fn dropped_numbers(&self, text: &str) -> usize {
        lost_numbers(text, || self.cut(text).join(" "))
    }

    fn identity(&self) -> Value {
        json!([D::NAME, D::VERSION, self.written])
    }
}

impl<D> Clone for CountedTokenizer<D> {
    fn clone(&self) -> Self {
        Self { divider: self.divider.clone(), options: self.options.clone(), written: self.written.clone() }
    }
}

impl<D: Component + TextSplitter> Tokenizer for CountedTokenizer<D> {
    fn fit(
        &self,
        corpus: &dyn SplitTexts,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Box<dyn Vocabulary>> {
        self.options.fit(self.clone(), Vec::new(), corpus, cache, observer)
    }

    fn load(&self, folder: &Path) -> Result<Box<dyn Vocabulary>> {
        Ok(self.options.with(self.clone(), PhraseRecord::load(&folder.join(FILE))?))
    }
}
