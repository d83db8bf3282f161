//! An embedding, the encoders and a decoder, checked against one another and built.

use std::{any::Any, path::Path};

use burn::tensor::Device;
use clinlab_nn::{Builder, ParameterGroup, Weights};
use clinlab_runs::Array;
use clinlab_spec::{Choice, Component, Problem, Result, Spec};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Decoder, DecoderInput, GraphEncoder, Seq2Seq, TokenVectors};
use crate::{
    Embedding, Encoder, EncoderInput,
    embeddings::{declare_table, stored_with_table},
};

/// For a `generation` task: separate encoders for the keywords and the triples.
#[derive(Deserialize, JsonSchema)]
pub struct NamedEncoders {
    /// The encoder of the keywords. It must be recurrent, and its output size is also the graph encoder's size.
    topic: Choice<dyn Encoder>,
    /// The encoder of the triples. If unset, the triples are not read.
    graph: Option<Choice<dyn GraphEncoder>>,
}

impl Component for NamedEncoders {
    const NAME: &'static str = "named";
}

impl Encoder for NamedEncoders {
    fn input(&self) -> EncoderInput<'_> {
        EncoderInput::Several
    }
}

/// The components of a generator, known to fit together.
#[non_exhaustive]
pub struct Seq2SeqConfig {
    /// Where token vectors come from.
    pub embedding: Box<dyn Embedding>,
    topic: Box<dyn Encoder>,
    /// What reads the triples, if anything does.
    pub graph: Option<Box<dyn GraphEncoder>>,
    decoder: Box<dyn Decoder>,
}

impl Seq2SeqConfig {
    /// Takes `[embedding]`, `[encoder]` and `[decoder]` from a spec.
    pub fn assemble(spec: &mut Spec) -> Option<Self> {
        let embedding = spec.component_or::<dyn Embedding>("random");
        let decoder = spec.component_or::<dyn Decoder>("copy-gru");
        let encoder = spec.component_or::<dyn Encoder>(NamedEncoders::NAME)?;
        let Some(NamedEncoders { topic, graph }) = (&*encoder as &dyn Any).downcast_ref() else {
            let help = "write [encoder.topic], and [encoder.graph] if it reads triples, as models/medwriter does, or extend models/t5";
            spec.report(Problem::new(
                "encoder.type",
                "a generation task needs a topic encoder, or a pretrained encoder-decoder",
                help,
            ));
            return None;
        };
        let graph = graph.as_ref().map_or(Some(None), |graph| spec.choice("encoder.graph", graph).map(Some));
        let (topic, graph) = (spec.choice("encoder.topic", topic)?, graph?);
        let problem = match topic.final_states() {
            Some(width) if graph.is_some() && width % 2 == 1 => Some(Problem::new(
                "encoder.topic.hidden",
                "the graph encoder is bidirectional, so the topic encoder's hidden size must be even",
                "raise it by 1",
            )),
            Some(width) => {
                graph.as_ref().and_then(|graph| graph.validate(width)).map(|it| it.within("encoder.graph"))
            }
            None => Some(Problem::new(
                "encoder.topic.type",
                "the topic encoder must be recurrent, since its final hidden states are needed",
                "choose `bigru` or `bilstm`",
            )),
        };
        if let Some(problem) = problem {
            spec.report(problem);
        }
        Some(Self { embedding: embedding?, topic, graph, decoder: decoder? })
    }

    /// A new writer, whose token vectors start as `table`.
    pub fn build(&self, table: Array, mut builder: Builder) -> Result<(Seq2Seq, Weights)> {
        let EncoderInput::Vectors(topic) = self.topic.input() else { unreachable!("it has final states") };
        let ([tokens, embedding], options) = (table.shape, self.embedding.options());
        let vectors =
            TokenVectors { table: declare_table(&mut builder, table, options), dropout: options.dropout };
        let topic = builder.group(ParameterGroup::Encoder, |builder| {
            builder.within("topic", |builder| topic.build(embedding, builder))
        });
        let width = topic.width();
        let graph = self.graph.as_ref().map(|graph| {
            builder.group(ParameterGroup::Encoder, |builder| {
                builder.within("graph", |builder| graph.build(embedding, width, builder))
            })
        });
        let input = DecoderInput { tokens, embedding, memories: 1 + usize::from(graph.is_some()), width };
        let decoder = builder.group(ParameterGroup::Decoder, |builder| self.decoder.build(input, builder));
        Ok((Seq2Seq { tokens, vectors, topic, graph, decoder }, builder.finish()?))
    }

    /// The writer whose weights are in `folder`, for a vocabulary of so many `tokens`.
    pub fn open(&self, folder: &Path, tokens: usize, device: &Device) -> Result<(Seq2Seq, Weights)> {
        let (stored, table) = stored_with_table(folder, tokens)?;
        let (seq2seq, mut weights) = self.build(table?, Builder::blank(device))?;
        weights.restore(stored, |_| true).map(|()| (seq2seq, weights))
    }
}
