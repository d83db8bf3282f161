//! Under default settings, nothing that is held out is trained on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::project::{Project, fields};

const GIVEN: &str = r#"
extends = "models/bow-lr"
task.type = "binary"
data = { type = "files", train = "train.jsonl", valid = "valid.jsonl", test = "test.jsonl" }
"#;
const ONE_FILE: &str =
    "extends = 'models/bow-lr'\ntask.type = 'binary'\ndata = { type = 'files', path = 'all.jsonl' }";

/// Forty words that no other note has, and one that gives the label away.
fn long_text(note: usize) -> String {
    let words = (0..40).map(|word| format!("w{note}x{word} "));
    words.collect::<String>() + ["stable", "septic"][note % 2]
}

pub fn note(number: usize) -> Value {
    json!({ "id": format!("n{number}"), "patient": format!("p{number}"), "text": long_text(number), "label": number % 2 })
}

pub fn write_notes(project: &Project, file: &str, notes: impl IntoIterator<Item = Value>) {
    project.write(file, notes.into_iter().map(|note| format!("{note}\n")).collect::<String>());
}

/// Notes 0 to 19 train, 20 to 25 validate and 26 to 31 test, each of a patient of its own.
pub fn given_splits() -> Project {
    let project = Project::new();
    project.write("given.toml", GIVEN);
    for (file, numbers) in [("train.jsonl", 0..20), ("valid.jsonl", 20..26), ("test.jsonl", 26..32)] {
        write_notes(&project, file, numbers.map(note));
    }
    project
}

pub fn edit(project: &Project, file: &str, number: usize, key: &str, value: impl Into<Value> + Clone) {
    project.rewrite(file, |row| {
        if row["id"] == format!("n{number}") {
            row[key] = value.clone().into();
        }
    });
}

pub fn manifest(project: &Project, run: &str) -> Value {
    serde_json::from_str(&project.read(format!("{run}/manifest.json"))).unwrap()
}

fn left_out(project: &Project, arguments: &str) -> Vec<usize> {
    let kept: BTreeSet<_> = project.export(arguments).iter().map(|row| row["id"].to_string()).collect();
    (0..32).filter(|number| !kept.contains(&format!("\"n{number}\""))).collect()
}

#[test]
fn what_would_leak_leaves_training_and_is_counted() {
    let project = given_splits();
    edit(&project, "train.jsonl", 0, "patient", "p26");
    edit(&project, "train.jsonl", 1, "patient", "p21");
    edit(&project, "train.jsonl", 2, "text", long_text(28));
    edit(&project, "train.jsonl", 3, "text", long_text(29).to_uppercase() + " Signed.");
    edit(&project, "valid.jsonl", 24, "patient", "p30");
    assert_eq!(left_out(&project, "given.toml"), [0, 1, 2, 3, 24]);
    let published = project.clinlab("data inspect given.toml --set card.counts={train=20,valid=6}");
    assert!(published.status == 0 && !published.stderr.contains("published"), "{}", published.stderr);
    assert!(left_out(&project, "given.toml --set audit.leaks=allow").is_empty());
    project
        .clinlab("run given.toml --set audit.leaks=refuse")
        .says(2, &["test.jsonl, line 1 and ", "audit.leaks"]);

    let manifest = manifest(&project, &project.run("given.toml").1);
    assert_eq!((&manifest["counts"]["train_examples"], &manifest["leaks"]), (&json!(16), &json!([])));
    let excluded = manifest["flow"].as_array().unwrap().last().unwrap()["excluded"].as_array().unwrap();
    assert_eq!(fields(excluded, "count"), "2 | 1 | 1 | 1");
    assert!(project.clinlab("report given.toml").stdout.contains("overlap held-out examples: 5"));
}

#[test]
fn a_short_text_of_two_named_patients_is_no_leak() {
    let project = given_splits();
    edit(&project, "train.jsonl", 4, "text", "No acute findings.");
    edit(&project, "test.jsonl", 26, "text", "No acute findings.");
    assert!(left_out(&project, "given.toml --set audit.leaks=refuse").is_empty());
    edit(&project, "test.jsonl", 26, "patient", Value::Null);
    assert_eq!(left_out(&project, "given.toml"), [4]);
}

#[test]
fn a_target_that_recurs_is_no_leak_and_an_input_that_recurs_is() {
    let project = Project::new();
    let row = |id: usize, keyword: &str| json!({ "id": format!("n{id}"), "keywords": [keyword], "text": "Rest and drink." });
    write_notes(&project, "train.jsonl", [row(0, "cold"), row(1, "flu"), row(2, "cough")]);
    write_notes(&project, "valid.jsonl", [row(3, "fever")]);
    write_notes(&project, "test.jsonl", [row(4, "flu")]);
    project.write("given.toml", GIVEN.replace("bow-lr", "seq2seq").replace("binary", "generation"));
    assert_eq!(fields(&project.export("given.toml"), "id"), "n0 | n2 | n3 | n4");
}

#[test]
fn row_numbers_are_no_shared_ids_though_the_first_row_is_dropped() {
    let project = given_splits();
    for file in ["train.jsonl", "valid.jsonl", "test.jsonl"] {
        project.rewrite(file, |row| _ = row.as_object_mut().unwrap().remove("id"));
    }
    project.write("test.jsonl", "{\"text\": \"\", \"label\": 0}\n".to_owned() + &project.read("test.jsonl"));
    assert_eq!(project.export("given.toml --set data.blank_texts=drop").len(), 32);
}

#[test]
fn ids_that_each_file_counts_for_itself_and_placeholder_patients_are_no_leak() {
    let project = given_splits();
    for (file, first) in [("train.jsonl", 3), ("valid.jsonl", 1), ("test.jsonl", 2)] {
        let (count, mut numbers) = (project.rows(file).len(), first..);
        project.rewrite(file, |row| {
            (row["id"], row["patient"]) =
                (format!("doc{}", numbers.next().unwrap() % count).into(), "Unknown".into());
        });
    }
    assert_eq!(project.export("given.toml").len(), 32);
}

#[test]
fn the_vocabulary_skips_the_unlabelled_notes_of_held_out_patients() {
    let project = given_splits();
    let notes = [("p27", "zygoma"), ("p3", "xiphoid")]
        .map(|(patient, text)| json!({ "patient": patient, "text": text }));
    write_notes(&project, "more.jsonl", notes);
    let flags = "--set data.unlabelled=more.jsonl --set tokenizer.fit_on=['train','unlabelled'] --set tokenizer.min_documents=1";
    let tokenizer = project.read(project.run(&format!("given.toml {flags}")).1 + "/model/tokenizer.json");
    assert!(tokenizer.contains("xiphoid") && !tokenizer.contains("zygoma"));
}

#[test]
fn a_new_test_set_trains_again_only_if_it_changes_what_may_be_trained_on() {
    let project = given_splits();
    let trained_on = |flags: &str| {
        let (result, run) = project.run(&format!("given.toml {flags}"));
        format!("{} {}", result["reused"], manifest(&project, &run)["counts"]["train_examples"])
    };
    assert_eq!(trained_on(""), "false 20");
    edit(&project, "test.jsonl", 26, "text", long_text(40));
    assert_eq!(trained_on(""), "true 20");
    edit(&project, "test.jsonl", 26, "patient", "p7");
    assert_eq!(trained_on(""), "false 19");
    write_notes(&project, "site.jsonl", [note(8), note(41)]);
    assert_eq!(trained_on("--set eval.sets.site.path=site.jsonl"), "false 18");

    // These two share an id, and may not share a model.
    project.write(
        "sweep.toml",
        "extends = 'given.toml'\nsweep.variants = { a = {}, b.data.test = 'site.jsonl' }",
    );
    let lines = project.clinlab("run sweep.toml").lines();
    assert_eq!(fields(&lines, "reused"), "false | false");
    assert_eq!(lines[0]["id"], lines[1]["id"]);
}

#[test]
fn training_on_nothing_but_held_out_notes_is_refused() {
    let project = given_splits();
    project
        .clinlab("run given.toml --set data.valid=train.jsonl")
        .says(2, &["none is left", "train.jsonl, line 1"]);
}

#[test]
fn a_validation_split_of_test_patients_alone_stays_and_is_reported() {
    let project = given_splits();
    for number in 20..26 {
        edit(&project, "valid.jsonl", number, "patient", format!("p{}", number + 6));
    }
    let leaks = project.clinlab("data inspect given.toml").json()["leaks"].clone();
    assert_eq!(fields(leaks.as_array().unwrap(), "kind set other count"), "patient test valid 6");
}

#[test]
fn a_drawn_split_keeps_copies_together_where_no_patient_is_named() {
    let project = Project::new();
    project.write("one.toml", ONE_FILE);
    let copy = |number: usize| {
        let text = long_text(number % 30) + ["", "", " Signed."][number / 30];
        json!({ "id": number, "text": text, "label": number % 2 })
    };
    write_notes(&project, "all.jsonl", (0..90).map(copy));
    for flags in ["", "--set split.type=folds --set split.fold=2"] {
        let (rows, mut splits) =
            (project.export(&format!("one.toml {flags}")), BTreeMap::<_, BTreeSet<_>>::new());
        for row in &rows {
            let original = row["id"].as_str().unwrap().parse::<usize>().unwrap() % 30;
            splits.entry(original).or_default().insert(row["split"].to_string());
        }
        assert_eq!(rows.len(), 90);
        assert!(splits.values().all(|splits| splits.len() == 1), "{splits:?}");
    }
    write_notes(
        &project,
        "all.jsonl",
        (0..90).map(|id| json!({ "id": id, "text": long_text(id % 2), "label": id % 2 })),
    );
    project.clinlab("run one.toml").says(2, &["only 2 groups", "all.jsonl, line"]);
}

#[test]
fn three_patients_are_enough_to_fill_every_split() {
    let project = Project::new();
    project.write("one.toml", ONE_FILE);
    write_notes(&project, "all.jsonl", (0..30).map(note));
    project.rewrite("all.jsonl", |row| {
        row["patient"] = (row["id"].as_str().unwrap()[1..].parse::<u8>().unwrap() / 10).into()
    });
    let splits: BTreeSet<_> = project.export("one.toml").iter().map(|row| row["split"].to_string()).collect();
    assert_eq!(splits.len(), 3);
}

#[test]
fn a_split_column_is_followed_unless_the_spec_asks_for_a_draw() {
    let project = Project::new();
    project.write("one.toml", ONE_FILE);
    let write = |split: &dyn Fn(usize) -> &'static str| {
        let with_split = |number: usize| {
            let mut row = note(number);
            row["split"] = split(number).into();
            row
        };
        write_notes(&project, "all.jsonl", (0..60).map(with_split));
    };
    let sizes = |flags: &str| {
        let sets = project.clinlab(&format!("data inspect one.toml {flags}")).json()["sets"].clone();
        ["train", "valid", "test"].map(|set| sets[set]["examples"].as_u64().unwrap())
    };
    write(&|number| ["train", "dev", "test"][number / 20]);
    assert_eq!(sizes(""), [20, 20, 20]);
    assert_eq!(sizes("--set split.type=ratio"), [48, 6, 6]);
    project.clinlab("run one.toml --set split.test_share=0.3").says(2, &["has a split column", "split.type"]);
    write(&|number| ["train", "train", "test"][number / 20]);
    assert_eq!(sizes(""), [36, 4, 20]);
}

#[test]
fn a_held_out_set_with_no_label_is_an_error() {
    let project = Project::new();
    let run = project.run("small.toml --set train.epochs=1").1;
    project.rewrite("data/test.jsonl", |note| note["labels"] = json!([]));
    project.clinlab("run small.toml").says(2, &["test.jsonl", "no label is given for any", "`test`"]);
    project.clinlab(&format!("evaluate {run} data/test.jsonl")).says(2, &["no label is given for any"]);
    project.rewrite("data/valid.jsonl", |note| note["labels"] = json!([]));
    project.clinlab("run small.toml").says(2, &["valid.jsonl", "`valid`"]);
}
