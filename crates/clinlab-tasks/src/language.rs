//! What every task does alike with a language model.

use std::path::Path;

use clinlab_models::{Backbone, BackboneConfig, BackboneInput, Encoder, LoraConfig, Purpose, VocabularyInfo};
use clinlab_nn::{Builder, Weights};
use clinlab_runs::Report;
use clinlab_spec::{Problem, Result, Spec};
use clinlab_text::{SplitTexts, Tokenizer, Units, Vocabulary};
use clinlab_train::RunContext;

/// The `type` of `[tokenizer]` if the spec gives none.
pub fn usual_tokenizer(model: Option<&dyn BackboneConfig>) -> &'static str {
    model.map_or("words", |model| model.tokenizer().1)
}

/// Takes `[tokenizer]`, which must suit `model` if the encoder is one.
pub(crate) fn tokenizer_for(
    spec: &mut Spec,
    model: Option<&dyn BackboneConfig>,
) -> Option<Box<dyn Tokenizer>> {
    tokenizer_or(spec, model, usual_tokenizer(model))
}

/// [`tokenizer_for`], with the `usual` one of a task's own choice.
pub(crate) fn tokenizer_or(
    spec: &mut Spec,
    model: Option<&dyn BackboneConfig>,
    usual: &str,
) -> Option<Box<dyn Tokenizer>> {
    // That encoder reads what any other transformer has saved.
    if model.is_some() && spec.type_of::<dyn Encoder>() != "transformer" {
        spec.agree("encoder.weights", "encoder.type");
    }
    let mut tokenizer = spec.component_or::<dyn Tokenizer>(usual)?;
    if model.is_some_and(|model| model.tokenizer().0 != tokenizer.units()) {
        let (ours, theirs) = (spec.type_of::<dyn Encoder>(), spec.type_of::<dyn Tokenizer>());
        let message = format!("the `{ours}` encoder cannot read the tokens of `{theirs}`");
        spec.report(Problem::new("tokenizer.type", message, format!("write `tokenizer.type = \"{usual}\"`")));
    } else if tokenizer.units() == Units::Ngrams
        && !spec.type_of::<dyn Encoder>().is_empty()
        && is_neural(spec)
    {
        let help = format!("write `tokenizer.type = \"{usual}\"`, or choose a linear learner");
        spec.report(Problem::new(
            "tokenizer.type",
            "n-grams have no order, so no encoder can read them",
            help,
        ));
    } else if let Some(problem) = tokenizer.follow(model.and_then(BackboneConfig::weights)) {
        spec.report(problem);
    }
    Some(tokenizer)
}

fn is_neural(spec: &Spec) -> bool {
    ["", "gradient"].contains(&spec.type_in("learner"))
}

/// Fits the vocabulary of a run, says what a user should know of it, and saves it in the folder `model`.
pub(crate) fn fit_vocabulary(
    tokenizer: &dyn Tokenizer,
    corpus: &dyn SplitTexts,
    model: &Path,
    context: &RunContext,
) -> Result<Box<dyn Vocabulary>> {
    let vocabulary = tokenizer.fit(corpus, context.cache, context.observer)?;
    vocabulary.remark().inspect(|remark| context.observer.report(Report::Note(remark)));
    vocabulary.save(model).map(|()| vocabulary)
}

/// A language model with no head.
pub(crate) struct LoadedBackbone {
    pub backbone: Box<dyn Backbone>,
    pub weights: Weights,
}

impl LoadedBackbone {
    /// Builds the backbone, from the model in the folder `stored` if there is one.
    pub fn new(
        model: &dyn BackboneConfig,
        vocabulary: &dyn Vocabulary,
        purpose: Purpose,
        stored: Option<&Path>,
        lora: Option<&LoraConfig>,
        builder: Builder,
    ) -> Result<Self> {
        let request = BackboneInput::new(VocabularyInfo::of(vocabulary), purpose, stored).with_lora(lora);
        model.build_alone(request, builder).map(|(backbone, weights)| Self { backbone, weights })
    }

    pub fn with<'a>(&'a self, vocabulary: &'a dyn Vocabulary) -> Language<'a> {
        Language { backbone: &*self.backbone, weights: &self.weights, vocabulary }
    }
}

/// A language model that is ready to read.
#[derive(Clone, Copy)]
pub struct Language<'a> {
    /// The layers.
    pub backbone: &'a dyn Backbone,
    /// The weights of those layers.
    pub weights: &'a Weights,
    /// The vocabulary of the tokens that the backbone reads.
    pub vocabulary: &'a dyn Vocabulary,
}
