//! The validation split, as a learner scores its classifiers on it.

use clinlab_metrics::{Metric, Predictions, Target};
use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_train::Validation;

use super::{
    classifier::{Classifier, score_notes},
    evaluator::Evaluator,
};
use crate::documents::Encoded;

/// The tokenized notes of the validation split, with their true labels.
pub struct ValidationSet<'a> {
    pub notes: Encoded<'a>,
    pub truth: Vec<Vec<usize>>,
    pub target: Target,
    /// The number of labels that a classifier scores.
    pub labels: usize,
    pub evaluator: &'a Evaluator,
}

impl ValidationSet<'_> {
    /// The classifier's scores, with no label decided on.
    fn predictions(&self, classifier: &dyn Classifier, observer: &dyn Observer) -> Result<Predictions> {
        let scores = score_notes(classifier, &self.notes, self.target, observer)?;
        Ok(Predictions::of_matrix(self.target, scores, self.truth.clone()))
    }

    /// The classifier's metrics, with `select_by` as the monitored one.
    pub fn validate(
        &self,
        classifier: &dyn Classifier,
        select_by: &dyn Metric,
        observer: &dyn Observer,
    ) -> Result<Validation> {
        self.evaluator.validate(self.predictions(classifier, observer)?, select_by, observer)
    }
}
