//! What the tests of sweeps share.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use walkdir::WalkDir;

use crate::project::{Done, Project};

/// A model that takes a few milliseconds an epoch.
pub const TINY: &str = r#"
extends = "models/caml"
data = { type = "files", train = "few.jsonl", valid = "data/valid.jsonl", test = "data/test.jsonl" }
embedding = { type = "random", dimensions = 8 }
encoder = { filters = 8, window = 3 }
optimizer.lr = 0.03
train.epochs = 2
"#;

/// A project with [`TINY`] as `tiny.toml`, and with `sweep.toml`, which adds `rest` to it.
pub fn sweep(rest: &str) -> Project {
    let project = Project::new();
    project.write(
        "few.jsonl",
        project.read("data/train.jsonl").split_inclusive('\n').take(100).collect::<String>(),
    );
    project.write("tiny.toml", TINY);
    project.edit(rest);
    project
}

impl Project {
    pub fn edit(&self, rest: &str) {
        self.write("sweep.toml", format!("extends = 'tiny.toml'\n{rest}"));
    }

    /// Starts a command whose output nobody reads.
    pub fn start(&self, arguments: &str) -> Child {
        self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    /// Every file and folder below `folder`.
    pub fn below(&self, folder: &str) -> Vec<PathBuf> {
        WalkDir::new(self.path(folder))
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .map(|entry| entry.into_path())
            .collect()
    }

    /// The claims' living and dead holders, other than the commands themselves.
    pub fn workers(&self) -> Vec<u32> {
        let holders =
            self.below("runs/sweep/.claims").into_iter().filter(|path| path.ends_with("holder.json"));
        let read =
            holders.filter_map(|path| serde_json::from_slice::<Value>(&std::fs::read(path).ok()?).ok());
        let of_runs = read.filter(|holder| !holder["subject"].as_str().unwrap().starts_with(".sweeps"));
        of_runs.map(|holder| holder["process"]["pid"].as_u64().unwrap() as u32).collect()
    }

    pub fn checkpoints(&self) -> Vec<PathBuf> {
        self.below("runs").into_iter().filter(|path| path.ends_with("checkpoint/state.safetensors")).collect()
    }
}

impl Done {
    /// The lines of a command that did not succeed.
    pub fn all_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub fn manifest(line: &Value) -> Value {
    serde_json::from_slice(
        &std::fs::read(format!("{}/manifest.json", line["dir"].as_str().unwrap())).unwrap(),
    )
    .unwrap()
}

/// All that no way of running may change: each run's place, verdict and scores, and the bytes of its files.
pub fn results(lines: &[Value]) -> Vec<Value> {
    let result = |line: &Value| {
        let (dir, manifest) = (PathBuf::from(line["dir"].as_str().unwrap()), manifest(line));
        let digest = |name: &String| (name.clone(), clinlab_runs::Digest::of_file(&dir.join(name)).unwrap());
        // A stage's path is written in the specs of the runs that read it.
        let names = manifest["files"].as_object().unwrap().keys().filter(|name| !name.ends_with("spec.toml"));
        let files: BTreeMap<_, _> = names.filter(|_| line["status"] == "finished").map(digest).collect();
        serde_json::json!([
            line["id"],
            line["point"],
            line["seed"],
            line["status"],
            line["role"],
            line["metrics"],
            files
        ])
    };
    lines.iter().map(result).collect()
}

pub fn signal(name: &str, processes: &[u32]) -> bool {
    let ids = processes.iter().map(u32::to_string).collect::<Vec<_>>().join(" ");
    Command::new("sh")
        .args(["-c", &format!("kill -{name} {ids}")])
        .stderr(Stdio::null())
        .status()
        .unwrap()
        .success()
}

/// Waits for something that is sure to happen. The limit only keeps a broken build from hanging.
#[track_caller]
pub fn until(mut has_happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened");
        sleep(Duration::from_millis(2));
    }
}
