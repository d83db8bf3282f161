//! The values that a search may try.

use serde_json::Value;

use super::{
    Assignment, Method, Range, Search,
    axes::{are_distinct, leaves, listed, may_be_swept, shown},
};
use crate::{
    Shape, Spec,
    layer::{child, split_key},
};

/// One key of a search.
#[non_exhaustive]
pub struct Dimension {
    /// The listed values, or the two ends of the range. There is at least one.
    pub values: Vec<Assignment>,
    /// The range, if it is one.
    pub range: Option<Range>,
}

impl Dimension {
    /// Whether the dimension's values are more than numbers and switches, and so may choose components or files.
    pub fn shapes_the_spec(&self) -> bool {
        self.values.iter().any(|one| !one.value.is_number() && !one.value.is_boolean())
    }
}

/// Other tools' `min` and `max` count, so that they are told what to write.
fn is_range(value: &Value) -> bool {
    ["low", "high", "log", "step", "min", "max"]
        .iter()
        .any(|key| value.get(key).is_some_and(|end| !end.is_array() && !end.is_object()))
}

/// The keys of `search` that no flag pins.
pub(super) fn read_space(spec: &mut Spec, search: &Search) -> Vec<Dimension> {
    let (place, root) = (split_key("sweep.search"), split_key("sweep.search.space"));
    if search.space.is_empty() {
        let help = "add [sweep.search.space], with a line such as \"optimizer.lr\" = { low = 1e-4, high = 1e-2, log = true }";
        spec.report_at(&place, "the search has nothing to choose".into(), help);
    }
    if !spec.sets("sweep.search.trials") && search.method != Method::Grid {
        spec.report_at(&place, "the search needs `trials`".into(), "say how many runs it may try");
    }
    if search.trials.is_some() && search.method == Method::Grid {
        spec.report_at(
            &child(&place, "trials"),
            "a grid search tries every combination".into(),
            "remove `trials`",
        );
    }
    let mut space = Vec::new();
    for (key, value) in leaves(spec, &root, is_range) {
        let place = [&root[..], &key].concat();
        let dimension = match value.is_object() {
            true => read_range(spec, &place, &key, &value, search.method),
            false => {
                let values = listed(spec, &root, &key, &value);
                are_distinct(spec, &place, values.chunks(1).map(shown))
                    .then_some(Dimension { values, range: None })
            }
        };
        space.extend(
            dimension.filter(|it| it.values.first().is_some_and(|first| first.pinned(spec).is_none())),
        );
    }
    space
}

fn read_range(
    spec: &mut Spec,
    place: &[String],
    key: &[String],
    value: &Value,
    method: Method,
) -> Option<Dimension> {
    let checked = spec.validator().value(place, value, &Shape::of::<Range>().0)?;
    let range: Range = serde_json::from_value(checked).ok().filter(|_| may_be_swept(spec, place, key))?;
    let mistakes = [
        (method == Method::Grid, "a grid search cannot take a range", "list the values"),
        (range.low >= range.high, "`low` is not below `high`", "swap them, or list the one value"),
        (!(range.high - range.low).is_finite(), "the range is too wide", "narrow it"),
        (range.log && range.low <= 0.0, "a `log` range must start above 0", "raise `low`"),
        (range.log && range.step.is_some(), "a `log` range cannot have a `step`", "remove one of them"),
        (
            range.step.is_some_and(|step| step > range.high - range.low),
            "`step` is wider than the range",
            "lower it",
        ),
    ];
    if let Some((_, message, help)) = mistakes.into_iter().find(|(is_made, ..)| *is_made) {
        spec.report_at(place, format!("`{}`: {message}", key.join(".")), help);
        return None;
    }
    let values = ["low", "high"].map(|end| Assignment::read(spec, &child(place, end), key));
    Some(Dimension { values: values.into_iter().collect::<Option<_>>()?, range: Some(range) })
}
