//! A matrix of scores that lies in a scratch file gives the figures of one in memory, at any number of threads.

use clinlab_metrics::{
    Histogram, OperatingPoints, Predictions, ScoreMatrix, Target, confusion_by_threshold, log_loss,
    tune_threshold,
};

const EXAMPLES: usize = 700;
const LABELS: usize = 6100;
const _: () = assert!(EXAMPLES * LABELS * size_of::<f64>() > clinlab_mapped::MOST_BYTES_IN_MEMORY);

fn truth(example: usize) -> Vec<usize> {
    (0..LABELS + 3).filter(|label| (example * 31 + label * label).is_multiple_of(5 + label)).collect()
}

/// With many ties.
fn fill(example: usize, row: &mut [f64]) {
    for (label, score) in row.iter_mut().enumerate() {
        *score = (((example * 7919 + label * 104_729) % 3001) as f64 / 4000.0).powi(4);
    }
    truth(example)
        .into_iter()
        .filter(|&label| label < LABELS && !example.is_multiple_of(4))
        .for_each(|label| row[label] += 0.25);
}

fn figures(scores: ScoreMatrix, threads: usize) -> String {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
        let all = Predictions::of_matrix(Target::Multilabel, scores, (0..EXAMPLES).map(truth).collect());
        let threshold = tune_threshold(&all).unwrap();
        let all = all.try_decided(threshold).unwrap();
        let by_label: Vec<_> = all.label_scores().into_iter().map(|it| it.metrics).collect();
        let of_groups = log_loss(&all.grouped(|label| (label > 3).then_some(label)).unwrap());
        let curves =
            (confusion_by_threshold(&all), Histogram::of(&all), serde_json::json!(OperatingPoints::of(&all)));
        format!("{threshold} {by_label:?} {of_groups:?} {curves:?} {:?}", all.decisions)
    })
}

#[test]
fn where_the_scores_lie_changes_no_figure() {
    let spilled = ScoreMatrix::compute(EXAMPLES, LABELS, |example, row| {
        fill(example, row);
        Ok(())
    });
    let derived = ScoreMatrix::derived(EXAMPLES, LABELS, fill);
    let expected = figures(ScoreMatrix::in_memory(LABELS, derived.to_vec()), 1);
    assert!(figures(spilled.unwrap(), 3) == expected && figures(derived, 2) == expected);
}
