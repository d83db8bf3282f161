//! Workers that run out of memory or hang, and long work that is asked to stop.

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::json;

use crate::{
    project::{Done, Project, fields, filler},
    sweeps::{signal, sweep, until},
};

/// Runs the program with an address space of 4 GiB.
fn with_little_memory(project: &Project, arguments: &str) -> Done {
    let script =
        format!("ulimit -v 4194304; exec '{}' {arguments} --json --threads 1", env!("CARGO_BIN_EXE_clinlab"));
    let mut command = Command::new("sh");
    command.args(["-c", &script]).current_dir(project.path(""));
    Done::of(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()), "")
}

#[test]
fn running_out_of_memory_fails_that_run_with_the_keys_to_lower() {
    let project = sweep(
        "train.epochs = 1\ntrain.batch_size = 100\ntokenizer.max_tokens = 9000\nsweep.grid.encoder.filters = [8192, 2]",
    );
    let note =
        |id: usize| format!("{}\n", json!({ "id": id, "text": filler(id, 2000), "labels": ["SYN00.0"] }));
    project.write("few.jsonl", (1000..1100).map(note).collect::<String>());
    let advice = ["ran out of memory", "`train.batch_size` (100)", "`encoder.filters` (8192)"];
    let done = with_little_memory(&project, "run sweep.toml");
    done.says(1, &advice);
    assert_eq!(fields(&done.all_lines(), "status"), "failed | finished");

    let alone =
        with_little_memory(&project, "run tiny.toml --set train.batch_size=100 --set encoder.filters=8192");
    alone.says(1, &advice);
    assert_eq!(project.clinlab("status tiny.toml").json()["counts"]["failed"], 1);
}

#[test]
fn a_worker_that_blocks_is_replaced_and_then_its_run_fails() {
    let project = sweep("train.epochs = 1000\ntrain.patience = 1000\nsweep.seeds = 1");
    let mut command = project.start("run sweep.toml");
    until(|| !project.checkpoints().is_empty());
    signal("TERM", &[command.id()]);
    command.wait().unwrap();
    // Opening a pipe that nobody writes to blocks for ever, as a dead mount does.
    let checkpoint = project.checkpoints().remove(0);
    fs::remove_file(&checkpoint).unwrap();
    assert!(Command::new("mkfifo").arg(&checkpoint).status().unwrap().success());
    project
        .clinlab("run sweep.toml --replace-after 2")
        .says(1, &["is hung", "is replaced", "--replace-after"]);
}

#[test]
fn sigterm_stops_pretraining_before_its_corpus_is_tokenized() {
    let project = Project::new();
    project.write_splits("data", [3000, 4, 4], |note| json!({ "text": filler(note, 300) }));
    let command = project.command("run pretrain.toml --threads 1").spawn().unwrap();
    until(|| project.below("runs/pretrain").iter().any(|path| path.ends_with("manifest.json")));
    signal("TERM", &[command.id()]);
    let output = command.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && stderr.contains("repeat the command"), "{stderr}");
    // Training would have announced its sequences, and saved a checkpoint.
    assert!(!stderr.contains("sequences") && project.checkpoints().is_empty(), "{stderr}");
}

#[test]
fn ranks_need_mpi_and_nothing_else_does() {
    let project = Project::new();
    let without_mpi = |arguments: &str| {
        crate::project::Done::of(
            project.plain_command(arguments).env("PATH", "").env_remove("CLINLAB_MPIEXEC"),
            "",
        )
    };
    without_mpi("run small.toml --ranks 2").says(2, &["needs MPI", "install MPICH"]);
    without_mpi("run small.toml --ranks 1 --set train.epochs=1").says(0, &[]);
    let doctor = without_mpi("doctor");
    assert!(doctor.status == 0 && doctor.stdout.contains("install MPICH"));
}
