//! The gradients of a language model on given exercises, for `tests/oracles/` to compare with PyTorch's.
//!
//! The arguments are a folder that holds `step.toml` and `step.json`, and one for the gradients, which are saved as
//! the model would be.

use std::{env, fs, path::PathBuf};

use clinlab_kernels::{Compute, Gradient, surprisal, to_values};
use clinlab_models::{Alphabet, Builder, Encoder, Exercise, Guesses, Pass, Purpose, Request};
use clinlab_runs::{Array, Tensors, random};
use clinlab_spec::{Entries, Spec};
use serde::Deserialize;

#[derive(Deserialize)]
struct Step {
    /// The number of tokens, or of the words that ELMo predicts.
    answers: usize,
    exercises: Vec<Exercise>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [input, output] = [1, 2].map(|index| PathBuf::from(env::args_os().nth(index).expect("two folders")));
    let Step { answers, exercises } = serde_json::from_str(&fs::read_to_string(input.join("step.json"))?)?;
    let catalog = clinlab_train::catalog();
    let mut spec = Spec::load(&input.join("step.toml"), &[], &catalog, &Entries::default())?;
    let encoder = spec.component::<dyn Encoder>();
    let (encoder, compute) = (spec.finish(encoder)?.0, Compute::open(Default::default(), None)?);
    let model = encoder.language_model().ok_or("the encoder is no language model")?;
    let request =
        Request::new(Alphabet::invented(answers), Purpose::Guessing(model.pretraining(), answers), None);
    let (layer, mut weights) = model.alone(request, Builder::new(0, compute.device()))?;

    let pass = Pass::training(&weights, random(0, "dropout", 0));
    let Guesses { answers, unrelated, .. } = layer.guess(&pass, &exercises);
    let mean = |logits, truth: Vec<u32>| surprisal(logits, &truth).sum_dim(0) / truth.len() as f32;
    let mut loss = mean(
        answers.ok_or("nothing is asked")?,
        exercises.iter().flat_map(|one| one.answers.clone()).collect(),
    );
    if let Some(logits) = unrelated {
        loss =
            loss + mean(logits, exercises.iter().filter_map(|one| one.is_unrelated.map(u32::from)).collect());
    }
    let mut stored = Tensors::default();
    for (weight, gradient) in weights.all().iter().zip(pass.gradients(loss)) {
        let gradient = gradient.map_or_else(|| weight.value.zeros_like(), Gradient::dense);
        stored.0.insert(weight.name.clone(), Array { shape: gradient.dims(), values: to_values(&gradient) });
    }
    weights.restore(stored, |_| true)?;
    Ok(layer.save_from(&weights, &output).map(drop)?)
}
