//! What a pack holds, and what it may not do.

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::{
    project::{Project, fields},
    report::paper,
};

#[test]
fn a_pack_holds_no_word_id_or_path_even_where_warnings_and_swept_keys_do() {
    let project = paper();
    let [train, valid] = ["train", "valid"].map(|split| project.path(format!("notes/{split}.jsonl")));
    let grid = format!("sweep.grid.\"data.test\" = {}", json!([train, valid]));
    project.write(
        "leaky.toml",
        format!("extends = 'paper.toml'\nunset = 'claims'\nsweep.seeds = 1\naudit.leaks = 'allow'\n{grid}"),
    );
    project.clinlab("run leaky.toml").says(0, &["leak:"]);
    let listing = project.clinlab("pack leaky.toml").json();
    assert_eq!(listing["inputs"], json!(["notes/train.jsonl", "notes/valid.jsonl"]));
    let (pack, folder) = (project.read("leaky.pack.json").to_lowercase(), project.path(""));
    for secret in [
        "zq",
        "balitis",
        "syn00",
        &folder.file_name().unwrap().to_string_lossy().to_lowercase(),
        "\"/",
        "\"host\"",
    ] {
        assert!(!pack.contains(secret), "{secret}");
    }
    let report = project.clinlab("report leaky.pack.json").json();
    assert_eq!(report["rows"][0]["name"], "svm,test=train.jsonl");
    assert!(report["notes"].to_string().contains("300 examples of test share a patient with train"));
}

#[test]
fn extracted_specs_give_the_same_runs() {
    let project = paper();
    let ids = fields(&project.clinlab("run paper.toml").lines(), "id");
    project.clinlab("pack paper.toml --output p").json();
    project.clinlab("pack p --extract specs").json();
    project.clinlab("pack p --extract specs").says(2, &["is not empty"]);
    let mut command = project.command("run specs/sweep.toml --dry-run");
    assert_eq!(fields(&crate::project::Done::of(command.env("CLINLAB_DATA", "."), "").lines(), "id"), ids);
}

fn files_outside_runs(project: &Project) -> usize {
    WalkDir::new(project.path("")).into_iter().filter_entry(|entry| entry.file_name() != "runs").count()
}

#[test]
fn a_pack_that_reaches_outside_its_folders_or_is_damaged_is_refused() {
    let project = paper();
    project.clinlab("pack paper.toml").says(2, &["no run of paper.toml has finished"]);
    project.clinlab("run paper.toml --variant svm").lines();
    project.clinlab("pack paper.toml --variant svm --output p").json();
    let (sound, before) = (project.read("p"), files_outside_runs(&project));
    let refused = |text: String, phrase: &str| {
        project.write("p", text);
        project.clinlab("verify p --data notes").says(2, &[phrase]);
    };
    let path = r#"\"${CLINLAB_DATA}/notes/train.jsonl\""#;
    for other in [
        "'/elsewhere/train.jsonl'",
        "'${CLINLAB_DATA}/../train.jsonl'",
        "'${CLINLAB_DATA}/${HOME}'",
        "{ from = '../paper.toml' }",
    ] {
        refused(sound.replace(path, other), "reads outside the data folder, at `data.train`");
    }
    refused(sound.replace("\"[task]", "\"extends = 'paper.toml'\\n[task]"), "has `extends`");
    refused(sound.replace("svm.toml", "../../../../svm.toml"), "not a plain file name");
    refused(sound.replace("\"plugins\":[]", "\"plugins\":[\"head/own\"]"), "needs the plug-in head/own");
    refused(sound.replacen("\"format\":1", "\"format\":2", 1), "has format 2");
    refused(sound[..sound.len() / 2].into(), "is damaged");
    assert_eq!(files_outside_runs(&project), before);

    let mut renamed: Value = serde_json::from_str(&sound).unwrap();
    renamed["record"]["name"] = "../../../elsewhere".into();
    project.write("p", format!("\u{FEFF}{renamed:#}").replace('\n', "\r\n"));
    assert_eq!(project.clinlab("verify p --data notes").json()["verdict"], "identical");
    assert_eq!(files_outside_runs(&project), before);
}
