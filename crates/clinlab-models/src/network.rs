//! An embedding, an encoder and a head, joined into a classifier of token sequences.

use burn::tensor::Device;
use clinlab_kernels::{RowMap, Spans, gather};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Problem, Result, Spec};

use crate::{
    Builder, Embedding, Encoder, EncoderLayer, Head, HeadInput, HeadLayer, Logits, Loss, Parameter, Pass,
    States, Subset, Weights,
};

pub(crate) const TABLE: &str = "embedding.weight";

/// The components of a neural classifier, known to fit together.
#[non_exhaustive]
pub struct Architecture {
    /// Where token vectors come from.
    pub embedding: Box<dyn Embedding>,
    /// What gives them context.
    pub encoder: Box<dyn Encoder>,
    /// What scores the labels.
    pub head: Box<dyn Head>,
    /// What training lowers.
    pub loss: Box<dyn Loss>,
    /// Whether each document has exactly one label.
    pub exclusive: bool,
}

impl Architecture {
    /// Takes `[embedding]`, `[encoder]`, `[head]` and `[loss]` from a spec.
    pub fn assemble(spec: &mut Spec, exclusive: bool) -> Option<Self> {
        let embedding = spec.component_or::<dyn Embedding>("random");
        let encoder = spec.component::<dyn Encoder>();
        let head = spec.component::<dyn Head>();
        let scores_parents = head.as_ref().map(|head| head.scores_parents());
        let usual = match (exclusive, scores_parents) {
            (true, _) => "cross-entropy",
            (false, Some(true)) => "joint",
            (false, _) => "bce",
        };
        let loss = spec.component_or::<dyn Loss>(usual);

        if let Some(problem) =
            head.as_ref().zip(encoder.as_deref()).and_then(|(head, encoder)| head.misfit(encoder))
        {
            spec.report(problem);
        }
        let name = spec.type_of::<dyn Loss>().to_owned();
        let help = format!("write `[loss]` with only `type = \"{usual}\"`, or leave it out");
        if loss.as_ref().is_some_and(|loss| !loss.suits(exclusive)) {
            let task = if exclusive { "exactly one class for each note" } else { "independent labels" };
            let message = format!("the `{name}` loss, as set, cannot train a task with {task}");
            spec.report(Problem::new("loss.type", message, help));
        } else if loss.as_ref().is_some_and(|loss| loss.needs_parents()) && scores_parents == Some(false) {
            let message = format!("the `{name}` loss needs a head that also scores the labels' parents");
            spec.report(Problem::new("loss.type", message, help));
        }
        Some(Self { embedding: embedding?, encoder: encoder?, head: head?, loss: loss?, exclusive })
    }

    /// A new network over the token vectors in `table`.
    pub fn build(
        &self,
        table: Array,
        labels: &[String],
        seed: u64,
        device: &Device,
    ) -> Result<(Network, Weights)> {
        let (options, width) = (self.embedding.options(), table.shape[1]);
        let mut builder = Builder::new(seed, device);
        let table = builder.given(TABLE, table, options.trainable);
        let encoder = builder.within("encoder", |builder| self.encoder.build(width, builder));
        let input = HeadInput { width: encoder.width(), labels };
        let head = builder.within("head", |builder| self.head.build(input, builder));
        Ok((Network { table, dropout: options.dropout, encoder, head }, builder.finish()?))
    }

    /// The network whose weights were `stored`, for a vocabulary of so many `tokens`.
    pub fn restore(
        &self,
        stored: Tensors,
        tokens: usize,
        labels: &[String],
        device: &Device,
    ) -> Result<(Network, Weights)> {
        let missing = || {
            Error::input(format!("the stored weights lack `{TABLE}`"))
                .help("use the spec that they were saved with")
        };
        let width = stored.0.get(TABLE).ok_or_else(missing)?.shape[1];
        let (network, mut weights) = self.build(Array::zeros([tokens, width]), labels, 0, device)?;
        weights.restore(stored, |_| true)?;
        Ok((network, weights))
    }
}

/// A built [`Architecture`].
pub struct Network {
    table: Parameter,
    dropout: f64,
    encoder: Box<dyn EncoderLayer>,
    head: Box<dyn HeadLayer>,
}

impl Network {
    /// Scores `labels` for each of the non-empty `documents`.
    pub fn forward(&self, pass: &Pass, documents: &[&[u32]], labels: Subset) -> Logits {
        let table = pass.weight(self.table);
        let tokens = documents.iter().copied().flatten().map(|&token| token as usize);
        let map = RowMap::picking(table.dims()[0], tokens);
        let vectors = pass.dropout(gather(table, map), self.dropout);
        let spans = Spans::new(documents.iter().map(|tokens| tokens.len()));
        self.head.forward(pass, &self.encoder.forward(pass, States::new(vectors, spans)), labels)
    }
}
