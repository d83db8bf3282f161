//! The multivariate tree-structured Parzen estimator: Bergstra et al. 2011, with the joint kernels of
//! Falkner et al. 2018.
//!
//! Trials are divided into the best tenth and the rest, and a density is fitted to each: a kernel on
//! every trial, and a wide one for the unknown. Of some draws from the first density, the one that is
//! least like the second is tried next.

use std::f64::consts::SQRT_2;

use clinlab_runs::Random;
use rand::Rng;
use rand_distr::StandardNormal;

const CANDIDATES: usize = 24;
const MOST_GOOD: usize = 25;

/// One trial's spread along one key.
enum Kernel {
    /// A normal distribution, cut to the range from 0 to 1. `scale` is the log of its height.
    Bell { mean: f64, deviation: f64, scale: f64 },
    /// The chance of each choice.
    Table(Vec<f64>),
}

impl Kernel {
    fn gaussian(mean: f64, deviation: f64) -> Self {
        let below = |end: f64| libm::erf((end - mean) / deviation / SQRT_2) / 2.0;
        Self::Bell { mean, deviation, scale: -libm::log(deviation * (below(1.0) - below(0.0))) }
    }

    fn draw(&self, random: &mut Random) -> f64 {
        match self {
            Self::Bell { mean, deviation, .. } => loop {
                let drawn = mean + deviation * random.sample::<f64, _>(StandardNormal);
                if (0.0..=1.0).contains(&drawn) {
                    return drawn;
                }
            },
            Self::Table(chances) => {
                let mut left: f64 = random.random();
                let is_spent = |chance: &f64| {
                    left -= chance;
                    left < 0.0
                };
                chances.iter().position(is_spent).unwrap_or(chances.len() - 1) as f64
            }
        }
    }

    /// Up to a constant.
    fn log_density(&self, at: f64) -> f64 {
        match self {
            Self::Bell { mean, deviation, scale } => scale - ((at - mean) / deviation).powi(2) / 2.0,
            Self::Table(chances) => libm::log(chances[at as usize]),
        }
    }
}

/// Along one key: a kernel for each of `seen`, and then the wide one.
fn kernels(seen: &[f64], choices: Option<usize>) -> Vec<Kernel> {
    let count = (seen.len() + 1) as f64;
    if let Some(choices) = choices {
        let table = |favoured: Option<f64>| {
            let weights = (0..choices).map(|choice| 1.0 / count + f64::from(favoured == Some(choice as f64)));
            Kernel::Table(weights.clone().map(|weight| weight / weights.clone().sum::<f64>()).collect())
        };
        return seen.iter().map(|&choice| table(Some(choice))).chain([table(None)]).collect();
    }
    let mut sorted = seen.to_vec();
    sorted.sort_by(f64::total_cmp);
    // A kernel reaches to its farther neighbour. The floor sinks as trials gather, to close in slowly.
    let bell = |&mean: &f64| {
        let at = sorted.partition_point(|&other| other < mean);
        let neighbours = [at.checked_sub(1), Some(at + 1)].into_iter().filter_map(|index| sorted.get(index?));
        let reach =
            neighbours.map(|other| (other - mean).abs()).reduce(f64::max).unwrap_or(mean.max(1.0 - mean));
        Kernel::gaussian(mean.clamp(0.0, 1.0), reach.clamp(1.0 / (count + 1.0).min(100.0), 1.0))
    };
    seen.iter().map(bell).chain([Kernel::gaussian(0.5, 1.0)]).collect()
}

/// An even mixture. It holds the kernels of each key in turn.
struct Density(Vec<Vec<Kernel>>);

impl Density {
    fn fit(trials: &[Vec<f64>], choices: &[Option<usize>]) -> Self {
        let along = |(key, &choices)| {
            kernels(&trials.iter().map(|trial: &Vec<f64>| -> f64 { trial[key] }).collect::<Vec<_>>(), choices)
        };
        Self(choices.iter().enumerate().map(along).collect())
    }

    fn draw(&self, random: &mut Random) -> Vec<f64> {
        let trial = random.random_range(0..self.0[0].len());
        self.0.iter().map(|kernels| kernels[trial].draw(random)).collect()
    }

    /// Up to a constant.
    fn log_density(&self, at: &[f64]) -> f64 {
        let of_trial =
            |trial: usize| self.0.iter().zip(at).map(|(kernels, &at)| kernels[trial].log_density(at)).sum();
        let parts: Vec<f64> = (0..self.0[0].len()).map(of_trial).collect();
        let top = parts.iter().copied().fold(f64::MIN, f64::max);
        top + libm::log(parts.iter().map(|part| libm::exp(part - top)).sum())
    }
}

/// Draws to try, the most promising first. `ranked` holds the coordinates of earlier trials from the best
/// down. The first `ended` have results; the others are under way, and count as poor so as to be avoided.
pub fn candidates(
    ranked: &[Vec<f64>],
    ended: usize,
    choices: &[Option<usize>],
    random: &mut Random,
) -> Vec<Vec<f64>> {
    let (good, poor) = ranked.split_at(ended.div_ceil(10).min(MOST_GOOD));
    let (good, poor) = (Density::fit(good, choices), Density::fit(poor, choices));
    let weigh = |drawn: Vec<f64>| (good.log_density(&drawn) - poor.log_density(&drawn), drawn);
    let mut drawn: Vec<_> = (0..CANDIDATES).map(|_| weigh(good.draw(random))).collect();
    drawn.sort_by(|a, b| b.0.total_cmp(&a.0));
    drawn.into_iter().map(|(_, coordinates)| coordinates).collect()
}
