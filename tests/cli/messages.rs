//! Snapshots of what the command line says. `SNAPSHOTS=overwrite cargo test --release messages` records them again.

use snapbox::{assert_data_eq, file};

use crate::project::{Done, Project};

/// A command with its exit status and all that it prints for people.
fn transcript(project: &Project, arguments: &str) -> String {
    let Done { status, stdout, stderr } = Done::of(&mut project.plain_command(arguments), "");
    let folder = project.path("").canonicalize().unwrap();
    format!("$ clinlab {arguments}\n{stdout}{stderr}[exit {status}]\n\n")
        .replace(folder.to_str().unwrap(), ".")
}

fn transcripts(project: &Project, commands: &[&str]) -> String {
    commands.iter().map(|arguments| transcript(project, arguments)).collect()
}

#[test]
fn help() {
    let found = transcripts(&Project::new(), &["--help", "run --help", "predict --help", "report --help"]);
    assert_data_eq!(found, file!["snapshots/help.txt"].raw());
}

#[test]
fn mistakes_in_a_spec() {
    let project = Project::new();
    project.write(
        "typos.toml",
        "extends = 'small.toml'\nencoder.filtres = 8\noptimizer.lr = -1\nhead.type = 'latt'\n",
    );
    project.write("broken.toml", "[train\nepochs = 3\n");
    let found = transcripts(
        &project,
        &[
            "check typos.toml",
            "check broken.toml",
            "check absent.toml",
            "check small.toml --set train.epochs=many",
            "check small.toml --set loss.type=mse",
            "check small.toml --set head.type=pooled --set head.pooling=last",
        ],
    );
    assert_data_eq!(found, file!["snapshots/mistakes_in_a_spec.txt"].raw());
}

#[test]
fn mistakes_in_data() {
    let project = Project::new();
    project.write("headings.csv", "id,body_of_note,labels\n1,cough,A\n");
    project.write("twice.csv", "id,text,labels\n1,cough,A\n1,fever,B\n");
    project.write("cut.jsonl", "{\"text\": \"cough\", \"labels\": [\"A\"]}\n{\"text\": \"fev\n");
    project.write("days.csv", "id,text,label\n1,cough,2\n2,fever,3 days\n");
    project.write("ridge.toml", "extends = 'models/ridge'\ndata = { type = 'files', path = 'days.csv' }");
    let found = transcripts(
        &project,
        &[
            "run small.toml --set data.train=absent.jsonl",
            "data inspect small.toml --set data.train=headings.csv",
            "data inspect small.toml --set data.train=twice.csv",
            "data inspect small.toml --set data.train=cut.jsonl",
            "data inspect ridge.toml",
        ],
    );
    assert_data_eq!(found, file!["snapshots/mistakes_in_data.txt"].raw());
}

#[test]
fn commands_with_nothing_to_work_on() {
    let found = transcripts(
        &Project::new(),
        &[
            "status small.toml",
            "predict runs/absent",
            "report small.toml",
            "verify absent.pack.json",
            "describe latt",
        ],
    );
    assert_data_eq!(found, file!["snapshots/commands_with_nothing_to_work_on.txt"].raw());
}
