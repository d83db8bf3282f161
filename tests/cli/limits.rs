//! What is too large, or has been tampered with, is refused before it does harm.

use serde_json::{Value, json};

use crate::project::Project;

#[test]
fn a_model_too_large_for_memory_is_refused_with_its_keys() {
    let project = Project::new();
    let huge = "--set encoder.hidden=8192 --set encoder.layers=256 --set encoder.feed_forward=65536";
    project.clinlab(&format!("run pretrain.toml {huge}")).says(
        2,
        &["most of them in [encoder]", "GiB of memory", "`encoder.hidden` (8192)", "`encoder.layers` (256)"],
    );
}

#[test]
fn small_files_that_stand_for_huge_graphs_are_refused() {
    let project = Project::new();
    let entry = "<entry><mtriple>a|b|c</mtriple><lex>t</lex>";
    for (kind, name, text, phrase) in [
        (
            "webnlg",
            "a.xml",
            format!("<!DOCTYPE r [<!ENTITY e '<entry/>'>]><r>{entry}</entry>&e;</r>"),
            "XML entity",
        ),
        ("webnlg", "a.xml", format!("<r>{entry}{entry}</entry></entry></r>"), "nested inside another entry"),
        ("pubtator", "a.txt", format!("1|t|T\n1\t0\t1\tx\tDisease\t{}", "|".repeat(2000)), "over 1000"),
        ("agenda", "a.tsv", format!("T\t{}\t\t\t{}", "e".repeat(999), "<a_0> ".repeat(20_000)), "16 MiB"),
    ] {
        project.write(name, text);
        project.write(
            "graphs.toml",
            format!("task.type = 'generation'\ndata = {{ type = '{kind}', path = '{name}' }}"),
        );
        project.clinlab("data inspect graphs.toml").says(2, &[name, phrase]);
    }
}

#[test]
fn an_edited_model_or_result_is_refused() {
    let project = Project::new();
    let run = project.run("small.toml").1;
    let edit = |name: &str, change: &dyn Fn(&mut Value), command: &str, phrase: &str| {
        let path = format!("{run}/{name}");
        let before = project.read(&path);
        let mut value = serde_json::from_str(&before).unwrap();
        change(&mut value);
        project.write(&path, value.to_string());
        project.piped(command, "a note").says(2, &[name, phrase]);
        project.write(&path, before);
    };
    edit("model/labels.json", &|it| it["threshold"] = json!(0.9), &format!("predict {run}"), "has changed");
    edit(
        "metrics.json",
        &|it| it["test"]["map"] = json!(1),
        "report small.toml",
        "differs from the run's manifest",
    );
}
