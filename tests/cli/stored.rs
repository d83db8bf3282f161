//! What each release stored, in `tests/stored/`, still opens, resumes and predicts.

use std::{fs, path::Path};

use serde_json::Value;
use walkdir::WalkDir;

use crate::project::Project;

fn copy_of(release: u32) -> Project {
    let (project, from) =
        (Project::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stored/{release}")));
    for file in WalkDir::new(&from).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        project.write(file.path().strip_prefix(&from).unwrap(), fs::read(file.path()).unwrap());
    }
    project
}

/// Another CPU rounds otherwise, and a later release may add fields.
#[track_caller]
fn assert_holds(found: &Value, stored: &Value) {
    match stored {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| assert_holds(&found[name], value)),
        Value::Array(items) => {
            assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "{found} was {stored}");
            items.iter().enumerate().for_each(|(at, value)| assert_holds(&found[at], value))
        }
        Value::Number(number) => {
            let (found, stored) = (found.as_f64().unwrap(), number.as_f64().unwrap());
            assert!((found - stored).abs() <= 2e-3 * (1.0 + stored.abs()), "{found} was {stored}");
        }
        _ => assert_eq!(found, stored),
    }
}

/// Opens the run, the pack and any checkpoint of each spec, and counts the specs and the checkpoints.
fn open_all(release: u32) -> (usize, usize) {
    let (project, mut specs, mut checkpoints) = (copy_of(release), 0, 0);
    let files = fs::read_dir(project.path(".")).unwrap().map(|file| file.unwrap().file_name());
    for file in files.collect::<Vec<_>>() {
        let Some(name) = file.to_str().unwrap().strip_suffix(".pack.json") else { continue };
        // A spec's own run comes after its stages.
        let last_run = |flags: &str| {
            project.clinlab(&format!("run {name}.toml --reuse-earlier {flags}")).lines().pop().unwrap()
        };
        let predicts_as_it_did = |run: &Value| {
            let found = project.clinlab(&format!("predict {} notes.jsonl", run["dir"].as_str().unwrap()));
            assert_holds(&found.lines().into(), &project.rows(format!("{name}.predictions.jsonl")).into());
        };
        let run = last_run("--runs finished");
        assert_eq!(run["reused"], true, "{name}");
        predicts_as_it_did(&run);
        let reports = [format!("{name}.toml --runs finished"), format!("{name}.pack.json")]
            .map(|source| project.clinlab(&format!("report {source}")).stdout)
            .map(|text| serde_json::from_str::<Value>(&text).unwrap()["rows"].take());
        assert_eq!(reports[0][0]["finished"], 1);
        assert_holds(&reports[0], &reports[1]);
        project.clinlab(&format!("verify {name}.pack.json --data . --tolerance 0.01")).json();
        specs += 1;

        if project.path(format!("stopped/{name}")).exists() {
            assert_eq!(last_run("--runs stopped --dry-run")["action"], "resume", "{name}");
            predicts_as_it_did(&last_run("--runs stopped"));
            checkpoints += 1;
        }
    }
    (specs, checkpoints)
}

#[test]
fn the_runs_checkpoints_and_packs_of_the_first_release_open_whole() {
    assert_eq!(open_all(1), (8, 7));
}

#[test]
fn the_runs_checkpoints_and_packs_of_the_second_release_open_whole() {
    assert_eq!(open_all(2), (18, 11));
}

#[test]
fn run_says_why_an_earlier_versions_run_trains_again_and_report_reads_it_until_then() {
    let project = copy_of(1);
    let report = |flags: &str| project.clinlab(&format!("report binary.toml --runs finished {flags}")).stdout;
    assert!(report("").contains("Made by an earlier version"));
    assert!(!report("--set optimizer.lr=0.5").contains("Made by an earlier version"));
    project.clinlab("pack binary.toml --runs finished --output again.pack.json").json();
    assert!(project.clinlab("report again.pack.json").stdout.contains("Made by an earlier version"));

    let earlier = project.run("binary.toml --runs finished --reuse-earlier").1;
    let done = project.clinlab("run binary.toml --runs finished");
    done.says(
        0,
        &["would train again", "engine/trainer is at version", "`train.tied_epochs`", "--reuse-earlier"],
    );
    assert_eq!(done.json()["reused"], false);
    assert!(project.path(earlier).join("model").exists() && !report("").contains("earlier version"));
}

#[test]
fn an_earlier_versions_run_is_not_scored_on_other_examples() {
    let project = copy_of(1);
    let run = project.run("binary.toml --runs finished --reuse-earlier").1;
    let mut manifest = project.read_json(format!("{run}/manifest.json"));
    manifest["preparation"]["split"]["digest"] = "0".repeat(64).into();
    project.write(format!("{run}/manifest.json"), manifest.to_string());
    project.write(format!("{run}/predictions/valid.jsonl"), "");
    project.clinlab("report binary.toml --runs finished").says(2, &["is damaged", "run --reuse-earlier"]);
    project
        .clinlab("run binary.toml --runs finished --reuse-earlier")
        .says(2, &["reads its data differently"]);
}

#[test]
fn a_newer_format_is_refused() {
    let project = copy_of(1);
    let [finished, stopped] = ["finished", "stopped"].map(|runs| {
        project.clinlab(&format!("run binary.toml --runs {runs} --dry-run --reuse-earlier")).json()["dir"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let current = project.run("binary.toml").1;
    for (file, command) in [
        ("binary.pack.json".into(), "report binary.pack.json".into()),
        (format!("{finished}/model/model.json"), format!("predict {finished} notes.jsonl")),
        (format!("{current}/manifest.json"), "run binary.toml".into()),
        (
            format!("{stopped}/checkpoint/state.safetensors"),
            "run binary.toml --runs stopped --reuse-earlier".into(),
        ),
    ] {
        let mut bytes = fs::read(project.path(&file)).unwrap();
        let key = bytes.windows(6).position(|word| word == b"format").unwrap();
        *bytes[key..].iter_mut().find(|byte| **byte == b'1').unwrap() = b'9';
        project.write(&file, bytes);
        project.clinlab(&command).says(2, &["has format 9", "upgrade clinlab"]);
    }
    assert!(project.clinlab("report binary.toml").stdout.contains("has format 9"));
}

#[test]
fn a_checkpoint_of_another_run_is_refused() {
    let project = copy_of(1);
    let [ours, theirs] = ["binary", "multiclass"].map(|name| {
        let planned =
            project.clinlab(&format!("run {name}.toml --runs stopped --dry-run --reuse-earlier")).json();
        Path::new(planned["dir"].as_str().unwrap()).join("checkpoint/state.safetensors")
    });
    fs::copy(theirs, ours).unwrap();
    project
        .clinlab("run binary.toml --runs stopped --reuse-earlier")
        .says(2, &["a checkpoint of another run"]);
}
