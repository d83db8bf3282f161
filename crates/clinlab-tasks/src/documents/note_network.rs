//! A network that maps each note to a few numbers. A task supplies only the loss and the validation metrics.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_kernels::Matrix;
use clinlab_models::{EmbeddingContext, Head, Labels, Network, NetworkConfig, Outputs, Padding, Subset};
use clinlab_nn::{Pass, Weights};
use clinlab_runs::{Cache, Observer, Silent, Size};
use clinlab_spec::{Error, Problem, Result, Spec};
use clinlab_train::{Objective, RunContext, StepExamples, TrainOutput, Trainer, Validation, Validator};

use super::{Documents, Encoded, Featurizer, FeaturizerConfig, NetworkLearner, TrainedNetwork};
use crate::{Exported, Language, export::save_network};

/// What a task trains a [`NoteNetwork`] for.
pub trait NoteObjective {
    /// The mean loss of a batch, as `[1, 1]`. `outputs` has a row for each of `examples`.
    fn loss(&self, outputs: Matrix, examples: &[&Example]) -> Matrix;

    /// Scores the validation split, after an epoch. `outputs` has a row of finite numbers for each of `examples`.
    fn validate(&self, outputs: &[Vec<f64>], examples: &[Example]) -> Validation;

    /// What the outputs stand for, if transformers has a head for that.
    #[doc(hidden)]
    fn outputs(&self) -> Option<Outputs<'_>> {
        None
    }
}

/// The tables that make a [`NoteNetwork`] and train it: `[tokenizer]`, `[chunks]`, `[embedding]`, `[encoder]`, `[head]`,
/// `[optimizer]`, `[schedule]` and `[train]`.
pub struct NoteNetworkConfig {
    pub(crate) featurizer: FeaturizerConfig,
    learner: NetworkLearner,
}

impl NoteNetworkConfig {
    /// Takes those tables from `spec`. Gives nothing if it has reported a mistake there.
    pub fn assemble(spec: &mut Spec) -> Option<Self> {
        Self::assemble_with_padding(spec, Padding::default())
    }

    pub(crate) fn assemble_with_padding(spec: &mut Spec, padding: Padding) -> Option<Self> {
        let trainer = Trainer::assemble(spec);
        let Some(config) = NetworkConfig::assemble(spec, padding) else {
            FeaturizerConfig::report_mistakes(spec);
            return None;
        };
        let guidance = config.head.guidance();
        if guidance.attention_supervision.is_some() || guidance.starts_from_titles() {
            let help = "remove `attention_supervision` and `title_queries`";
            spec.report(Problem::new(
                "head",
                "this task has no spans or titles to guide the attention",
                help,
            ));
        }
        if config.head.reads_titles() || config.head.needs_hierarchy() {
            let name = spec.type_of::<dyn Head>();
            let message =
                format!("the `{name}` head reads the labels' titles or hierarchy, and this task has none");
            spec.report(Problem::new("head.type", message, "choose another, such as `pooled` or `laat`"));
        }
        let featurizer =
            FeaturizerConfig::assemble(spec, config.encoder.backbone(), config.encoder.outline())?;
        Some(Self { featurizer, learner: NetworkLearner { config, trainer: trainer? } })
    }

    /// Trains a network with so many `outputs`, and saves it in the folder `model`. Training resumes from the run's
    /// checkpoint, and keeps the best epoch.
    pub fn train(
        &self,
        outputs: usize,
        objective: &dyn NoteObjective,
        corpus: &Corpus,
        model: &Path,
        context: &mut RunContext,
    ) -> Result<TrainOutput> {
        let featurizer = self.featurizer.fit(corpus, model, context)?;
        let vocabulary = &*featurizer.vocabulary;
        let train = featurizer.encode_training(&corpus.train, context.cache, context.observer)?;
        let (documents, examples) = train.with_truth(corpus.train.iter().collect());
        let valid = featurizer.encode(&corpus.valid, context.observer)?;

        let (network, weights) =
            self.learner.build(corpus, vocabulary, &Labels::numbered(outputs), context)?;
        let training =
            NoteTraining { learner: &self.learner, network: &network, objective, documents, examples, valid };
        let (weights, mut output) = self.learner.trainer.train(&training, &training, weights, context)?;
        save_network(&network, &weights, objective.outputs(), model, context.observer)?;
        output.count(featurizer.counts(corpus));
        output.count([("train_sequences", training.documents.len())]);
        Ok(output)
    }

    /// Reads the network that [`NoteNetworkConfig::train`] saved, with the same number of `outputs`.
    pub fn open(&self, outputs: usize, model: &Path, device: &Device) -> Result<NoteNetwork> {
        let featurizer = self.featurizer.open(model)?;
        let trained =
            self.learner.open(model, &*featurizer.vocabulary, &Labels::numbered(outputs), device)?;
        Ok(NoteNetwork { featurizer, trained })
    }

    pub(crate) fn size(
        &self,
        outputs: usize,
        corpus: &Corpus,
        cache: &Cache,
        device: &Device,
    ) -> Result<Size> {
        let vocabulary = self.featurizer.vocabulary(corpus, cache)?;
        let context = EmbeddingContext::new(corpus, &*vocabulary, cache, &Silent, 0);
        self.learner.size(context, &Labels::numbered(outputs), device)
    }
}

/// A [`NoteObjective`] with its network and its tokenized notes, as the trainer takes it.
struct NoteTraining<'a> {
    learner: &'a NetworkLearner,
    network: &'a Network,
    objective: &'a dyn NoteObjective,
    /// Each training note, or each chunk of one.
    documents: Documents,
    /// The note of each document.
    examples: Vec<&'a Example>,
    valid: Encoded<'a>,
}

impl Objective for NoteTraining<'_> {
    fn examples(&self) -> usize {
        self.documents.len()
    }

    fn length(&self, example: usize) -> usize {
        self.documents.tokens[example].len()
    }

    fn loss(&self, pass: &Pass, batch: &[usize], step: &StepExamples) -> Matrix {
        let (tokens, features) = self.documents.batch(batch);
        let examples: Vec<&Example> = batch.iter().map(|&index| self.examples[index]).collect();
        let outputs = self.network.forward_with_features(pass, &tokens, &features, Subset::All).labels;
        let mut loss = self.objective.loss(outputs, &examples);
        if let Some(penalty) = self.network.head.penalty(pass, &vec![&[][..]; batch.len()]) {
            loss = loss + penalty;
        }
        loss * step.batch_fraction(batch)
    }

    fn sees_padding(&self) -> bool {
        self.learner.config.padding.bears_on_training()
    }
}

impl Validator for NoteTraining<'_> {
    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation> {
        let trained = self.learner.with_weights(self.network, weights.clone());
        let outputs = self.valid.pool_outputs(trained.logits(self.valid.documents(), observer)?);
        if !outputs.iter().flatten().all(|output| output.is_finite()) {
            return Ok(Validation::diverged());
        }
        Ok(self.objective.validate(&outputs, self.valid.examples))
    }
}

/// A trained network with its tokenizer.
pub struct NoteNetwork {
    featurizer: Featurizer,
    trained: TrainedNetwork<Network>,
}

impl NoteNetwork {
    /// A row of finite outputs for each of `examples`. Warnings of text that is not read name their `set`, if they
    /// have one.
    pub fn outputs(
        &self,
        set: Option<&str>,
        examples: &[Example],
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<f64>>> {
        let encoded = self.featurizer.encode(examples, observer)?;
        encoded.warn_of_unread_text(set, observer);
        let outputs = encoded.pool_outputs(self.trained.logits(encoded.documents(), observer)?);
        match outputs.iter().position(|row| !row.iter().all(|output| output.is_finite())) {
            Some(index) => Err(not_finite(&examples[index])),
            None => Ok(outputs),
        }
    }

    pub(crate) fn export(&self, outputs: Outputs, folder: &Path) -> Result<Exported> {
        self.featurizer.export(&self.trained.network, &self.trained.weights, Some(outputs), folder)
    }

    pub(crate) fn language(&self) -> Language<'_> {
        Language {
            backbone: &*self.trained.network.backbone,
            weights: &self.trained.weights,
            vocabulary: &*self.featurizer.vocabulary,
        }
    }
}

/// The error for a network whose output for `example` is not finite.
pub fn not_finite(example: &Example) -> Error {
    Error::failure(format!("{}: the model's score is not a number (NaN)", example.place))
        .help("train again with a lower `optimizer.lr`")
}
