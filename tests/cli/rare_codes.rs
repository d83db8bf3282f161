//! Metrics by band, by level and by label. `tests/oracles` checks their values against scikit-learn.

use crate::project::{Project, fields};

#[test]
fn bands_and_levels_need_no_new_training_and_each_label_has_a_row() {
    let project = Project::new();
    let (_, dir) = project.run("small.toml");
    let (result, _) = project.run("small.toml --set eval.metrics=['micro_f1'] --set eval.bands=[0,1,9999] --set eval.levels=['category']");
    let scores = result["metrics"]["test"].as_object().unwrap();
    let names: Vec<_> = scores.keys().map(String::as_str).collect();
    assert_eq!(names, ["micro_f1", "micro_f1/0", "micro_f1/1-9998", "micro_f1/9999+", "micro_f1/category"]);
    assert!(result["reused"] == true && scores["micro_f1/9999+"].is_null());
    assert_eq!(scores["micro_f1/1-9998"], scores["micro_f1"]);

    let rows = project.rows(format!("{dir}/labels/test.jsonl"));
    assert_eq!(rows, project.clinlab(&format!("evaluate {dir} data/test.jsonl --by-label")).lines());
    let has_it = |file| {
        project.rows(file).iter().filter(|row| row["labels"].to_string().contains("\"SYN00.0\"")).count()
    };
    let expected = format!("SYN00.0 {} {}", has_it("data/train.jsonl"), has_it("data/test.jsonl"));
    assert_eq!(fields(&rows[..1], "label train_count count"), expected);
}

#[test]
fn bands_must_rise_and_need_a_multilabel_task() {
    let project = Project::new();
    project.clinlab("run small.toml --set eval.bands=[5,5]").says(2, &["not in increasing order"]);
    project
        .clinlab("run small.toml --set eval.levels=['chapter'] --set task.type=binary")
        .says(2, &["only for a multilabel"]);
}
