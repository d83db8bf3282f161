//! Ridge regression on sparse features, by conjugate gradients on the normal equations.
//!
//! It minimises `‖y - Xw - b‖² + alpha · ‖w‖²`, as scikit-learn does. Centring `X` and `y` takes the intercept `b` out
//! of the problem. `X` is centred inside each product, so that it stays sparse.

use clinlab_models::linear::SparseRow;
use clinlab_runs::Observer;
use clinlab_spec::Result;
use rayon::prelude::*;

/// The features and the targets of the training documents.
pub struct LeastSquares {
    rows: Vec<SparseRow>,
    /// The same entries by feature, so that both products are parallel and sum in a fixed order.
    columns: Vec<SparseRow>,
    feature_means: Vec<f64>,
    target_mean: f64,
    /// The centred features' product with the centred targets.
    right_side: Vec<f64>,
}

/// When the solver stops.
#[derive(Clone, Copy)]
pub struct Convergence {
    /// The residual of the normal equations, as a share of their right side.
    pub tolerance: f64,
    pub iterations: usize,
}

fn dot(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(first, second)| first * second).sum()
}

/// The product of one sparse row with `vector`.
pub fn sparse_dot(row: &SparseRow, vector: &[f64]) -> f64 {
    row.iter().map(|&(index, value)| f64::from(value) * vector[index as usize]).sum()
}

impl LeastSquares {
    /// `rows` has so many `features`, and a row for each of `targets`.
    pub fn new(rows: Vec<SparseRow>, features: usize, targets: &[f64]) -> Self {
        let mut columns = vec![SparseRow::new(); features];
        for (index, row) in rows.iter().enumerate() {
            for &(feature, value) in row {
                columns[feature as usize].push((index as u32, value));
            }
        }
        let shares = vec![1.0 / rows.len() as f64; rows.len()];
        let target_mean = dot(targets, &shares);
        let centred: Vec<f64> = targets.iter().map(|target| target - target_mean).collect();
        Self {
            feature_means: columns.iter().map(|column| sparse_dot(column, &shares)).collect(),
            right_side: columns.iter().map(|column| sparse_dot(column, &centred)).collect(),
            rows,
            columns,
            target_mean,
        }
    }

    /// `(XᵀX + alpha · I) · vector`, for the centred `X`.
    fn normal_product(&self, vector: &[f64], alpha: f64) -> Vec<f64> {
        let offset = dot(&self.feature_means, vector);
        // These sum to zero, so the second product needs no centring.
        let outputs: Vec<f64> = self.rows.par_iter().map(|row| sparse_dot(row, vector) - offset).collect();
        self.columns
            .par_iter()
            .zip(vector)
            .map(|(column, value)| sparse_dot(column, &outputs) + alpha * value)
            .collect()
    }

    /// Moves `weights` from where they are to the solution for `alpha`, and says whether they reached it.
    pub fn solve(
        &self,
        weights: &mut [f64],
        alpha: f64,
        stop: Convergence,
        observer: &dyn Observer,
    ) -> Result<bool> {
        let goal = stop.tolerance.powi(2) * dot(&self.right_side, &self.right_side);
        let start = self.normal_product(weights, alpha);
        let mut residual: Vec<f64> =
            self.right_side.iter().zip(start).map(|(right, left)| right - left).collect();
        let mut direction = residual.clone();
        let mut squared_norm = dot(&residual, &residual);
        for _ in 0..stop.iterations {
            if squared_norm <= goal {
                break;
            }
            observer.check_interrupted()?;
            let product = self.normal_product(&direction, alpha);
            let step = squared_norm / dot(&direction, &product);
            for feature in 0..weights.len() {
                weights[feature] += step * direction[feature];
                residual[feature] -= step * product[feature];
            }
            let previous = std::mem::replace(&mut squared_norm, dot(&residual, &residual));
            for (direction, residual) in direction.iter_mut().zip(&residual) {
                *direction = residual + squared_norm / previous * *direction;
            }
        }
        Ok(squared_norm <= goal)
    }

    /// The intercept that goes with `weights`.
    pub fn intercept(&self, weights: &[f64]) -> f64 {
        self.target_mean - dot(&self.feature_means, weights)
    }
}
