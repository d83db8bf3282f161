//! A damaged run is noticed by every command that would use it, and `run` repairs that run alone.

use std::{fs, path::PathBuf};

use serde_json::Value;

use crate::{
    project::{fields, number},
    sweeps::{manifest, results, signal, sweep, until},
};

fn file_of(line: &Value, name: &str) -> PathBuf {
    PathBuf::from(line["dir"].as_str().unwrap()).join(name)
}

fn truncate(path: &PathBuf) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
}

fn raise_scores(path: &PathBuf) {
    let mut scores: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    for set in ["valid", "test"] {
        scores[set]["micro_f1"] = 0.999.into();
    }
    fs::write(path, scores.to_string()).unwrap();
}

#[test]
fn edited_or_truncated_files_are_refused_and_then_repaired() {
    let project = sweep("sweep.seeds = 3");
    let lines = project.clinlab("run sweep.toml").lines();
    let expected = results(&lines);
    for (name, damage, reused) in [
        ("metrics.json", raise_scores as fn(&PathBuf), "true | true | true"),
        ("predictions/test.jsonl", truncate, "true | true | true"),
        ("model/weights.safetensors", truncate, "true | false | true"),
        ("manifest.json", truncate, "true | false | true"),
    ] {
        damage(&file_of(&lines[1], name));
        for command in ["report", "pack"] {
            project.clinlab(&format!("{command} sweep.toml")).says(2, &[name, "is damaged", "clinlab run"]);
        }
        assert_eq!(project.clinlab("status sweep.toml").json()["damaged"][0]["file"], name);
        let repaired = project.clinlab("run sweep.toml");
        repaired.says(0, &[name, "is damaged"]);
        assert_eq!(fields(&repaired.lines(), "reused"), reused, "{name}");
        assert_eq!(results(&repaired.lines()), expected, "{name}");
    }
}

#[test]
fn clean_keeps_the_best_sound_model() {
    let project = sweep("sweep.seeds = 4");
    let mut lines = project.clinlab("run sweep.toml").lines();
    let score = |line: &Value| number(&line["metrics"]["valid"]["micro_f1"]);
    lines.sort_by(|a, b| score(b).total_cmp(&score(a)));
    truncate(&file_of(&lines[0], "model/weights.safetensors"));
    raise_scores(&file_of(&lines[3], "metrics.json"));
    project.clinlab("clean sweep.toml --keep-models 1").says(0, &["weights.safetensors", "metrics.json"]);
    // The last keeps its model only because its repair needs that.
    let kept: Vec<_> = lines.iter().map(|line| file_of(line, "model").exists()).collect();
    assert_eq!(kept, [false, true, false, true]);
}

#[test]
fn a_damaged_checkpoint_restarts_its_own_run_and_no_other() {
    let project = sweep("train.epochs = 60\ntrain.patience = 60\nsweep.seeds = 2");
    let first = project.clinlab("run sweep.toml --seed 0").json();
    let mut command = project.start("run sweep.toml");
    until(|| !project.checkpoints().is_empty());
    signal("TERM", &[command.id()]);
    command.wait().unwrap();
    let checkpoint = project.checkpoints().remove(0);
    let mut bytes = fs::read(&checkpoint).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&checkpoint, bytes).unwrap();

    let repeated = project.clinlab("run sweep.toml");
    repeated.says(0, &["state.safetensors is damaged", "starts again"]);
    assert_eq!(manifest(&first)["attempts"].as_array().unwrap().len(), 1);
    assert_eq!(
        results(&repeated.lines()),
        results(&project.clinlab("run sweep.toml --runs undisturbed").lines())
    );
}
