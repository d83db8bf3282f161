//! Whatever happens to a sweep's processes, its results are those of an undisturbed one.

use std::{
    collections::BTreeSet,
    fs,
    process::{Child, Command},
    thread::sleep,
    time::Duration,
};

use clinlab_runs::random;
use rand::Rng;
use serde_json::{Value, json};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{
    project::{Project, fields},
    search::SEARCH,
    sweeps::{manifest, results, signal, sweep, until},
};

/// Long enough to be caught at work.
const SLOW: &str = "train.epochs = 40\nsweep.seeds = 2";

fn undisturbed(project: &Project) -> Vec<Value> {
    results(&project.clinlab("run sweep.toml --runs undisturbed --jobs 2").lines())
}

fn attempts(line: &Value) -> usize {
    manifest(line)["attempts"].as_array().unwrap().len()
}

/// Starts the sweep, and returns once a worker has saved a checkpoint.
fn under_way(project: &Project, flags: &str) -> Child {
    let child = project.command(&format!("run sweep.toml {flags}")).spawn().unwrap();
    until(|| !project.checkpoints().is_empty());
    child
}

fn ended(child: Child) -> (Option<i32>, String, String) {
    let output = child.wait_with_output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn a_hundred_sigkills_lose_double_and_corrupt_nothing() {
    let variants = "[sweep.variants]\nsearched = {}\n\
        plain = { unset = 'sweep.search', seeds = 8, train.epochs = 12 }\n\
        staged = { unset = 'sweep.search', embedding = { type = 'pretrained', weights.from = 'tiny.toml' } }";
    let project = sweep(&format!("{SEARCH}{variants}"));
    let (expected, mut draw) = (undisturbed(&project), random(0, "chaos", 0));
    // A checkpoint before every step puts most of the time, and so most kills, in their writing.
    let start = || project.start("run sweep.toml --jobs 2 --checkpoint-every 0");
    let children = |parent: &Child| {
        let mut system = System::new();
        system.refresh_processes_specifics(
            ProcessesToUpdate::All,
            true,
            ProcessRefreshKind::nothing().without_tasks(),
        );
        let ours = system
            .processes()
            .values()
            .filter(|process| process.parent() == Some(Pid::from_u32(parent.id())));
        Vec::from_iter(ours.map(|process| process.pid().as_u32()).collect::<BTreeSet<_>>())
    };
    let (mut parent, mut kills, mut torn, mut rounds) = (start(), 0, BTreeSet::new(), Vec::new());
    while kills < 100 {
        sleep(Duration::from_millis(draw.random_range(0..150)));
        if parent.try_wait().unwrap().is_some() {
            // A fast machine finishes early. What it made is checked, and it begins again.
            rounds.push(results(&project.clinlab("run sweep.toml").lines()));
            fs::remove_dir_all(project.path("runs")).unwrap();
            parent = start();
            continue;
        }
        let (workers, victim) = (children(&parent), draw.random_range(0..10));
        let victims = match victim {
            0 => vec![parent.id()],
            1 => [&[parent.id()], &workers[..]].concat(),
            _ => workers.get(victim % workers.len().max(1)).copied().into_iter().collect::<Vec<_>>(),
        };
        kills += usize::from(!victims.is_empty() && signal("KILL", &victims));
        let is_draft = |path: &_| {
            format!("{path:?}").contains("/work/.tmp") || format!("{path:?}").contains("/work/state")
        };
        torn.extend(project.below("runs/sweep/.claims").into_iter().filter(is_draft));
        if victim < 2 {
            parent.wait().unwrap();
            parent = start();
        }
    }
    parent.wait().unwrap();
    let lines = project.clinlab("run sweep.toml --jobs 2").lines();
    rounds.push(results(&lines));
    for round in rounds.iter() {
        assert_eq!(*round, expected);
    }
    assert!(!torn.is_empty(), "no kill came during a write");

    let runs = |folder| project.below(folder).iter().filter(|path| path.ends_with("manifest.json")).count();
    assert_eq!(runs("runs"), runs("undisturbed"));
    let pruned = lines.iter().filter(|line| line["status"] == "pruned").count();
    assert_eq!(project.checkpoints().len(), pruned);
    assert_eq!(
        project.clinlab("status sweep.toml").json()["submissions"].as_array().unwrap().last().unwrap()["state"],
        "done"
    );
}

#[test]
fn two_commands_share_the_work() {
    let project = sweep("train.epochs = 20\nsweep.seeds = 8");
    let first = under_way(&project, "");
    // The first is held until the second has begun, so that neither can do it all.
    let held = [vec![first.id()], project.workers()].concat();
    signal("STOP", &held);
    let second = project.command("run sweep.toml").spawn().unwrap();
    until(|| project.workers().iter().any(|worker| !held.contains(worker)));
    signal("CONT", &held);
    let lines = [first, second].map(|child| {
        Vec::<Value>::from_iter(ended(child).1.lines().map(|line| serde_json::from_str(line).unwrap()))
    });
    let trained = lines.each_ref().map(|lines| lines.iter().filter(|line| line["reused"] == false).count());
    assert!(trained[0] > 0 && trained[1] > 0 && trained[0] + trained[1] == 8, "{trained:?}");
    assert!(lines[0].iter().all(|line| attempts(line) == 1));
    assert_eq!(results(&lines[0]), results(&lines[1]));
}

#[test]
fn a_dead_worker_is_replaced_without_waiting_for_its_lease() {
    let project = sweep(SLOW);
    let mut first = under_way(&project, "--replace-after 1000000");
    signal("KILL", &[vec![first.id()], project.workers()].concat());
    // The command is left uncollected, as a process whose parent does not look.
    assert_eq!(results(&project.clinlab("run sweep.toml").lines()), undisturbed(&project));
    first.wait().unwrap();
}

#[test]
fn a_worker_that_was_suspended_and_replaced_publishes_nothing() {
    let project = sweep(SLOW);
    let mut first = under_way(&project, "--replace-after 2 --checkpoint-every 0");
    let mut sleeper = Vec::new();
    until(|| {
        sleeper = project.workers();
        !sleeper.is_empty()
    });
    signal("STOP", &[&[first.id()], &sleeper[..]].concat());
    let lines = project.clinlab("run sweep.toml").lines();
    assert_eq!((lines.iter().map(attempts).max(), results(&lines)), (Some(2), undisturbed(&project)));

    // Only an event that was already on its way may reach the sleeper's own log.
    let snapshot = || {
        let files = project.below("runs/sweep/default").into_iter().filter(|path| path.is_file());
        let state = |path: std::path::PathBuf| {
            let is_its_log = format!("{path:?}").contains("tfevents.000001");
            (
                (!is_its_log)
                    .then(|| (path.metadata().unwrap().modified().unwrap(), fs::read(&path).unwrap())),
                path,
            )
        };
        files.map(state).collect::<Vec<_>>()
    };
    let before = snapshot();
    signal("CONT", &[&sleeper[..], &[first.id()]].concat());
    assert!(first.wait().unwrap().success());
    assert!(snapshot() == before && project.checkpoints().is_empty());
}

#[test]
fn a_command_replaces_its_own_silent_worker() {
    let project = sweep(SLOW);
    let child = under_way(&project, "--replace-after 2");
    until(|| signal("STOP", &project.workers()));
    let (status, _, stderr) = ended(child);
    assert!(status == Some(0) && stderr.contains("has been unresponsive"), "{stderr}");
}

#[test]
fn data_edited_mid_sweep_fails_the_runs_that_would_read_it() {
    let project =
        sweep("train.epochs = 40\n[sweep]\nseeds = 2\ngrid.data.train = ['few.jsonl', 'other.jsonl']");
    let notes = project.read("few.jsonl");
    project.write("other.jsonl", notes.split_once('\n').unwrap().1);
    let child = under_way(&project, "");
    project.write("other.jsonl", &notes[..notes.trim_end().rfind('\n').unwrap()]);
    let (status, stdout, stderr) = ended(child);
    assert!(
        status == Some(1) && stderr.contains("other.jsonl has changed since this run was planned"),
        "{stderr}"
    );
    let lines: Vec<_> = stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(fields(&lines, "status"), "finished | finished | failed | failed");
}

#[test]
fn a_write_that_finds_no_room_pauses_the_sweep_and_fails_no_run() {
    let project = sweep("train.epochs = 100\nsweep.seeds = 3");
    // The events outgrow this limit after some epochs, and a checkpoint never does.
    let limited =
        format!("ulimit -f 400; exec '{}' run sweep.toml --json --jobs 2", env!("CARGO_BIN_EXE_clinlab"));
    let output = Command::new("sh").args(["-c", &limited]).current_dir(project.path("")).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1)
            && stderr.contains("the sweep is paused")
            && stderr.contains("disk is full"),
        "{stderr}"
    );
    let status = project.clinlab("status sweep.toml").json();
    assert_eq!(
        (&status["counts"]["failed"], &status["submissions"][0]["state"]),
        (&json!(0), &json!("paused"))
    );
    assert!(!project.checkpoints().is_empty());
    for path in project.checkpoints().iter() {
        _ = clinlab_runs::Tensors::load::<Value>(path).unwrap();
    }
    assert_eq!(results(&project.clinlab("run sweep.toml --jobs 2").lines()), undisturbed(&project));
}

#[test]
fn ctrl_c_and_cancel_save_the_work_and_exit() {
    let project = sweep("train.epochs = 100000\ntrain.patience = 100000\nsweep.seeds = 3");
    let child = under_way(&project, "--jobs 2");
    until(|| project.checkpoints().len() == 2);
    signal("INT", &[project.workers(), vec![child.id()]].concat());
    let (status, stdout, stderr) = ended(child);
    assert!(status == Some(1) && stderr.contains("repeat the command to resume"), "{stderr}");
    let lines = Vec::<Value>::from_iter(stdout.lines().map(|line| serde_json::from_str(line).unwrap()));
    assert_eq!(fields(&lines, "status"), "interrupted | interrupted | interrupted");
    assert_eq!(fields(&[manifest(&lines[0]), manifest(&lines[1])], "status"), "interrupted | interrupted");

    // Each of these is another spec under the same name, and the last is a single run.
    let mut commands = vec![project.start("run sweep.toml")];
    until(|| project.workers().len() == 1);
    project.edit("train.epochs = 99999\ntrain.patience = 99999");
    commands.push(project.start("run sweep.toml"));
    until(|| {
        project.clinlab("status sweep.toml").json()["seconds_left"].is_f64() && project.workers().len() == 2
    });
    project.write("sweep.toml", "no longer TOML");
    assert_eq!(project.clinlab("status sweep.toml").json()["counts"]["running"], 2);
    assert_eq!(project.clinlab("cancel sweep.toml").json()["stopped_commands"], 2);
    for child in commands.iter_mut() {
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
    let status = project.clinlab("status sweep.toml").json();
    assert_eq!(fields(status["submissions"].as_array().unwrap(), "state"), "cancelled | cancelled");
    assert_eq!(status["counts"]["interrupted"], 3);
}
