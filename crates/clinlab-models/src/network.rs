//! An embedding, an encoder and a head, joined into a classifier of token sequences.

use std::{ops::Range, path::Path};

use burn::tensor::activation::softmax;
use clinlab_kernels::to_values;
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Result};

use crate::{
    Backbone, EncoderLayer, HeadLayer, Logits, Padding, Parameter, Pass, States, Subset, WEIGHTS_FILE,
    Weights, negatives::Sampler, padding::Filled,
};

/// The name of the token vectors in [`WEIGHTS_FILE`].
pub const TABLE: &str = "embedding.weight";

/// The token vectors among the matrices `stored` at `path`, which must have so many `rows`.
pub fn table_in<'a>(stored: &'a mut Tensors, rows: usize, path: &Path) -> Result<&'a mut Array> {
    stored.0.get_mut(TABLE).filter(|table| table.shape[0] == rows).ok_or_else(|| {
        Error::input(format!("{} has no word vectors that fit the vocabulary", path.display()))
            .help("name a neural model, with the spec that it was saved with")
    })
}

/// The weights in a model's folder, and zeros in the shape of its vectors for so many `tokens`.
pub(crate) fn stored_with_table(folder: &Path, tokens: usize) -> Result<(Tensors, Result<Array>)> {
    let path = folder.join(WEIGHTS_FILE);
    let (mut stored, ()) = Tensors::load(&path)?;
    let table = table_in(&mut stored, tokens, &path).map(|table| Array::zeros(table.shape));
    Ok((stored, table))
}

/// Runs of a document's tokens, each with its weight.
pub type TokenWeights = Vec<(Range<usize>, f64)>;

pub(crate) enum Body {
    Vectors { table: Parameter, dropout: f64, encoder: Box<dyn EncoderLayer> },
    Language(Box<dyn Backbone>),
}

/// A built [`NetworkConfig`](crate::NetworkConfig).
pub struct Network {
    pub(crate) body: Body,
    pub(crate) head: Box<dyn HeadLayer>,
    pub(crate) padding: Padding,
    pub(crate) labels: usize,
    pub(crate) sampler: Option<Sampler>,
}

impl Network {
    pub(crate) fn encode(&self, pass: &Pass, documents: &[&[u32]]) -> States {
        match &self.body {
            Body::Language(layer) => layer.forward(pass, documents),
            Body::Vectors { table, dropout, encoder } => {
                let vectors = States::look_up(pass, *table, documents).dropped(pass, *dropout);
                encoder.forward(pass, self.padding.apply(Filled::Tokens, pass, vectors))
            }
        }
    }

    pub(crate) fn positions(&self, document: &[u32]) -> Vec<Range<usize>> {
        match &self.body {
            Body::Language(layer) => layer.positions(document),
            Body::Vectors { encoder, .. } => encoder.positions(document),
        }
    }

    /// Scores `labels` for each of the non-empty `documents`.
    pub fn forward(&self, pass: &Pass, documents: &[&[u32]], labels: Subset) -> Logits {
        self.head.forward(pass, &self.padded_states(pass, documents), labels)
    }

    pub(crate) fn padded_states(&self, pass: &Pass, documents: &[&[u32]]) -> States {
        self.padding.apply(Filled::States, pass, self.encode(pass, documents))
    }

    /// For each of `labels`, the share of its attention that each run of the tokens of `document` gets, if the head attends.
    pub fn attention(
        &self,
        weights: &Weights,
        document: &[u32],
        labels: &[usize],
    ) -> Option<Vec<TokenWeights>> {
        let mut pass = Pass::predicting(weights);
        pass.watched = Some(Default::default());
        self.forward(&pass, &[document], Subset::Only(labels));
        let positions = self.positions(document);
        let logits = pass.watched?.into_inner().filter(|logits| logits.dims()[1] == positions.len())?;
        let shares = to_values(&softmax(logits, 1));
        // One attention may serve all labels.
        let rows = shares.chunks(positions.len()).cycle().take(labels.len());
        Some(
            rows.map(|row| positions.iter().cloned().zip(row.iter().map(|&share| share.into())).collect())
                .collect(),
        )
    }

    /// Its encoder, if that is a language model.
    pub fn language(&self) -> Option<&dyn Backbone> {
        if let Body::Language(layer) = &self.body { Some(&**layer) } else { None }
    }

    /// Writes `weights` into a model's folder. A language model's go into files of its own.
    pub fn save(&self, weights: &Weights, folder: &Path) -> Result<()> {
        let rest = self
            .language()
            .map_or_else(|| Ok(weights.store(|_| true)), |it| it.save_from(weights, folder))?;
        rest.save(&folder.join(WEIGHTS_FILE), &())
    }
}
