//! `score`.

use serde_json::json;

use crate::project::Project;

const PARTIAL: &str = r#"{"labels": ["a", "c"], "scores": {"a": 0.9, "b": 0.2}}
{"labels": ["c"], "scores": {"c": 0.8, "a": 0.4}}"#;

#[test]
fn a_runs_predictions_score_as_the_run_did() {
    let project = Project::new();
    for task in ["multilabel", "multiclass", "binary"] {
        let (result, dir) = project.run(&format!("experiments/my-notes.toml --set data.type=synthetic --set task.type={task} --set eval.all_scores=true"));
        let expected = result["metrics"]["test"].as_object().unwrap();
        let names = expected.keys().cloned().collect::<Vec<_>>().join(",");
        let found = project.clinlab(&format!("score {dir}/predictions/test.jsonl --metrics {names}")).json();
        assert_eq!(found.as_object().unwrap(), expected);
    }
}

#[test]
fn a_metric_that_needs_omitted_scores_is_refused() {
    let project = Project::new();
    let score = |flags: &str| project.piped(&format!("score - --metrics {flags}"), PARTIAL);
    assert_eq!(
        score("micro_f1,p@2,r_precision").json(),
        json!({ "micro_f1": 0.8, "p@2": 0.5, "r_precision": 0.75 })
    );
    assert_eq!(score("precision --threshold 0.3").json(), json!({ "precision": 2.0 / 3.0 }));
    score("micro_auc").says(2, &["stdin, line 1", "`micro_auc` needs a score for each"]);
    score("p@3").says(2, &["the 3 best scores"]);
    project
        .piped("score - --metrics recall --unseen-labels exclude", &PARTIAL.replace("[\"c\"]", "[\"z\"]"))
        .says(2, &["needs a score for each"]);
    score("auroc").says(2, &["not defined for multilabel"]);
    score("micro_f").says(2, &["`micro_f1`"]);
}

#[test]
fn a_true_label_with_no_score_is_a_miss_unless_excluded() {
    let project = Project::new();
    let score = |flags: &str| {
        project.piped(
            &format!("score - --metrics recall {flags}"),
            r#"{"labels": ["a", "z"], "scores": {"a": 0.9}}"#,
        )
    };
    assert_eq!(score("").json()["recall"], 0.5);
    assert_eq!(score("--unseen-labels exclude").json()["recall"], 1.0);
}

#[test]
fn bad_lines_are_named() {
    let project = Project::new();
    for (line, phrase) in [
        (r#"{"labels": ["a"], "scores": {"a": "high"}}"#, "finite numbers"),
        (r#"{"labels": ["a"], "scores": {"a": 0.1, "a": 0.9}}"#, "twice"),
        (r#"{"label": 1, "score": 0.5}"#, "differ from the first"),
        (r#"{"labels": ["a"]}"#, "match no known format"),
    ] {
        project
            .piped("score - --metrics micro_f1", &format!("{PARTIAL}\n{line}"))
            .says(2, &["line 3", phrase]);
    }
    project.clinlab("score - --metrics micro_f1").says(2, &["holds no scores"]);
}
