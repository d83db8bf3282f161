//! `status` and `clean`, on sweeps at rest.

use std::{fs::File, time::SystemTime};

use serde_json::Value;

use crate::{
    project::{fields, number},
    search::SEARCH,
    sweeps::{results, sweep},
};

#[test]
fn status_covers_every_submission_of_one_file() {
    let project = sweep("sweep.seeds = 2");
    project.clinlab("status sweep.toml").says(2, &["has not been run"]);
    let mut lines = project.clinlab("run sweep.toml").lines();
    project.edit("optimizer.lr = 0.1\nsweep.seeds = 3");
    lines.extend(project.clinlab("run sweep.toml").lines());
    project.write("other/sweep.toml", "extends = '../tiny.toml'\nseed = 9");
    project.run("other/sweep.toml");

    let status = project.clinlab("status sweep.toml").json();
    let best = lines.iter().map(|line| number(&line["metrics"]["valid"]["micro_f1"])).fold(0.0, f64::max);
    assert_eq!((number(&status["counts"]["finished"]), number(&status["best"][0]["value"])), (5.0, best));
    assert_eq!(fields(status["submissions"].as_array().unwrap(), "state"), "done | done");
    assert_eq!(project.clinlab("clean sweep.toml --keep-models 2 --dry-run").lines().len(), 1);
    assert_eq!(project.clinlab("status other/sweep.toml").json()["counts"]["finished"], 1);
}

#[test]
fn clean_says_what_it_removes_and_changes_no_result() {
    let project = sweep(SEARCH);
    let lines = project.clinlab("run sweep.toml").lines();
    let expected = results(&lines);
    for (name, time) in [(".tmpOld", SystemTime::UNIX_EPOCH), (".tmpNew", SystemTime::now())] {
        File::create(project.path("runs/.cache/tokens").join(name)).unwrap().set_modified(time).unwrap();
    }
    let (before, pruned) = (project.below("runs"), project.checkpoints().len());
    let listed = project.clinlab("clean --dry-run").lines();
    assert_eq!(fields(&listed, "kind"), format!("temporary{}", " | checkpoint".repeat(pruned)));
    assert_eq!(project.below("runs"), before);
    assert_eq!(fields(&project.clinlab("clean").lines(), "path bytes"), fields(&listed, "path bytes"));
    assert!(project.checkpoints().is_empty() && project.path("runs/.cache/tokens/.tmpNew").exists());
    assert!(project.clinlab("clean --cache-days 0").lines().iter().any(|item| item["kind"] == "cache"));
    assert_eq!(results(&project.clinlab("run sweep.toml").lines()), expected);

    project.clinlab("clean --keep-models 1").says(2, &["SPEC"]);
    project.clinlab("clean sweep.toml --keep-models 1").lines();
    let best = project.clinlab("status sweep.toml").json()["best"][0]["dir"].clone();
    let has_model = |line: &&Value| project.path(line["dir"].as_str().unwrap()).join("model").exists();
    assert_eq!(lines.iter().filter(has_model).map(|line| &line["dir"]).collect::<Vec<_>>(), [&best]);
    let again = project.clinlab("run sweep.toml").lines();
    assert!(again.iter().all(|line| line["reused"] == true));
    assert_eq!(fields(&again, "metrics"), fields(&lines, "metrics"));
    // A new metric needs the models back.
    let scored = project.clinlab("run sweep.toml --set eval.metrics=['micro_f1','r@2']").lines();
    assert!(scored.iter().filter(|line| line["status"] == "finished").all(|line| has_model(&line)));
}
