//! Subgroups, calibration, thresholds, features and errors, as a user meets them.

use serde_json::{Value, json};

use crate::project::{Project, filler, number};

const SPEC: &str = "extends = 'models/bow-lr'\ntask.type = 'binary'\n\
    data = { type = 'files', train = 'data/train.jsonl', valid = 'data/valid.jsonl', test = 'data/test.jsonl' }\n\
    eval.metrics = ['auroc', 'sensitivity', 'calibration_intercept']\n";

/// The word `fever` and a high `age` each speak for the outcome. Ward `<b>=1` has only negatives, and ward `tiny` has 5 test patients.
fn study() -> Project {
    let project = Project::new();
    project.write_splits("data", [400, 300, 300], |note| {
        let (has_fever, age) = (note % 3 == 0, 20 + note * 37 % 70);
        let ward = if note % 10 == 1 { "<b>=1" } else if note % 60 == 2 { "tiny" } else { ["east", "west"][note / 10 % 2] };
        let is_positive = ward != "<b>=1" && usize::from(has_fever) * 30 + age + note * 11 % 41 > 105;
        let text = format!("{} {}", filler(note, 6), if has_fever { "fever" } else { "calm" });
        json!({ "text": text, "label": u8::from(is_positive), "age": (note % 17 > 0).then_some(age), "ward": ward })
    });
    project.write("study.toml", SPEC);
    project
}

fn test_score(result: &Value, metric: &str) -> f64 {
    number(&result["metrics"]["test"][metric])
}

#[test]
fn groups_thresholds_calibration_and_seeds_train_nothing_again() {
    let project = study();
    let (first, _) = project.run("study.toml");
    for change in [
        "--set eval.by=['ward']",
        "--set eval.threshold.sensitivity=0.99",
        "--set calibration.type=isotonic",
        "--seed 3",
    ] {
        let (result, run) = project.run(&format!("study.toml {change}"));
        assert!(result["id"] == first["id"] && result["reused"] == true, "{change}: {result}");
        let evaluated = project.clinlab(&format!("evaluate {run} data/test.jsonl")).json();
        assert_eq!(evaluated, result["metrics"]["test"], "{change}");
    }
    // A calibration that the spec no longer has is gone from the model too.
    assert_eq!(project.run("study.toml --set eval.top_scores=3").0["metrics"], first["metrics"]);
}

#[test]
fn inspecting_a_spec_of_features_alone_says_that_it_reads_no_text() {
    let flags = "--set tokenizer.type=none --set data.columns.features=['age']";
    study().clinlab(&format!("data inspect study.toml {flags}")).says(0, &["reads no text"]);
}

#[test]
fn a_stored_model_takes_another_threshold() {
    let project = study();
    let (_, run) = project.run("study.toml --set eval.threshold.specificity=0.95");
    let sensitivity = |rule: &str| {
        number(
            &project.clinlab(&format!("evaluate {run} data/valid.jsonl --threshold {rule}")).json()["sensitivity"],
        )
    };
    assert!((0.9..0.92).contains(&sensitivity("sensitivity=0.9")));
    assert_eq!([sensitivity("0"), sensitivity("1")], [1.0, 0.0]);
    let rows = project.clinlab(&format!("predict {run} data/test.jsonl --threshold 0.3")).lines();
    assert!(rows.iter().all(|row| (row["predicted"] == 1) == (number(&row["score"]) > 0.3)));
    project
        .clinlab(&format!("predict {run} data/test.jsonl --threshold ppv=1"))
        .says(0, &["no threshold gives a ppv of 1"]);
    project
        .clinlab("check study.toml --set eval.threshold={ppv=0.5,sensitivity=0.5}")
        .says(2, &["one target"]);
}

#[test]
fn small_groups_are_hidden_and_names_stay_text() {
    let project = study();
    project.write("study.toml", format!("{SPEC}eval.by = ['ward', {{ column = 'age', bands = [50] }}]"));
    let (result, run) = project.run("study.toml");
    let scores = &result["metrics"]["test"];
    assert!(
        scores["examples/ward=tiny"] == 5
            && scores["auroc/ward=<b>=1"].is_null()
            && scores["auroc/age=(missing)"].is_f64()
    );
    assert_eq!(project.rows(format!("{run}/predictions/test.jsonl"))[1]["ward"], "<b>=1");

    project.clinlab("pack study.toml").json();
    assert!(!project.read("study.pack.json").contains("ward=tiny"));
    for (format, name) in [
        ("html", "ward=&lt;b&gt;=1"),
        ("markdown", "ward=&lt;b&gt;=1"),
        ("csv", ",ward=<b>=1,"),
        ("latex --standalone", r"ward=\textless{}b"),
        ("text", "ward=<b>=1"),
    ] {
        for source in ["study.toml", "study.pack.json"] {
            let report = project.clinlab(&format!("report {source} --format {format}")).stdout;
            assert!(report.contains(name) && !report.contains("ward=tiny"), "{report}");
            assert!(
                report.contains("fewer than 11 people") && report.contains("has the same outcome"),
                "{report}"
            );
        }
    }
    assert!(project.clinlab("report study.toml --min-group-size 0").stdout.contains("ward=tiny"));
    project.clinlab("verify study.pack.json").says(0, &[]);
    project.clinlab("run study.toml --set eval.by=['bed']").says(2, &["no column `bed`"]);
    project
        .clinlab("run study.toml --set eval.by=[{column='ward',bands=[1]}]")
        .says(2, &["valid.jsonl, line 1", "not a number"]);
}

#[test]
fn features_help_linear_and_neural_learners() {
    let project = study();
    let neural = "embedding = { type = 'random', dimensions = 16 }\nencoder = { type = 'cnn', filters = 16, window = 1 }\nhead.type = 'caml'\noptimizer.lr = 0.02\ntrain.epochs = 6";
    project.write("neural.toml", SPEC.replace("extends = 'models/bow-lr'", neural));
    for spec in ["study.toml", "neural.toml", "neural.toml --set chunks.words=4"] {
        let (both, run) = project.run(&format!("{spec} --set data.columns.features=['age','ward']"));
        assert!(test_score(&both, "auroc") > test_score(&project.run(spec).0, "auroc") + 0.1, "{spec}");
        let (stored, predicted) = (
            project.rows(format!("{run}/predictions/test.jsonl")),
            project.clinlab(&format!("predict {run} data/test.jsonl")).lines(),
        );
        assert!(stored.iter().zip(&predicted).all(|(a, b)| a["score"] == b["score"]));
        let explained = project.clinlab(&format!("explain {run} data/test.jsonl --notes 1")).json();
        assert!((number(&explained["labels"][0]["score"]) - number(&stored[0]["score"])).abs() < 1e-6);

        let predict = |row: &str| project.piped(&format!("predict {run}"), row);
        predict(r#"{"text": "fever", "age": 50}"#).says(2, &["no column `ward`"]);
        predict(r#"{"text": "fever", "age": "50 y", "ward": "east"}"#).says(2, &["`age` is not a number"]);
        predict(r#"{"text": "fever", "age": null, "ward": "north"}"#).says(0, &["categor"]);
    }
    let alone = project
        .run("study.toml --set data.columns.features=['age'] --set unset=tokenizer --set tokenizer.type=none")
        .0;
    assert!(test_score(&alone, "auroc") > 0.7);
    project.write("coder.toml", SPEC.replace("bow-lr", "phrases"));
    project.clinlab("check coder.toml --set data.columns.features=['age']").says(2, &["reads only the text"]);
}

#[test]
fn a_regressor_reads_features_and_lists_its_errors() {
    let project = Project::new();
    project.write_splits(
        "data",
        [200, 50, 50],
        |note| json!({ "text": filler(note, 5), "label": note % 23 * 2 + 1, "weight": note % 23 }),
    );
    project.write("days.toml", "task.type = 'regression'\nlearner.type = 'ridge'\neval.by = [{ column = 'weight', bands = [10] }]\n\
        data = { type = 'files', train = 'data/train.jsonl', valid = 'data/valid.jsonl', test = 'data/test.jsonl', columns.features = ['weight'] }");
    let (result, run) = project.run("days.toml");
    assert!(test_score(&result, "mae") < 0.1 && test_score(&result, "mae/weight=10+") < 0.1);
    assert!(number(&project.clinlab(&format!("errors {run}")).json()["mistakes"][0]["severity"]) < 0.5);
    project
        .clinlab(&format!("calibrate {run} data/test.jsonl --output other"))
        .says(2, &["not a classifier"]);
}

#[test]
fn calibration_undoes_a_balanced_training_split() {
    let project = Project::new();
    project.write_splits("data", [6000, 0, 0], |note| {
        let is_positive = note % 10 == 0;
        json!({ "text": format!("{} {}", filler(note, 6), if is_positive == (note % 7 > 1) { "fever" } else { "calm" }), "label": u8::from(is_positive) })
    });
    project.write("balanced.toml", "extends = 'models/bow-lr'\ntask.type = 'binary'\nlearner.c = 0.05\ndata = { type = 'files', path = 'data/train.jsonl' }\nsplit.type = 'clinicalbert'");
    let mean_risk = |flags: &str| {
        let run = project.run(&format!("balanced.toml {flags}")).1;
        project
            .clinlab(&format!("predict {run} data/train.jsonl"))
            .lines()
            .iter()
            .map(|row| number(&row["score"]))
            .sum::<f64>()
            / 6000.0
    };
    assert!(mean_risk("") > 0.3);
    for method in ["logistic", "temperature", "isotonic"] {
        let risk = mean_risk(&format!("--set calibration.type={method}"));
        assert!((0.075..0.125).contains(&risk), "{method}: {risk}");
    }
}

#[test]
fn a_validation_split_that_disagrees_with_the_model_does_not_reverse_its_ranking() {
    let project = study();
    let valid = project.rows("data/valid.jsonl").into_iter().map(|mut row| {
        row["label"] = u8::from(row["label"] == 0).into();
        format!("{row}\n")
    });
    project.write("data/valid.jsonl", valid.collect::<String>());
    let auroc = test_score(&project.run("study.toml").0, "auroc");
    assert!(auroc > 0.55, "{auroc}");
    for method in ["logistic", "isotonic"] {
        let done = project.clinlab(&format!("run study.toml --set calibration.type={method}"));
        done.says(0, &["only an intercept is fitted"]);
        assert_eq!(test_score(&done.json(), "auroc"), auroc, "{method}");
        assert!(number(&done.json()["metrics"]["valid"]["calibration_intercept"]).abs() < 1e-6, "{method}");
    }
    let scaled = project.run("study.toml --set calibration.type=temperature").0;
    assert_eq!(test_score(&scaled, "auroc"), auroc);
}

#[test]
fn a_calibrated_copy_stands_alone_and_remembers_its_notes() {
    let project = study();
    let (_, run) = project.run("study.toml");
    project.clinlab(&format!("calibrate {run} data/train.jsonl --output site")).says(2, &["leak"]);
    let done = project
        .clinlab(&format!("calibrate {run} data/test.jsonl --output site --threshold sensitivity=0.9"))
        .json();
    assert!(
        number(&done["after"]["calibration_intercept"]).abs() < 1e-6
            && number(&done["after"]["sensitivity"]) >= 0.9
    );
    std::fs::remove_dir_all(project.path("runs")).unwrap();
    let again = project.clinlab("evaluate site data/test.jsonl");
    again.says(0, &["validated on"]);
    assert_eq!(again.json(), done["after"]);
    project.clinlab("evaluate site data/train.jsonl").says(2, &["trained on"]);
    project.clinlab("calibrate site data/valid.jsonl --output site").says(2, &["not an empty folder"]);
}

#[test]
fn errors_count_the_stored_predictions_and_explain_shows_the_worst() {
    let project = study();
    let (_, run) = project.run("study.toml");
    let (rows, found) = (
        project.rows(format!("{run}/predictions/test.jsonl")),
        project.clinlab(&format!("errors {run} --on test")).json(),
    );
    let missed = rows.iter().filter(|row| row["label"] == 1 && row["predicted"] == 0).count();
    assert_eq!(found["matrix"]["1"]["0"].as_u64().unwrap_or(0), missed as u64);
    assert_eq!(
        project.clinlab(&format!("errors {run} data/test.jsonl")).json()["mistakes"],
        found["mistakes"]
    );
    for source in ["--on test", "data/test.jsonl"] {
        assert_eq!(
            project.clinlab(&format!("explain {run} {source} --errors --notes 1")).json()["id"],
            found["mistakes"][0]["id"]
        );
    }
    project.clinlab(&format!("errors {run} --on tset")).says(2, &["test"]);

    let (result, run) = project.run("small.toml --set eval.metrics=['micro_f1']");
    let labels = project.clinlab(&format!("errors {run} --on test")).json()["labels"].clone();
    let sum =
        |count: &str| labels.as_object().unwrap().values().map(|label| number(&label[count])).sum::<f64>();
    let f1 = 2.0 * sum("true_positives")
        / (2.0 * sum("true_positives") + sum("false_positives") + sum("false_negatives"));
    assert!((f1 - test_score(&result, "micro_f1")).abs() < 1e-12);
}
