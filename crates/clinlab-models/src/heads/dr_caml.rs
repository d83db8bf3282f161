use std::collections::BTreeMap;

use clinlab_kernels::{LabelAttention, Matrix, RowMap, gather, matrix};
use clinlab_nn::{Builder, Dense, Init, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{CamlConfig, caml, titles::Texts};
use crate::{
    EncoderLayer, Head, HeadInput, HeadLayer, Logits, States, Subset, VectorEncoder, encoders::CnnConfig,
};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PenaltyReduction {
    /// The distances are summed over the true labels, as in the authors' code.
    #[default]
    Sum,
    /// The distances are averaged over the true labels.
    Mean,
}

/// DR-CAML: CAML's label attention, regularised by the labels' titles. A penalty pulls each true label's output weights
/// towards an encoding of its title. A label that training never saw uses that encoding as its output weights.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DrCamlConfig {
    /// The weight in the loss of the mean squared distance between a true label's output weights and the encoding of
    /// its title. The paper calls this weight lambda.
    #[default(0.01)]
    #[schemars(extend("exclusiveMinimum" = 0))]
    title_weight: f64,
    /// How the title penalties of a note's true labels are combined.
    combine: PenaltyReduction,
    /// The kernel size, in tokens, of the convolution that encodes the titles.
    #[default(10)]
    #[schemars(range(min = 1, max = 256))]
    window: usize,
}

impl Component for DrCamlConfig {
    const NAME: &'static str = "dr-caml";
    const SOURCE: &'static str = CamlConfig::SOURCE;
}

impl Head for DrCamlConfig {
    fn build(
        &self,
        input @ HeadInput { width, labels, .. }: HeadInput,
        builder: &mut Builder,
    ) -> Box<dyn HeadLayer> {
        let (caml, (vectors, _)) = (caml::Caml::new(input, builder), input.reader());
        builder.within("titles", |builder| {
            Box::new(DrCaml {
                options: self.clone(),
                caml,
                titles: Texts::new(builder, "embedding", &labels.titles[..labels.count()], vectors),
                filters: CnnConfig::half_padded(width, self.window).build(vectors.shape[1], builder),
                linear: Dense::new(builder, "linear", width, width, Init::xavier(width, width)),
                is_seen: labels.counts.iter().map(|&count| count > 0).collect(),
            })
        })
    }

    fn reads_titles(&self) -> bool {
        true
    }
}

struct DrCaml {
    options: DrCamlConfig,
    caml: caml::Caml,
    titles: Texts,
    filters: Box<dyn EncoderLayer>,
    linear: Dense,
    is_seen: Vec<bool>,
}

impl DrCaml {
    fn encode_titles(&self, pass: &Pass, labels: &[usize]) -> Matrix {
        let words = self.titles.read(pass, labels.iter().copied());
        self.linear.forward(pass, self.filters.forward(pass, words).maxima(pass))
    }

    fn attention(&self, pass: &Pass, states: &States, labels: Subset) -> LabelAttention {
        let (usual, members) =
            (self.caml.attention(pass, states, labels), labels.members(self.is_seen.len()));
        let unseen: Vec<_> = members.iter().copied().filter(|&label| !self.is_seen[label]).collect();
        if pass.is_training() || unseen.is_empty() {
            return usual;
        }
        let (count, mut titles) = (members.len(), members.len()..);
        let rows = members
            .iter()
            .enumerate()
            .map(|(row, &label)| if self.is_seen[label] { Some(row) } else { titles.next() });
        let outputs = gather(
            Matrix::cat(vec![usual.outputs, self.encode_titles(pass, &unseen)], 0),
            RowMap::picking(count + unseen.len(), rows),
        );
        let is_seen = matrix(
            members.iter().map(|&label| self.is_seen[label].into()).collect(),
            [1, count],
            pass.device(),
        );
        LabelAttention { outputs, bias: usual.bias * is_seen, ..usual }
    }
}

impl HeadLayer for DrCaml {
    fn forward(&self, pass: &Pass, states: &States, labels: Subset) -> Logits {
        pass.logits(self.attention(pass, states, labels)).into()
    }

    fn label_attention(&self, pass: &Pass, states: &States, labels: Subset) -> Option<LabelAttention> {
        Some(self.attention(pass, states, labels))
    }

    fn penalty(&self, pass: &Pass, truth: &[&[usize]]) -> Option<Matrix> {
        let mut shares = BTreeMap::<usize, f32>::new();
        for own in truth {
            let share =
                if self.options.combine == PenaltyReduction::Mean { (own.len() as f32).recip() } else { 1.0 };
            for &label in own.iter() {
                *shares.entry(label).or_default() += share;
            }
        }
        let (labels, shares): (Vec<_>, Vec<_>) = shares.into_iter().unzip();
        (!labels.is_empty()).then(|| {
            let [weight, _] = self.caml.output.parts(pass, Subset::Only(&labels));
            let scale = self.options.title_weight / (truth.len() * weight.dims()[1]) as f64;
            let distances = (weight - self.encode_titles(pass, &labels)).square().sum_dim(1);
            (distances * matrix(shares, [labels.len(), 1], pass.device())).sum_dim(0) * scale
        })
    }
}
