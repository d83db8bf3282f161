//! The gradients of a language model on given samples, for `tests/oracles/` to compare with PyTorch's.
//!
//! The arguments are a folder that holds `step.toml` and `step.json`, and one for the gradients, which are saved as
//! the model would be.

use std::{env, fs, path::PathBuf};

use clinlab_kernels::{Compute, Gradient, cross_entropy, to_values};
use clinlab_models::{BackboneInput, Encoder, LmLogits, LmSample, Purpose, VocabularyInfo};
use clinlab_nn::{Builder, Pass};
use clinlab_runs::{Array, Tensors, random};
use clinlab_spec::{Entries, Spec};
use serde::Deserialize;

#[derive(Deserialize)]
struct Step {
    /// The number of tokens, or of the words that ELMo predicts.
    answers: usize,
    samples: Vec<LmSample>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [input, output] = [1, 2].map(|index| PathBuf::from(env::args_os().nth(index).expect("two folders")));
    let Step { answers, samples } = serde_json::from_str(&fs::read_to_string(input.join("step.json"))?)?;
    let catalog = clinlab_experiment::catalog();
    let mut spec = Spec::load(&input.join("step.toml"), &[], &catalog, &Entries::default())?;
    let encoder = spec.component::<dyn Encoder>();
    let (encoder, compute) = (spec.finish(encoder)?.0, Compute::open(Default::default(), None)?);
    let model = encoder.backbone().ok_or("the encoder is no language model")?;
    let request = BackboneInput::new(
        VocabularyInfo::invented(answers),
        Purpose::Pretraining(model.pretraining(), answers),
        None,
    );
    let (layer, mut weights) = model.build_alone(request, Builder::new(0, compute.device()))?;

    let pass = Pass::training(&weights, random(0, "dropout", 0));
    let LmLogits { answers, unrelated, .. } = layer.lm_logits(&pass, &samples);
    let mean = |logits, truth: Vec<u32>| cross_entropy(logits, &truth).sum_dim(0) / truth.len() as f32;
    let mut loss = mean(
        answers.ok_or("nothing is asked")?,
        samples.iter().flat_map(|one| one.answers.clone()).collect(),
    );
    if let Some(logits) = unrelated {
        loss =
            loss + mean(logits, samples.iter().filter_map(|one| one.is_unrelated.map(u32::from)).collect());
    }
    let mut stored = Tensors::default();
    for (weight, gradient) in weights.all().iter().zip(pass.gradients(loss)) {
        let gradient = gradient.map_or_else(|| weight.value.zeros_like(), Gradient::dense);
        stored
            .0
            .insert(weight.info.name.clone(), Array { shape: gradient.dims(), values: to_values(&gradient) });
    }
    weights.restore(stored, |_| true)?;
    Ok(layer.save(&weights, None, &output).map(drop)?)
}
