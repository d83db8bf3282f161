//! What `data inspect` measures, and the leaks that it and `run` report.

use serde_json::{Value, json};

use crate::project::{Done, Project, fields};

#[test]
fn the_figures_of_a_tiny_set_are_those_counted_on_paper() {
    let project = Project::new();
    project.write("a.csv", "text,labels,patient\na b c d,X;Y,p\na b,X,p\na,,q\n");
    project.write("b.csv", "text,labels,patient\na z z z z,X;Z,r\n");
    project.write(
        "tiny.toml",
        "data = { type = 'files', train = 'a.csv', valid = 'b.csv' }\ntokenizer.max_tokens = 3",
    );
    let report = project.clinlab("data inspect tiny.toml").json();
    let sets = [report["sets"]["train"].clone(), report["sets"]["valid"].clone()];
    let names = "examples patients truncated unknown_token_share labels unseen_labels labels_per_example";
    assert_eq!(fields(&sets, names), "3 2 1 0.0 2 0 1.0 | 1 1 1 0.8 2 1 2.0");
    assert_eq!(
        (fields(&[sets[0]["tokens"].clone()], "min median max"), &sets[1]["truncated_token_share"]),
        ("1 2 4".into(), &json!(0.4))
    );
    assert_eq!(report["labels"][0]["counts"], json!({ "train": 2, "valid": 1 }));

    let top =
        project.clinlab("data inspect tiny.toml --set labels.top=1 --set labels.drop_empty=true").json();
    assert_eq!(fields(top["labels"].as_array().unwrap(), "label"), "X");
    assert_eq!(top["flow"][3]["excluded"], json!([{ "reason": "has none of the labels", "count": 1 }]));
}

#[test]
fn counts_of_ngrams_are_not_called_tokens() {
    let project = Project::new();
    let table = |flags: &str| {
        Done::of(&mut project.plain_command(&format!("data inspect small.toml {flags}")), "").stdout
    };
    assert!(table("").contains("tokens: fewest"));
    assert!(table("--set tokenizer.type=ngrams").contains("n-grams: fewest"));
}

#[test]
fn notes_too_few_for_the_tokenizer_are_still_inspected() {
    let project = Project::new();
    let flags = "small.toml --set tokenizer.min_count=1000000";
    let inspected = project.clinlab(&format!("data inspect {flags}"));
    inspected.says(0, &["keeps no word", "count every word"]);
    assert_eq!(inspected.json()["flow"], project.clinlab("data inspect small.toml").json()["flow"]);
    project.clinlab(&format!("run {flags}")).says(2, &["keeps no word"]);
}

#[test]
fn a_run_prints_and_records_each_kind_of_leak() {
    let project = Project::new();
    assert_eq!(project.clinlab("data inspect small.toml").json()["leaks"], json!([]));

    let train = project.rows("data/train.jsonl");
    let (clean, mut row) = (project.read("data/test.jsonl"), 0);
    project.rewrite("data/train.jsonl", |note| note["patient"] = note["id"].clone());
    project.rewrite("data/test.jsonl", |note| {
        match row {
            0 | 1 => note["text"] = train[row]["text"].clone(),
            2 => note["text"] = format!("{} Signed.", train[row]["text"].as_str().unwrap()).into(),
            3 => note["patient"] = train[row]["id"].clone(),
            _ => {}
        }
        row += 1;
    });
    let flags =
        "small.toml --set data.unlabelled=data/valid.jsonl --set train.epochs=1 --set audit.leaks=allow";
    let leaks = project.clinlab(&format!("data inspect {flags}")).json()["leaks"].clone();
    let expected =
        "patient test train 1 | text test train 2 | text valid unlabelled 60 | near_duplicate test train 1";
    assert_eq!(fields(leaks.as_array().unwrap(), "kind set other count"), expected);

    let manifest =
        |dir: &str| serde_json::from_str::<Value>(&project.read(format!("{dir}/manifest.json"))).unwrap();
    let (_, dir) = project.run(flags);
    assert_eq!(manifest(&dir)["leaks"], leaks);
    project
        .clinlab(&format!("run {flags}"))
        .says(0, &[leaks[0]["message"].as_str().unwrap(), "test.jsonl, line 4 and "]);

    project.write("data/test.jsonl", clean);
    assert_eq!(project.run(flags).0["reused"], true);
    assert_eq!(fields(manifest(&dir)["leaks"].as_array().unwrap(), "set"), "valid");
}

#[test]
fn labels_counted_on_every_split_make_the_test_file_part_of_the_run() {
    let project = Project::new();
    let ids = || {
        ["train", "all"].map(|on| {
            project.clinlab(&format!("run small.toml --dry-run --set labels.count_on={on}")).json()["id"]
                .clone()
        })
    };
    let before = ids();
    project.rewrite("data/test.jsonl", |note| note["labels"] = json!(["NEW"]));
    assert!(before[0] == ids()[0] && before[1] != ids()[1]);
}

#[test]
fn a_shared_id_and_a_respelt_patient_are_leaks_too() {
    let project = Project::new();
    project.write("a.csv", "id,text,labels,patient\ns1,a,X,007\ns2,b,X,008\n");
    project.write("b.csv", "id,text,labels,patient\ns2,c,X,009\n");
    project.write("c.csv", "id,text,labels,patient\ns1,d,X,7\n");
    project.write(
        "tiny.toml",
        "data = { type = 'files', train = 'a.csv', valid = 'b.csv' }\neval.sets.other.path = 'c.csv'",
    );
    let leaks = project.clinlab("data inspect tiny.toml --set audit.leaks=allow").json()["leaks"].clone();
    assert_eq!(fields(leaks.as_array().unwrap(), "kind set other"), "patient other train | id valid train");
}
