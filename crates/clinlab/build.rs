//! Tells the program its commit, and cargo that the registry is compiled in.

use std::{path::Path, process::Command};

fn git(arguments: &[&str]) -> Option<String> {
    let answer = Command::new("git").args(arguments).output().ok().filter(|it| it.status.success())?;
    Some(String::from_utf8(answer.stdout).ok()?.trim().into())
}

fn main() {
    println!("cargo::rerun-if-changed=registry");
    // A copy of the sources may lie inside another project's repository.
    let Some(commit) = git(&["rev-parse", "HEAD"]).filter(|_| Path::new(".git").exists()) else { return };
    println!("cargo::rustc-env=CLINLAB_COMMIT={commit}");
    if let Some(log) = git(&["rev-parse", "--git-path", "logs/HEAD"]).filter(|log| Path::new(log).exists()) {
        println!("cargo::rerun-if-changed={log}");
    }
}
