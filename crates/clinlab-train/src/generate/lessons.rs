//! Prompts with the texts to be written from them, and the loss on those.

use clinlab_kernels::{Matrix, column_sums, to_values};
use clinlab_models::{
    Pass, Weights,
    generation::{Prompt, Writer},
};
use clinlab_runs::{Count, Observer, Phase};
use clinlab_spec::Result;

use crate::{Objective, StepExamples, Validation};

/// One reference of one example.
pub struct Lesson {
    pub prompt: Prompt,
    pub symbols: Vec<u32>,
    /// How many tokens those write, counting the end.
    pub tokens: usize,
    /// Whether `tokenizer.max_tokens` left any out.
    pub is_cut: bool,
}

fn surprisal<'a>(writer: &Writer, pass: &Pass, lessons: impl Iterator<Item = &'a Lesson>) -> Matrix {
    let (prompts, texts): (Vec<_>, Vec<_>) =
        lessons.map(|lesson| (&lesson.prompt, &lesson.symbols[..])).unzip();
    writer.surprisal(pass, &prompts, &texts)
}

fn tokens(lessons: &[Lesson]) -> f64 {
    lessons.iter().map(|lesson| lesson.tokens).sum::<usize>() as f64
}

/// The negative log-likelihood for each token.
pub fn mean_loss(
    writer: &Writer,
    pass: &Pass,
    lessons: &[Lesson],
    batch_size: usize,
    observer: &dyn Observer,
) -> Result<f64> {
    let phase = Phase::begin(observer, "scoring", "texts", lessons.len());
    let batch = |some: &[Lesson]| {
        let losses = to_values(&surprisal(writer, pass, some.iter()));
        phase.advance(some.len())?;
        Ok(losses.into_iter().map(f64::from).sum::<f64>())
    };
    Ok(lessons.chunks(batch_size).map(batch).sum::<Result<f64>>()? / tokens(lessons))
}

/// Counts the references of `set` that `tokenizer.max_tokens` cuts to `most` tokens.
pub fn warn_of_cut_references(set: &str, lessons: &[Lesson], most: usize, observer: &dyn Observer) {
    let cut = lessons.iter().filter(|lesson| lesson.is_cut).count();
    if cut > 0 {
        Count::REFERENCES_CUT.warn(&[cut, lessons.len(), most], Some(set), None, observer);
    }
}

type Validate<'a> = &'a dyn Fn(&Weights, &dyn Observer) -> Result<Validation>;

pub struct Composition<'a> {
    writer: &'a Writer,
    lessons: &'a [Lesson],
    mean_tokens: f64,
    validate: Validate<'a>,
}

impl<'a> Composition<'a> {
    pub fn new(writer: &'a Writer, lessons: &'a [Lesson], validate: Validate<'a>) -> Self {
        Self { writer, lessons, mean_tokens: tokens(lessons) / lessons.len() as f64, validate }
    }
}

impl Objective for Composition<'_> {
    fn lengths(&self) -> Vec<usize> {
        self.lessons.iter().map(|lesson| lesson.symbols.len()).collect()
    }

    /// The mean length is that of all texts, so that a token weighs the same in any batch.
    fn loss(&self, pass: &Pass, examples: &[usize], step: &StepExamples) -> Matrix {
        let each = surprisal(self.writer, pass, examples.iter().map(|&example| &self.lessons[example]));
        column_sums(each) / (step.all.len() as f64 * self.mean_tokens)
    }

    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation> {
        (self.validate)(weights, observer)
    }
}
