//! Inputs that other specs make.

use clinlab_runs::Tensors;
use serde_json::Value;

use crate::{
    project::{Project, fields},
    sweeps::{manifest, sweep},
};

pub const STAGED: &str = r#"
unset = "data"
data = { type = "files", path = "few.jsonl" }
split = { type = "folds", folds = 2 }
embedding = { type = "pretrained", trainable = false, normalize = false, weights = { from = "tiny.toml", inherit = ["data", "split"] } }
sweep = { seeds = 2, folds = 2 }
"#;

fn vectors(line: &Value) -> Vec<f32> {
    let path = format!("{}/model/weights.safetensors", line["dir"].as_str().unwrap());
    Tensors::load::<()>(path.as_ref()).unwrap().0.0.remove("embedding.weight").unwrap().values
}

fn ids(project: &Project, flags: &str) -> String {
    fields(&project.clinlab(&format!("run sweep.toml --dry-run {flags}")).lines(), "id")
}

#[test]
fn a_stage_runs_once_a_fold_and_its_model_is_read() {
    let project = sweep(STAGED);
    let lines = project.clinlab("run sweep.toml --jobs 3").lines();
    assert_eq!(fields(&lines, "role seed"), "stage 0 | stage 0 | result 0 | result 1 | result 0 | result 1");
    assert!(lines.iter().all(|line| manifest(line)["attempts"].as_array().unwrap().len() == 1));
    assert_ne!(vectors(&lines[0]), vectors(&lines[1]));
    for run in 2..6 {
        assert_eq!(vectors(&lines[run])[8..], vectors(&lines[run / 2 - 1])[8..]);
    }

    let own = project
        .command("run")
        .arg(format!("{}/spec.toml", lines[5]["dir"].as_str().unwrap()))
        .output()
        .unwrap();
    let own: Value =
        serde_json::from_str(str::from_utf8(&own.stdout).unwrap().lines().last().unwrap()).unwrap();
    assert_eq!((&own["dir"], &own["reused"]), (&lines[5]["dir"], &true.into()));
    let predicted =
        project.command("predict").args([lines[5]["dir"].as_str().unwrap(), "few.jsonl"]).output();
    assert!(predicted.unwrap().status.success());

    project.clinlab("clean tiny.toml --keep-models 0").lines();
    assert!(project.clinlab("run sweep.toml").lines().iter().all(|line| line["reused"] == true));
    let again = project.clinlab("run sweep.toml --seed 2 --set split.fold=1").lines();
    assert_eq!(
        (fields(&again, "reused"), vectors(&again[0])[8..].to_vec()),
        ("false | false".into(), vectors(&lines[5])[8..].to_vec())
    );
}

#[test]
fn a_runs_id_follows_its_stage_and_not_the_stages_place() {
    let project = sweep(STAGED);
    let before = ids(&project, "");
    assert_eq!(ids(&project, "--runs elsewhere"), before);
    project.write("other.toml", "extends = 'tiny.toml'");
    assert_eq!(ids(&project, "--set embedding.weights.from=other.toml"), before);
    project.write("other.toml", "extends = 'tiny.toml'\ntrain.epochs = 3");
    let after = ids(&project, "--set embedding.weights.from=other.toml");
    assert!(after.split(" | ").all(|id| !before.contains(id)));
}

#[test]
fn a_failed_stage_fails_only_what_needs_it() {
    let project = sweep(
        "[sweep.variants]\nplain = {}\nstaged.embedding = { type = 'pretrained', weights.from = 'wild.toml' }",
    );
    project.write("wild.toml", "extends = 'tiny.toml'\noptimizer = { type = 'sgd', weight_decay = 1e30 }");
    let done = project.clinlab("run sweep.toml");
    done.says(1, &["a stage failed: "]);
    assert_eq!(fields(&done.all_lines(), "role status"), "stage failed | result finished | result failed");
}

#[test]
fn mistakes_in_stages_are_found_by_check() {
    let project = sweep(STAGED);
    project.write("several.toml", "extends = 'tiny.toml'\nsweep.seeds = 2");
    project.write("wrong.toml", "extends = 'tiny.toml'\nencoder.filter = 2");
    let cases: &[(&str, &[&str])] = &[
        ("from=sweep.toml", &["needs its own output"]),
        ("from=missing.toml", &["cannot read", "missing.toml"]),
        ("from=several.toml", &["a stage must be a single run"]),
        ("from=wrong.toml", &["wrong.toml:2", "did you mean `filters`?"]),
        ("inherit=['split.fol']", &["inherits `split.fol`"]),
        ("file=../x", &["points outside"]),
        ("form=x", &["did you mean `from`?"]),
    ];
    for (flag, phrases) in cases.iter() {
        project.clinlab(&format!("check sweep.toml --set embedding.weights.{flag}")).says(2, phrases)
    }
    project
        .clinlab("check sweep.toml --set embedding.weights.inherit=[]")
        .says(0, &["does not inherit `split.fold`"]);
}
