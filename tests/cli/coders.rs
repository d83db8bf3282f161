//! The ICD coders: their titles, and the papers' tables.

use crate::project::{Done, Project};

fn titles(word: &str) -> String {
    format!("code,title\nsyn00.0,{word} balitis\nSYN01.0,daric dalitis\n")
}

#[test]
fn titles_are_an_input_only_of_a_model_that_reads_them_and_are_stored_with_it() {
    let project = Project::new();
    let flags = "small.toml --set train.epochs=1 --set labels.titles=['titles.csv']";
    let with_titles = format!("{flags} --set head.type=dr-caml");
    let plain = project.run(flags).0;
    project.clinlab(&format!("run {with_titles}")).says(2, &["titles.csv", "reads the codes' titles"]);

    project.write("titles.csv", titles("baric"));
    project.clinlab(&format!("run {with_titles}")).says(0, &["labels have no title"]);
    let (first, dir) = project.run(&with_titles);
    project.write("titles.csv", titles("faric"));
    let second = project.run(&with_titles).0;
    assert!(first["id"] != second["id"] && first["metrics"] != second["metrics"]);
    assert_eq!(project.run(flags).0["id"], plain["id"]);

    std::fs::remove_file(project.path("titles.csv")).unwrap();
    assert!(project.read(format!("{dir}/model/titles.json")).contains(r#""SYN00.0": "baric balitis""#));
    assert_eq!(project.clinlab(&format!("evaluate {dir} data/test.jsonl")).json(), first["metrics"]["test"]);
}

#[test]
fn titles_in_another_language_draw_a_warning() {
    let project = Project::new();
    project.write("titles.txt", "SYN00.0\tfiebre sin foco\n");
    let run = project.clinlab(
        "run small.toml --set train.epochs=1 --set head.type=leam --set labels.titles=['titles.txt']",
    );
    run.says(0, &["the vocabulary lacks 3 of the titles' 3 tokens"]);
}

/// Trains every variant of a table for two steps on simulated files, and gives the number of runs.
fn train_table(project: &Project, table: &str, flags: &str) -> usize {
    let mut command =
        project.command(&format!("run --seed 0 --threads 1 --jobs 2 --set train.steps=2 {flags}"));
    command
        .arg(format!("{}/experiments/{table}.toml", env!("CARGO_MANIFEST_DIR")))
        .env("CLINLAB_DATA", project.path("simulated"));
    let lines = Done::of(&mut command, "").lines();
    for line in &lines {
        assert!(line["status"] == "finished" && line["metrics"]["test"]["micro_auc"].is_number(), "{line}");
        assert!(!line["warnings"].to_string().contains("no title"), "{line}");
    }
    lines.len()
}

#[test]
fn every_variant_of_the_papers_tables_trains_on_simulated_mimic() {
    let project = Project::new();
    for release in ["mimic2", "mimic3"] {
        project
            .clinlab(&format!("data synth {release} --output simulated --stays 80 --words 4 --rare-codes 10"))
            .json();
    }
    let tables = ["mimic3-full", "mimic3-50", "mimic2-full", "ablations", "corrected"];
    assert_eq!(tables.map(|table| train_table(&project, &format!("laat/{table}"), "")), [11, 12, 11, 4, 4]);
    assert_eq!(train_table(&project, "laat/lengths", "--set encoder.hidden=8"), 9);

    project.clinlab("data synth mimic4 --output simulated --stays 200 --words 4 --rare-codes 10").json();
    let tiny =
        "--set plm-icd:unset=encoder.weights --set plm-icd:encoder.hidden=16 --set plm-icd:encoder.layers=1";
    for table in ["edin-2023/mimic4-icd9", "edin-2023/mimic4-icd10"] {
        assert_eq!(train_table(&project, table, &format!("{tiny} --set laat:encoder.hidden=8")), 6);
    }
}
