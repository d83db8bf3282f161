//! The phrase list and the coder.

use serde_json::{Value, json};

use crate::project::{Project, fields, filler, number};

const DATA: &str = "data = { type = 'files', train = 'cases/train.jsonl', valid = 'cases/valid.jsonl', test = 'cases/test.jsonl' }";

const DIAGNOSES: [(&str, &str); 8] = [
    ("I10", "essential hypertension"),
    ("J45.909", "bronchial asthma"),
    ("M10.9", "gouty arthritis"),
    ("N19", "renal failure"),
    ("E11.9", "diabetes mellitus"),
    ("K37", "acute appendicitis"),
    ("D64.9", "chronic anaemia"),
    ("G43.909", "classical migraine"),
];

/// Each note has two diagnoses, with their spans, and half the notes deny a third or give it to a relative.
pub fn project() -> Project {
    let project = Project::new();
    project.write_splits("cases", [160, 40, 40], |index| {
        let (first, step) = (index % 8, 1 + index / 8 % 3);
        let (mut text, mut labels, mut spans) = (String::new(), Vec::new(), Vec::new());
        for (code, name) in [DIAGNOSES[first], DIAGNOSES[(first + step) % 8]] {
            text += &format!("{} shows ", filler(index + text.len() * 1000, 4));
            spans.push(json!({ "start": text.len(), "end": text.len() + name.len(), "label": code }));
            text += &format!("{name}. ");
            labels.push(code);
        }
        let other = DIAGNOSES[(first + 4 + index / 24 % 4) % 8].1;
        match index / 3 % 4 {
            0 => text += &format!("She denies {other}."),
            1 => text += &format!("Her mother had {other}."),
            _ => {}
        }
        json!({ "text": text, "labels": labels, "spans": spans })
    });
    for recipe in ["phrases", "coder", "tfidf-lr"] {
        project.write(format!("{recipe}.toml"), format!("extends = 'models/{recipe}'\n{DATA}"));
    }
    project
}

fn predict(project: &Project, run: &str, text: &str) -> Value {
    project.write("new.jsonl", json!({ "text": text }).to_string());
    project.clinlab(&format!("predict {run} new.jsonl")).json()
}

fn test_score(result: &Value, metric: &str) -> f64 {
    number(&result["metrics"]["test"][metric])
}

#[test]
fn phrases_come_from_labels_alone_and_are_listed() {
    let project = project();
    let (result, run) = project.run("phrases.toml --set learner.sources=['labels']");
    assert!(test_score(&result, "micro_f1") > 0.8, "{result}");
    let listed = project.clinlab(&format!("phrases {run} --label n19")).lines();
    assert!(listed[0]["phrase"].as_str().unwrap().contains("renal"), "{listed:?}");
    assert_eq!(listed[0]["sources"], json!(["labels"]));
}

#[test]
fn the_coder_tells_a_denied_or_a_relatives_diagnosis_from_the_patients() {
    let project = project();
    let (result, run) = project.run("coder.toml --set eval.metrics=['micro_f1','evidence_f1']");
    assert!(test_score(&result, "micro_f1") > 0.97 && test_score(&result, "evidence_f1") > 0.95, "{result}");
    let text =
        "😀 bababa shows Renal Failure.\r\nShe denies bronchial asthma. Her mother had gouty arthritis.";
    let row = predict(&project, &run, text);
    assert_eq!(row["predicted"], json!(["N19"]));
    assert_eq!(
        fields(row["evidence"].as_array().unwrap(), "label start end text"),
        "N19 15 28 Renal Failure"
    );
    assert!(!project.read(format!("{run}/predictions/test.jsonl")).contains("renal"));
}

#[test]
fn a_code_that_training_never_saw_is_given_from_its_title() {
    let project = project();
    let titles = DIAGNOSES.iter().chain(&[("L40.9", "psoriasis vulgaris"), ("H40.9", "open glaucoma")]);
    project.write(
        "titles.csv",
        "code,title\n".to_owned()
            + &titles.map(|(code, title)| format!("{code},{title}\n")).collect::<String>(),
    );
    for recipe in ["phrases", "coder"] {
        let (_, run) = project.run(&format!("{recipe}.toml --set labels.titles=['titles.csv']"));
        let row = predict(&project, &run, "bababa dedede shows psoriasis vulgaris.");
        assert_eq!(row["scores"].as_object().unwrap().keys().next().unwrap(), "L40.9", "{recipe}: {row}");
    }
}

#[test]
fn a_note_is_scored_the_same_alone_and_in_a_batch_on_any_number_of_threads() {
    let project = project();
    let (_, run) = project.run("coder.toml --threads 1");
    let (_, again) = project.run("coder.toml --threads 3 --runs again");
    let rows = project.clinlab(&format!("predict {run} cases/test.jsonl --all")).lines();
    assert_eq!(project.clinlab(&format!("predict {again} cases/test.jsonl --all")).lines(), rows);
    let alone = predict(&project, &run, project.rows("cases/test.jsonl")[5]["text"].as_str().unwrap());
    assert_eq!(alone["scores"], rows[5]["scores"]);
}

#[test]
fn the_new_recipes_learn_from_few_notes_in_every_task_of_labels() {
    let project = project();
    project.write_splits("cases", [24, 12, 12], |index| {
        json!({ "text": format!("{} {}", filler(index, 6), DIAGNOSES[index % 3].1), "label": DIAGNOSES[index % 3].0 })
    });
    for recipe in ["phrases", "coder", "tfidf-lr"] {
        for (task, metric) in [
            ("multilabel", "micro_f1"),
            ("multiclass", "accuracy"),
            ("binary --set task.has_label=I10", "auroc"),
        ] {
            let (result, _) = project.run(&format!("{recipe}.toml --set task.type={task}"));
            assert!(test_score(&result, metric) > 0.9, "{recipe}, {task}: {result}");
        }
    }
}

#[test]
fn a_ranking_in_two_columns_scores_as_the_run_did() {
    let project = project();
    let (result, run) = project.run("phrases.toml --set eval.metrics=['map@3','micro_f1']");
    let lines = |row: &Value| {
        row["labels"]
            .as_array()
            .unwrap()
            .iter()
            .map(|label| format!("{}\t{}\r\n", row["id"], label.as_str().unwrap().to_lowercase()))
            .collect::<String>()
    };
    project.write("truth.tsv", project.rows("cases/test.jsonl").iter().map(lines).collect::<String>());
    for (format, metric) in [("ranking", "map@3"), ("labels", "micro_f1")] {
        let mut command =
            project.plain_command(&format!("predict {run} cases/test.jsonl --output-format {format}"));
        project.write("submitted.tsv", command.output().unwrap().stdout);
        let scores =
            project.clinlab(&format!("score submitted.tsv --truth truth.tsv --metrics {metric}")).json();
        assert!((number(&scores[metric]) - test_score(&result, metric)).abs() < 1e-12, "{scores}");
    }
}

#[test]
fn supervised_attention_finds_the_spans() {
    let project = project();
    project.write(
        "laat.toml",
        format!(
            "extends = 'models/laat'\n{DATA}\nembedding = {{ type = 'random', dimensions = 16, trainable = true }}\n\
            encoder.hidden = 8\nhead.attention = 8\noptimizer.lr = 0.02\ntrain.epochs = 3"
        ),
    );
    let map = |settings: &str| {
        test_score(
            &project.run(&format!("laat.toml --set eval.metrics=['map','micro_f1'] {settings}")).0,
            "map",
        )
    };
    let (plain, supervised) = (map(""), map("--set head.attention_supervision=1"));
    assert!(supervised > plain + 0.05, "{supervised} against {plain}");
}

#[test]
fn a_code_is_the_same_with_or_without_its_dot_in_spans_and_in_the_truth() {
    let project = project();
    project.clinlab("data export phrases.toml --format brat --output brat").json();
    for split in ["train", "valid", "test"] {
        project.rewrite(&format!("cases/{split}.jsonl"), |row| {
            for label in row["labels"].as_array_mut().unwrap() {
                *label = label.as_str().unwrap().replace('.', "").into();
            }
        });
    }
    project.clinlab("run phrases.toml").says(0, &["spans: 320"]);
    let (result, run) = project.run("phrases.toml");
    project.write("predicted.jsonl", project.clinlab(&format!("predict {run} cases/test.jsonl")).stdout);
    let scores = project.clinlab("score predicted.jsonl --truth brat/test --metrics micro_f1").json();
    assert_eq!(number(&scores["micro_f1"]), test_score(&result, "micro_f1"));
}
