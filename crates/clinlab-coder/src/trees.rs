//! Gradient-boosted trees. The forust crate grows them, and they are stored in a form of our own.

use clinlab_spec::{Error, Result};
use forust_ml::{GradientBooster, Matrix};
use serde::{Deserialize, Serialize};

use crate::logistic::logit;

/// A feature, a threshold, and the children for values below it and from it. A leaf has its value, and children of 0.
#[derive(Serialize, Deserialize)]
struct Node(u16, f32, [u16; 2]);

#[derive(Serialize, Deserialize)]
pub struct BoostedTrees {
    bias: f32,
    trees: Vec<Vec<Node>>,
}

/// The sizes of one model.
pub struct Boosting {
    pub iterations: usize,
    pub depth: usize,
    pub learning_rate: f32,
}

/// One training example.
pub struct Row<'a> {
    pub features: &'a [f32],
    pub is_positive: bool,
    pub weight: f32,
}

impl BoostedTrees {
    /// Fits the log loss on one thread, so that the trees do not depend on the number of threads.
    pub fn fit(
        rows: &[Row],
        &Boosting { iterations, depth, learning_rate }: &Boosting,
        seed: u64,
    ) -> Result<Self> {
        let weight_of = |is_positive| {
            rows.iter().filter(|row| row.is_positive == is_positive).map(|row| row.weight).sum::<f32>()
        };
        let (positive, negative) = (weight_of(true), weight_of(false));
        let bias = logit((positive + 0.5) / (positive + negative + 1.0));
        if positive == 0.0 || negative == 0.0 {
            return Ok(Self { bias, trees: Vec::new() });
        }
        let columns = rows[0].features.len();
        let values: Vec<f64> =
            (0..columns).flat_map(|column| rows.iter().map(move |row| row.features[column].into())).collect();
        let (targets, weights): (Vec<f64>, Vec<f64>) =
            rows.iter().map(|row| (f64::from(row.is_positive), f64::from(row.weight))).unzip();
        let mut booster = GradientBooster::default()
            .set_iterations(iterations)
            .set_max_depth(depth)
            .set_learning_rate(learning_rate)
            .set_l2((rows.len() as f32 / 1000.0).clamp(1.0, 10.0))
            .set_min_leaf_weight(0.5)
            .set_nbins(64)
            .set_colsample_bytree(0.5)
            .set_allow_missing_splits(false)
            .set_initialize_base_score(false)
            .set_base_score(bias.into())
            .set_seed(seed)
            .set_parallel(false);
        booster
            .fit(&Matrix::new(&values, rows.len(), columns), &targets, &weights, None)
            .map_err(|cause| Error::failure(format!("the boosted trees cannot be fitted: {cause}")))?;
        let mut trees = Vec::new();
        for tree in &booster.trees {
            let nodes = tree.nodes.iter().map(|node| match node.is_leaf {
                true => Node(0, node.weight_value, [0; 2]),
                false => Node(
                    node.split_feature as u16,
                    node.split_value.min(f32::MAX.into()) as f32,
                    [node.left_child as u16, node.right_child as u16],
                ),
            });
            trees.push(nodes.collect());
        }
        Ok(Self { bias, trees })
    }

    pub fn logit(&self, features: &[f32]) -> f32 {
        let leaf = |nodes: &Vec<Node>| {
            let mut node = &nodes[0];
            while node.2[0] != 0 {
                node = &nodes[usize::from(node.2[usize::from(features[usize::from(node.0)] >= node.1)])];
            }
            node.1
        };
        self.bias + self.trees.iter().map(leaf).sum::<f32>()
    }
}
