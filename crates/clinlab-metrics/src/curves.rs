//! The curves of all pairs, and of each label, from one pass over the scores.

use crate::{
    Predictions,
    formulas::{Curve, Levels},
};

impl Predictions {
    /// Each true label that the model knows, with its score.
    fn true_scores(&self) -> impl Iterator<Item = (usize, f64)> {
        let each = self.map_rows(|scores, truth| {
            truth.iter().filter_map(|&label| Some((label, *scores.get(label)?))).collect::<Vec<_>>()
        });
        each.into_iter().flatten()
    }

    /// The curve over all pairs of an example and a label.
    pub(crate) fn curve(&self) -> Curve {
        let positives: Vec<f64> = self.true_scores().map(|(_, score)| score).collect();
        let levels = Levels::new(positives.clone());
        let count = |counts: &mut [u64], block: &[f64]| {
            block.iter().for_each(|&score| counts[levels.cell(score)] += 1)
        };
        let counts = self.scores.fold_blocks(vec![0; levels.cells()], count, |a, b| a + b);
        Curve::from_counts(levels, &positives, &counts, self.unseen())
    }

    /// The curve of each label. One that the model does not know scores 0 in every example.
    pub(crate) fn label_curves(&self) -> Vec<Curve> {
        let mut positives = vec![Vec::new(); self.all_labels()];
        self.true_scores().for_each(|(label, score)| positives[label].push(score));
        self.truth
            .iter()
            .flatten()
            .filter(|&&label| label >= self.labels)
            .for_each(|&label| positives[label].push(0.0));
        let levels: Vec<Levels> = positives.iter().cloned().map(Levels::new).collect();
        let count = |mut counts: &mut [u64], block: &[f64]| {
            for (label, levels) in levels.iter().enumerate() {
                let own = counts.split_off_mut(..levels.cells()).expect("each label has its cells");
                for scores in block.chunks_exact(self.labels) {
                    own[levels.cell(scores.get(label).copied().unwrap_or(0.0))] += 1;
                }
            }
        };
        let counts =
            self.scores.fold_blocks(vec![0; levels.iter().map(Levels::cells).sum()], count, |a, b| a + b);
        let mut counts = &counts[..];
        let curve = |(levels, positives): (Levels, &Vec<f64>)| {
            let own = counts.split_off(..levels.cells()).expect("each label has its cells");
            Curve::from_counts(levels, positives, own, 0)
        };
        levels.into_iter().zip(&positives).map(curve).collect()
    }
}
