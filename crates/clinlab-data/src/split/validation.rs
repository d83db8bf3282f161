//! The validation split of data that was published without one.

use clinlab_spec::{Component, Problem, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::{
    Part, SplitAssignment, SplitInput, Splitter,
    drawn::{Draw, Ratio},
    given::ByColumn,
    part_named,
};
use crate::ExampleSchema;

pub(crate) const VALIDATION: &str = "validation";

/// Samples a validation split from the training examples, grouped by patient and stratified. No test split is sampled.
/// This is the default when [data] has `train` and no `valid`. If a split column marks validation examples, that column
/// is followed instead.
#[derive(SmartDefault, Deserialize, serde::Serialize, JsonSchema)]
#[serde(default)]
pub(super) struct Validation {
    /// The fraction of the training examples that goes to the validation split.
    #[default(0.1)]
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    valid_share: f64,
    #[serde(flatten)]
    draw: Draw,
}

impl Component for Validation {
    const NAME: &'static str = VALIDATION;
}

impl Splitter for Validation {
    fn balances_validation(&self) -> bool {
        self.draw.balances_validation()
    }

    fn divide(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>> {
        if pool
            .examples
            .iter()
            .any(|example| part_named(example.metadata.split.as_deref()) == Some(Part::Valid))
        {
            return ByColumn::default().divide(pool);
        }
        Ratio::new(self.valid_share, self.draw.clone()).draw_validation(pool)
    }

    fn validate(&self, schema: ExampleSchema) -> Option<Problem> {
        self.draw.validate(schema)
    }
}
