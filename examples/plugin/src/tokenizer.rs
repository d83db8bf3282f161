use clinlab::{
    Component, Tokenizer,
    schemars::{self, JsonSchema},
    serde::{Deserialize, Serialize},
};

/// The first letters of each word, which is a crude stemmer for any language.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(crate = "clinlab::serde", default)]
pub struct Stems {
    /// How many letters are kept.
    #[schemars(range(min = 1))]
    letters: usize,
}

impl Default for Stems {
    fn default() -> Self {
        Self { letters: 6 }
    }
}

impl Component for Stems {
    const NAME: &'static str = "stems";
}

impl Tokenizer for Stems {
    fn tokens(&self, text: &str) -> Vec<String> {
        let words = text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
        words.map(|word| word.chars().take(self.letters).collect()).collect()
    }
}
