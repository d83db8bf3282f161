//! Which tasks and learners can take the class weights of `[loss]`. A weight that would do nothing is refused.

use clinlab_metrics::Target;
use clinlab_models::{ClassWeights, Loss, Weighting};
use clinlab_spec::{Problem, Spec};
use serde_json::Value;

const WEIGHT_KEYS: [&str; 3] = ["loss.positive_weight", "loss.class_weights", "loss.alpha"];

/// Reports any weight in the spec of a task that has no classes.
pub fn refuse_any(spec: &mut Spec) {
    refuse(&format!("the `{}` task has no classes to weight", spec.type_in("task")), spec);
}

/// Reports any weight in the spec, with this `reason`.
pub fn refuse(reason: &str, spec: &mut Spec) {
    for key in WEIGHT_KEYS {
        if spec.sets(key) {
            spec.report(Problem::new(key, reason, "remove it, or write `unset = \"loss\"`"));
        }
    }
}

/// Reports weights that do not suit `target`.
pub fn check_target(spec: &mut Spec, weighting: &Weighting, target: Target) {
    if target == Target::Binary && matches!(weighting.class_weights, Some(ClassWeights::ByLabel(_))) {
        let help = "write the weight of the positive class as `loss.positive_weight`, or write \"balanced\"";
        spec.report(Problem::new("loss.class_weights", "a binary task takes no table of weights", help));
    }
}

/// The weights for a linear learner, which has a loss of its own and so reads nothing else in `[loss]`.
pub fn for_linear_learner(spec: &mut Spec, target: Target) -> Option<Weighting> {
    if !WEIGHT_KEYS.iter().any(|key| spec.sets(key)) {
        return Some(Weighting::default());
    }
    let plain = if target == Target::Multiclass { "cross-entropy" } else { "bce" };
    let weighting = spec.component_or::<dyn Loss>(plain)?.weighting();
    let is_smoothed =
        spec.settings::<Value>("loss")["label_smoothing"].as_f64().is_some_and(|share| share > 0.0);
    if spec.type_of::<dyn Loss>() != plain || is_smoothed {
        let message = "a linear learner has a loss of its own, and takes only the class weights of [loss]";
        spec.report(Problem::new("loss", message, "keep only `positive_weight` or `class_weights` there"));
    }
    check_target(spec, &weighting, target);
    Some(weighting)
}
