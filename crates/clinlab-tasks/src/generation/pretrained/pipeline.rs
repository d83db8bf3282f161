//! From examples to a fine-tuned encoder-decoder.

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_kernels::{Matrix, column_sums};
use clinlab_nn::{Builder, Pass, Weights};
use clinlab_runs::{Cache, Observer, Profile, Report, Size};
use clinlab_spec::{Error, Result};
use clinlab_train::{Objective, RunContext, StepExamples, TrainOutput, Validation, Validator};

use super::{
    PretrainedPipeline,
    generator::{Generator, Sample},
    predictor::PretrainedPredictor,
};
use crate::{AnyPredictor, Pipeline, generation::samples::validate_lengths, unread::NoteWarnings};

/// A tokenizer that lacks more than one in so many training tokens is for another language.
const TOKENS_FOR_EACH_UNKNOWN: usize = 5;

impl PretrainedPipeline {
    fn pretrained(&self, seed: Option<u64>, device: &Device) -> Result<(Generator, Weights)> {
        let builder = self.settings.trainer.builder(seed, device);
        Generator::load(
            &self.config,
            &self.config.weights,
            self.lora.as_ref(),
            self.schema.has_graph(),
            builder,
        )
    }
}

fn check_language(samples: &[Sample]) -> Result<()> {
    let unknown: usize = samples.iter().map(|sample| sample.unknown).sum();
    let tokens: usize = samples.iter().map(Sample::tokens).sum();
    if unknown * TOKENS_FOR_EACH_UNKNOWN <= tokens {
        return Ok(());
    }
    Err(Error::input(format!(
        "{unknown} of the {tokens} training tokens are unknown to the model's tokenizer"
    ))
    .help("name a model that was pretrained on the texts' language as `encoder.weights`, such as an mT5"))
}

impl Pipeline for PretrainedPipeline {
    fn profile(&self) -> Profile {
        self.settings.profile()
    }

    fn size(&self, corpus: &Corpus, _: &Cache, device: &Device) -> Result<Size> {
        let mut size = self.settings.trainer.size(&self.pretrained(None, device)?.1, corpus.train.len());
        // A line of predictions holds its example, and a text of about a reference's length.
        let held_out = corpus.valid.iter().chain(&corpus.test);
        let texts = held_out.flat_map(|it| it.references().chain(it.facts.names()).chain([&*it.text]));
        size.kept += texts.map(|text| text.len() as u64 + 9).sum::<u64>();
        Ok(size)
    }

    fn validate(&self, corpus: &Corpus, further: &[&[Example]]) -> Result<()> {
        validate_lengths(corpus.labelled().chain(further.iter().copied().flatten()))
    }

    fn train(&self, corpus: &Corpus, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let ((generator, first), observer) =
            (self.pretrained(Some(context.seed), context.device)?, context.observer);
        let samples = generator.samples(&corpus.train, true, observer)?;
        check_language(&samples)?;
        let counts = [
            ("train_examples", corpus.train.len()),
            ("train_sequences", samples.iter().map(|sample| sample.pair.targets.len()).sum()),
            ("valid_examples", corpus.valid.len()),
        ];
        let [train, texts, valid] = counts.map(|(_, count)| count);
        observer.report(Report::Note(&format!(
            "examples: {train} training with {texts} texts, {valid} validation"
        )));
        generator.warn_of_unread(&samples, &NoteWarnings::new(Some("train"), &corpus.train, observer));

        let mean_tokens =
            samples.iter().map(Sample::target_tokens).sum::<usize>() as f64 / samples.len() as f64;
        let objective = PretrainedObjective { generator: &generator, samples, mean_tokens };
        let validator = PretrainedValidator {
            pipeline: self,
            generator: &generator,
            examples: &corpus.valid,
            samples: generator.samples(&corpus.valid, true, observer)?,
        };
        let (weights, mut trained) = self.settings.trainer.train(&objective, &validator, first, context)?;
        // `[decode]` may change without training again, so only an export records it.
        generator.save(&weights, &Default::default(), model)?;
        trained.count(counts);
        Ok(trained)
    }

    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        let (generator, weights) =
            Generator::load(&self.config, model, None, self.schema.has_graph(), Builder::blank(device))?;
        Ok(Box::new(PretrainedPredictor { pipeline: self, generator, weights }))
    }
}

/// An example is an input with all its references, which share one pass of the encoder.
struct PretrainedObjective<'a> {
    generator: &'a Generator,
    samples: Vec<Sample>,
    /// The mean number of tokens in an example's references.
    mean_tokens: f64,
}

impl Objective for PretrainedObjective<'_> {
    fn examples(&self) -> usize {
        self.samples.len()
    }

    fn length(&self, example: usize) -> usize {
        self.samples[example].tokens()
    }

    /// The mean length is that of all examples, so that a token weighs the same in any batch.
    fn loss(&self, pass: &Pass, examples: &[usize], step: &StepExamples) -> Matrix {
        column_sums(self.generator.token_losses(pass, &self.samples, examples))
            / (step.all.len() as f64 * self.mean_tokens)
    }
}

struct PretrainedValidator<'a> {
    pipeline: &'a PretrainedPipeline,
    generator: &'a Generator,
    examples: &'a [Example],
    samples: Vec<Sample>,
}

impl Validator for PretrainedValidator<'_> {
    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation> {
        let settings = &self.pipeline.settings;
        let loss = self.generator.loss(weights, &self.samples, &settings.trainer.config, observer)?;
        let longest = self.samples.iter().flat_map(|sample| &sample.pair.targets).map(Vec::len).max();
        settings.validation(self.examples, loss, longest.unwrap_or(1), |decode| {
            self.generator.write(weights, (self.examples, &self.samples), decode, observer)
        })
    }
}
