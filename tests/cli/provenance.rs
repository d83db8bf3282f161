//! Every run records what it trained on, and later work is checked against that record.

use std::fs;

use serde_json::json;

use crate::{
    leaks::{edit, given_splits, manifest, note, write_notes},
    project::Project,
};

const NEURAL: &str = r#"
extends = ["models/cnn", "given.toml"]
unset = ["learner", "tokenizer"]
embedding = { type = "random", dimensions = 4 }
encoder.filters = 4
train.epochs = 1
"#;

#[test]
fn evaluate_refuses_the_notes_that_a_model_trained_on() {
    let project = given_splits();
    let run = project.run("given.toml").1;
    let evaluate = |arguments: &str| project.clinlab(&format!("evaluate {run} {arguments}"));
    assert!(!evaluate("test.jsonl").stderr.contains("leak"));
    evaluate("valid.jsonl").says(0, &["6 of 6", "was validated on"]);
    evaluate("train.jsonl").says(2, &["20 of 20", "was trained on", "--leaks"]);
    evaluate("train.jsonl --leaks allow").says(0, &["20 of 20"]);
    evaluate("train.jsonl --leaks exclude").says(2, &["every example"]);

    // Another export of a training note, under another patient's id.
    write_notes(&project, "site.jsonl", (50..56).map(note));
    edit(
        &project,
        "site.jsonl",
        50,
        "text",
        note(2)["text"].as_str().unwrap().to_uppercase().replace(' ', ",\r\n"),
    );
    edit(&project, "site.jsonl", 51, "patient", "P3");
    evaluate("site.jsonl").says(2, &["are of a patient", "line 2", "have a text", "line 1"]);
    evaluate("site.jsonl --leaks exclude").says(0, &["kept 4 of 6"]);

    write_notes(&project, "signed.jsonl", (0..6).map(note));
    project.rewrite("signed.jsonl", |row| {
        *row = json!({ "text": format!("{} Signed.", row["text"].as_str().unwrap()), "label": row["label"] });
    });
    evaluate("signed.jsonl").says(2, &["6 of 6", "have nearly a text"]);

    fs::remove_file(project.path(format!("{run}/seen.json"))).unwrap();
    evaluate("train.jsonl").says(2, &["seen.json is damaged"]);
    fs::rename(project.path(format!("{run}/model")), project.path("copy")).unwrap();
    project.clinlab("evaluate copy train.jsonl").says(0, &["unknown provenance"]);
}

fn with_neural_specs() -> Project {
    let project = given_splits();
    project.write("first.toml", NEURAL);
    project.write(
        "second.toml",
        "extends = 'first.toml'\nembedding = { type = 'pretrained', weights.from = 'first.toml' }",
    );
    project
}

#[test]
fn a_run_may_not_start_from_a_model_that_trained_on_its_test_notes() {
    let project = with_neural_specs();
    let second = project.run("second.toml").1;
    assert_eq!(manifest(&project, &second)["unknown_provenance"], json!([]));

    // The record passes on, though this run does not read those notes itself.
    write_notes(&project, "other.jsonl", (60..80).map(note));
    write_notes(&project, "early.jsonl", (0..6).map(note));
    let other = project.run("second.toml --set data.train=other.jsonl").1;
    project.clinlab(&format!("evaluate {other} early.jsonl")).says(2, &["6 of 6"]);

    let swapped = "run second.toml --set data.train=other.jsonl --set data.test=early.jsonl";
    project.clinlab(swapped).says(1, &["6 of 6 examples in `test`", "`embedding.weights` was trained on"]);
    project.clinlab(&format!("{swapped} --set audit.leaks=allow")).json();
}

#[test]
fn a_stage_of_another_fold_is_refused() {
    let project = with_neural_specs();
    write_notes(&project, "all.jsonl", (0..60).map(note));
    let folds = "unset = ['learner', 'tokenizer', 'data']\ndata = { type = 'files', path = 'all.jsonl' }\nsplit.type = 'folds'";
    project.write("first.toml", NEURAL.replace("unset = [\"learner\", \"tokenizer\"]", folds));
    project.clinlab("run second.toml --set split.fold=1").says(1, &["was trained on", "inherit"]);
    project
        .clinlab("run second.toml --set split.fold=1 --set embedding.weights.inherit=['data','split']")
        .json();
}

#[test]
fn weights_of_unknown_provenance_are_marked_in_reports_and_packs() {
    let project = with_neural_specs();
    project.write("vectors.txt", "2 4\nstable 1 0 0 0\nseptic 0 1 0 0\n");
    project
        .write("third.toml", "extends = 'first.toml'\nembedding = { type = 'file', path = 'vectors.txt' }");
    project.write("fourth.toml", "extends = 'second.toml'\nembedding.weights.from = 'third.toml'");
    for (spec, is_unknown) in [("second", false), ("third", true), ("fourth", true)] {
        project.run(&format!("{spec}.toml"));
        project.clinlab(&format!("pack {spec}.toml")).json();
        for source in ["toml", "pack.json"] {
            let report = project.clinlab(&format!("report {spec}.{source}")).stdout;
            assert_eq!(report.contains("Unknown provenance"), is_unknown, "{spec}.{source}");
        }
    }
}
