//! Metrics on examples that are small enough to work out by hand.

use clinlab_metrics::{Metric, Predictions, Target, tune_threshold, tune_threshold_on_grid};
use clinlab_spec::{Catalog, Choice, Entries, Spec};

fn measure(name: &str, predictions: &Predictions) -> Option<f64> {
    let mut catalog = Catalog::default();
    clinlab_metrics::register(&mut catalog);
    let mut spec = Spec::parse("test", "", &[], &catalog, &Entries::default()).unwrap();
    let metric = spec.choice::<dyn Metric>("eval.metric", &Choice::named(name)).unwrap();
    assert_eq!(metric.name(), name);
    metric.measure(predictions)
}

#[track_caller]
fn assert_values(predictions: &Predictions, expected: &[(&str, f64)]) {
    for (name, expected) in expected {
        let value = measure(name, predictions).unwrap();
        assert!((value - expected).abs() < 1e-6, "{name} is {value}, not {expected}");
    }
}

fn multilabel(labels: usize, scores: &[f64], truth: &[&[usize]]) -> Predictions {
    let truth = truth.iter().map(|labels| labels.to_vec()).collect();
    Predictions::new(Target::Multilabel, labels, scores.into(), truth).decided(0.5)
}

fn binary(scores: &[f64], truth: &[u8]) -> Predictions {
    let truth = truth.iter().map(|&positive| vec![0; positive.into()]).collect();
    Predictions::new(Target::Binary, 1, scores.into(), truth).decided(0.5)
}

#[test]
fn coding_metrics() {
    let scores = [0.9, 0.6, 0.4, 0.1, 0.3, 0.8, 0.2, 0.7, 0.55, 0.65, 0.45, 0.05];
    assert_values(
        &multilabel(4, &scores, &[&[0, 2], &[0, 1], &[1]]),
        &[
            ("micro_f1", 6.0 / 11.0),
            ("macro_f1_caml", 21.0 / 64.0),
            ("macro_f1", 13.0 / 30.0),
            ("micro_auc", 26.0 / 35.0),
            ("macro_auc", 2.0 / 3.0),
            ("p@2", 1.0 / 2.0),
            ("r@2", 2.0 / 3.0),
            ("r_precision", 2.0 / 3.0),
            ("map", 8.0 / 9.0),
            ("exact_match", 0.0),
        ],
    );
}

#[test]
fn readmission_metrics() {
    assert_values(
        &binary(&[0.9, 0.8, 0.7, 0.6, 0.55, 0.4, 0.3, 0.2], &[1, 0, 1, 1, 1, 0, 0, 1]),
        &[
            ("auroc", 0.6),
            ("auprc_trapezoid", 0.732976),
            ("auprc", 0.768333),
            ("rp80", 0.8),
            ("accuracy", 0.75),
            ("f1", 0.8),
        ],
    );
}

#[test]
fn the_order_of_tied_labels_changes_nothing() {
    for label in 0..4 {
        let tied = multilabel(4, &[0.5; 4], &[&[label]]);
        assert_values(
            &tied,
            &[("p@1", 0.25), ("r@2", 0.5), ("map", 0.25), ("micro_auc", 0.5), ("micro_f1", 0.0)],
        );
    }
}

#[test]
fn an_unknown_true_label_is_a_miss() {
    assert_values(
        &multilabel(2, &[0.9, 0.1], &[&[0, 2]]),
        &[
            ("micro_f1", 2.0 / 3.0),
            ("macro_f1", 0.5),
            ("map", 0.5),
            ("r@5", 0.5),
            ("micro_auc", 0.5),
            ("exact_match", 0.0),
        ],
    );
}

#[test]
fn an_area_without_both_classes_is_undefined() {
    assert_eq!(measure("auroc", &binary(&[0.2, 0.7], &[1, 1])), None);
    assert_eq!(measure("auprc", &binary(&[0.2, 0.7], &[0, 0])), None);
}

#[test]
fn the_grid_takes_the_lowest_best_threshold_and_compares_strictly() {
    assert_eq!(tune_threshold_on_grid(&binary(&[20.0 / 99.0, 0.3, 0.9], &[0, 1, 1])), 20.0 / 99.0);
}

#[test]
fn tuning_parts_scores_however_small_or_close() {
    assert_eq!(tune_threshold(&binary(&[0.125, 0.25, 0.75, 0.875], &[0, 0, 1, 1])), Some(0.5));
    assert_eq!(tune_threshold(&binary(&[0.25, 0.75], &[0, 0])), None);
    for low in [0.0, 1e-9, 0.3, 0.3f64.next_up(), 1.0f64.next_down()] {
        let predictions = binary(&[low, low.next_up(), low], &[0, 1, 0]);
        let threshold = tune_threshold(&predictions).unwrap();
        assert_values(&predictions.decided(threshold), &[("f1", 1.0)]);
    }
}

#[test]
fn no_threshold_beats_the_tuned_one() {
    for seed in 1..40 {
        let scores: Vec<f64> = (0..12).map(|at| f64::from((at * at + 1) * seed % 11) / 2000.0).collect();
        let predictions = multilabel(4, &scores, &[&[0, 2], &[1, 3, 4], &[1]]);
        let f1 = |threshold: f64| measure("micro_f1", &predictions.clone().decided(threshold)).unwrap();
        let best = scores.iter().copied().chain([0.0]).map(f1).fold(0.0, f64::max);
        assert_eq!(tune_threshold(&predictions).map_or(0.0, f1), best, "{scores:?}");
    }
}
