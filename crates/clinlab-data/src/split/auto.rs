//! The default split of one file.

use clinlab_spec::{Component, Error, Problem, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Part, SplitAssignment, SplitInput, Splitter, drawn::Ratio, given::ByColumn};
use crate::ExampleSchema;

/// Follows the data's split column if there is one, and otherwise draws at random as `ratio` does. If the
/// column names no validation examples, they are drawn from its training examples.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Auto {
    #[serde(flatten)]
    ratio: Ratio,
}

impl Component for Auto {
    const NAME: &'static str = "auto";

    fn problems(&self) -> Vec<Problem> {
        self.ratio.problems()
    }
}

/// Moves the usual share of the training examples to the validation split.
fn draw_validation(pool: &SplitInput, assignments: &mut [SplitAssignment]) -> Result<()> {
    let training: Vec<_> =
        (0..assignments.len()).filter(|&index| assignments[index] == Ok(Part::Train)).collect();
    let mut examples: Vec<_> = training.iter().map(|&index| pool.examples[index].clone()).collect();
    for example in &mut examples {
        example.metadata.split = None;
    }
    let drawn = Ratio::without_test().divide(&SplitInput { examples: &examples, ..*pool })?;
    for (index, assignment) in training.into_iter().zip(drawn) {
        assignments[index] = assignment;
    }
    Ok(())
}

impl Splitter for Auto {
    fn divide(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>> {
        let Some(example) = pool.examples.iter().find(|example| example.metadata.split.is_some()) else {
            return self.ratio.divide(pool);
        };
        if json!(self.ratio) != json!(Ratio::default()) {
            return Err(Error::input(format!(
                "{}: the data has a split column, and [split] has options for a random split",
                example.place
            ))
            .help("set `split.type` to \"column\" and remove those options, or to \"ratio\" to draw a new split"));
        }
        let mut assignments = ByColumn::default().divide(pool)?;
        if !assignments.contains(&Ok(Part::Valid)) {
            draw_validation(pool, &mut assignments)?;
        }
        Ok(assignments)
    }

    fn validate(&self, schema: ExampleSchema) -> Option<Problem> {
        self.ratio.validate(schema)
    }
}
