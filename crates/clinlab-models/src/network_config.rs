//! An embedding, an encoder and a head, checked against one another and built.

use std::path::Path;

use burn::tensor::Device;
use clinlab_nn::{Builder, Init, ParameterGroup, Weights};
use clinlab_runs::Array;
use clinlab_spec::{Problem, Result, Spec};

use crate::{
    BackboneConfig, BackboneInput, Embedding, Encoder, EncoderInput, Head, HeadInput, Labels, LoraConfig,
    Network, Padding, Purpose, VocabularyInfo,
    embeddings::{declare_table, stored_with_table},
    network::EmbeddingBackbone,
    padding::Filled,
};

/// The components of a network, known to fit together.
#[non_exhaustive]
pub struct NetworkConfig {
    /// Where token vectors come from, unless the encoder has its own.
    pub embedding: Option<Box<dyn Embedding>>,
    /// The encoder, which gives the token vectors context.
    pub encoder: Box<dyn Encoder>,
    /// What scores the labels.
    pub head: Box<dyn Head>,
    /// The adapters that are trained in place of the encoder's weights.
    pub lora: Option<LoraConfig>,
    /// The padding that the network sees.
    pub padding: Padding,
}

impl NetworkConfig {
    /// Takes `[embedding]`, `[encoder]`, `[head]` and `[lora]` from a spec.
    pub fn assemble(spec: &mut Spec, padding: Padding) -> Option<Self> {
        let head = spec.component::<dyn Head>();
        Self::assemble_under(head, spec, padding)
    }

    /// The same, under a `head` that was taken already. There is none if that has a mistake.
    pub fn assemble_under(head: Option<Box<dyn Head>>, spec: &mut Spec, padding: Padding) -> Option<Self> {
        let encoder = spec.component::<dyn Encoder>();
        if encoder.as_ref().is_some_and(|encoder| matches!(encoder.input(), EncoderInput::Several)) {
            let help = "choose another encoder, or set `task.type` to \"generation\" or \"text-to-text\"";
            spec.report(Problem::new("encoder.type", "this encoder is only for text generation", help));
        }
        let has_own_vectors = encoder.as_ref().is_some_and(|encoder| encoder.backbone().is_some());
        let embedding =
            if has_own_vectors { Some(None) } else { spec.component_or::<dyn Embedding>("random").map(Some) };
        let lora = encoder.as_ref().and_then(|encoder| {
            LoraConfig::assemble(spec, encoder.backbone().is_some_and(BackboneConfig::takes_adapters))
        });

        if let Some(problem) =
            head.as_ref().zip(encoder.as_deref()).and_then(|(head, encoder)| head.validate(encoder))
        {
            spec.report(problem);
        }
        if has_own_vectors && head.as_ref().is_some_and(|head| head.reads_titles()) {
            let message = "this head embeds the labels' titles with [embedding], but this encoder has its \
                own embeddings";
            spec.report(Problem::new(
                "head.type",
                message,
                "choose another head, such as `laat`, or another encoder",
            ));
        }
        if padding.pad_in_evaluation && padding.unmasked_padding.is_none() {
            let help = "remove it, or set `learner.unmasked_padding`";
            spec.report(Problem::new(
                "learner.pad_in_evaluation",
                "padding is masked, so padding in evaluation would have no effect",
                help,
            ));
        }
        if has_own_vectors && padding.unmasked_padding == Some(Filled::Tokens) {
            let help = "remove it, or write \"states\"";
            spec.report(Problem::new(
                "learner.unmasked_padding",
                "this encoder always masks its padding",
                help,
            ));
        }
        if padding.unmasked_padding == Some(Filled::States)
            && head.as_ref().is_some_and(|head| head.reads_final_states())
        {
            let message = "padding after the encoder would make the final hidden states zero";
            spec.report(Problem::new("learner.unmasked_padding", message, "remove it, or write \"tokens\""));
        }

        Some(Self { embedding: embedding?, encoder: encoder?, head: head?, lora, padding })
    }

    /// A new network that reads so many `features` beside the text. `table` gives the first token vectors, if the encoder has none of its own.
    pub fn build(
        &self,
        vocabulary_info: VocabularyInfo,
        features: usize,
        table: impl FnOnce(&dyn Embedding) -> Result<Array>,
        labels: &Labels,
        builder: Builder,
    ) -> Result<(Network, Weights)> {
        self.declare(
            BackboneInput::new(vocabulary_info, Purpose::States(self.head.summary()), None)
                .with_lora(self.lora.as_ref()),
            features,
            table,
            labels,
            builder,
        )
    }

    /// The network that [`Network::save`] wrote in `folder`.
    pub fn open(
        &self,
        folder: &Path,
        vocabulary_info: VocabularyInfo,
        features: usize,
        labels: &Labels,
        device: &Device,
    ) -> Result<(Network, Weights)> {
        let (stored, table) = stored_with_table(folder, vocabulary_info.size)?;
        let request = BackboneInput::new(vocabulary_info, Purpose::States(self.head.summary()), Some(folder));
        let (network, mut weights) =
            self.declare(request, features, |_| table, labels, Builder::blank(device))?;
        weights.restore(stored, |parameter| {
            self.encoder.backbone().is_none() || parameter.group != ParameterGroup::Encoder
        })?;
        Ok((network, weights))
    }

    fn declare(
        &self,
        input: BackboneInput,
        features: usize,
        table: impl FnOnce(&dyn Embedding) -> Result<Array>,
        labels: &Labels,
        mut builder: Builder,
    ) -> Result<(Network, Weights)> {
        let mut title_reader = None;
        let backbone = match self.encoder.input() {
            EncoderInput::Tokens(config) => {
                builder.group(ParameterGroup::Encoder, |builder| config.build(input, builder))?
            }
            EncoderInput::Vectors(config) => {
                let embedding = self.embedding.as_deref().expect("it was taken with the encoder");
                let table = table(embedding)?;
                if self.head.reads_titles() {
                    title_reader = Some((table.clone(), config));
                }
                let width = table.shape[1];
                Box::new(EmbeddingBackbone {
                    table: declare_table(&mut builder, table, embedding.options()),
                    dropout: embedding.options().dropout,
                    padding: self.padding,
                    encoder: builder.group(ParameterGroup::Encoder, |builder| config.build(width, builder)),
                })
            }
            EncoderInput::Several => unreachable!("it was refused"),
        };
        let reader = title_reader.as_ref().map(|(vectors, config)| (vectors, *config));
        let input = HeadInput { width: backbone.width(), labels, reader };
        let head = builder.group(ParameterGroup::Head, |builder| self.head.build(input, builder));
        let feature_weight = (features > 0).then(|| {
            let shape = [features, backbone.width()];
            builder.group(ParameterGroup::Head, |builder| {
                builder.weight("features.weight", shape, Init::fan_in(features))
            })
        });
        Ok((Network { backbone, head, feature_weight, padding: self.padding }, builder.finish()?))
    }
}
