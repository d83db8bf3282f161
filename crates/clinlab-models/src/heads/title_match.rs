use clinlab_nn::{Builder, Init, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{output::PerLabel, titles::Texts};
use crate::{
    EncoderLayer, Head, HeadInput, HeadLayer, Logits, States, Subset, encoders::CharacterLstmConfig,
};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum StateSelection {
    /// The note's hidden states are pooled by a softmax of their match scores, and the label's own output weights give
    /// the logit.
    #[default]
    Soft,
    /// The highest match score is the logit.
    Hard,
}

/// C-LSTM-Att's head, which matches the labels' titles with the note. A second copy of the encoder, with its own
/// weights, reads each title. The mean of the title's hidden states is matched with each of the note's hidden states.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TitleMatchConfig {
    /// How a title's match scores with the note's hidden states become the label's logit.
    selection: StateSelection,
}

impl Component for TitleMatchConfig {
    const NAME: &'static str = "title-match";
    const SOURCE: &'static str = CharacterLstmConfig::SOURCE;
}

impl Head for TitleMatchConfig {
    fn build(
        &self,
        input @ HeadInput { width, labels, .. }: HeadInput,
        builder: &mut Builder,
    ) -> Box<dyn HeadLayer> {
        let ((vectors, encoder), count) = (input.reader(), labels.count());
        Box::new(TitleMatch {
            titles: Texts::new(builder, "titles.embedding", &labels.titles[..count], vectors),
            encoder: builder.within("titles", |builder| encoder.build(vectors.shape[1], builder)),
            output: (self.selection == StateSelection::Soft)
                .then(|| PerLabel::new(builder, width, &[], count, Init::xavier(width, 1))),
        })
    }

    fn reads_titles(&self) -> bool {
        true
    }
}

struct TitleMatch {
    titles: Texts,
    encoder: Box<dyn EncoderLayer>,
    output: Option<PerLabel>,
}

impl HeadLayer for TitleMatch {
    fn forward(&self, pass: &Pass, States { values, spans, .. }: &States, labels: Subset) -> Logits {
        let titles = self.titles.read(pass, labels.members(self.titles.count()));
        let titles = self.encoder.forward(pass, titles).means(pass);
        match &self.output {
            Some(output) => output
                .forward(pass, pass.attend(titles, values.clone(), values.clone(), spans), labels)
                .into(),
            None => States::new(pass.product(values.clone(), titles.transpose()), spans.clone())
                .maxima(pass)
                .into(),
        }
    }
}
