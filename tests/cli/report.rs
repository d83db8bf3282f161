//! `report` and `diff`.

use serde_json::{Value, json};

use crate::project::{Project, fields, number};

pub const PAPER: &str = r#"
data = { type = "files", train = "notes/train.jsonl", valid = "notes/valid.jsonl", test = "notes/test.jsonl" }
eval.metrics = ["micro_f1", "macro_f1", "micro_auc", "log_loss"]
claims = [
  { variant = "caml", metric = "test.micro_f1", value = 0.6, tolerance = 0.4, source = "A preprint" },
  { variant = "svm", over = "caml", metric = "valid.micro_auc", at_least = -0.5 },
]

[sweep]
seeds = 2

[sweep.variants.svm]
extends = "models/svm"

[sweep.variants.caml]
extends = "models/caml"
embedding = { type = "random", dimensions = 16 }
encoder = { filters = 16, window = 3 }
optimizer.lr = 0.03
train.epochs = 2
"#;

/// [`PAPER`] as `paper.toml`, over notes that are not marked as simulated. Each has a marker word, and each patient two.
pub fn paper() -> Project {
    let project = Project::new();
    for split in ["train", "valid", "test"] {
        let notes = project.rows(format!("data/{split}.jsonl")).into_iter().enumerate().map(|(index, note)| {
            let (text, patient) = (format!("Zqmarker {}", note["text"].as_str().unwrap()), format!("zqpatient-{split}-{}", index / 2));
            format!("{}\n", json!({ "id": format!("zqstay-{split}-{index}"), "patient": patient, "text": text, "labels": note["labels"] }))
        });
        project.write(format!("notes/{split}.jsonl"), String::from_iter(notes));
    }
    project.write("paper.toml", PAPER);
    project
}

fn rows(report: &Value) -> &[Value] {
    report["rows"].as_array().unwrap()
}

#[test]
fn a_table_has_the_runs_means_with_intervals_margins_and_published_figures() {
    let project = paper();
    let runs = project.clinlab("run paper.toml").lines();
    let report = project.clinlab("report paper.toml --baseline svm").json();
    let [a, b] = [2, 3].map(|run| number(&runs[run]["metrics"]["test"]["micro_f1"]));
    let [svm, caml] = [0, 1].map(|row| &report["rows"][row]["scores"]);
    let [mean, sd] = ["mean", "sd"].map(|key| number(&caml[0][key]));
    assert!((mean - a.midpoint(b)).abs() < 1e-12 && (sd - (a - b).abs() / 2f64.sqrt()).abs() < 1e-12);
    assert!(number(&caml[0]["interval"][0]) < mean && mean < number(&caml[0]["interval"][1]));
    assert!((number(&caml[0]["margin"]["mean"]) - (mean - number(&svm[0]["mean"]))).abs() < 1e-12);
    assert_eq!(
        (&caml[0]["published"], &json!(caml[2]["interval"].is_array()), &svm[0]["margin"]),
        (&json!(0.6), &json!(true), &Value::Null)
    );
    assert_eq!(caml[3]["best"], number(&caml[3]["mean"]) < number(&svm[3]["mean"]));
    assert_eq!(fields(report["claims"].as_array().unwrap(), "verdict"), "reproduced | reproduced");
    assert!(project.clinlab("report paper.toml --format text").stdout.contains("resamples of the patients"));

    project.clinlab("pack paper.toml --baseline svm --output paper.pack").json();
    assert_eq!(project.clinlab("report paper.pack").json(), report);
    assert!(project.clinlab("report paper.pack --baseline caml --test t").json()["rows"][0]["scores"][0]["margin"]["p"].is_number());
    for (arguments, phrase) in [
        ("paper.pack --baseline caml", "cannot be resampled"),
        ("paper.toml --baseline cmal", "`caml`"),
        ("paper.toml --metrics map", "the metric `map`"),
        ("paper.toml --on train", "the set `train`"),
        ("paper.toml --output table.doc", "format cannot be inferred"),
        ("paper.toml --format csv --output paper.toml", "would replace"),
    ] {
        project.clinlab(&format!("report {arguments}")).says(2, &[phrase]);
    }
}

#[test]
fn missing_and_failed_runs_leaks_and_other_data_are_shown() {
    let project = paper();
    let more = "[sweep.variants.wild]\nextends = 'small.toml'\noptimizer = { type = 'sgd', lr = 1e38 }\n\
        [sweep.variants.few]\nextends = 'models/svm'\nlabels.top = 3\ntokenizer.fit_on = ['train', 'test']\n";
    project.write("paper.toml", PAPER.to_owned() + more);
    project.clinlab("run paper.toml --seed 0").says(1, &[]);
    project.clinlab("run paper.toml --variant svm --variant few").lines();
    let report = project.clinlab("report paper.toml --baseline svm").json();
    assert_eq!(
        fields(rows(&report), "name finished runs data"),
        "svm 2 2 A | caml 1 2 A | wild 0 2 null | few 2 2 B"
    );
    assert!(
        rows(&report).iter().all(|row| row["scores"][0]["best"] == false)
            && report["rows"][3]["scores"][0]["margin"].is_null()
    );
    let notes = report["notes"].to_string();
    for phrase in [
        "B has a different label set",
        "as pending: seed 1. Rows: caml; wild",
        "as failed: seed 0 (",
        "tokenizer is fitted on test",
        "Not tested",
    ] {
        assert!(notes.contains(phrase), "no {phrase:?} in {notes}");
    }
    assert_eq!(report["claims"][0]["reason"], "1 of the 2 runs of caml have finished");
}

#[test]
fn names_stay_text_in_every_format() {
    let project = Project::new();
    let names = ["<script>", "=1+1", "_%&", "a|b\u{1b}[0m"];
    let variants: String =
        names.map(|name| format!("[sweep.variants.{}]\n", json!(name))).into_iter().collect();
    project.write("odd.toml", format!("extends = 'models/svm'\ndata.type = 'synthetic'\n{variants}"));
    project.clinlab("run odd.toml").lines();
    for (format, expected) in [
        ("html", [">&lt;script&gt;</td>", ">=1+1</td>", ">_%&amp;</td>", "synthetic"]),
        ("markdown", ["| &lt;script&gt; |", "| =1+1 |", r"| \_%&amp; |", r"| a\|b \[0m |"]),
        ("latex", [r"\textless{}script\textgreater{} &", "=1+1 &", r"\_\%\& &", r"& a\textbar{}b {[}0m \\"]),
        ("csv", ["\n<script>,", "\n'=1+1,'=1+1,", "\n_%&,", "\na|b [0m,"]),
        ("text", ["\n<script> ", "\n=1+1 ", "\n_%& ", "\na|b [0m "]),
    ] {
        let written = project.clinlab(&format!("report odd.toml --format {format}")).stdout;
        assert!(expected.iter().all(|part| written.contains(part)), "{written}");
        assert!(format != "html" || !written.contains("<script"));
    }
    assert_eq!(fields(rows(&project.clinlab("report odd.toml").json()), "name"), names.join(" | "));
}

#[test]
fn diff_names_the_settings_fingerprints_and_metrics_that_differ() {
    let project = Project::new();
    let (first, a) = project.run("small.toml");
    let (second, b) = project.run("small.toml --set tokenizer.min_documents=40");
    let found = project.clinlab(&format!("diff {a} {b}")).json();
    assert_eq!(fields(found["differences"].as_array().unwrap(), "fingerprint"), "vocabulary | settings");
    assert_eq!(found["differences"][1]["detail"], "tokenizer.min_documents is 3, then 40");
    let scores = &found["metrics"]["test.map"];
    assert_eq!(
        (&scores["first"], &scores["second"]),
        (&first["metrics"]["test"]["map"], &second["metrics"]["test"]["map"])
    );
    let same = project.clinlab(&format!("diff {a} {a}")).json();
    assert_eq!((&same["differences"], &same["metrics"]), (&json!([]), &json!({})));
    project.clinlab(&format!("diff {a} data")).says(2, &["data is not a run's folder"]);
}
