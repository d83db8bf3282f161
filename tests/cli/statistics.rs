//! A report prints no statistic that is known to be wrong.

use serde_json::json;

use crate::project::{Project, filler, number};

#[test]
fn the_t_test_over_folds_is_corrected() {
    let project = Project::new();
    let spec = "extends = 'models/bow-lr'\ndata = { type = 'files', path = 'data/train.jsonl' }\neval.metrics = ['log_loss']\n\
        split = { type = 'folds', folds = 3 }\nsweep = { folds = 3, seeds = 2, grid.'learner.c' = [0.01, 1.0] }";
    project.write("folds.toml", spec);
    project.clinlab("run folds.toml").lines();
    let report = project.clinlab("report folds.toml --baseline c=0.01 --test t").json();
    let score = |row: usize| &report["rows"][row]["scores"][0];
    let mut differences: Vec<f64> =
        (0..6).map(|run| number(&score(1)["values"][run]) - number(&score(0)["values"][run])).collect();
    // A linear model is the same at every seed.
    differences.sort_by(f64::total_cmp);
    differences.dedup();
    assert_eq!(differences.len(), 3);
    let mean = differences.iter().sum::<f64>() / 3.0;
    let variance = differences.iter().map(|difference| (difference - mean).powi(2)).sum::<f64>() / 2.0;
    let t = mean.abs() / (variance * (1.0 / 3.0 + 1.0 / 2.0)).sqrt();
    // Student's distribution has this closed form at two degrees of freedom.
    assert!((number(&score(1)["margin"]["p"]) - (1.0 - t / (t * t + 2.0).sqrt())).abs() < 1e-9);
    assert!(score(0)["interval"].is_array());
    assert!(
        project.clinlab("report folds.toml --on valid").json()["rows"][0]["scores"][0]["interval"].is_null()
    );
}

#[test]
fn an_interval_that_misses_its_mean_is_left_out() {
    let project = Project::new();
    // Each label is true of one test note, so a resample loses a third of them.
    project.write_splits("data", [180, 60, 60], |note| {
        json!({ "text": format!("sign{} {}", note % 60, filler(note, 8)), "labels": [format!("L{}", note % 60)] })
    });
    let spec = "extends = 'models/bow-lr'\neval.metrics = ['micro_f1', 'macro_f1_caml']\nsweep.grid.'learner.c' = [1.0, 9.0]\n\
        data = { type = 'files', train = 'data/train.jsonl', valid = 'data/valid.jsonl', test = 'data/test.jsonl' }";
    project.write("rare.toml", spec);
    project.clinlab("run rare.toml").lines();
    project.clinlab("pack rare.toml --baseline c=1.0").json();
    for source in ["rare.toml --baseline c=1.0", "rare.pack.json"] {
        let report = project.clinlab(&format!("report {source}")).json();
        let [micro, macro_] = [0, 1].map(|column| &report["rows"][1]["scores"][column]);
        assert!(micro["interval"].is_array() && micro["margin"].is_object(), "{report}");
        assert!(macro_["interval"].is_null() && macro_["margin"].is_null(), "{report}");
        assert!(report["notes"].to_string().contains("tests of macro_f1_caml are left out"));
    }
}
