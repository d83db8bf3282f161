//! The flag that moves a classifier's threshold.

use clap::Args;
use clinlab_experiment::Model;
use clinlab_spec::{Error, Result};

#[derive(Args)]
pub struct ThresholdFlag {
    /// Override the decision threshold: a number, tuned (for the best F1), or a target such as sensitivity=0.8,
    /// specificity=0.9 or ppv=0.5.
    ///
    /// A tuned threshold or a target is chosen on the validation split; `clinlab calibrate` chooses it on the given
    /// notes.
    #[arg(long, value_name = "RULE", value_parser = rule)]
    threshold: Option<String>,
}

/// The rule as a value of `eval.threshold`.
fn rule(text: &str) -> Result<String, &'static str> {
    let fraction = |text: &str| text.trim().parse::<f64>().ok().filter(|number| (0.0..=1.0).contains(number));
    let value = match text.split_once('=') {
        Some((name @ ("sensitivity" | "specificity" | "ppv"), value)) => {
            fraction(value).map(|value| format!("{{ {name} = {value:?} }}"))
        }
        None if text == "tuned" || text == "grid" => Some(format!("'{text}'")),
        _ => fraction(text).map(|value| format!("{value:?}")),
    };
    value.ok_or("write a number from 0 to 1, tuned, or one of sensitivity, specificity and ppv, as in sensitivity=0.8")
}

impl ThresholdFlag {
    /// The changes to the model's spec. Its own target is unset first, since two tables would be merged.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.threshold
            .iter()
            .flat_map(|rule| ["unset=eval.threshold".into(), format!("eval.threshold={rule}")])
    }

    /// Refuses a rule for which `model` has not stored enough.
    pub fn validate(&self, model: &Model) -> Result<()> {
        let needs_validation = self.threshold.as_ref().is_some_and(|rule| rule.parse::<f64>().is_err());
        if needs_validation && model.decisions()?.is_some_and(|decisions| !decisions.has_operating_points()) {
            return Err(Error::input(
                "this model is from release 0.1.0, which did not store the validation results that are \
                 needed to choose another threshold",
            )
            .help(
                "give `--threshold` a number, or run `clinlab calibrate` on the validation notes with this \
                 `--threshold`",
            ));
        }
        Ok(())
    }
}
