//! The part of a spec that says what the examples are, for commands that train nothing.

use clinlab_data::{Dataset, ExampleSchema};
use clinlab_models::{BackboneConfig, Encoder, backbones::EncoderDecoderConfig};
use clinlab_spec::{Component, Error, Resolved, Result, Spec};
use clinlab_tasks::{EvalConfig, Task, usual_tokenizer};
use clinlab_text::{Tokenizer, plain_words};

/// A spec that need name no model.
#[non_exhaustive]
pub struct DataSpec {
    /// The spec's examples.
    pub dataset: Dataset,
    /// The spec's tokenizer, or plain words if that comes with an encoder that is not at hand.
    pub tokenizer: Box<dyn Tokenizer>,
    /// Whether the model reads other tokens than those, so that what it cuts or lacks is not known.
    pub has_other_tokens: bool,
    /// What cannot be known of it without running it.
    pub caveats: Vec<&'static str>,
    /// The values in use.
    pub resolved: Resolved,
}

impl DataSpec {
    /// Finds the mistakes in `spec`. Without a task, it is taken to be multilabel.
    pub fn check(mut spec: Spec) -> Result<Self> {
        let task = spec.component_or::<dyn Task>("multilabel");
        let schema = task.as_ref().map(|task| task.schema());
        let pipeline = task.and_then(|task| task.pipeline(&mut spec.clone()));
        let dataset = EvalConfig::dataset(&mut spec, schema);
        let encoder = spec.sets("encoder").then(|| spec.clone().component::<dyn Encoder>()).flatten();
        let model = encoder.as_ref().and_then(|encoder| encoder.backbone());
        let weights = model.and_then(BackboneConfig::weights);
        let mut caveats: Vec<_> = weights
            .map(|_| "the encoder's training data is not audited here; only `clinlab run` does that")
            .into_iter()
            .collect();
        let has_other_tokens = spec.type_in("encoder") == EncoderDecoderConfig::NAME;
        if has_other_tokens {
            caveats.push(
                "only `clinlab run` counts the truncated and unknown tokens of the model's own tokenizer, \
                 and audits the model's training data",
            );
        }
        let usual = match schema {
            Some(schema) if schema.has_graph() => "text",
            Some(ExampleSchema::SPANS) if model.is_none() => "wordpunct",
            _ => usual_tokenizer(model),
        };
        let tokenizer = spec.component_or::<dyn Tokenizer>(usual).map(|mut own| {
            if own.follow(weights.filter(|folder| folder.exists())).is_none() {
                return own;
            }
            caveats.push(
                "the encoder's tokenizer is not available yet, so these figures count plain words, with no truncation",
            );
            plain_words()
        });
        if spec.type_in("tokenizer") == "none" {
            caveats.push(
                "this spec reads no text, since `tokenizer.type` is \"none\", so its notes have 0 tokens",
            );
        }
        let ((mut dataset, tokenizer), mut resolved) = spec.finish(dataset.zip(tokenizer))?;
        dataset.settle_titles(&mut resolved);
        dataset.settle_attributes(&mut resolved);
        dataset.reads_references = pipeline.is_some_and(|pipeline| pipeline.reads_references());
        if let Some(stage) = resolved.stages.iter().find(|stage| !stage.is_bound()) {
            return Err(Error::input(format!(
                "`{}` is made by a stage, which this command does not run",
                stage.key
            ))
            .help("name the `spec.toml` of one of its runs instead"));
        }
        Ok(Self { dataset, tokenizer, has_other_tokens, caveats, resolved })
    }

    /// The spec's `[task]` table.
    pub fn task_toml(&self) -> String {
        self.resolved.to_toml(&[&Dataset::TABLES[..], &["tokenizer", "eval"]].concat())
    }
}
