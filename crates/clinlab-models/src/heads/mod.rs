//! The components that `[head]` can choose.

mod additive;
mod caml;
mod code_graph;
mod condensed_memory;
mod cross_attention;
mod dr_caml;
mod guidance;
mod joint_laat;
mod laat;
mod leam;
mod output;
mod pooled;
mod tagging;
mod title_match;
mod titles;

use std::sync::Arc;

pub(crate) use additive::AdditiveConfig;
pub(crate) use caml::CamlConfig;
use clinlab_kernels::{LabelAttention, Matrix, RowMap, gather};
use clinlab_nn::{Builder, Dense, Parameter, Pass};
use clinlab_runs::Array;
use clinlab_spec::{Kind, Problem};
pub(crate) use code_graph::CodeGraphConfig;
pub(crate) use condensed_memory::CondensedMemoryConfig;
pub(crate) use cross_attention::CrossAttentionConfig;
pub(crate) use dr_caml::DrCamlConfig;
pub use guidance::AttentionGuidance;
pub(crate) use joint_laat::JointLaatConfig;
pub(crate) use laat::LaatConfig;
pub(crate) use leam::LeamConfig;
pub(crate) use pooled::PooledConfig;
pub use tagging::TaggingHead;
pub(crate) use tagging::{CrfConfig, TokenClassifierConfig};
pub(crate) use title_match::TitleMatchConfig;

use crate::{Encoder, Labels, States, Summary, VectorEncoder};

/// What a head is built for.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct HeadInput<'a> {
    /// The width of the encoder's output.
    pub width: usize,
    /// The labels to score.
    pub labels: &'a Labels,
    pub(crate) reader: Option<(&'a Array, &'a dyn VectorEncoder)>,
}

impl<'a> HeadInput<'a> {
    /// The first token vectors, and the options of the encoder that reads them.
    ///
    /// # Panics
    /// Unless the head [reads titles](Head::reads_titles).
    #[doc(hidden)]
    pub fn reader(&self) -> (&'a Array, &'a dyn VectorEncoder) {
        self.reader.expect("a head that reads titles is checked against its encoder")
    }
}

/// Which labels to score.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Subset<'a> {
    /// Every label.
    All,
    /// These, in this order.
    Only(&'a [usize]),
}

impl Subset<'_> {
    /// The subset's members, among so many labels.
    pub fn members(self, all: usize) -> Vec<usize> {
        if let Self::Only(labels) = self { labels.into() } else { (0..all).collect() }
    }

    /// The subset's rows of a matrix that has a row for each label.
    pub fn rows(self, by_label: Matrix) -> Matrix {
        match self {
            Self::All => by_label,
            Self::Only(labels) => {
                let map = RowMap::picking(by_label.dims()[0], labels.iter().copied());
                gather(by_label, map)
            }
        }
    }

    /// The subset's rows of a parameter, whose gradient then holds only those rows.
    pub fn look_up(self, pass: &Pass, by_label: Parameter) -> Matrix {
        match self {
            Self::All => pass.weight(by_label),
            Self::Only(labels) => pass.look_up(by_label, labels.iter().map(|&label| [label])),
        }
    }

    /// The subset's columns of a matrix that has a column for each label.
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
    #[doc(hidden)]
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
    /// Declares the head's parameters.
    fn build(&self, input: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer>;

    /// Why `encoder` cannot supply the head's input, if so. Keys are whole, such as `head.pooling`.
    #[doc(hidden)]
    fn validate(&self, _encoder: &dyn Encoder) -> Option<Problem> {
        None
    }

    /// What the head reads as [`States::summary`].
    #[doc(hidden)]
    fn summary(&self) -> Option<Summary> {
        None
    }

    /// Whether the head reads [`States::finals`] and nothing else.
    #[doc(hidden)]
    fn reads_final_states(&self) -> bool {
        false
    }

    /// Whether the head reads the labels' titles, for which it needs an `[embedding]`.
    #[doc(hidden)]
    fn reads_titles(&self) -> bool {
        false
    }

    /// How the head's attention is guided by spans and titles.
    #[doc(hidden)]
    fn guidance(&self) -> AttentionGuidance {
        AttentionGuidance::default()
    }

    /// Whether the head needs the labels' hierarchy, and so their code system.
    #[doc(hidden)]
    fn needs_hierarchy(&self) -> bool {
        false
    }

    /// Whether the head gives [`Logits::parents`].
    #[doc(hidden)]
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

    /// The same scores, not yet computed, if they are a label attention's. Training then needs no second pass over it.
    #[doc(hidden)]
    fn label_attention(&self, _: &Pass, _: &States, _: Subset) -> Option<LabelAttention> {
        None
    }

    /// The parameter that holds each label's attention query, and the keys of `states`, if the head has such an attention.
    #[doc(hidden)]
    fn attention_keys(&self, _: &Pass, _: &States) -> Option<(Parameter, Matrix)> {
        None
    }

    /// A CRF's score for each tag's following each other, with a row for the earlier tag.
    #[doc(hidden)]
    fn transitions(&self) -> Option<Parameter> {
        None
    }

    /// The head's only layer, if that maps the backbone's summary, or each state, to the logits.
    #[doc(hidden)]
    fn linear_output(&self) -> Option<&Dense> {
        None
    }

    /// What the head adds to the loss of a batch with these true labels, as `[1, 1]`.
    fn penalty(&self, _: &Pass, _truth: &[&[usize]]) -> Option<Matrix> {
        None
    }
}
