//! Linear support vector machines, by coordinate descent on the dual (Hsieh et al. 2008).
//!
//! Each label minimises `½‖w‖² + C · (½b² + Σ hinge loss)`. So the intercept is a feature of value `1/√C`, which
//! leaves it nearly free, whatever `C` is.

use std::array::from_fn;

use clinlab_runs::random;
use rand::seq::SliceRandom;

use super::{LANES, Lanes, Signed, Solution, Solver, dot, vectorised};

/// A round visits this many times as many examples as there are.
const ROUND: usize = 3;
const MOST_SWEEPS: usize = 30;

/// The settings of an SVM.
pub struct DualDescent {
    /// The weight of the data against the regulariser.
    pub c: f64,
    /// A label is solved when its objective is provably within this share of the least.
    pub tolerance: f64,
    /// The most rounds.
    pub iterations: usize,
}

struct Descent<'a> {
    examples: &'a [Signed<'a>],
    c: f32,
    /// Each example's product with itself.
    squares: Vec<f32>,
    /// The dual variables, from 0 to `c`.
    duals: Vec<Lanes>,
    weights: Vec<Lanes>,
    intercept: Lanes,
}

impl Descent<'_> {
    /// By how much an example's margin exceeds one. It is zero where the example takes no part.
    #[inline(always)]
    fn excess(&self, Signed { row, signs }: &Signed) -> Lanes {
        let scores = Lanes::product(row, &self.weights).plus(self.intercept, 1.0);
        Lanes::new(|lane| signs.0[lane] * scores.0[lane] - signs.0[lane].abs())
    }

    fn sweep(&mut self, order: &[usize]) {
        vectorised!({
            for &index in order {
                let (example, before) = (&self.examples[index], self.duals[index]);
                let excess = self.excess(example);
                let after = Lanes::new(|lane| {
                    (before.0[lane] - excess.0[lane] / self.squares[index]).max(0.0).min(self.c)
                });
                if after.0 != before.0 {
                    let change = Lanes::new(|lane| (after.0[lane] - before.0[lane]) * example.signs.0[lane]);
                    change.spread(example.row, &mut self.weights);
                    (self.intercept, self.duals[index]) =
                        (self.intercept.plus(change, self.c.recip()), after);
                }
            }
        });
    }

    /// The gap between each primal and its dual, as a share of the dual, and the examples that are not settled.
    fn survey(&self) -> ([f64; LANES], Vec<usize>) {
        let (mut hinges, mut duals, mut unsettled) = ([0.0; LANES], [0.0; LANES], Vec::new());
        vectorised!({
            for (index, (example, dual)) in self.examples.iter().zip(&self.duals).enumerate() {
                let (Lanes(excess), Lanes(dual)) = (self.excess(example), dual);
                hinges = from_fn(|lane| hinges[lane] + f64::from((-excess[lane]).max(0.0)));
                duals = from_fn(|lane| duals[lane] + f64::from(dual[lane]));
                let may_move = |lane: usize| {
                    (excess[lane] < 0.0 && dual[lane] < self.c) || (excess[lane] > 0.0 && dual[lane] > 0.0)
                };
                unsettled.extend((0..LANES).any(may_move).then_some(index));
            }
        });
        let (lengths, c) = (dot(&self.weights, &self.weights), f64::from(self.c));
        let gaps = from_fn(|lane| {
            let penalty = 0.5 * (lengths[lane] + c * f64::from(self.intercept.0[lane]).powi(2));
            let (primal, dual) = (penalty + c * hinges[lane], duals[lane] - penalty);
            (primal - dual) / dual.max(f64::MIN_POSITIVE)
        });
        (gaps, unsettled)
    }
}

impl Solver for DualDescent {
    fn solve(&self, examples: &[Signed], features: usize) -> Solution {
        let c = self.c as f32;
        let square =
            |example: &Signed| example.row.iter().map(|(_, value)| value * value).sum::<f32>() + c.recip();
        let mut descent = Descent {
            examples,
            c,
            squares: examples.iter().map(square).collect(),
            duals: vec![Lanes::default(); examples.len()],
            weights: vec![Lanes::default(); features],
            intercept: Lanes::default(),
        };
        let (mut order, mut converged, random) =
            (Vec::from_iter(0..examples.len()), [false; LANES], &mut random(0, "sweeps", 0));
        for _ in 0..self.iterations {
            for _ in 0..(ROUND * examples.len() / order.len().max(1)).min(MOST_SWEEPS) {
                order.shuffle(random);
                descent.sweep(&order);
            }
            let (gaps, unsettled) = descent.survey();
            (converged, order) = (gaps.map(|gap| gap <= self.tolerance), unsettled);
            if !converged.contains(&false) {
                break;
            }
        }
        descent.weights.push(descent.intercept);
        Solution { weights: descent.weights, converged }
    }
}
