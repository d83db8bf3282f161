//! The registry's MIMIC cards, on the tables that `data synth` invents.

use serde_json::Value;

use crate::project::{Project, fields, number};

fn simulated(shape: &str) -> Project {
    let project = Project::new();
    project.clinlab(&format!("data synth {shape} --output data --stays 600")).json();
    project
}

#[test]
fn every_card_trains_on_synthetic_tables_and_says_so() {
    let project = simulated("mimic3");
    project.clinlab("data synth mimic4 --output data --stays 600").json();
    project.clinlab("data synth mimic2 --output data --stays 600 --plain").json();
    let listed = project.clinlab("list data").json();
    let cards = listed
        .as_array()
        .unwrap()
        .iter()
        .filter(|item| item["entry"] == true)
        .map(|item| item["name"].as_str().unwrap());
    let cards: Vec<_> =
        cards.filter(|name| name.starts_with("mimic") || name.starts_with("clinicalbert")).collect();
    assert_eq!(cards.len(), 24);
    for card in cards.into_iter().filter(|&card| card != "clinicalbert-files") {
        let (recipe, metric, floor) = if card.ends_with("length-of-stay") {
            ("ridge", "spearman", 0.3)
        } else {
            ("bow-lr", "auroc", 0.65)
        };
        project.write(
            "card.toml",
            format!("extends = ['models/{recipe}', 'data/{card}']\ntokenizer.max_vocabulary = 400"),
        );
        let (result, dir) = project.run("card.toml");
        let scores = &result["metrics"]["test"];
        assert!(number(scores.get(metric).unwrap_or(&scores["micro_auc"])) > floor, "{card}: {scores}");
        assert_eq!(result["synthetic"], true, "{card}");
        project.piped(&format!("predict {dir}"), "Frail.").says(0, &["synthetic"]);
    }
}

#[test]
fn a_card_warns_of_counts_that_differ_and_of_labels_fitted_on_test_data() {
    let project = simulated("mimic3");
    let full = project.clinlab("data inspect data/mimic3-full");
    full.says(0, &["published for MIMIC-III-full", ", not 47719", "fits the label set"]);
    assert_eq!(
        (&full.json()["leaks"][0]["kind"], &full.json()["hierarchy"]["untitled"]),
        (&"fitted".into(), &0.into())
    );

    let labels = |card: &str| {
        fields(
            project.clinlab(&format!("data inspect data/{card}")).json()["labels"].as_array().unwrap(),
            "label",
        )
    };
    let (laat, caml) = (labels("mimic3-50"), labels("mimic3-50-caml"));
    assert_eq!(
        [&laat, &caml].map(|set| (set.split('|').count(), set.contains("93.90"), set.contains("37.23"))),
        [(50, true, false), (50, false, true)]
    );
    assert!(labels("mimic3-full").contains(" 00.1") && !labels("mimic3-full-caml").contains(" 00.1"));
}

#[test]
fn every_window_on_a_cohort_has_the_same_split() {
    let project = simulated("mimic3");
    let [late, early] = ["discharge", "24-48h"]
        .map(|window| project.export(&format!("data/mimic3-readmission --set data.window={window}")));
    let split_of = |row: &Value| {
        late.iter().find(|other| other["patient"] == row["patient"]).map(|other| &other["split"])
    };
    assert_ne!(late.len(), early.len());
    assert!(early.iter().all(|row| split_of(row).is_none_or(|split| *split == row["split"])));
}

#[test]
fn the_shorter_test_window_reuses_the_model() {
    let project = simulated("mimic3");
    let [long, short] = ["48-72h", "24-48h"].map(|window| {
        project.write("card.toml", format!("extends = ['models/bow-lr', 'data/clinicalbert-{window}']"));
        project.run("card.toml").0
    });
    assert_eq!(
        (&long["id"], &short["reused"], &long["metrics"]["valid"]),
        (&short["id"], &true.into(), &short["metrics"]["valid"])
    );
    assert_ne!(long["metrics"]["test"], short["metrics"]["test"]);
}

#[test]
fn an_export_trains_the_same_model_and_stays_synthetic() {
    let project = simulated("mimic3");
    project.export("data/mimic3-full");
    let [direct, exported] = ["data/mimic3-full", "export/data.toml"].map(|data| {
        project.write(
            "card.toml",
            format!("extends = ['models/bow-lr', '{data}']\ntokenizer.max_vocabulary = 200"),
        );
        project.run("card.toml").0
    });
    assert_eq!((&direct["metrics"], &exported["synthetic"]), (&exported["metrics"], &true.into()));
    project.clinlab("data export data/mimic3-full --output export").says(2, &["not empty"]);
}

#[test]
fn synth_never_overwrites_and_a_missing_download_says_how_to_get_it() {
    let project = simulated("mimic3");
    project.clinlab("data synth mimic3 --output data").says(2, &["exists already"]);
    project.clinlab("data inspect data/mimic4-icd9").says(2, &["diagnoses_icd.csv.gz", "clinlab data fetch"]);
    assert!(
        project.clinlab("data fetch data/mimic4").json()["access"].as_str().unwrap().contains("credentialed")
    );
}

#[test]
fn mimic2s_file_reads_the_same_when_resaved_and_is_refused_with_a_further_column() {
    let (project, file) = (Project::new(), "data/mimic-ii/MIMIC_RAW_DSUMS");
    project.clinlab("data synth mimic2 --output data --stays 40 --plain").json();
    let (text, clean) = (project.read(file), project.export("data/mimic2-full"));
    assert!(clean[0]["text"].as_str().unwrap().starts_with("Simulated by clinlab.\n"));
    project.write(file, format!("Summaries\n{text}").replace('\n', "|\r\n"));
    assert_eq!(project.export("data/mimic2-full"), clean);
    project.write(file, text.replace('\n', "|more\n"));
    project.clinlab("data inspect data/mimic2-full").says(2, &["line 1", "8 fields"]);
}
