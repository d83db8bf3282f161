//! What a trained model of any task can do.

use clinlab_data::Example;
use clinlab_models::no_attention;
use clinlab_nn::Pass;
use clinlab_runs::{Array, Observer, PrPoint, Projection, Sample, Scores, Signatures};
use clinlab_spec::{Error, Result};
use serde_json::{Map, Value};

use crate::{Explanation, language::Language};

/// How much a prediction says.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Detail {
    /// The scores of the predicted labels, and of this many of the best.
    Top(usize),
    /// Every score.
    All,
}

/// One JSON object for each example, made as it is asked for.
pub type Rows<'a> = Box<dyn Iterator<Item = Map<String, Value>> + 'a>;

/// A model's results on labelled examples.
#[non_exhaustive]
pub struct Evaluation<'a> {
    /// The model's.
    pub metrics: Scores,
    /// Those of a guess that ignores the text. May be empty.
    pub baseline: Scores,
    /// How the metrics read the texts. May be empty.
    pub signatures: Signatures,
    /// For TensorBoard. May be empty.
    pub curve: Vec<PrPoint>,
    /// For TensorBoard's projector. May be empty.
    pub projection: Projection,
    /// What `labels/` keeps. May be empty.
    pub labels: Vec<Map<String, Value>>,
    /// What `statistics/` keeps, but for which examples it is of. May be empty.
    pub sample: Sample,
    /// What `predictions/` keeps.
    pub rows: Rows<'a>,
}

impl<'a> Evaluation<'a> {
    /// With no baseline, and nothing for TensorBoard but the metrics.
    pub fn new(metrics: Scores, rows: Rows<'a>) -> Self {
        Self {
            metrics,
            baseline: Scores::new(),
            signatures: Signatures::new(),
            curve: Vec::new(),
            projection: Vec::new(),
            labels: Vec::new(),
            sample: Sample::default(),
            rows,
        }
    }
}

/// The fields of a JSON object.
pub(crate) fn row(object: Value) -> Map<String, Value> {
    if let Value::Object(fields) = object { fields } else { Map::new() }
}

/// A trained model.
pub trait Predictor {
    /// Predicts for each example, in order.
    fn predict<'a>(
        &'a self,
        examples: &'a [Example],
        detail: Detail,
        observer: &dyn Observer,
    ) -> Result<Rows<'a>>;

    /// Scores labelled examples, which warnings call `name`.
    fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>>;

    /// What lies behind its prediction for `example`. A classifier explains its predicted labels, and so many of the best.
    fn explain(&self, _example: &Example, _top: usize, _: &dyn Observer) -> Result<Explanation> {
        Err(Error::input("this model neither classifies nor generates, so it has no prediction to explain")
            .help("`clinlab attention` draws a transformer's attention"))
    }

    /// Its encoder, if that is a language model.
    fn language(&self) -> Option<Language<'_>> {
        None
    }
}

/// The attention of one head.
#[non_exhaustive]
pub struct AttentionMap {
    /// What the model read, with its markers.
    pub tokens: Vec<String>,
    /// A row for each query, which sums to one over the keys.
    pub weights: Array,
    /// How many of the note's last tokens it did not read.
    pub unread: usize,
}

impl dyn Predictor + '_ {
    /// For up to `most` tokens from the start of `note`. Layers and heads count from 0.
    pub fn attention(&self, note: &Example, layer: usize, head: usize, most: usize) -> Result<AttentionMap> {
        let language @ Language { vocabulary, .. } = self.language().ok_or_else(no_attention)?;
        let (all, pass) = (vocabulary.encode(&note.text), Pass::predicting(language.weights));
        if all.is_empty() {
            return Err(note.place.error("no word is found in the note", "give it some text"));
        }
        let (read, weights) = language.layer.attention(&pass, &all[..all.len().min(most)], layer, head)?;
        let tokens = read.iter().map(|&id| vocabulary.tokens()[id as usize].clone()).collect();
        Ok(AttentionMap { tokens, weights, unread: all.len() + 2 - read.len() })
    }
}
