//! Guides a label attention: spans show it where to look, and titles give its queries their first values.

use std::ops::Range;

use burn::tensor::activation::softmax;
use clinlab_kernels::{Matrix, matrix, row_sums, to_values};
use clinlab_nn::{Pass, Weights, mean};
use clinlab_runs::Tensors;
use clinlab_spec::Result;

use crate::{Labels, Network, States};

/// The length of a query that starts from a title.
const QUERY_NORM: f32 = 2.0;
const TITLES_AT_ONCE: usize = 256;

/// The tokens of one document that are evidence for a label.
pub struct TokenEvidence {
    /// The label's column.
    pub label: usize,
    /// The runs of tokens. There is at least one.
    pub tokens: Vec<Range<usize>>,
}

impl Network {
    /// The sum, over each document's `evidence`, of minus the log of the share of the label's attention that falls on it.
    pub(crate) fn attention_loss(
        &self,
        pass: &Pass,
        states: &States,
        documents: &[&[u32]],
        evidence: &[&[TokenEvidence]],
    ) -> Option<Matrix> {
        let (queries, keys) = self.head.attention_keys(pass, states)?;
        let mut sum: Option<Matrix> = None;
        for ((rows, document), evidence) in
            states.spans.iter().zip(documents).zip(evidence).filter(|(_, it)| !it.is_empty())
        {
            let (positions, mut marks) = (self.backbone.positions(document), Vec::new());
            for TokenEvidence { tokens, .. } in *evidence {
                let is_marked = |own: &Range<usize>| {
                    tokens.iter().any(|run| own.start.max(run.start) < own.end.min(run.end))
                };
                // Any padding lies after the document's own states.
                marks.extend(
                    (0..rows.len()).map(|state| f32::from(positions.get(state).is_some_and(is_marked))),
                );
            }
            let queries = pass.look_up(queries, evidence.iter().map(|it| [it.label]));
            let attention =
                softmax(pass.product(queries, keys.clone().narrow(0, rows.start, rows.len()).transpose()), 1);
            let shares = row_sums(attention * matrix(marks, [evidence.len(), rows.len()], pass.device()));
            let loss = mean(-(shares + 1e-12).log()) * evidence.len() as f32;
            sum = Some(sum.into_iter().fold(loss, |loss, sum| loss + sum));
        }
        sum
    }

    /// Points the query of each label whose title has a known token at the mean key of that title, less the mean over
    /// all titles, which no label is told apart by.
    pub fn start_queries_from_titles(
        &self,
        weights: &mut Weights,
        labels: &Labels,
        unknown: u32,
    ) -> Result<()> {
        let titled: Vec<usize> = (0..labels.count())
            .filter(|&label| labels.titles[label].iter().any(|&token| token != unknown))
            .collect();
        let (pass, mut parameter, mut keys) = (Pass::predicting(weights), None, Vec::new());
        for some in titled.chunks(TITLES_AT_ONCE) {
            let states =
                self.encode(&pass, &some.iter().map(|&label| &labels.titles[label][..]).collect::<Vec<_>>());
            let Some((queries, own)) = self.head.attention_keys(&pass, &states) else { return Ok(()) };
            keys.extend(to_values(&States::new(own, states.spans).means(&pass)));
            parameter = Some(queries);
        }
        let Some(queries) = parameter.filter(|_| titled.len() > 1).map(|parameter| weights.get(parameter))
        else {
            return Ok(());
        };
        let (name, mut values) = (queries.info.name.clone(), queries.to_array());
        let width = values.shape[1];
        let centre: Vec<f32> = (0..width)
            .map(|column| keys[column..].iter().step_by(width).sum::<f32>() / titled.len() as f32)
            .collect();
        for (&label, key) in titled.iter().zip(keys.chunks(width)) {
            let direction: Vec<f32> = key.iter().zip(&centre).map(|(own, centre)| own - centre).collect();
            let norm = direction.iter().map(|value| value * value).sum::<f32>().sqrt();
            for (query, value) in values.row_mut(label).iter_mut().zip(direction).filter(|_| norm > 0.0) {
                *query = QUERY_NORM * value / norm;
            }
        }
        weights.restore(Tensors([(name.clone(), values)].into()), |parameter| parameter.name == name)
    }
}
