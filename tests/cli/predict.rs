//! `predict` and `evaluate`.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, number};

/// A project whose only trace of training is a moved `model/`, with the run's result and test predictions.
fn trained() -> (Project, Value, Vec<Value>) {
    let project = Project::new();
    let (result, dir) = project.run("small.toml");
    let predictions = project.rows(format!("{dir}/predictions/test.jsonl"));
    fs::rename(project.path(&dir).join("model"), project.path("coder")).unwrap();
    fs::remove_dir_all(project.path("runs")).unwrap();
    fs::remove_file(project.path("data/train.jsonl")).unwrap();
    (project, result, predictions)
}

#[test]
fn the_model_folder_alone_repeats_the_run() {
    let (project, result, kept) = trained();
    let predicted = project.clinlab("predict coder data/test.jsonl --all").lines();
    assert_eq!(predicted.len(), kept.len());
    for (predicted, kept) in predicted.iter().zip(&kept) {
        for key in ["id", "predicted", "scores"].iter() {
            assert_eq!(predicted[key], kept[key]);
        }
    }
    assert_eq!(project.clinlab("evaluate coder data/test.jsonl").json(), result["metrics"]["test"]);
    let chosen = project.piped("evaluate coder - --metrics map", &project.read("data/test.jsonl")).json();
    assert_eq!(chosen, json!({ "map": result["metrics"]["test"]["map"] }));
}

#[test]
fn a_note_scores_alike_from_a_table_a_file_a_folder_and_stdin() {
    let (project, _, kept) = trained();
    let note = &project.rows("data/test.jsonl")[0];
    let text = note["text"].as_str().unwrap();
    project.write("notes/a.txt", text);
    for (arguments, input, id) in [
        ("notes/a.txt", "", json!("a")),
        ("notes", "", json!("a")),
        ("", text, json!("stdin")),
        ("-", &note.to_string(), note["id"].clone()),
    ] {
        let row = project.piped(&format!("predict coder {arguments}"), input).json();
        assert_eq!((&row["id"], &row["predicted"]), (&id, &kept[0]["predicted"]));
        let scores = row["scores"].as_object().unwrap();
        assert_eq!(scores.len(), 10);
        for (code, score) in scores.iter() {
            assert!((number(score) - number(&kept[0]["scores"][code])).abs() < 1e-5)
        }
    }
}

#[test]
fn codes_get_their_titles_and_empty_notes_a_warning() {
    let (project, _, kept) = trained();
    let code = kept[0]["labels"][0].as_str().unwrap();
    project.write("titles.csv", format!("code,title\n{},\"Invented, acute\"\n", code.replace('.', "")));
    let done = project.piped("predict coder --all --titles titles.csv", "{\"text\": \"12 ...\"}");
    done.says(0, &["no word is found in 1 of 1 notes", "stdin, line 1"]);
    assert_eq!(done.json()["titles"][code], "Invented, acute");
    project.clinlab("predict data data/test.jsonl").says(2, &["holds no trained model"]);
}

#[test]
fn a_newer_format_is_refused() {
    let (project, ..) = trained();
    project.write(
        "coder/model.json",
        project.read("coder/model.json").replace("\"format\": 1", "\"format\": 99"),
    );
    project.clinlab("predict coder data/test.jsonl").says(2, &["format 99", "upgrade"]);
}

#[test]
fn a_folder_is_read_whole_and_what_is_left_out_is_counted() {
    let (project, ..) = trained();
    for name in ["notes/a.txt", "notes/ward/b.TXT", "notes/c.md", "notes/.DS_Store"].iter() {
        project.write(name, "fever");
    }
    let done = project.clinlab("predict coder notes notes/a.txt");
    done.says(0, &["1 in all", "c.md"]);
    let found: Vec<_> = done.lines().iter().map(|row| json!([row["id"], row["file"]])).collect();
    assert_eq!(json!(found), json!([["a", "notes"], ["ward/b", "notes"], ["a", "notes/a.txt"]]));
}

#[test]
fn mimics_titles_keep_a_diagnosis_apart_from_a_procedure() {
    let project = Project::new();
    project.write("D_ICD_DIAGNOSES.csv", "icd9_code,long_title\n1234,A diagnosis\n");
    project.write("D_ICD_PROCEDURES.csv", "icd9_code,long_title\n1234,A procedure\n");
    project.write("other.csv", "code,title\n5678,One\n5678,Another\n");
    project.write("order.txt", format!("00001 A000    1 {:60} In full\n", "In short"));
    let files = ["D_ICD_DIAGNOSES.csv", "D_ICD_PROCEDURES.csv", "other.csv", "order.txt"]
        .map(|name| project.path(name));
    let book = clinlab_data::CodeBook::read(&files, None).unwrap();
    assert_eq!(
        ["123.4", "12.34", "567.8", "a00.0"].map(|code| book.title(code)),
        [Some("A diagnosis"), Some("A procedure"), None, Some("In full")]
    );
}

#[test]
fn the_training_files_encoding_is_not_applied_to_later_notes() {
    let project = Project::new();
    project.write("latin.csv", b"text,label\nneumon\xeda,1\nsano,0\n");
    let data = "type = 'files', train = 'latin.csv', valid = 'latin.csv', encoding = 'latin1'";
    project.write(
        "latin.toml",
        format!(
            "task.type = 'binary'\nlearner.type = 'logistic'\naudit.leaks = 'allow'\ndata = {{ {data} }}"
        ),
    );
    let (_, dir) = project.run("latin.toml");
    assert!(number(&project.piped(&format!("predict {dir}"), "neumonía").json()["score"]) > 0.55);
}
