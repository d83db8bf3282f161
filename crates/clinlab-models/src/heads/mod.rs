//! The components that `[head]` can choose.

mod caml;
mod joint_laat;
mod laat;
mod output;
mod pooled;

use std::sync::Arc;

pub(crate) use caml::Caml;
use clinlab_kernels::{Matrix, RowMap, gather};
use clinlab_spec::{Kind, Problem};
pub(crate) use joint_laat::JointLaat;
pub(crate) use laat::Laat;
pub(crate) use pooled::Pooled;

use crate::{Builder, Encoder, Pass, States, Summary};

/// What a head is built for.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct HeadInput<'a> {
    /// The width of the encoder's output.
    pub width: usize,
    /// The labels to score.
    pub labels: &'a [String],
}

/// Which labels to score.
#[derive(Clone, Copy, Debug)]
pub enum Subset<'a> {
    /// Every label.
    All,
    /// These, in this order.
    Only(&'a [usize]),
}

impl Subset<'_> {
    /// Its share of a matrix that has a row for each label.
    pub fn rows(self, by_label: Matrix) -> Matrix {
        match self {
            Self::All => by_label,
            Self::Only(labels) => {
                let map = RowMap::picking(by_label.dims()[0], labels.iter().copied());
                gather(by_label, map)
            }
        }
    }

    /// Its share of a matrix that has a column for each label.
    pub fn columns(self, by_label: Matrix) -> Matrix {
        self.rows(by_label.transpose()).transpose()
    }
}

/// A head's scores for a batch.
#[non_exhaustive]
pub struct Logits {
    /// `[documents, labels]`.
    pub labels: Matrix,
    /// Scores for the level above, if the head predicts it.
    pub parents: Option<Parents>,
}

impl From<Matrix> for Logits {
    fn from(labels: Matrix) -> Self {
        Self { labels, parents: None }
    }
}

/// Scores for the labels' parents.
pub struct Parents {
    /// `[documents, parents]`.
    pub logits: Matrix,
    /// The column of each label's parent.
    pub of_label: Arc<[usize]>,
}

/// Turns a document's states into a score for each label.
pub trait Head: Send + Sync {
    /// Declares its parameters.
    fn build(&self, input: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer>;

    /// Why `encoder` cannot supply its input, if so. Keys are whole, such as `head.pooling`.
    fn misfit(&self, _encoder: &dyn Encoder) -> Option<Problem> {
        None
    }

    /// What it reads as [`States::summary`].
    fn summary(&self) -> Option<Summary> {
        None
    }

    /// Whether it gives [`Logits::parents`].
    fn scores_parents(&self) -> bool {
        false
    }
}

impl Kind for dyn Head {
    const NAME: &'static str = "head";
}

/// A built head.
pub trait HeadLayer: Send + Sync {
    /// Scores `labels` for each document. A label's score does not depend on which others are asked for.
    fn forward(&self, pass: &Pass, states: &States, labels: Subset) -> Logits;
}
