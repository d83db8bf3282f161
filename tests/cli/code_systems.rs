//! The hierarchy of labels follows their code system, and is never guessed.

use serde_json::json;

use crate::project::{Project, filler};

const SPEC: &str = "extends = 'models/bow-lr'\neval = { metrics = ['micro_f1'], levels = ['category', 'chapter'] }\n\
    data = { type = 'files', train = 'data/train.jsonl', valid = 'data/valid.jsonl', test = 'data/test.jsonl' }";

/// The text tells which pair of `labels` a note's label is in, and not which of the two it is.
fn project_with(labels: &str) -> Project {
    let (project, labels) = (Project::new(), labels.split(' ').collect::<Vec<_>>());
    project.write_splits("data", [80, 16, 16], |note| {
        json!({ "text": format!("sign{} {}", note % 4 / 2, filler(note / 4, 8)), "labels": [labels[note % 4]] })
    });
    project.write("levels.toml", SPEC);
    project
}

#[test]
fn codes_have_the_same_categories_with_or_without_dots() {
    for codes in ["E878.1 E878.8 E879.0 E879.8", "E86.0 E86.1 E87.5 E87.6", "V45.81 V45.01 V46.11 V46.2"] {
        let system = if codes.starts_with("E86") { "icd10" } else { "icd9" };
        let [dotted, plain] = [codes.into(), codes.replace('.', "")].map(|labels: String| {
            project_with(&labels).run(&format!("levels.toml --set labels.code_system={system}")).0["metrics"].take()
        });
        assert_eq!(dotted, plain);
        assert_eq!(plain["test"]["micro_f1/category"], 1.0, "{codes}");
    }
}

#[test]
fn an_ambiguous_mixed_or_absent_system_is_asked_for_only_where_it_is_needed() {
    for (labels, cause) in [
        ("3893 3891 9604 9671", "more than one"),
        ("I50.9 I10 486 J18.9", "mix"),
        ("Surgery Surveillance Urology Urgent", "not codes"),
    ] {
        let project = project_with(labels);
        project.clinlab("run levels.toml").says(2, &[cause, "labels.code_system"]);
        project.write("joint.toml", "extends = 'small.toml'\nhead.type = 'joint-laat'\nloss.type = 'joint'");
        project.clinlab("run joint.toml").says(2, &[cause, "labels.code_system"]);
        project.run("levels.toml --set eval.levels=[]");
    }
}

#[test]
fn one_code_in_several_spellings_is_one_label() {
    let project = project_with("I50.9 i509 J18.9 J189");
    let (result, run) = project.run("levels.toml");
    assert_eq!(result["metrics"]["test"]["micro_f1"], 1.0);
    assert_eq!(project.read_json(format!("{run}/model/labels.json"))["labels"].as_array().unwrap().len(), 2);
    project.write("site.csv", "text,labels\nsign0,I509\nsign1,j18.9\n");
    assert!(!project.clinlab(&format!("evaluate {run} site.csv")).stderr.contains("unseen"));
}
