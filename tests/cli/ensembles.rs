//! Ensembles, and refitting on the validation split.

use std::fs;

use serde_json::Value;

use crate::{
    phrases,
    project::{Project, number},
};

fn scores(project: &Project, model: &str, file: &str) -> Vec<Value> {
    project
        .clinlab(&format!("predict {model} {file} --all"))
        .lines()
        .into_iter()
        .map(|row| row["scores"].clone())
        .collect()
}

#[test]
fn an_ensemble_of_unlike_models_is_their_weighted_mean_and_needs_them_no_more() {
    let project = phrases::project();
    let runs = ["phrases.toml", "tfidf-lr.toml"].map(|spec| project.run(spec).1);
    let [first, second] = runs.each_ref().map(|run| scores(&project, run, "cases/test.jsonl"));
    let made = project.clinlab(&format!("ensemble {} --weights 3,1 --output both", runs.join(" "))).json();
    fs::remove_dir_all(project.path("runs")).unwrap();
    for (note, row) in scores(&project, "both", "cases/test.jsonl").iter().enumerate() {
        for (label, score) in row.as_object().unwrap() {
            let mean = 0.75 * number(&first[note][label]) + 0.25 * number(&second[note][label]);
            assert!((number(score) - mean).abs() < 1e-6, "{label}: {score} against {mean}");
        }
    }
    let evaluated = project.clinlab("evaluate both cases/test.jsonl").stdout;
    assert!(evaluated.contains(&made["metrics"]["test"]["micro_f1"].to_string()), "{evaluated}");
    project.clinlab("evaluate both cases/train.jsonl").says(2, &["trained on"]);
}

#[test]
fn a_sweep_combines_its_seeds_in_a_row_that_is_packed_and_verified() {
    let project = Project::new();
    project.write("seeds.toml", "extends = 'small.toml'\nsweep = { seeds = 2, ensemble = true }");
    project.clinlab("run seeds.toml").lines();
    let report = project.clinlab("report seeds.toml").stdout;
    assert!(report.contains("\"ensemble\""), "{report}");
    project.clinlab("pack seeds.toml").lines();
    project.clinlab("verify seeds.pack.json").lines();
}

#[test]
fn a_member_that_trained_on_the_held_out_notes_is_refused() {
    let project = phrases::project();
    let first = project.run("phrases.toml").1;
    let swapped =
        project.run("phrases.toml --set data.train=cases/valid.jsonl --set data.valid=cases/train.jsonl").1;
    project.clinlab(&format!("ensemble {first} {swapped} --output both")).says(2, &["trained on"]);
    assert!(!project.path("both").exists());
}

#[test]
fn a_refit_learns_from_the_validation_split_and_keeps_what_that_chose() {
    let project = phrases::project();
    project.rewrite("cases/valid.jsonl", |row| {
        row["text"] = format!("{} Also psoriasis.", row["text"].as_str().unwrap()).into();
        row["labels"].as_array_mut().unwrap().push("L40.9".into());
    });
    project.write("network.toml", "extends = 'small.toml'\ndata = { train = 'cases/train.jsonl', valid = 'cases/valid.jsonl', test = 'cases/test.jsonl' }");
    for spec in ["phrases.toml", "network.toml"] {
        let (plain, before) = project.run(spec);
        let (refitted, after) = project.run(&format!("{spec} --set refit=true"));
        assert_eq!(plain["metrics"]["valid"], refitted["metrics"]["valid"]);
        let knows = |run| scores(&project, run, "cases/test.jsonl")[0].get("L40.9").is_some();
        assert!(!knows(&before) && knows(&after), "{spec}");
        project.clinlab(&format!("evaluate {after} cases/valid.jsonl")).says(2, &["trained on"]);
    }
}

#[test]
fn a_member_that_was_copied_out_of_its_run_has_unknown_provenance() {
    let project = phrases::project();
    let runs = ["phrases.toml", "tfidf-lr.toml"].map(|spec| project.run(spec).1);
    fs::rename(project.path(format!("{}/model", runs[1])), project.path("copy")).unwrap();
    project
        .clinlab(&format!("ensemble {} copy --output both", runs[0]))
        .says(0, &["unknown provenance: copy"]);
    project.clinlab("evaluate both cases/test.jsonl").says(0, &["unknown provenance"]);
}

#[test]
fn an_ensemble_predicts_only_the_labels_that_its_rules_choose() {
    let project = phrases::project();
    let runs = ["phrases.toml --set labels.top=2", "phrases.toml"].map(|spec| project.run(spec).1);
    project.clinlab(&format!("ensemble {} --output both", runs.join(" "))).json();
    assert!(
        scores(&project, "both", "cases/test.jsonl").iter().all(|row| row.as_object().unwrap().len() == 2)
    );
}
