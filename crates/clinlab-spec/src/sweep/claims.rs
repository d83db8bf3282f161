//! `[[claims]]`: the results that a spec is said to give.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Assignment, DEFAULT_VARIANT, FOLD, Variant};
use crate::{Problem, Spec, keys::CLAIMS, suggestion};

/// Published or expected results, which `report` and `verify` compare with the runs. Claims change no run.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Claims(Vec<ClaimConfig>);

/// A statement about the mean of a metric, over seeds and folds, at one grid point of a sweep.
#[derive(Clone, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ClaimConfig {
    /// The variant that the claim is about, if the spec has variants.
    #[serde(default = "default_variant")]
    pub variant: String,
    /// The grid point that the claim is about: the value of each swept key, under the key's dotted name in quotes.
    #[serde(default)]
    pub point: BTreeMap<String, Value>,
    /// The split or evaluation set and the metric that the claim is about, such as test.auroc.
    pub metric: String,
    /// Another variant, which makes this a claim about a difference. That variant's mean at the same grid point is
    /// subtracted.
    pub over: Option<String>,
    /// The claimed value of the mean.
    pub value: Option<f64>,
    /// How far the result may be from `value`.
    #[schemars(range(min = 0))]
    pub tolerance: Option<f64>,
    /// A lower bound on the mean. Use this instead of `value`.
    pub at_least: Option<f64>,
    /// An upper bound on the mean. Use this instead of `value`.
    pub at_most: Option<f64>,
    /// Where the claim was published.
    pub source: Option<String>,
    /// Whether the claim is about simulated notes. If false, a run on simulated notes cannot reproduce the claim.
    #[serde(default)]
    pub synthetic: bool,
}

fn default_variant() -> String {
    DEFAULT_VARIANT.into()
}

impl ClaimConfig {
    /// Whether the claim is about this point of a variant.
    pub fn fits(&self, point: &[&Assignment]) -> bool {
        self.point.iter().all(|(key, wanted)| point.iter().any(|one| one.gives(key, wanted)))
    }

    /// The number of the variant's points that it fits, counting all folds as one.
    fn points_in(&self, variant: &Variant) -> usize {
        let without_fold = |point: &Vec<&Assignment>| {
            point.iter().filter(|one| one.key != FOLD).map(|one| one.value.to_string()).collect::<Vec<_>>()
        };
        std::collections::BTreeSet::from_iter(
            variant.points().iter().filter(|point| self.fits(point)).map(without_fold),
        )
        .len()
    }

    fn problems(&self, variants: &[Variant], spec: &Spec) -> Vec<Problem> {
        let mut problems = Vec::new();
        let is_bounded = self.at_least.or(self.at_most).is_some();
        if self.value.is_some() == is_bounded || self.value.is_some() != self.tolerance.is_some() {
            let help = "give `value` with `tolerance`, or else `at_least` or `at_most`";
            problems.push(Problem::new("value", "this claim does not say what the result should be", help));
        }
        if !self.metric.contains('.') {
            let help = format!("write \"test.{}\"", self.metric);
            problems.push(Problem::new(
                "metric",
                "a claim's metric must begin with the name of its split or evaluation set",
                help,
            ));
        }
        for (key, name) in [("variant", Some(&self.variant)), ("over", self.over.as_ref())] {
            let Some(name) = name else { continue };
            let Some(variant) = variants.iter().find(|variant| variant.name == *name) else {
                let help = suggestion(name, variants.iter().map(|variant| &variant.name));
                problems.push(Problem::new(key, format!("this spec has no variant `{name}`"), help));
                continue;
            };
            let count = self.points_in(variant);
            if count > 1 || (count == 0 && !self.point.keys().any(|key| spec.merged.is_pinned(key))) {
                let message =
                    format!("this claim matches {count} points of `{name}`, but must match exactly one");
                let help = "give each swept key's value, as in `point = { \"optimizer.lr\" = 1e-3 }`";
                problems.push(Problem::new("point", message, help));
            }
        }
        problems
    }

    /// Reads those of `spec`, to which it reports their mistakes.
    pub(super) fn read_all(spec: &mut Spec, variants: &[Variant]) -> Vec<Self> {
        spec.validate(|key| key == CLAIMS);
        let claims = spec.checked.get(CLAIMS).and_then(|claims| Claims::deserialize(claims).ok());
        let Claims(claims) = claims.unwrap_or_default();
        for (index, claim) in claims.iter().enumerate() {
            for problem in claim.problems(variants, spec) {
                spec.report(problem.within(&format!("{CLAIMS}.{index}")));
            }
        }
        claims
    }
}
