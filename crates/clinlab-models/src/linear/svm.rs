//! Linear support vector machines, by coordinate descent on the dual (Hsieh et al. 2008).
//!
//! Each label minimises `½‖w‖² + C · (½b² + Σ cost · hinge loss)`. So the intercept is a feature of value `1/√C`, which
//! leaves it nearly free, whatever `C` is.
//!
//! In a round, each label descends alone on the few examples that are unsettled for it. One pass over all the
//! examples then finds those again, for the whole block.

use std::array::from_fn;

use clinlab_runs::{Observer, Random, random};
use clinlab_spec::Result;
use rand::seq::SliceRandom;

use super::{LANES, Lanes, SignedExample, Solution, Solver, dot, vectorised};

const MOST_SWEEPS: usize = 10;

/// The settings of an SVM.
pub struct DualDescent {
    /// The weight of the data against the regulariser.
    pub c: f64,
    /// A label is solved when its objective is provably within this share of the least.
    pub tolerance: f64,
    /// The most rounds.
    pub iterations: usize,
}

/// What the labels of a block share.
struct DualProblem<'a> {
    examples: &'a [SignedExample<'a>],
    c: f32,
    /// Each example's product with itself.
    squares: Vec<f32>,
}

/// One label's state in the dual problem.
struct DualState {
    /// The dual variables, from 0 to `c` times the example's cost.
    duals: Vec<f32>,
    weights: Vec<f32>,
    intercept: f32,
    unsettled: Vec<usize>,
    random: Random,
}

fn product(row: &[(u32, f32)], weights: &[f32]) -> f32 {
    let term = |&(feature, value): &(u32, f32)| weights[feature as usize] * value;
    // Several sums, so that one addition need not wait for the last.
    let (fours, rest) = row.as_chunks::<4>();
    let sums = fours.iter().fold([0.0; 4], |sums, four| from_fn(|index| sums[index] + term(&four[index])));
    sums.into_iter().chain(rest.iter().map(term)).sum()
}

impl DualState {
    /// Visits each unsettled example, and forgets those that stay where they are.
    fn sweep(&mut self, DualProblem { examples, c, squares }: &DualProblem, lane: usize) {
        self.unsettled.shuffle(&mut self.random);
        self.unsettled.retain(|&index| {
            let (SignedExample { row, signs, costs, .. }, before) = (&examples[index], self.duals[index]);
            let excess = signs.0[lane] * (product(row, &self.weights) + self.intercept) - 1.0;
            self.duals[index] = (before - excess / squares[index]).clamp(0.0, c * costs.0[lane]);
            let change = (self.duals[index] - before) * signs.0[lane];
            if change != 0.0 {
                row.iter().for_each(|&(feature, value)| self.weights[feature as usize] += change * value);
                self.intercept += change / c;
            }
            change != 0.0
        });
    }
}

impl DualProblem<'_> {
    /// Finds each label's unsettled examples, and the gap between its primal and its dual as a share of the dual.
    fn duality_gaps(&self, weights: &[Lanes], states: &mut [DualState; LANES]) -> [f64; LANES] {
        let (last, mut hinges) = (weights.len() - 1, [0.0; LANES]);
        states.iter_mut().for_each(|state| state.unsettled.clear());
        vectorised!({
            for (index, SignedExample { row, signs, costs, .. }) in self.examples.iter().enumerate() {
                let scores = Lanes::product(row, weights).plus(weights[last], 1.0);
                for (lane, DualState { duals, unsettled, .. }) in states.iter_mut().enumerate() {
                    let excess = signs.0[lane] * scores.0[lane] - signs.0[lane].abs();
                    hinges[lane] += f64::from(costs.0[lane] * (-excess).max(0.0));
                    let may_move =
                        if excess < 0.0 { duals[index] < self.c * costs.0[lane] } else { duals[index] > 0.0 };
                    unsettled.extend(may_move.then_some(index));
                }
            }
        });
        let (lengths, c) = (dot(&weights[..last], weights), f64::from(self.c));
        from_fn(|lane| {
            let penalty = 0.5 * (lengths[lane] + c * f64::from(weights[last].0[lane]).powi(2));
            let dual = states[lane].duals.iter().copied().map(f64::from).sum::<f64>() - penalty;
            (penalty + c * hinges[lane] - dual) / dual.max(f64::MIN_POSITIVE)
        })
    }
}

impl Solver for DualDescent {
    fn solve(
        &self,
        examples: &[SignedExample],
        features: usize,
        observer: &dyn Observer,
    ) -> Result<Solution> {
        let c = self.c as f32;
        let square = |example: &SignedExample| {
            example.row.iter().map(|(_, value)| value * value).sum::<f32>() + c.recip()
        };
        let problem = DualProblem { examples, c, squares: examples.iter().map(square).collect() };
        let mut states: [_; LANES] = from_fn(|lane| DualState {
            duals: vec![0.0; examples.len()],
            weights: vec![0.0; features],
            intercept: 0.0,
            unsettled: (0..examples.len()).filter(|&index| examples[index].signs.0[lane] != 0.0).collect(),
            random: random(0, "sweeps", 0),
        });
        let mut solution = Solution { weights: Vec::new(), converged: [false; LANES] };
        for _ in 0..self.iterations {
            for (lane, state) in states.iter_mut().enumerate().filter(|(lane, _)| !solution.converged[*lane])
            {
                for _ in 0..MOST_SWEEPS {
                    observer.check_interrupted()?;
                    state.sweep(&problem, lane);
                }
            }
            let weights = (0..features).map(|feature| Lanes::new(|lane| states[lane].weights[feature]));
            solution.weights = weights.chain([Lanes::new(|lane| states[lane].intercept)]).collect();
            solution.converged =
                problem.duality_gaps(&solution.weights, &mut states).map(|gap| gap <= self.tolerance);
            if !solution.converged.contains(&false) {
                break;
            }
        }
        Ok(solution)
    }
}
