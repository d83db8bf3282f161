//! Word Mover's Distance between the characters of two names (Kusner et al. 2015).

use std::collections::{BTreeMap, BTreeSet};

use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_text::vectors::{Updates, Word2Vec};
use serde::{Deserialize, Serialize};

use super::{graph::fold, transport::least_cost};

/// A vector of length one for each character of some texts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CharacterVectors(pub BTreeMap<char, Vec<f32>>);

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|letter| *letter != ' ')
}

/// What is left to move between two names once their common mass has stayed where it is, which is best under a metric.
struct TransportProblem {
    supplies: Vec<u32>,
    demands: Vec<u32>,
    costs: Vec<f64>,
    /// The mass of each whole name.
    total: f64,
}

impl TransportProblem {
    /// The cost if one side's mass could all go to its nearest character.
    fn lower_bound(&self) -> f64 {
        let (rows, columns) = (self.supplies.len(), self.demands.len());
        let nearest = |costs: &mut dyn Iterator<Item = usize>| {
            costs.map(|cell| self.costs[cell]).fold(f64::INFINITY, f64::min)
        };
        let out: f64 = (0..rows)
            .map(|row| f64::from(self.supplies[row]) * nearest(&mut (row * columns..(row + 1) * columns)))
            .sum();
        let back: f64 = (0..columns)
            .map(|column| {
                f64::from(self.demands[column]) * nearest(&mut (column..rows * columns).step_by(columns))
            })
            .sum();
        out.max(back) / self.total
    }
}

impl CharacterVectors {
    /// Trains on evenly spaced `texts`, of about `most` characters in all.
    pub(crate) fn train(
        texts: &[&str],
        settings: &Word2Vec,
        most: usize,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let stride = texts.iter().map(|text| text.chars().count()).sum::<usize>().div_ceil(most).max(1);
        let texts: Vec<_> = texts.iter().step_by(stride).map(|text| fold(text)).collect();
        let mut vocabulary_info = BTreeSet::new();
        vocabulary_info.extend(texts.iter().flat_map(|text| letters(text)));
        let vocabulary_info = Vec::from_iter(vocabulary_info);
        let ids = |text: &String| {
            letters(text)
                .map(|letter| vocabulary_info.partition_point(|&other| other < letter) as u32)
                .collect()
        };
        let table = settings.train(
            Updates::Sequential,
            &texts.iter().map(|text| -> Vec<u32> { ids(text) }).collect(),
            vocabulary_info.len(),
            observer,
        )?;
        // On little text word2vec's vectors all point one way, which would make every name like every other.
        let centre = table.mean_of(0..vocabulary_info.len());
        let unit = |row: &[f32]| {
            let row: Vec<_> = row.iter().zip(&centre).map(|(value, centre)| value - centre).collect();
            let length = row.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
            row.iter().map(|value| value / length).collect()
        };
        Ok(Self(
            vocabulary_info.iter().enumerate().map(|(id, &letter)| (letter, unit(table.row(id)))).collect(),
        ))
    }

    fn problem(&self, first: &str, second: &str) -> TransportProblem {
        let [ours, theirs] = [first, second].map(|name| letters(name).count() as i32);
        let mut masses = BTreeMap::<char, i32>::new();
        for letter in letters(first) {
            *masses.entry(letter).or_default() += theirs;
        }
        for letter in letters(second) {
            *masses.entry(letter).or_default() -= ours;
        }
        let side = |sign: i32| -> (Vec<_>, Vec<_>) {
            masses
                .iter()
                .filter(|(_, mass)| mass.signum() == sign)
                .map(|(letter, mass)| (self.0.get(letter), mass.unsigned_abs()))
                .unzip()
        };
        let ((from, supplies), (to, demands)) = (side(1), side(-1));
        // Dropping a character that has no vector would make unlike names equal. It is at right angles to all others.
        let cost =
            |pair: Option<(&Vec<f32>, &Vec<f32>)>| pair.map_or(2.0, |(a, b)| squared_distance(a, b)).sqrt();
        let costs = from.iter().flat_map(|a| to.iter().map(move |b| cost(a.zip(*b)))).collect();
        TransportProblem { supplies, demands, costs, total: f64::from(ours * theirs) }
    }

    /// Of the `candidates`, the nearest to `name` with its distance. Ties go to the first in the alphabet.
    pub(crate) fn nearest<'a>(
        &self,
        name: &str,
        candidates: impl Iterator<Item = (u32, &'a str)>,
    ) -> Option<(u32, f64)> {
        let posed = candidates.map(|(number, other)| (self.problem(name, other), other, number));
        let mut posed: Vec<_> =
            posed.map(|(problem, other, number)| (problem.lower_bound(), problem, other, number)).collect();
        posed.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut best: Option<(f64, &str, u32)> = None;
        for (bound, TransportProblem { supplies, demands, costs, total }, other, number) in posed {
            if best.is_some_and(|(least, ..)| bound > least + 1e-9) {
                break;
            }
            let found = (least_cost(supplies, demands, &costs) / total, other, number);
            best = best.filter(|best| *best < found).or(Some(found));
        }
        best.map(|(distance, _, number)| (number, distance))
    }
}

fn squared_distance(a: &[f32], b: &[f32]) -> f64 {
    let mut lanes = [0.0; 8];
    for (a, b) in a.chunks(8).zip(b.chunks(8)) {
        for ((sum, a), b) in lanes.iter_mut().zip(a).zip(b) {
            *sum += (a - b) * (a - b);
        }
    }
    lanes.iter().sum::<f32>().into()
}
