//! The part of a spec that says what the examples are, for commands that train nothing.

use clinlab_data::{Dataset, Tokenizer, plain_words};
use clinlab_models::Encoder;
use clinlab_spec::{Error, Resolved, Result, Spec};

use crate::{Task, eval::Eval, language::usual_tokenizer};

/// A spec that need name no model.
#[non_exhaustive]
pub struct DataSpec {
    /// Its examples.
    pub dataset: Dataset,
    /// Its tokenizer, or plain words if that comes with a pretrained encoder.
    pub tokenizer: Box<dyn Tokenizer>,
    /// The values that those two use.
    pub resolved: Resolved,
}

impl DataSpec {
    /// Finds the mistakes in `spec`. Without a task, it is taken to be multilabel.
    pub fn check(mut spec: Spec) -> Result<Self> {
        let answer = spec.component_or::<dyn Task>("multilabel").map(|task| task.answer());
        let dataset = Eval::dataset(&mut spec, answer);
        let usable = |mut it: Box<dyn Tokenizer>| if it.follow(None).is_some() { plain_words() } else { it };
        let encoder = spec.sets("encoder").then(|| spec.clone().component::<dyn Encoder>()).flatten();
        let usual = usual_tokenizer(encoder.as_ref().and_then(|encoder| encoder.language_model()));
        let tokenizer = spec.component_or::<dyn Tokenizer>(usual).map(usable);
        let ((dataset, tokenizer), resolved) = spec.finish(dataset.zip(tokenizer))?;
        if let Some(stage) = resolved.stages.iter().find(|stage| !stage.is_bound()) {
            return Err(Error::input(format!(
                "`{}` is made by a stage, which this command does not run",
                stage.key
            ))
            .help("name the `spec.toml` of one of its runs instead"));
        }
        Ok(Self { dataset, tokenizer, resolved })
    }

    /// Its `[task]` table.
    pub fn task_toml(&self) -> String {
        self.resolved.to_toml(&[&Dataset::TABLES[..], &["tokenizer", "eval"]].concat())
    }
}
