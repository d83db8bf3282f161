//! What a shell expects of any program.

use crate::project::{Done, Project};

#[test]
fn the_version_names_the_commit_and_the_features() {
    let version = Project::new().clinlab("--version").stdout;
    let commit = option_env!("CLINLAB_COMMIT").unwrap_or("unknown");
    assert!(
        version.starts_with(&format!("clinlab {} (commit {commit}, features: ", env!("CARGO_PKG_VERSION")))
    );
}

#[test]
fn each_shell_completes_commands_and_flags() {
    let project = Project::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = project.clinlab(&format!("completions {shell}")).stdout;
        assert!(["verify", "checkpoint-every"].iter().all(|word| script.contains(word)), "{shell}");
    }
}

#[test]
fn a_log_has_no_control_codes_and_no_color_beats_a_forced_one() {
    let project = Project::new();
    project.write("odd.toml", "extends = \"models/\\u001b[31m\"");
    for arguments in ["run experiments/sweep.toml --variant bow-lr", "run small.toml", "run odd.toml", "rnu"]
    {
        let done = project.clinlab(arguments);
        assert!(done.stderr.contains('\n') && !done.stderr.contains(['\x1b', '\r']), "{}", done.stderr);
    }
    for (no_color, is_coloured) in [("", true), ("1", false)] {
        let mut command = project.command("rnu");
        let done = Done::of(command.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color), "");
        assert_eq!(done.stderr.contains('\x1b'), is_coloured);
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let project = Project::new();
    let predict = format!("predict {} data/train.jsonl", project.run("small.toml").1);
    for arguments in ["list", "schema", "completions bash", "--help", &predict] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let done = Done::of(project.command(arguments).stdout(writer), "");
        assert!(done.status == 0 && !done.stderr.contains("error"), "{arguments}: {}", done.stderr);
    }
}

#[cfg(unix)]
#[test]
fn an_output_may_be_a_device() {
    let project = Project::new();
    project.run("experiments/my-notes.toml");
    // Through a link, so that a build which renames over it harms nothing.
    std::os::unix::fs::symlink("/dev/stdout", project.path("out.csv")).unwrap();
    assert!(
        project.clinlab("report experiments/my-notes.toml --output out.csv").stdout.contains(",micro_f1,")
    );
}
