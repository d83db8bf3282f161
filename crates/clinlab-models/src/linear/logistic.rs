//! L2-regularised logistic regression, by Newton's method.
//!
//! Each label minimises `½‖w‖² + C · Σ cost · log-loss`, with an intercept that is not regularised, as in
//! scikit-learn. A step's direction need only be rough, so it is found in single precision.

use std::{array::from_fn, convert::identity};

use clinlab_runs::Observer;
use clinlab_spec::Result;

use super::{LANES, Lanes, SignedExample, Solution, Solver, Tiles, dot, sigmoid, vectorised};

const MOST_CONJUGATE_STEPS: usize = 250;
const MOST_HALVINGS: i32 = 40;

/// Logistic regression on one set of examples.
pub struct Newton {
    /// The examples' features.
    pub tiles: Tiles,
    /// The weight of the data against the regulariser.
    pub c: f64,
    /// A label is solved when its gradient has shrunk by this factor.
    pub tolerance: f64,
    /// The most steps.
    pub iterations: usize,
}

fn log_loss(margin: f64) -> f64 {
    (-margin).max(0.0) + (-margin.abs()).exp().ln_1p()
}

/// Sets each value of `target` from its lane, itself and the same value of `source`.
#[inline(always)]
fn update<T: Copy, U: Copy>(target: &mut [Lanes<T>], source: &[Lanes<U>], with: impl Fn(usize, T, U) -> T) {
    vectorised!({
        for (target, source) in target.iter_mut().zip(source) {
            target.0 = from_fn(|lane| with(lane, target.0[lane], source.0[lane]));
        }
    });
}

/// The objective's first and second derivatives at one point.
struct Derivatives {
    gradient: Vec<Lanes<f64>>,
    /// Of each example's loss.
    curvatures: Vec<Lanes>,
}

impl Newton {
    fn slopes(
        &self,
        examples: &[SignedExample],
        weights: &[Lanes<f64>],
        logits: &[Lanes<f64>],
    ) -> Derivatives {
        let each = examples.iter().zip(logits).map(|(example, logits)| {
            let signs = example.signs.0.map(f64::from);
            let costs = example.costs.0.map(|cost| self.c * f64::from(cost));
            let errors: [f64; LANES] = from_fn(|lane| sigmoid(-signs[lane] * logits.0[lane]));
            let curvature =
                |lane: usize| (costs[lane] * signs[lane].abs() * errors[lane] * (1.0 - errors[lane])) as f32;
            (Lanes::new(|lane| -costs[lane] * signs[lane] * errors[lane]), Lanes::new(curvature))
        });
        let ((slopes, curvatures), mut gradient): ((Vec<_>, _), _) = (each.unzip(), weights.to_vec());
        self.tiles.spread(examples, &slopes, &mut gradient, identity);
        Derivatives { gradient, curvatures }
    }
}

/// Centres the features, and then scales them. Counts are never negative, so they all resemble the intercept, which
/// would cost conjugate gradients most of their steps.
struct Preconditioner {
    /// Each feature's mean, with the examples weighted by their curvature.
    means: Vec<Lanes>,
    scales: Vec<Lanes>,
    curvature: Lanes,
}

impl Preconditioner {
    /// Hsia et al. (2018) found a mixture with the identity safer than the Hessian's diagonal alone.
    const DIAGONAL_SHARE: f32 = 0.1;

    fn new(tiles: &Tiles, examples: &[SignedExample], curvatures: &[Lanes], features: usize) -> Self {
        let [mut sums, mut squares] = from_fn(|_| vec![Lanes::default(); features + 1]);
        tiles.spread(examples, curvatures, &mut sums, identity);
        tiles.spread(examples, curvatures, &mut squares, |value| value * value);
        let total = Lanes(sums[features].0.map(|total| total + f32::EPSILON));
        let each = sums[..features].iter().zip(squares).map(|(Lanes(sum), Lanes(squares))| {
            let mean = Lanes::new(|lane| sum[lane] / total.0[lane]);
            let spread = |lane: usize| (squares[lane] - sum[lane] * mean.0[lane]).max(0.0);
            (mean, Lanes::new(|lane| (1.0 + Self::DIAGONAL_SHARE * spread(lane)).recip()))
        });
        let (means, scales) = each.unzip();
        Self { means, scales, curvature: total }
    }

    /// Sets `result` to about the inverse of the Hessian times `vector`.
    fn apply(&self, vector: &[Lanes], result: &mut [Lanes]) {
        let last = self.means.len();
        let Lanes(intercept) = vector[last];
        result.copy_from_slice(vector);
        update(result, &self.means, |lane, value, mean| value - mean * intercept[lane]);
        update(result, &self.scales, |_, value, scale| value * scale);
        let shift = dot(&self.means, result);
        result[last] = Lanes::new(|lane| intercept[lane] / self.curvature.0[lane] - shift[lane] as f32);
    }
}

impl Derivatives {
    /// Sets `product` to the Hessian times `vector`.
    fn hessian_product(
        &self,
        tiles: &Tiles,
        examples: &[SignedExample],
        vector: &[Lanes],
        product: &mut [Lanes],
    ) {
        let mut changes = tiles.products(examples, vector);
        update(&mut changes, &self.curvatures, |_, change, curvature| change * curvature);
        product.copy_from_slice(vector);
        tiles.spread(examples, &changes, product, identity);
    }

    /// Roughly solves `Hessian · direction = -gradient` by conjugate gradients, in the lanes that are `open`.
    fn direction(
        &self,
        tiles: &Tiles,
        examples: &[SignedExample],
        mut open: [bool; LANES],
        observer: &dyn Observer,
    ) -> Result<Vec<Lanes>> {
        let preconditioner = Preconditioner::new(tiles, examples, &self.curvatures, self.gradient.len() - 1);
        let mut residual: Vec<_> =
            self.gradient.iter().map(|slope| Lanes(slope.0.map(|it| -it as f32))).collect();
        let [mut direction, mut search, mut scratch] = from_fn(|_| vec![Lanes::default(); residual.len()]);
        let (mut size, mut goal) = ([f64::INFINITY; LANES], None);
        for _ in 0..MOST_CONJUGATE_STEPS {
            observer.check_interrupted()?;
            preconditioner.apply(&residual, &mut scratch);
            let next = dot(&residual, &scratch);
            let goal = *goal.get_or_insert(next.map(|size| size * 0.01));
            open = from_fn(|lane| open[lane] && next[lane] > goal[lane]);
            if !open.contains(&true) {
                break;
            }
            let kept: [f32; LANES] =
                from_fn(|lane| if open[lane] { (next[lane] / size[lane]) as f32 } else { 0.0 });
            update(&mut search, &scratch, |lane, old, new| new + kept[lane] * old);
            self.hessian_product(tiles, examples, &search, &mut scratch);
            let curvature = dot(&search, &scratch);
            (open, size) = (from_fn(|lane| open[lane] && curvature[lane] > 0.0), next);
            let step: [f32; LANES] =
                from_fn(|lane| if open[lane] { (size[lane] / curvature[lane]) as f32 } else { 0.0 });
            update(&mut direction, &search, |lane, sum, search| sum + step[lane] * search);
            update(&mut residual, &scratch, |lane, rest, bent| rest - step[lane] * bent);
        }
        Ok(direction)
    }
}

impl Solver for Newton {
    fn solve(
        &self,
        examples: &[SignedExample],
        features: usize,
        observer: &dyn Observer,
    ) -> Result<Solution> {
        let (mut weights, mut logits) =
            (vec![Lanes::<f64>::default(); features + 1], vec![Lanes::default(); examples.len()]);
        let at_zero = self.slopes(examples, &weights, &logits).gradient;
        let (goal, mut open) =
            (dot(&at_zero, &at_zero).map(|size| size * self.tolerance.powi(2)), [true; LANES]);
        // Starting from each label's odds spares a rare one most of its steps.
        let count = |lane: usize, sign: f32| {
            let side = examples.iter().filter(|example| example.signs.0[lane] == sign);
            let cost: f64 = side.map(|example| f64::from(example.costs.0[lane])).sum();
            if cost > 0.0 { cost } else { 1.0 }
        };
        weights[features] = Lanes::new(|lane| (count(lane, 1.0) / count(lane, -1.0)).ln());
        logits.fill(weights[features]);
        for iteration in 0..=self.iterations {
            let slopes = self.slopes(examples, &weights, &logits);
            let size = dot(&slopes.gradient, &slopes.gradient);
            open = from_fn(|lane| size[lane] > goal[lane]);
            if iteration == self.iterations || !open.contains(&true) {
                break;
            }
            let direction: Vec<_> = slopes
                .direction(&self.tiles, examples, open, observer)?
                .into_iter()
                .map(|it| Lanes(it.0.map(f64::from)))
                .collect();
            let change = self.tiles.products(examples, &direction);
            let [w, d] = [&weights, &direction].map(|vector| &vector[..features]);
            let (slope, across, length) = (dot(&slopes.gradient, &direction), dot(w, d), dot(d, d));
            let steps: [f64; LANES] = from_fn(|lane| {
                let rise = |step: f64| {
                    let losses =
                        examples.iter().zip(&logits).zip(&change).map(|((example, logit), change)| {
                            let sign = f64::from(example.signs.0[lane]);
                            let after = log_loss(sign * (logit.0[lane] + step * change.0[lane]));
                            f64::from(example.costs.0[lane]) * (after - log_loss(sign * logit.0[lane]))
                        });
                    step * across[lane] + 0.5 * step * step * length[lane] + self.c * losses.sum::<f64>()
                };
                let mut tries =
                    (0..MOST_HALVINGS).map(|halvings| 0.5f64.powi(halvings)).filter(|_| open[lane]);
                tries.find(|&step| rise(step) <= 0.01 * step * slope[lane]).unwrap_or(0.0)
            });
            update(&mut weights, &direction, |lane, weight, direction| weight + steps[lane] * direction);
            update(&mut logits, &change, |lane, logit, change| logit + steps[lane] * change);
        }
        Ok(Solution {
            weights: weights.into_iter().map(|weight| Lanes(weight.0.map(|it| it as f32))).collect(),
            converged: open.map(|is_open| !is_open),
        })
    }
}
