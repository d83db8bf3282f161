//! Searches: which trials to run, which to stop, and which won.

pub mod asha;
mod record;
mod sampler;
mod space;
mod tpe;

use clinlab_runs::MonitoredMetric;
use clinlab_spec::{Dimension, Override, Problem, Result, Variant, one_of};
pub use record::{Proposal, SearchRecord, TrialDecision, TrialRecord};
pub use sampler::Sampler;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use space::{Domain, SearchAxis};

use crate::{CheckedSpec, Point};

/// A search, as it applies to one point.
#[derive(Clone, Serialize, Deserialize)]
pub struct SearchPlan {
    /// The sampler's `search.trials` is unset, so that adding trials keeps a search the same one.
    pub sampler: Sampler,
    pub trials: usize,
    #[serde(rename = "yardstick")]
    pub monitored_metric: MonitoredMetric,
    /// For each key, whether its values are in the templates, rather than added to them.
    shapes: Vec<bool>,
}

impl SearchPlan {
    /// `checked` is the variant's spec with the first value of each searched key.
    pub fn new(variant: &Variant, checked: &CheckedSpec) -> Result<Self, Problem> {
        let mut search = variant.search.clone().unwrap_or_default();
        let monitored_metric =
            monitored_metric(search.metric.take().as_deref(), search.prune.is_some(), checked)?;
        let space =
            variant.space.iter().map(|dimension| axis(dimension, checked)).collect::<Result<_, _>>()?;
        search.trials = None;
        let shapes = variant.space.iter().map(Dimension::shapes_the_spec).collect();
        Ok(Self { sampler: Sampler { search, space }, trials: variant.trials(), monitored_metric, shapes })
    }

    /// Which of a grid point's templates a trial's `point` takes, and what it adds to it.
    pub fn apply(&self, point: &Point) -> (usize, Vec<Override>) {
        let (mut template, mut overrides) = (0, Vec::new());
        for (SearchAxis { key, domain }, &shapes) in self.sampler.space.iter().zip(&self.shapes) {
            match domain.choices().zip(domain.coordinate(&point[key])).filter(|_| shapes) {
                Some((choices, choice)) => template = template * choices + choice as usize,
                None => overrides.push(Override::set(key, point[key].clone())),
            }
        }
        (template, overrides)
    }
}

fn axis(dimension: &Dimension, checked: &CheckedSpec) -> Result<SearchAxis, Problem> {
    let key = dimension.values[0].key.clone();
    let problem =
        |message: String, help| Err(Problem::new(format!("sweep.search.space.{key}"), message, help));
    let domain = match (dimension.range, checked.resolved.value(&key)) {
        (_, None) => {
            return problem(
                format!("`{key}` is not used by this model"),
                "move the search into the variants that use it",
            );
        }
        (None, _) => Domain::Choices(dimension.values.iter().map(|one| one.value.clone()).collect()),
        (Some(range), Some(Value::Number(number))) if !number.is_f64() => {
            if range.step.is_some_and(|step| step.fract() != 0.0) {
                return problem(format!("`{key}` takes whole numbers"), "make `step` a whole number");
            }
            Domain::Whole(range)
        }
        (Some(range), _) => Domain::Real(range),
    };
    Ok(SearchAxis { key, domain })
}

fn monitored_metric(
    named: Option<&str>,
    prunes: bool,
    CheckedSpec { profile, .. }: &CheckedSpec,
) -> Result<MonitoredMetric, Problem> {
    let problem = |key: &str, message: String, help: String| {
        Err(Problem::new(format!("sweep.search.{key}"), message, help))
    };
    let selects_by = profile.selects_by.as_ref().map(|it| it.metric.as_str());
    if prunes && selects_by.is_none() {
        return problem(
            "prune",
            "this model does not train in epochs, so its trials cannot be pruned".into(),
            "remove `prune`, or move it into other variants".into(),
        );
    }
    let usual = selects_by.filter(|_| prunes).or(profile.monitored_metric().map(|it| it.metric.as_str()));
    let name = named.map(|name| name.strip_prefix("valid.").unwrap_or(name)).or(usual).unwrap_or_default();
    if let Some((set, metric)) = name.split_once('.').filter(|(set, _)| *set == "test") {
        return problem(
            "metric",
            format!("a search cannot select trials on the {set} split"),
            format!("write `{metric}`, which is measured on the validation split"),
        );
    }
    let Some(found) = profile.metrics.iter().find(|it| it.metric == name) else {
        let reported = one_of(profile.metrics.iter().map(|it| &it.metric));
        return problem(
            "metric",
            format!("the search optimises `{name}`, which is not among `eval.metrics`"),
            format!("add it there, or optimise {reported}"),
        );
    };
    if !found.can_rank() {
        return problem(
            "metric",
            format!("`{name}` cannot rank trials, since neither a higher nor a lower value is better"),
            "choose another metric, such as log_loss".into(),
        );
    }
    if let Some(other) = selects_by.filter(|&other| prunes && other != name) {
        return problem(
            "metric",
            format!(
                "pruning uses `{other}`, which selects the best epoch, but the search optimises `{name}`"
            ),
            format!("set `train.select_by = \"{name}\"`"),
        );
    }
    Ok(found.clone())
}
