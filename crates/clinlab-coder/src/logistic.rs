//! Logistic regression on a few active features of very many, by AdaGrad.

use rand::seq::SliceRandom;

const LEARNING_RATE: f32 = 0.15;

/// One training example.
pub struct Sample {
    pub features: Vec<u32>,
    /// What is added to the logit, and not learnt.
    pub offset: f32,
    pub weight: f32,
    pub is_positive: bool,
}

pub fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

pub fn logit(probability: f32) -> f32 {
    (probability / (1.0 - probability)).ln()
}

/// The weight of each of so many `features`. Few epochs of small steps stand in for a regulariser.
pub fn fit(mut samples: Vec<Sample>, features: usize, epochs: usize) -> Vec<f32> {
    let (mut weights, mut squares) = (vec![0.0; features], vec![1.0_f32; features]);
    for epoch in 0..epochs {
        samples.shuffle(&mut clinlab_runs::random(0, "samples", epoch as u64));
        for Sample { features, offset, weight, is_positive } in &samples {
            let logit = offset + features.iter().map(|&feature| weights[feature as usize]).sum::<f32>();
            let gradient = weight * (sigmoid(logit) - f32::from(*is_positive));
            for feature in features.iter().map(|&feature| feature as usize) {
                squares[feature] += gradient * gradient;
                weights[feature] -= LEARNING_RATE * gradient / squares[feature].sqrt();
            }
        }
    }
    weights
}
