use std::ops::Range;

use clinlab_nn::{Builder, Pass};
use clinlab_spec::Component;
use clinlab_text::outline::{Outline, Segments, segments_in};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::recurrent::plain_lstm;
use crate::{EncoderLayer, States, VectorEncoder};

/// C-LSTM-Att's encoder, which gives one hidden state for each diagnosis that a note lists. One LSTM reads the tokens
/// of each word, which are usually its characters, and a second LSTM reads the words.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CharacterLstmConfig {
    /// The parts of a note that each get one hidden state.
    #[default(Segments::Diagnoses)]
    segments: Segments,
    /// The hidden size of both LSTMs.
    #[default(200)]
    #[schemars(range(min = 1, max = 2048))]
    hidden: usize,
    /// The dropout probability for the encoder's output.
    #[default(0.5)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Component for CharacterLstmConfig {
    const NAME: &'static str = "character-lstm";
    const SOURCE: &'static str = "Shi et al. 2017, arXiv:1711.04075";
}

impl VectorEncoder for CharacterLstmConfig {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        Box::new(CharacterLstm {
            letters: builder.within("letters", |builder| plain_lstm(width, self.hidden, builder)),
            words: builder.within("words", |builder| plain_lstm(self.hidden, self.hidden, builder)),
            dropout: self.dropout,
        })
    }

    fn outline(&self) -> Option<Outline> {
        Some(Outline { segments: self.segments, spelt: true })
    }
}

struct CharacterLstm {
    letters: Box<dyn EncoderLayer>,
    words: Box<dyn EncoderLayer>,
    dropout: f64,
}

impl EncoderLayer for CharacterLstm {
    fn width(&self) -> usize {
        self.words.width()
    }

    fn positions(&self, document: &[u32]) -> Vec<Range<usize>> {
        segments_in(document)
    }

    fn forward(&self, pass: &Pass, input: States) -> States {
        let [words, items, notes] = input.levels();
        let words = self.letters.forward(pass, States::new(input.values, words)).finals();
        let items = self.words.forward(pass, States::new(words, items)).finals();
        States::new(pass.dropout(items, self.dropout), notes)
    }
}
