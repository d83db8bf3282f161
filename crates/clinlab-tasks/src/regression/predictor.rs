//! A stored regressor at work.

use std::{path::Path, sync::Arc};

use clinlab_data::Example;
use clinlab_runs::{Observer, Report};
use clinlab_spec::Result;
use serde::Serialize;

use super::{
    learner::Regressor,
    metrics::{RegressionMetric, measure},
    targets::{TargetScale, target},
};
use crate::{Detail, Evaluation, Exported, Language, Predicted, Predictor};

pub struct RegressionPredictor {
    pub regressor: Box<dyn Regressor>,
    pub scale: TargetScale,
    pub metrics: Arc<[Box<dyn RegressionMetric>]>,
}

/// A regressor's prediction for one note.
#[derive(Serialize)]
pub struct RegressionPrediction {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patient: Option<String>,
    /// The predicted number, in the unit of the training targets.
    pub value: f64,
}

/// A line of a run's `predictions/`, which adds the target.
#[derive(Serialize)]
struct StoredPrediction {
    #[serde(flatten)]
    prediction: RegressionPrediction,
    label: f64,
}

fn prediction(example: &Example, value: f64) -> RegressionPrediction {
    RegressionPrediction { patient: example.patient.as_deref().map(String::from), value }
}

impl RegressionPredictor {
    pub fn values(
        &self,
        set: Option<&str>,
        examples: &[Example],
        observer: &dyn Observer,
    ) -> Result<Vec<f64>> {
        let outputs = self.regressor.outputs(set, examples, observer)?;
        Ok(outputs.into_iter().map(|output| self.scale.restore(output)).collect())
    }
}

impl Predictor for RegressionPredictor {
    type Prediction = RegressionPrediction;

    fn predict<'a>(
        &'a self,
        examples: &'a [Example],
        _: Detail,
        observer: &dyn Observer,
    ) -> Result<Predicted<'a, Self::Prediction>> {
        let values = self.values(None, examples, observer)?;
        Ok(Box::new(examples.iter().zip(values).map(|(example, value)| prediction(example, value))))
    }

    fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>> {
        let values = self.values(Some(name), examples, observer)?;
        if values.len() > 1 && values.iter().all(|&value| value == values[0]) {
            let warning =
                format!("{name}: the predictions are constant: every note gets the same prediction");
            observer.report(Report::Warning(&warning));
        }
        let statistics: Vec<_> = self
            .metrics
            .iter()
            .map(|metric| (metric.monitored().metric, metric.statistics(&values, examples)))
            .collect();
        let baseline = measure(&*self.metrics, &vec![self.scale.mean; examples.len()], examples);
        let records = examples.iter().zip(values).map(|(example, value)| StoredPrediction {
            prediction: prediction(example, value),
            label: target(example),
        });
        Ok(Evaluation { baseline, ..Evaluation::with_intervals(statistics, examples, records) })
    }

    fn language(&self) -> Option<Language<'_>> {
        self.regressor.language()
    }

    fn export(&self, folder: &Path) -> Result<Exported> {
        self.regressor.export(self.scale.outputs(), folder)
    }
}
