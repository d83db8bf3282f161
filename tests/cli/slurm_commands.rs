//! What is asked of Slurm, against scripts that stand in for its commands. `tests/oracles` has the real one.

use std::{env, fs, os::unix::fs::PermissionsExt};

use crate::{
    project::{Done, Project},
    sweeps::sweep,
};

/// Queues a job on the cluster that `--clusters` names. The file `fault` makes it fail once, before or after that.
const SBATCH: &str = r#"
cluster=home
for word; do case $word in --test-only) exit 0;; --job-name=*) name=${word#*=};; --clusters=*) cluster=${word#*=};; esac; done
echo "$* account=$SBATCH_ACCOUNT job=$SLURM_JOB_ID" >> sbatch.log
fault=$(cat fault 2>/dev/null); rm -f fault
[ "$fault" = before ] || echo "7_0|PENDING|Priority|$name" >> "queue-$cluster"
[ -z "$fault" ] || { echo "sbatch: error: Socket timed out on send/recv operation" >&2; exit 1; }
[ $cluster = home ] && echo 7 || echo "7;$cluster"
"#;
const SQUEUE: &str =
    r#"[ -e down ] && exit 1; [ "$1" = -M ] && cluster=$2; cat "queue-${cluster:-home}" 2>/dev/null; true"#;
const SCANCEL: &str = r#"[ "$1" = -M ] && cluster=$2; rm "queue-${cluster:-home}""#;

fn cluster(site: &str) -> Project {
    let project = sweep("sweep.seeds = 1");
    project.write("site.toml", site);
    for (name, script) in [
        ("sbatch", SBATCH),
        ("squeue", SQUEUE),
        ("scancel", SCANCEL),
        ("scontrol", "echo 'MaxArraySize = 9'"),
    ] {
        project.write(format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(project.path(format!("bin/{name}")), fs::Permissions::from_mode(0o755)).unwrap();
    }
    project
}

/// Runs the program as from inside an interactive job.
fn clinlab(project: &Project, arguments: &str) -> Done {
    let path = format!("{}:{}", project.path("bin").display(), env::var("PATH").unwrap());
    Done::of(
        project.command(arguments).envs([("PATH", &*path), ("SLURM_JOB_ID", "3"), ("SBATCH_ACCOUNT", "lab")]),
        "",
    )
}

const SUBMIT: &str = "run sweep.toml --launcher slurm";

#[test]
fn jobs_on_another_cluster_are_seen_and_keep_their_program() {
    let project = cluster("slurm.options = ['--clusters=west']");
    assert_eq!(clinlab(&project, SUBMIT).json()["jobs"][0], "7");
    assert_eq!(clinlab(&project, "status sweep.toml").json()["submissions"][0]["state"], "active");
    assert_eq!(clinlab(&project, SUBMIT).json()["already_queued"], 1);
    assert!(
        project.read("sbatch.log").ends_with("account=lab job=\n")
            && project.read("sbatch.log").lines().count() == 1
    );

    let frozen = || {
        clinlab(&project, "clean --dry-run").lines().iter().filter(|item| item["kind"] == "frozen").count()
    };
    assert_eq!(frozen(), 0);
    assert_eq!(clinlab(&project, "cancel sweep.toml").json()["cancelled_jobs"], 1);
    project.write("down", "");
    assert_eq!(frozen(), 0);
    fs::remove_file(project.path("down")).unwrap();
    assert_eq!(frozen(), 2);
}

#[test]
fn a_timed_out_submission_is_queued_exactly_once() {
    for (fault, phrase, calls) in [("after", "is in the queue", 1), ("before", "submitted again", 2)] {
        let project = cluster("");
        project.write("fault", fault);
        clinlab(&project, SUBMIT).says(0, &[phrase]);
        assert_eq!(
            [project.read("sbatch.log").lines().count(), project.read("queue-home").lines().count()],
            [calls, 1]
        );
    }
}

#[test]
fn the_site_files_options_are_fitted_with_its_keys() {
    let project =
        cluster("classes.big = { gpu = 'a100', options = ['--cpus-per-gpu=6', '--gres=lscratch:50'] }");
    let asked = clinlab(&project, &format!("{SUBMIT} --set sweep.resources=big --dry-run")).stderr;
    assert!(asked.contains("--cpus-per-gpu=6") && !asked.contains("--cpus-per-task"), "{asked}");
    assert!(
        asked.contains("--gres=gpu:a100:1,lscratch:50") && asked.matches("--gres").count() == 1,
        "{asked}"
    );
    project.write("site.toml", "slurm = { cpus = 2, options = ['-c', '4'] }");
    clinlab(&project, SUBMIT).says(2, &["`--cpus-per-task` contradicts `cpus`"]);
}
