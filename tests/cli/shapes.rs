//! The runs that a `[sweep]` stands for.

use serde_json::{Value, json};

use crate::{
    project::{Project, fields, number},
    sweeps::{manifest, results, sweep},
};

const TABLE: &str = r#"
[sweep]
seeds = 2
exclude = [{ variant = "wide", "optimizer.lr" = 0.1 }]
grid = { "optimizer.lr" = [0.01, 0.1] }

[sweep.variants.wide]
encoder.filters = 12
paired = [{ encoder.window = [1, 2], train.batch_size = [16, 32] }]

[sweep.variants.bow]
extends = "models/bow-lr"
unset = "sweep.grid"
seeds = [7]
"#;

/// The folder of each run, without its id.
fn planned(project: &Project, flags: &str) -> String {
    let lines = project.clinlab(&format!("run sweep.toml --dry-run {flags}")).lines();
    let name = |line: &Value| {
        line["dir"]
            .as_str()
            .unwrap()
            .split("/runs/sweep/")
            .nth(1)
            .unwrap()
            .rsplit_once('-')
            .unwrap()
            .0
            .to_owned()
    };
    lines.iter().map(name).collect::<Vec<_>>().join(" ")
}

#[test]
fn variants_axes_and_exclusions_multiply_in_the_order_written() {
    let project = sweep(TABLE);
    let wide = |rest: &str| format!("wide,lr=0.01,{rest}/0 wide,lr=0.01,{rest}/1");
    let (first, second) = (wide("window=1,batch_size=16"), wide("window=2,batch_size=32"));
    assert_eq!(planned(&project, ""), format!("{first} {second} bow/7"));
    assert_eq!(fields(&[project.clinlab("check sweep.toml").json()], "points runs"), "3 5");
    assert_eq!(planned(&project, "--variant bow --seed 3 --seed 1"), "bow/1 bow/3");
    assert_eq!(planned(&project, "--set wide:encoder.window=2"), format!("{second} bow/7"));
    assert_eq!(
        planned(&project, "--set seed=5 --set optimizer.lr=0.5 --set encoder.window=1 --variant wide"),
        "wide,lr=0.5,window=1,batch_size=16/5"
    );
    assert_eq!(
        planned(&project, "--set sweep.seeds=1 --set unset=sweep.variants.wide --set unset=sweep.exclude"),
        "bow/0"
    );
    assert!(!project.path("runs").exists());
}

#[test]
fn layers_apply_in_their_order() {
    let project = sweep(
        "encoder.window = 5\n[sweep.variants.a]\nextends = ['models/cnn', 'more.toml']\ntrain.epochs = 4\ngrid.train.batch_size = [3]",
    );
    project.write("more.toml", "encoder.window = 6\ntrain = { epochs = 9, batch_size = 9, accumulate = 9 }");
    let shown = project.clinlab("check sweep.toml --show --set a:train.accumulate=2").json();
    let value = |key: &str| {
        shown["variants"]["a"].as_array().unwrap().iter().find(|it| it["key"] == key).unwrap()["value"]
            .clone()
    };
    let keys = [
        "head.type",
        "encoder.filters",
        "encoder.window",
        "train.epochs",
        "train.batch_size",
        "train.accumulate",
    ];
    assert_eq!(json!(keys.map(value)), json!(["pooled", 8, 6, 4, 3, 2]));
}

#[test]
fn a_point_is_the_run_that_its_values_give_alone() {
    let project = sweep("[sweep.grid]\nencoder.type = ['cnn', 'bigru']\noptimizer.lr = [0.01, 0.02]");
    let lines = project.clinlab("run sweep.toml --jobs 2").lines();
    let (alone, _) = project.run("tiny.toml --set encoder.type=bigru --set optimizer.lr=0.02");
    assert_eq!(lines[3]["point"], json!({ "encoder.type": "bigru", "optimizer.lr": 0.02 }));
    assert_eq!((&lines[3]["id"], &lines[3]["metrics"]), (&alone["id"], &alone["metrics"]));
    assert_eq!(manifest(&lines[3])["files"], manifest(&alone)["files"]);
}

#[test]
fn only_what_is_new_runs() {
    let project = sweep("sweep.seeds = 2");
    let first = project.clinlab("run sweep.toml").lines();
    project.edit("[sweep]\nseeds = 3\n[sweep.variants.renamed.grid]\noptimizer.lr = [0.03, 0.01]");
    assert_eq!(
        fields(&project.clinlab("run sweep.toml --dry-run").lines(), "action"),
        "reuse | reuse | train | train | train | train"
    );
    let second = project.clinlab("run sweep.toml").lines();
    assert_eq!(fields(&second, "reused"), "true | true | false | false | false | false");
    assert_eq!(fields(&first, "dir"), fields(&second[..2], "dir"));
    assert!(second.iter().all(|line| manifest(line)["attempts"].as_array().unwrap().len() == 1));

    let forced = project.clinlab("run sweep.toml --force --jobs 2").lines();
    assert!(forced.iter().all(|line| line["reused"] == false));
    assert_eq!(results(&forced), results(&second));
}

#[test]
fn points_that_differ_only_in_evaluation_train_once() {
    let project = sweep("[sweep.grid]\neval.metrics = [['map'], ['p@1']]\nlearner.type = ['gradient']");
    let lines = project.clinlab("run sweep.toml --jobs 2").lines();
    assert_eq!((&lines[0]["id"], fields(&lines, "reused")), (&lines[1]["id"], "false | true".into()));
    assert!(lines[0]["metrics"]["test"]["map"].is_f64() && lines[1]["metrics"]["test"]["p@1"].is_f64());
    assert_eq!(fields(&project.clinlab("run sweep.toml --dry-run").lines(), "action"), "reuse | reuse");
}

#[test]
fn folds_test_every_example_once() {
    let project = sweep(
        "data = { type = 'files', path = 'few.jsonl' }\nunset = 'data'\nsplit = { type = 'folds', folds = 3 }\nsweep.folds = 3",
    );
    let tested =
        |line: &Value| project.rows(format!("{}/predictions/test.jsonl", line["dir"].as_str().unwrap()));
    let mut ids: Vec<_> = project
        .clinlab("run sweep.toml")
        .lines()
        .iter()
        .flat_map(tested)
        .map(|row| row["id"].to_string())
        .collect();
    assert_eq!(ids.len(), 100);
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 100);
    project.clinlab("check sweep.toml --set split.folds=5").says(0, &["only 3 of the split's 5 folds"]);
    project.clinlab("check sweep.toml --set split.folds=2").says(2, &["there is no fold 2", "at fold=2"]);
    project.clinlab("check sweep.toml --set split.valid_share=0.7").says(2, &["nothing to train on"]);
}

#[test]
fn a_dry_run_foresees_the_disk() {
    let project = sweep(
        "embedding.dimensions = 64\n[sweep]\nseeds = 2\nvariants = { neural = {}, bow = { extends = 'models/bow-lr' } }",
    );
    let dry = project.clinlab("run sweep.toml --dry-run");
    dry.says(0, &["4 runs: 4 pending", "The runs need about"]);
    for (foreseen, line) in dry.lines().iter().zip(project.clinlab("run sweep.toml").lines()) {
        let taken = clinlab_sweep::clean::bytes_in(line["dir"].as_str().unwrap().as_ref()) as f64;
        assert!((0.6..1.5).contains(&(number(&foreseen["bytes"]) / taken)), "{foreseen} {taken}");
    }
}

#[test]
fn a_failed_run_stops_nothing_else_and_is_tried_again() {
    let project = sweep("[sweep]\nseeds = 2\ngrid.data.train = ['broken.jsonl', 'few.jsonl']");
    project.write("broken.jsonl", "{");
    for _ in 0..2 {
        let done = project.clinlab("run sweep.toml");
        done.says(1, &["failed train=broken.jsonl/0-", "2 failed: ", "2 finished, 2 failed"]);
        assert_eq!(fields(&done.all_lines(), "status"), "failed | failed | finished | finished");
    }
    let status = project.clinlab("status sweep.toml").json();
    let [cause] = &status["failures"].as_array().unwrap()[..] else { panic!("{status}") };
    assert!(project.read(cause["runs"][1]["log"].as_str().unwrap()).contains("broken.jsonl, line 1"));
}

#[test]
fn each_mistake_is_told_once_with_its_place() {
    let project = sweep("");
    let wide = (1..100).map(|value| value.to_string()).collect::<Vec<_>>().join(", ");
    let huge = ["train.epochs", "train.batch_size", "encoder.window", "encoder.filters", "train.patience"]
        .map(|key| format!("{key} = [{wide}]\n"))
        .concat();
    let cases: &[(&str, &[&str])] = &[
        (
            "[sweep.grid]\ntrain.epochs = [1, 0]\noptimizer.lr = [1, 2]",
            &["sweep.toml:3:20", "at 2 points, first lr=1,epochs=0", "has 1 mistake"],
        ),
        ("[sweep.grid]\n'encoder.filter' = [1]", &["did you mean `filters`?"]),
        (
            "[sweep.grid]\nencoder.type = ['cnn', 'bigru']\nencoder.window = [1]",
            &["unknown key `window` in encoder `bigru`"],
        ),
        ("[sweep.grid]\ntrain.epochs = 3", &["no list of values"]),
        ("[sweep.grid]\ntrain.epochs = []", &["no list of values"]),
        ("[sweep.grid]\ntrain.epochs = [1, 1]", &["listed twice"]),
        ("[sweep.grid]\ntrain.epochs = [1]\n'train.epochs' = [2]", &["set twice"]),
        ("[sweep.grid]\nseed = [1, 2]", &["use `sweep.seeds`"]),
        ("sweep.seeds = [1, 1]", &["the seed 1 is listed twice"]),
        ("sweep.seed = 3", &["`seeds`"]),
        ("sweep.paired = [{ train.epochs = [1, 2], optimizer.lr = [1] }]", &["lists of the same length"]),
        ("sweep = { grid.train.epochs = [1], paired = [{ train.epochs = [2] }] }", &["swept twice"]),
        (
            "sweep = { grid.train.epochs = [1, 2], exclude = [{ train.epoch = 2 }] }",
            &["did you mean `train.epochs`?"],
        ),
        ("sweep = { grid.train.epochs = [1, 2], exclude = [{ train.epochs = 3 }] }", &["matches no point"]),
        ("sweep = { grid.train.epochs = [1], exclude = [{ train.epochs = 1 }] }", &["excludes every point"]),
        ("sweep.folds = 3\nsplit.type = 'folds'", &["comes with its own splits"]),
        ("sweep.folds = 3", &["comes with its own splits"]),
        ("[sweep.search]\ntrials = 2\nspace.optimizer.lr = { min = 1, max = 2 }", &["`low`"]),
        ("[sweep.variants.a]\nextends = 'models/cam'", &["did you mean `models/caml`?"]),
        ("[sweep.variants.a.sweep.variants.b]", &["has variants of its own"]),
        (&format!("[sweep.grid]\n{huge}"), &["more than 100000 runs"]),
    ];
    for (rest, phrases) in cases {
        project.edit(rest);
        project.clinlab("check sweep.toml").says(2, phrases);
    }
    project.edit(TABLE);
    project.clinlab("run sweep.toml --variant wid").says(2, &["did you mean `wide`?"]);
    project.clinlab("run sweep.toml --set bo:seed=1").says(2, &["no variant `bo`"]);
}

#[test]
fn a_variant_adds_exclusions_and_hears_of_what_its_axes_overrule() {
    let project = sweep(
        r#"
        [sweep]
        grid = { encoder = [{ filters = 4 }, { filters = 6 }], optimizer.lr = [0.1, 0.2] }
        exclude = [{ encoder = { filters = 4 }, optimizer.lr = 0.1 }]
        variants.a = { optimizer.lr = 0.5, exclude = [{ encoder.filters = 6 }] }
        variants.b = { extends = "models/bow-lr", sweep.grid."optimizer.lr" = [0.2] }
        "#,
    );
    let done = project.clinlab("run sweep.toml --dry-run");
    done.says(0, &["gives it is never used", "`b` does not use `optimizer.lr`"]);
    assert_eq!(fields(&done.lines(), "variant action"), "a train | b train | b reuse");
}

#[test]
fn a_forced_sweep_with_a_failure_resumes() {
    let project = sweep("sweep.grid.data.train = ['broken.jsonl', 'few.jsonl']");
    project.write("broken.jsonl", "{");
    let reused = || project.clinlab("run sweep.toml --force").all_lines()[1]["reused"].clone();
    assert_eq!([reused(), reused()], [false, true]);
}
