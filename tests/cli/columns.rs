//! Patient and split columns are found by their headings, and no row is lost or misread in silence.

use serde_json::json;

use crate::project::{Project, fields, filler};

/// A project whose `one.toml` reads `file`, which has this header and these rows.
fn project_with(file: &str, header: &str, rows: impl IntoIterator<Item = String>) -> Project {
    let project = Project::new();
    project.write(file, format!("{header}\n{}\n", rows.into_iter().collect::<Vec<_>>().join("\n")));
    let spec = format!(
        "extends = 'models/bow-lr'\ntask.type = 'binary'\ndata = {{ type = 'files', path = '{file}' }}"
    );
    project.write("one.toml", spec);
    project
}

fn text_and_label(row: usize) -> String {
    format!("{},{}", filler(row, 12), row / 3 % 2)
}

#[test]
fn a_column_that_is_plainly_the_patient_keeps_each_patient_in_one_split() {
    for heading in ["SUBJECT_ID", "Patient ID", "mrn", "person_id"] {
        let rows = (0..90).map(|row| format!("p{},{}", row / 3, text_and_label(row)));
        let project = project_with("all.csv", &format!("{heading},text,label"), rows);
        let mut pairs: Vec<_> = project
            .export("one.toml")
            .iter()
            .map(|row| fields(std::slice::from_ref(row), "patient split"))
            .collect();
        pairs.sort();
        pairs.dedup();
        assert_eq!(pairs.len(), 30, "{heading}");
        assert!(project.export("one.toml --set data.columns.patient=false")[0]["patient"].is_null());
    }
}

#[test]
fn two_patient_columns_that_disagree_are_refused() {
    let rows = (0..90).map(|row| format!("p{},m{},{}", row / 3, row / 2, text_and_label(row)));
    let project = project_with("all.csv", "patient_id,MRN,text,label", rows);
    project.clinlab("run one.toml").says(2, &["all.csv, line", "`MRN`", "`patient_id`", "columns.patient"]);
    assert_eq!(project.export("one.toml --set data.columns.patient=MRN")[0]["patient"], "m0");
}

#[test]
fn a_column_of_split_names_is_followed_under_another_heading() {
    let rows =
        (0..30).map(|row| format!("{},{}", ["Training", "dev", "TEST"][row / 10], text_and_label(row)));
    let project = project_with("all.csv", "Partition,text,label", rows);
    let sets = project.clinlab("data inspect one.toml").json()["sets"].clone();
    assert_eq!(["train", "valid", "test"].map(|set| sets[set]["examples"].clone()), [10, 10, 10]);

    project.write("valid.csv", format!("text,label\n{}\n", text_and_label(99)));
    let by_file =
        "data inspect one.toml --set unset=data.path --set data.train=all.csv --set data.valid=valid.csv";
    project.clinlab(by_file).says(2, &["contradicts", "all.csv, line 12", "columns.split"]);
    project.clinlab(&format!("{by_file} --set data.columns.split=false")).json();
}

#[test]
fn a_flag_for_the_test_split_is_followed_and_numbered_folds_are_refused() {
    let rows = || (0..40).map(|row| format!("{},{}", row / 30, text_and_label(row)));
    let sets = project_with("all.csv", "is_test,text,label", rows()).clinlab("data inspect one.toml").json()
        ["sets"]
        .take();
    assert_eq!(["train", "valid", "test"].map(|set| sets[set]["examples"].clone()), [27, 3, 10]);
    project_with("all.csv", "fold,text,label", rows())
        .clinlab("run one.toml")
        .says(2, &["all.csv, line 2", "columns.split"]);
}

#[test]
fn stray_quotes_do_not_swallow_rows() {
    let row = |row: usize| {
        let (before, after) = (if row == 5 { "\"" } else { "" }, if row == 8 { "\"" } else { "" });
        format!("{}\t{before}{}{after}", row % 2, filler(row, 12))
    };
    let project = project_with("all.tsv", "label\ttext", (0..40).map(row));
    project.clinlab("data inspect one.toml").says(2, &["all.tsv, line 7", "quotes"]);
    assert_eq!(project.export("one.toml --set data.quotes=literal").len(), 40);
    assert_eq!(project.export("one.toml --set data.quotes=standard").len(), 37);
}

#[test]
fn a_blank_note_gets_a_prediction_and_shifts_no_id() {
    let project = project_with("all.csv", "text,label", (0..60).map(text_and_label));
    let run = project.run("one.toml").1;
    for table in ["text\nbadeki\n\nmosuba\n\n", "text,ward\nbadeki,3\n,\nmosuba,4\n"] {
        project.write("new.csv", table);
        assert_eq!(fields(&project.clinlab(&format!("predict {run} new.csv")).lines(), "id"), "1 | 2 | 3");
    }
}

#[test]
fn icd_codes_that_are_stored_as_numbers_are_refused() {
    let codes = [4280, 389, 41401];
    let rows = (1..40).map(|row| json!({ "text": filler(row, 12), "labels": [codes[row % 3]] }).to_string());
    let project = project_with("all.jsonl", &json!({ "text": "fever", "labels": [486] }).to_string(), rows);
    let inspect = "data inspect one.toml --set task.type=multilabel";
    project
        .clinlab(&format!("{inspect} --set labels.code_system=icd9"))
        .says(2, &["all.jsonl, line", "leading zeros"]);
    project.clinlab(inspect).says(2, &["stored as numbers"]);
    project.clinlab(&format!("{inspect} --set labels.code_system=none")).json();
}

#[test]
fn notes_that_are_named_as_a_spec_are_not_quoted() {
    let project = Project::new();
    project.write("notes.txt", "Zqname was seen today.\nBP = 120/80\nPlan: rest\n");
    project.write("notes.toml", format!("{}\n", json!({ "text": "Zqname has a fever" })));
    project.write("child.toml", "extends = 'notes.toml'");
    for command in
        ["run notes.txt", "check notes.toml", "data inspect notes.txt", "report notes.txt", "run child.toml"]
    {
        let done = project.clinlab(command);
        done.says(2, &["is not a spec"]);
        assert!(!(done.stderr + &done.stdout).contains("Zqname"), "{command}");
    }
}
