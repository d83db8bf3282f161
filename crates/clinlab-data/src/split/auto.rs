//! The default split of one file.

use clinlab_spec::{Component, Error, Problem, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Part, SplitAssignment, SplitInput, Splitter, drawn::Ratio, given::ByColumn};
use crate::ExampleSchema;

/// Follows the data's split column if there is one, and otherwise splits at random as `ratio` does. If the column marks
/// no validation examples, they are sampled from its training examples.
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

/// Moves a share of the training examples to the validation split.
fn draw_validation(ratio: &Ratio, pool: &SplitInput, assignments: &mut [SplitAssignment]) -> Result<()> {
    let training: Vec<_> =
        (0..assignments.len()).filter(|&index| assignments[index] == Ok(Part::Train)).collect();
    let examples: Vec<_> = training.iter().map(|&index| pool.examples[index].clone()).collect();
    let drawn = ratio.draw_validation(&SplitInput { examples: &examples, ..*pool })?;
    for (index, assignment) in training.into_iter().zip(drawn) {
        assignments[index] = assignment;
    }
    Ok(())
}

impl Splitter for Auto {
    fn balances_validation(&self) -> bool {
        self.ratio.balances_validation()
    }

    fn divide(&self, pool: &SplitInput) -> Result<Vec<SplitAssignment>> {
        let Some(example) = pool.examples.iter().find(|example| example.metadata.split.is_some()) else {
            return self.ratio.divide(pool);
        };
        let mut assignments = ByColumn::default().divide(pool)?;
        let names_valid = assignments.contains(&Ok(Part::Valid));
        if self.ratio.sets_test_share() || (names_valid && json!(self.ratio) != json!(Ratio::default())) {
            return Err(Error::input(format!(
                "{}: the data has a split column, and [split] has options for a random split",
                example.place
            ))
            .help(
                "set `split.type` to \"column\" and remove those options, or to \"ratio\" to make a new random split",
            ));
        }
        if !names_valid {
            draw_validation(&self.ratio, pool, &mut assignments)?;
        }
        Ok(assignments)
    }

    fn validate(&self, schema: ExampleSchema) -> Option<Problem> {
        self.ratio.validate(schema)
    }
}
