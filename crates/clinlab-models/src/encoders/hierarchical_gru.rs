use std::ops::Range;

use clinlab_kernels::{attend, tanh};
use clinlab_nn::{Builder, Init, Parameter, Pass};
use clinlab_spec::Component;
use clinlab_text::outline::{Outline, Segments, segments_in};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::BiGruConfig;
use crate::{EncoderLayer, States, VectorEncoder};

/// HA-GRU's encoder, which gives one hidden state for each sentence. A bidirectional GRU with attention reads the words
/// of each sentence, and a second bidirectional GRU reads the sentences.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HierarchicalGruConfig {
    /// The parts of a note that are treated as its sentences.
    #[default(Segments::Sentences)]
    segments: Segments,
    /// The hidden size of each direction of both GRUs.
    #[default(128)]
    #[schemars(range(min = 1, max = 2048))]
    hidden: usize,
    /// The size of the attention layer over the words.
    #[default(128)]
    #[schemars(range(min = 1, max = 8192))]
    attention: usize,
    /// The dropout probability for each GRU's output and for each sentence's vector.
    #[default(0.1)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Component for HierarchicalGruConfig {
    const NAME: &'static str = "hierarchical-gru";
    const SOURCE: &'static str = "Baumel et al. 2018, arXiv:1709.09587";
}

impl VectorEncoder for HierarchicalGruConfig {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        let &Self { hidden, attention, dropout, .. } = self;
        Box::new(HierarchicalGru {
            words: builder.within("words", |builder| BiGruConfig::plain(width, hidden, builder)),
            projection: builder.weight(
                "projection",
                [attention, 2 * hidden],
                Init::xavier(2 * hidden, attention),
            ),
            query: builder.weight("query", [1, attention], Init::xavier(attention, 1)),
            sentences: builder.within("sentences", |builder| BiGruConfig::plain(2 * hidden, hidden, builder)),
            dropout,
        })
    }

    fn outline(&self) -> Option<Outline> {
        Some(Outline { segments: self.segments, spelt: false })
    }
}

struct HierarchicalGru {
    words: Box<dyn EncoderLayer>,
    projection: Parameter,
    query: Parameter,
    sentences: Box<dyn EncoderLayer>,
    dropout: f64,
}

impl EncoderLayer for HierarchicalGru {
    fn width(&self) -> usize {
        self.sentences.width()
    }

    fn positions(&self, document: &[u32]) -> Vec<Range<usize>> {
        segments_in(document)
    }

    fn forward(&self, pass: &Pass, input: States) -> States {
        let ([_, sentences, notes], drop) = (input.levels(), |values| pass.dropout(values, self.dropout));
        let words = drop(self.words.forward(pass, States::new(input.values, sentences.clone())).values);
        let keys = tanh(pass.product(words.clone(), pass.weight(self.projection).transpose()));
        let vectors = drop(attend(pass.weight(self.query), keys, words, &sentences, pass.precision()));
        States::new(drop(self.sentences.forward(pass, States::new(vectors, notes.clone())).values), notes)
    }
}
