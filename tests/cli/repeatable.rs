//! Neither threads nor interruptions change a bit of the result.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command},
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};

use crate::project::Project;

const SPEC: &str = r#"
extends = "models/joint-laat"
data = { type = "files", train = "wide.jsonl", valid = "data/valid.jsonl" }
tokenizer.max_vocabulary = 49_998
embedding = { type = "random", dimensions = 100, trainable = true }
encoder.hidden = 24
head.attention = 24
train = { epochs = 2, batch_size = 6, accumulate = 2, clip_norm = 0.05, order = "bucketed" }
"#;

/// A project whose training notes hold over 50,000 different words.
fn wide_project() -> Project {
    let (project, mut word) = (Project::new(), 0..);
    project.write("wide.toml", SPEC);
    project.write("wide.jsonl", project.read("data/train.jsonl"));
    project.rewrite("wide.jsonl", |row| {
        let rare: String = word.by_ref().take(170).map(|word| format!(" w{word}")).collect();
        row["text"] = json!(row["text"].as_str().unwrap().to_owned() + &rare);
    });
    project
}

/// The digest of each result file, and the counts.
fn results(project: &Project, flags: &str) -> (Value, Value) {
    let (_, dir) = project.run(flags);
    let manifest: Value = serde_json::from_str(&project.read(format!("{dir}/manifest.json"))).unwrap();
    (manifest["files"].clone(), manifest["counts"].clone())
}

/// Starts a run, and returns when it has logged a step of the second epoch.
fn into_second_epoch(project: &Project, flags: &str) -> Child {
    let dir = project.clinlab(&format!("run {flags} --dry-run")).json()["dir"].as_str().unwrap().to_owned();
    let mut child = project.command(&format!("run {flags}")).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("epoch 1")));
    let logged = || -> u64 {
        let files = fs::read_dir(&dir).into_iter().flatten().flatten();
        files
            .filter(|file| file.file_name().to_string_lossy().starts_with("events"))
            .map(|file| file.metadata().unwrap().len())
            .sum()
    };
    let before = logged();
    while logged() < before + 500 && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(1));
    }
    child
}

#[test]
fn threads_and_sigkill_change_nothing() {
    let project = wide_project();
    let expected = results(&project, "wide.toml --threads 1 --runs one");
    assert_eq!(expected.1["vocabulary"], 50_000);
    assert_eq!(results(&project, "wide.toml --threads 2 --runs two"), expected);

    for (runs, every) in [("killed", 300), ("killed-with-timer", 0)] {
        let mut child =
            into_second_epoch(&project, &format!("wide.toml --runs {runs} --checkpoint-every {every}"));
        child.kill().unwrap();
        assert!(!child.wait().unwrap().success());
        project
            .clinlab(&format!("run wide.toml --runs {runs} --threads 1"))
            .says(0, &["resuming after step"]);
        assert_eq!(results(&project, &format!("wide.toml --runs {runs}")), expected);
    }
}

#[cfg(unix)]
#[test]
fn sigterm_saves_a_checkpoint_that_only_the_same_inputs_resume() {
    let project = wide_project();
    let child = into_second_epoch(&project, "wide.toml");
    assert!(Command::new("sh").args(["-c", &format!("kill {}", child.id())]).status().unwrap().success());
    let stopped = child.wait_with_output().unwrap();
    assert_eq!(stopped.status.code(), Some(1));
    assert_eq!(serde_json::from_slice::<Value>(&stopped.stdout).unwrap()["status"], "interrupted");

    let notes = project.read("wide.jsonl");
    project.write("wide.jsonl", project.read("data/test.jsonl"));
    project.clinlab("run wide.toml").says(0, &["wide.jsonl has changed", "this is a new run"]);
    project.write("wide.jsonl", notes);
    assert_eq!(results(&project, "wide.toml"), results(&project, "wide.toml --runs whole"));
}

#[test]
fn a_forced_run_keeps_the_old_result_and_resumes() {
    let project = wide_project();
    let expected = results(&project, "wide.toml");
    let mut child = project.command("run wide.toml --force").spawn().unwrap();
    assert!(
        BufReader::new(child.stderr.as_mut().unwrap())
            .lines()
            .any(|line| line.unwrap().starts_with("epoch 1"))
    );
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(project.run("wide.toml").0["reused"], true);
    project.clinlab("run wide.toml --force").says(0, &["resuming after step"]);
    assert_eq!(results(&project, "wide.toml"), expected);
}

#[test]
fn other_models_do_not_depend_on_threads_either() {
    let project = Project::new();
    let variants = [
        "small.toml",
        "small.toml --set encoder.type=bigru --set head.type=pooled",
        "experiments/my-notes.toml",
    ];
    for spec in variants {
        assert_eq!(
            results(&project, &format!("{spec} --threads 1 --runs one")),
            results(&project, &format!("{spec} --threads 3 --runs three"))
        );
    }
}
