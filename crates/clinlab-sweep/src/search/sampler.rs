//! Chooses each trial's values from its number and the results before it, and from nothing else.

use clinlab_runs::{Digest, random};
use clinlab_spec::{Method, Search};
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::{SearchAxis, tpe};
use crate::Point;

/// A method, and the keys that it searches.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sampler {
    /// The search's options.
    pub search: Search,
    /// The keys. There is at least one.
    pub space: Vec<SearchAxis>,
}

impl Sampler {
    fn point(&self, coordinates: impl IntoIterator<Item = f64>) -> Point {
        self.space
            .iter()
            .zip(coordinates)
            .map(|(axis, at)| (axis.key.clone(), axis.domain.value(at)))
            .collect()
    }

    /// The first of so many `trials` that depend on no result.
    pub fn opening(&self, trials: usize) -> Vec<Point> {
        let drawn = |trial: usize| {
            self.point(self.space.iter().map(|axis| {
                let mut random = random(self.search.seed, &axis.key, trial as u64);
                match axis.domain.choices() {
                    Some(choices) => random.random_range(0..choices) as f64,
                    None => random.random(),
                }
            }))
        };
        match self.search.method {
            Method::Random => (0..trials).map(drawn).collect(),
            Method::Tpe => (0..trials.min(self.search.random_trials)).map(drawn).collect(),
            Method::Grid => self.grid(trials),
        }
    }

    /// Shuffled, since pruning saves nothing while each trial beats the one before.
    fn grid(&self, size: usize) -> Vec<Point> {
        let combination = |mut number: usize| {
            self.point(self.space.iter().filter_map(|axis| axis.domain.choices()).map(|choices| {
                let choice = number % choices;
                number /= choices;
                choice as f64
            }))
        };
        let mut points: Vec<_> = (0..size).map(combination).collect();
        points.sort_by_cached_key(|point| Digest::of_value(&(self.search.seed, point)).to_string());
        points
    }

    /// How many of the first trials must have ended before `trial`, which is past the opening, is chosen.
    pub fn awaits(&self, trial: usize) -> usize {
        (trial + 1).saturating_sub(self.search.parallel)
    }

    /// The trial after `earlier`. `ranking` orders those that it [awaits](Sampler::awaits), from the best down.
    pub fn next(&self, earlier: &[&Point], ranking: &[usize]) -> Point {
        let coordinates = |trial: usize| {
            let along = |axis: &SearchAxis| {
                earlier[trial].get(&axis.key).and_then(|value| axis.domain.coordinate(value))
            };
            self.space.iter().map(|axis| along(axis).unwrap_or(0.0)).collect()
        };
        let ranked: Vec<_> =
            ranking.iter().copied().chain(ranking.len()..earlier.len()).map(coordinates).collect();
        let choices: Vec<_> = self.space.iter().map(|axis| axis.domain.choices()).collect();
        let mut random = random(self.search.seed, "tpe", earlier.len() as u64);
        let mut points: Vec<_> = tpe::candidates(&ranked, ranking.len(), &choices, &mut random)
            .into_iter()
            .map(|at| self.point(at))
            .collect();
        // A point that was tried would give the same run again.
        points.swap_remove(points.iter().position(|point| !earlier.contains(&point)).unwrap_or(0))
    }

    /// Whether `point` gives each key one of its values.
    pub(super) fn holds(&self, point: &Point) -> bool {
        self.space
            .iter()
            .all(|axis| point.get(&axis.key).and_then(|value| axis.domain.coordinate(value)).is_some())
    }
}
