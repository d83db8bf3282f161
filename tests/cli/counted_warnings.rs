//! What a model does not read, or predicts too often, is counted for each set and reaches the report.

use serde_json::json;

use crate::project::{Project, filler};

/// Every fourth note is long, every fifth has two numbers, and the last is in another language.
fn project() -> Project {
    let project = Project::new();
    project.write_splits("data", [40, 20, 20], |note| {
        let numbers = if note % 5 == 0 { "Gave 2.5 at 10 " } else { "" };
        let text = format!("{numbers}{}", filler(note, if note % 4 == 0 { 30 } else { 9 }));
        let text = if note == 79 { "Keine Beschwerden heute.".into() } else { text };
        json!({ "text": text, "labels": [format!("L{}", note % 8)] })
    });
    project
}

#[test]
fn cut_notes_dropped_numbers_and_unknown_words_reach_reports_and_packs() {
    let project = project();
    let spec = "extends = 'small.toml'\ntokenizer = { min_documents = 1, max_tokens = 20 }\ntrain.epochs = 1\neval.threshold = 0";
    project.write("counts.toml", spec);
    let (_, run) = project.run("counts.toml");
    project.clinlab("pack counts.toml").json();
    let mut outputs = vec![project.read(format!("{run}/manifest.json"))];
    for source in ["counts.toml", "counts.pack.json"] {
        for format in ["text", "markdown", "latex", "csv", "json", "html"] {
            outputs.push(project.clinlab(&format!("report {source} --format {format}")).stdout);
        }
    }
    for phrase in [
        "cuts 10 of 40 notes to 20 tokens",
        "cuts 5 of 20 notes to 20 tokens",
        "train: the tokenizer drops numbers from 8 of 40 notes, 16 in all",
        "valid: the tokenizer drops numbers from 4 of 20 notes, 8 in all",
        "test: 1 of 20 notes have no known word",
        "test: the model predicts nearly every label: 8 of 8 labels",
    ] {
        for output in &outputs {
            assert!(output.contains(phrase), "no {phrase:?} in:\n{output}");
        }
    }
    assert!(!project.read("counts.pack.json").contains("first at"));
    for command in ["predict", "evaluate"] {
        let done = project.clinlab(&format!("{command} {run} data/test.jsonl"));
        done.says(
            0,
            &[
                "1 of 20 notes have no known word",
                "test.jsonl, line 20",
                "cuts 5 of 20",
                "nearly every label",
            ],
        );
    }
}

#[test]
fn edins_protocol_cuts_words_and_no_pieces_and_its_cleaning_is_counted() {
    let project = project();
    let spec = "extends = ['pretrain.toml', 'protocols/edin-2023']\nunset = 'task'\ntask.type = 'multilabel'\n\
        head.type = 'laat'\ntokenizer = { max_vocabulary = 1, max_words = 20 }\ntrain.steps = 1";
    project.write("edin.toml", spec);
    let done = project.clinlab("run edin.toml");
    done.says(
        0,
        &[
            "train: `tokenizer.max_words` cuts 10 of 40 notes to 20 words",
            "test: `data.cleaning` drops or alters numbers in 4 of 20 notes, 8 in all",
        ],
    );
    // Each of the six letters of a word is a piece.
    let rows = project.rows(format!("{}/predictions/test.jsonl", done.json()["dir"].as_str().unwrap()));
    assert_eq!(rows[4]["tokens"], 20 * 6);
}

#[test]
fn next_sentence_pairs_have_both_answers_or_no_accuracy() {
    let project = Project::new();
    project.write_splits("data", [30, 10, 1], |note| json!({ "text": filler(note, 7) }));
    let (result, _) = project.run("pretrain.toml");
    let accuracy = |set: &str| result["metrics"][set]["nsp_accuracy"].as_f64();
    assert!(accuracy("valid").unwrap() < 0.9 && accuracy("test").is_none(), "{result}");
    assert!(result["warnings"].to_string().contains("needs a second note"));

    let whole = project.clinlab("run pretrain.toml --set task.split_lone_sentences=false");
    whole.says(0, &["valid: next-sentence prediction is left out", "every pair is unrelated"]);
    let valid = &whole.json()["metrics"]["valid"];
    assert!(
        valid["nsp_accuracy"].is_null()
            && valid["nsp_accuracy_before"].is_null()
            && valid["mlm_loss"].is_number()
    );
}
