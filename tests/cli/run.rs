//! The life of a run.

use std::fs;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::project::{Project, number};

fn manifest(project: &Project, dir: &str) -> Value {
    serde_json::from_str(&project.read(format!("{dir}/manifest.json"))).unwrap()
}

#[test]
fn the_starter_specs_beat_the_baseline() {
    let project = Project::new();
    // `my-notes` counts words on the few notes that `init` writes, so it has less to learn from.
    for (name, floor) in [("quickstart", 0.85), ("my-notes", 0.75)] {
        let (result, dir) = project.run(&format!("experiments/{name}.toml"));
        assert_eq!(dir, format!("runs/{name}/default/0-{}", result["id"].as_str().unwrap()));
        let f1 = |part: &str| number(&result[part]["test"]["micro_f1"]);
        assert!(f1("metrics") > floor && f1("baseline") < 0.6, "{result}");
        for file in ["spec.toml", "metrics.json", "predictions/test.jsonl", "model/weights.safetensors"] {
            assert!(project.path(&dir).join(file).exists(), "{file}");
        }
        assert!(!project.path(&dir).join("checkpoint").exists());
    }
}

#[test]
fn only_what_training_reads_changes_the_id() {
    let project = Project::new();
    let id = |flags: &str| project.clinlab(&format!("run small.toml --dry-run {flags}")).json()["id"].clone();
    let usual = id("");
    project.write("moved.jsonl", project.read("data/train.jsonl"));
    project.write("short.jsonl", project.read("data/train.jsonl").lines().next().unwrap());
    for same in [
        "--threads 1",
        "--runs other",
        "--set data.train=moved.jsonl",
        "--set data.test=short.jsonl",
        "--set eval.metrics=['map']",
        "--set eval.threshold=0.5",
        "--set calibration.type=isotonic",
        "--set train.accumulate=1",
    ] {
        assert_eq!(id(same), usual, "{same}");
    }
    for other in [
        "--seed 1",
        "--set data.train=short.jsonl",
        "--set optimizer.lr=0.1",
        "--set train.select_threshold=0.5",
    ] {
        assert_ne!(id(other), usual, "{other}");
    }
    assert!(!project.path("runs").exists());
}

#[test]
fn a_finished_run_is_reused_and_evaluated_again_without_training() {
    let project = Project::new();
    let (first, dir) = project.run("small.toml");
    let (second, _) = project.run("small.toml");
    assert_eq!((&first["reused"], &second["reused"]), (&json!(false), &json!(true)));
    assert_eq!(first["metrics"], second["metrics"]);
    assert_eq!(project.run(&format!("{dir}/spec.toml")).1, dir);

    let done = project.clinlab(
        "run small.toml --set eval.metrics=['micro_f1','r@3'] --set eval.sets.ward.path=data/valid.jsonl",
    );
    assert!(!done.stderr.contains("epoch"));
    let metrics = &done.json()["metrics"];
    assert_eq!(metrics["ward"], metrics["valid"]);
    assert_eq!(metrics["test"]["micro_f1"], first["metrics"]["test"]["micro_f1"]);
    assert!(metrics["test"]["r@3"].is_f64());

    fs::remove_file(project.path(&dir).join("metrics.json")).unwrap();
    assert_eq!(project.run("small.toml").0["metrics"], first["metrics"]);
}

#[test]
fn damage_is_named_and_force_trains_again() {
    let project = Project::new();
    let (first, dir) = project.run("small.toml");
    let mut edited = manifest(&project, &dir);
    edited["attempts"][0]["build"]["version"] = json!("0.0.0");
    project.write(format!("{dir}/manifest.json"), edited.to_string());
    project.clinlab("run small.toml").says(0, &["another build"]);

    project.write(format!("{dir}/model/weights.safetensors"), "cut short");
    project.clinlab(&format!("predict {dir} data/test.jsonl")).says(2, &["weights.safetensors is damaged"]);
    project.clinlab("run small.toml").says(0, &["weights.safetensors is damaged", "trained again"]);
    let (forced, _) = project.run("small.toml --force");
    assert_eq!((&forced["reused"], &forced["metrics"]), (&json!(false), &first["metrics"]));
    assert_eq!(fs::read_dir(project.path("runs/small/default")).unwrap().count(), 1);
}

#[test]
fn a_runs_own_spec_refuses_changed_inputs() {
    let project = Project::new();
    let (_, dir) = project.run("small.toml");
    project.rewrite("data/train.jsonl", |row| row["text"] = json!(format!("{} more", row["text"])));
    project.clinlab(&format!("run {dir}/spec.toml")).says(2, &["train.jsonl has changed"]);
}

#[test]
fn training_stops_early_and_keeps_the_best_epoch() {
    let project = Project::new();
    let done = project.clinlab(
        "run small.toml --set train.epochs=200 --set train.patience=2 --set train.select_by=log_loss",
    );
    let result = done.json();
    let counts = &manifest(&project, result["dir"].as_str().unwrap())["counts"];
    assert_eq!(number(&counts["epochs"]), number(&counts["best_epoch"]) + 2.0);
    let (shorter, _) = project.run(&format!(
        "small.toml --set train.epochs={} --set train.select_by=log_loss",
        counts["best_epoch"]
    ));
    assert_eq!(result["metrics"], shorter["metrics"]);
}

#[test]
fn a_loss_that_is_not_finite_fails_the_run_and_keeps_the_best_model() {
    let project = Project::new();
    // Each step multiplies the weights by about -1000.
    let flags = "--set optimizer.type=sgd --set optimizer.lr=1 --set optimizer.weight_decay=1000 --set train.epochs=50";
    let done = project.clinlab(&format!("run small.toml {flags} --set train.batch_size=300"));
    done.says(1, &["is not finite", "is kept", "optimizer.lr"]);
    let result: Value = serde_json::from_str(&done.stdout).unwrap();
    assert_eq!(result["status"], "failed");
    let predicted =
        project.command("predict").args([result["dir"].as_str().unwrap(), "data/test.jsonl"]).output();
    assert!(predicted.unwrap().status.success());

    project.clinlab(&format!("run small.toml {flags}")).says(1, &["no model to keep"]);
}

#[test]
fn constant_predictions_draw_a_warning() {
    Project::new()
        .clinlab("run small.toml --set eval.threshold=1")
        .says(0, &["test: the predictions are constant"]);
}

#[test]
fn a_warm_up_that_never_ends_draws_a_warning() {
    Project::new()
        .clinlab("run small.toml --set schedule.warmup_steps=1000")
        .says(0, &["is longer than all 57 steps"]);
}

#[test]
fn binary_and_multiclass_tasks_learn() {
    let project = Project::new();
    for (recipe, flags) in
        [("cnn", "--set train.epochs=8 --set embedding.type=random --set encoder.filters=32"), ("bow-lr", "")]
    {
        project.write(
            "task.toml",
            format!(
                "extends = 'models/{recipe}'\ndata = {{ type = 'synthetic', labels = 6, filler_words = 10 }}"
            ),
        );
        for (task, metric) in [("binary", "auroc"), ("multiclass", "accuracy")] {
            let (result, _) = project.run(&format!("task.toml --set task.type={task} {flags}"));
            assert!(number(&result["metrics"]["test"][metric]) > 0.9, "{recipe} {result}");
        }
    }
}

#[test]
fn a_binary_task_takes_named_labels_and_refuses_a_third() {
    let project = Project::new();
    for split in ["train", "valid", "test"] {
        project.rewrite(&format!("data/{split}.jsonl"), |row| {
            row["labels"] =
                json!(if row["labels"].as_array().unwrap().len() > 2 { "readmitted" } else { "home" });
        });
    }
    let run = "run experiments/my-notes.toml --set task.type=binary";
    project.clinlab(run).says(2, &["train.jsonl, line 1", "task.positive"]);
    let named = format!("{run} --set task.positive=readmitted");
    assert!(number(&project.clinlab(&named).json()["metrics"]["test"]["auroc"]) > 0.7);
    project.rewrite("data/test.jsonl", |row| row["labels"] = json!("died"));
    project.clinlab(&named).says(2, &["test.jsonl, line 1", "third label"]);
}

#[test]
fn a_label_unseen_in_training_is_a_miss_unless_excluded() {
    let project = Project::new();
    let recall = |flags: &str| {
        project.run(&format!("small.toml --set eval.metrics=['recall'] {flags}")).0["metrics"]["test"].clone()
    };
    let before = recall("");
    project.rewrite("data/test.jsonl", |row| row["labels"].as_array_mut().unwrap().push(json!("NEW")));
    assert!(number(&recall("")["recall"]) < number(&before["recall"]));
    assert_eq!(recall("--set eval.unseen_labels=exclude"), before);
    let without = "run small.toml --set data.test=data/valid.jsonl";
    assert_eq!(project.clinlab(&format!("{without} --dry-run")).json()["action"], "evaluate");
    for _ in 0..2 {
        assert!(!project.clinlab(without).stderr.contains("unseen"));
    }
}

#[test]
fn note_text_stays_out_of_logs_and_records() {
    let project = Project::new();
    for split in ["train", "valid", "test"] {
        project.rewrite(&format!("data/{split}.jsonl"), |row| {
            row["text"] = json!(format!("secretword {}", row["text"]))
        });
    }
    let done = project.clinlab("run small.toml");
    assert!(done.status == 0 && !done.stderr.contains("secretword"));
    let files = WalkDir::new(project.path("runs/small"))
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_file());
    let telling =
        files.filter(|file| String::from_utf8_lossy(&fs::read(file.path()).unwrap()).contains("secretword"));
    assert_eq!(telling.map(|file| file.file_name().to_owned()).collect::<Vec<_>>(), ["tokenizer.json"]);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&project.path("runs/small").metadata().unwrap()) & 0o077,
        0
    );
}

#[test]
fn a_missing_gpu_is_a_plain_error() {
    let project = Project::new();
    project.clinlab("run small.toml --device cuda:99").says(2, &["cuda:99", "--device cpu"]);
    assert!(!project.path("runs/small/default").exists());
}

#[test]
fn bench_reports_a_step() {
    for workload in ["laat-50", "bert-small"] {
        let result =
            Project::new().clinlab(&format!("bench {workload} --tokens 20 --batch-size 2 --steps 1")).json();
        assert!(result["workload"] == workload && number(&result["step_seconds"]) > 0.0);
    }
}

#[test]
fn a_profile_needs_a_gpu() {
    Project::new().clinlab("bench laat-50 --profile").says(2, &["`--profile`", "--device cuda"]);
}

#[test]
fn doctor_says_whether_a_device_can_train() {
    let project = Project::new();
    let cpu = project.clinlab("doctor").json();
    assert!(cpu["device"] == "cpu" && cpu["can_train"] == true, "{cpu}");

    let missing = project.clinlab("doctor --device cuda:99");
    missing.says(2, &["cuda:99", "--device cpu"]);
    assert!(missing.stdout.contains(r#""can_train":false"#), "{}", missing.stdout);
}
