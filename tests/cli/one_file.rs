//! A user's one file: its columns, its faults and its splits.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::project::{Project, fields};

const SPEC: &str = "task.type = 'binary'\nsplit.type = 'column'\ndata = { type = 'files', path = 'all.csv' }";

fn project(rows: &str) -> Project {
    let project = Project::new();
    project.write("one.toml", SPEC);
    project.write(
        "all.csv",
        format!("id,patient,split,label,text\n{rows}\ny,py,train,1,cough\nz,pz,Dev,0,rash\n"),
    );
    project
}

/// The rows that a test wrote.
fn exported(project: &Project, flags: &str, names: &str) -> String {
    let rows = project.export(&format!("one.toml {flags}"));
    fields(&rows[..rows.len() - 2], names)
}

#[test]
fn faults_are_refused_with_counts_and_rows_until_an_option_treats_them() {
    let cases = [
        ("a,p,test,1,secret\na,p,test,1.0,x\na,p,test,1,y", "2 rows: ", "repeated_ids=first", "a p 1 secret"),
        (
            "a,p,test,1,secret\na,p,test,1.0,more",
            "line 3 and line 2",
            "repeated_ids=join",
            "a p 1 secret\n\nmore",
        ),
        ("a,p,test,,secret\nb,q,test,NA,x\nc,r,test,1,y", "line 2; line 3", "blank_labels=drop", "c r 1 y"),
        ("a,p,test, ,secret", "blank in 1 row", "blank_labels=keep", "a p 0 secret"),
        (
            "a,007,test,1,secret\nb,7.0,test,0,x",
            "spelt two ways",
            "id_spellings=merge",
            "a 007 1 secret | b 007 0 x",
        ),
        (
            "a,Secret,test,1,x\nb,secret,test,0,y",
            "line 3 and line 2",
            "id_spellings=distinct",
            "a Secret 1 x | b secret 0 y",
        ),
    ];
    for (rows, phrase, option, expected) in cases {
        let project = project(rows);
        let refused = project.clinlab("data inspect one.toml");
        refused.says(2, &["all.csv, line", phrase, option.split('=').next().unwrap()]);
        assert!(!refused.stderr.contains("ecret"), "{}", refused.stderr);
        assert_eq!(exported(&project, &format!("--set data.{option}"), "id patient label text"), expected);
    }
}

#[test]
fn rows_that_disagree_are_never_merged() {
    project("a,p,test,1,x\na,p,test,0,x")
        .clinlab("data inspect one.toml --set data.repeated_ids=merge")
        .says(2, &["have a different outcome"]);
    project("a,p,test,1,x\na,p,test,1,y")
        .clinlab("data inspect one.toml --set data.repeated_ids=merge")
        .says(2, &["two texts"]);
    project("a,p,test,maybe,x\nb,q,test,1,y\nc,r,test,0,z")
        .clinlab("data inspect one.toml")
        .says(2, &["third label", "line 2"]);
    project("a,p,holdout,1,x")
        .clinlab("data inspect one.toml")
        .says(2, &["line 2", "not train, valid or test"]);
}

#[test]
fn labels_may_have_a_row_each_in_the_same_file_or_another() {
    let (project, expected) =
        (project("a,p,test,250.0,x\na,p,test,250,x\na,p,test,038.9,"), r#"a p ["038.9","250","250.0"] x"#);
    let flags = "--set task.type=multilabel --set data.repeated_ids=merge";
    assert_eq!(exported(&project, flags, "id patient labels text"), expected);

    for id in ["a", "y", "z"].iter() {
        project.write(format!("notes/{id}.txt"), "x");
    }
    project.write(
        "all.csv",
        project.read("all.csv").replace("id,patient", "File,MRN").replace("\na,", "\na.txt,")
            + "gone,p,test,1,x",
    );
    let columns = "--set data.columns.id=file --set data.columns.patient=mrn";
    let flags =
        format!("--set task.type=multilabel --set data.path=notes --set data.label_file=all.csv {columns}");
    assert_eq!(exported(&project, &flags, "id patient labels text"), expected);
    project
        .clinlab(&format!("data inspect one.toml {flags}"))
        .says(0, &["id matches no note in 1 row", "line 7"]);
}

#[test]
fn a_subfolder_names_its_notes_class() {
    let project = Project::new();
    for note in 0..20 {
        project.write(format!("notes/{}/{note}.txt", ["ecg", "echo"][note % 2]), format!("n{note}"))
    }
    project.write("one.toml", "task.type = 'multiclass'\ndata = { type = 'files', path = 'notes' }");
    let rows = project.export("one.toml");
    assert_eq!(fields(&rows[..1], "id label text"), "ecg/0 ecg n0");
    assert_eq!(rows.iter().filter(|row| row["split"] == "test").count(), 2);
}

#[test]
fn a_model_reads_new_notes_as_it_read_its_own() {
    let project = Project::new();
    let chunk = |index: usize| {
        format!("{index},{}.0,{},{}.0\n", index % 8, ["gave 5 mg", "doctor came"][index % 2], index % 2)
    };
    let file = String::from(",ID,TEXT,Label\n") + &(0..16).map(chunk).collect::<String>();
    for split in ["train", "val", "test"] {
        project.write(format!("data/clinicalbert/discharge/{split}.csv"), file.replace("TEXT", "Body"));
    }
    project.write(
        "one.toml",
        "extends = ['models/bow-lr', 'data/clinicalbert-files']\ndata.columns.text = 'body'",
    );
    let (result, dir) = project.run("one.toml");
    assert_eq!(
        (&result["metrics"]["test"]["auroc"], project.rows(format!("{dir}/predictions/test.jsonl")).len()),
        (&1.0.into(), 8)
    );

    let score = |notes: &str| project.piped(&format!("predict {dir}"), notes).json()["score"].clone();
    assert_eq!(score(r#"{"Body": "Dr. [**gave mg**]"}"#), score(r#"{"text": "doctor"}"#));
    assert_ne!(score(r#"{"text": "gave mg"}"#), score(r#"{"text": "doctor"}"#));
}

fn ward() -> Project {
    let project = project("");
    let row = |index: usize| {
        format!("{index},p{},{},note {index}\n", index * index % 211, u8::from(index.is_multiple_of(5)))
    };
    project
        .write("all.csv", String::from("id,patient,label,text\n") + &(0..400).map(row).collect::<String>());
    project
}

/// The negatives and positives of each split.
fn sizes(rows: &[Value]) -> [[usize; 2]; 3] {
    let count = |split: &str, label: &str| {
        rows.iter().filter(|row| row["split"] == split && row["label"] == label).count()
    };
    ["train", "valid", "test"].map(|split| [count(split, "0"), count(split, "1")])
}

#[test]
fn a_drawn_split_keeps_patients_whole_and_the_prevalence_real() {
    let project = ward();
    let rows = project.export("one.toml --set split.type=ratio");
    let mut splits = BTreeMap::new();
    assert!(
        rows.iter()
            .all(|row| *splits.entry(row["patient"].to_string()).or_insert(&row["split"]) == &row["split"])
    );
    for (found, expected) in sizes(&rows).as_flattened().iter().zip([256, 64, 32, 8, 32, 8]) {
        assert!(found.abs_diff(expected) <= 3, "{:?}", sizes(&rows));
    }
    assert_ne!(project.export("one.toml --set split.type=ratio --set split.seed=1"), rows);

    let file = project.read("all.csv");
    let lines: Vec<_> = file.lines().take(1).chain(file.lines().rev().take(400)).collect();
    project.write("all.csv", lines.join("\n").replace(",1,note", ",1.0,note"));
    assert_eq!(
        fields(&project.export("one.toml --set split.type=ratio"), "id split"),
        fields(&rows, "id split")
    );

    let balanced = sizes(&project.export("one.toml --set split.type=ratio --set split.balance=train"));
    assert!(balanced[0][0] == balanced[0][1] && balanced[2][0] > 3 * balanced[2][1], "{balanced:?}");
}

#[test]
fn each_example_is_tested_in_one_fold() {
    let (project, mut tested) = (ward(), BTreeSet::new());
    for fold in 0..5 {
        let flags = format!("one.toml --set split.type=folds --set split.fold={fold}");
        let rows = project.export(&flags);
        assert!(
            rows.iter().filter(|row| row["split"] == "test").all(|row| tested.insert(row["id"].to_string()))
        );
        assert_eq!(project.clinlab(&format!("data inspect {flags}")).json()["leaks"], Value::Array(vec![]));
    }
    assert_eq!(tested.len(), 400);
}

#[test]
fn clinicalberts_split_is_balanced_by_chunks_and_leaks_patients() {
    let project = ward();
    let long = project.read("all.csv").replace(",1,note", &format!(",1,{}", "w ".repeat(330)));
    project.write("all.csv", long.replace(",0,note", &format!(",0,{}", "v ".repeat(20))));
    let flags = "one.toml --set split.type=clinicalbert --set split.fold=3 --set audit.leaks=allow";
    assert_eq!(sizes(&project.export(flags)), [[128, 64], [8, 8], [8, 8]]);
    assert_eq!(sizes(&project.export(&format!("{flags} --set split.balance_chunks=false")))[0], [64, 64]);
    project.clinlab(&format!("data inspect {flags}")).says(0, &["are of a patient who is also in `train`"]);
}
