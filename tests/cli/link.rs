//! Linking keywords to a knowledge graph.

use serde_json::json;

use crate::project::{Project, fields};

fn project() -> Project {
    let project = Project::new();
    let row = |id| {
        format!(
            "{id},ZYXAMOL；quux fevers；=gouty knee；weather {id},Zyxamol = quux fevers and a gouty knee in case {id}\n"
        )
    };
    project.write("abstracts.csv", "id,keywords,text\n".to_owned() + &(0..20).map(row).collect::<String>());
    project.write(
        "graph.tsv",
        "Zyxamol\ttreats\tquux fever\ngouty knee\tfollows\tZyxamol\nZyxamol\tcauses\trash\n",
    );
    project
}

#[test]
fn only_triples_between_linked_entities_are_kept() {
    let project = project();
    let report =
        project.clinlab("data link abstracts.csv --graph graph.tsv --output linked --threshold 0.7").json();
    assert_eq!(fields(&[report["links"].clone()], "graph_triples keywords exact fuzzy"), "3 80 20 40");
    let expected = json!([
        ["quux fevers", "fuzzy match", "quux fever"],
        ["=gouty knee", "fuzzy match", "gouty knee"],
        ["Zyxamol", "treats", "quux fever"],
        ["gouty knee", "follows", "Zyxamol"],
    ]);
    assert_eq!(project.export("linked/data.toml")[0]["triples"], expected);
    assert!(project.read("linked/fuzzy-links.csv").contains("\n'=gouty knee,gouty knee,0."));
}

#[test]
fn the_threshold_can_be_swept() {
    let project = project();
    project.write(
        "sweep.toml",
        r#"extends = ["models/graphseq", "protocols/small-generator"]
        data = { type = "linked", path = "abstracts.csv", graph = "graph.tsv" }
        train.epochs = 1
        decode.max_tokens = 5
        sweep.grid."data.threshold" = [0.7, 1.0]"#,
    );
    let triples = project.clinlab("run sweep.toml").lines().into_iter().map(|run| {
        let rows = project.rows(format!("{}/predictions/test.jsonl", run["dir"].as_str().unwrap()));
        rows[0]["triples"].as_array().unwrap().len()
    });
    assert_eq!(Vec::from_iter(triples), [4, 0]);
}

#[test]
fn a_broken_triple_is_named_by_its_line() {
    let project = project();
    project.write("graph.tsv", "a\tb\tc\nd\te\n");
    project
        .clinlab("data link abstracts.csv --graph graph.tsv --output linked")
        .says(2, &["graph.tsv", "2", "not 3"]);
}

#[test]
fn a_graph_reads_alike_with_quotes_a_header_or_a_column_of_sources() {
    let project = project();
    for (name, content) in [
        ("quoted.tsv", "\"Zyxamol\"\t\"treats\"\t\"quux fever\"\n"),
        ("header.txt", "head | tail | rel\nZyxamol|quux fever|treats\n"),
        ("sourced.csv", "subject,relation,object,source\nZyxamol,treats,quux fever,a book\n"),
    ] {
        project.write(name, content);
        project
            .clinlab(&format!(
                "data link abstracts.csv --graph {name} --output {name}.linked --threshold 0.7"
            ))
            .json();
        assert_eq!(
            project.export(&format!("{name}.linked/data.toml"))[0]["triples"][1],
            json!(["Zyxamol", "treats", "quux fever"])
        );
    }
}

#[test]
fn rows_without_keywords_can_be_dropped_and_linking_nothing_draws_a_warning() {
    let project = project();
    project.write("abstracts.csv", project.read("abstracts.csv") + "98,,Some text\n99,NA,More text\n");
    project.write("graph.tsv", "甲\t治疗\t乙\n");
    let link = "data link abstracts.csv --graph graph.tsv --output linked";
    project.clinlab(link).says(2, &["blank_keywords"]);
    project.clinlab(&format!("{link} --set data.blank_keywords=drop")).says(0, &["none of the 80 keywords"]);
}

#[test]
fn links_are_exact_by_default_and_prediction_links_as_training_did() {
    let project = project();
    let report = project.clinlab("data link abstracts.csv --graph graph.tsv --output exact").json();
    assert_eq!(fields(&[report["links"].clone()], "exact fuzzy"), "20 0");

    project.clinlab("data link abstracts.csv --graph graph.tsv --output fuzzy --threshold 0.7").json();
    let model =
        "train.epochs = 1\ndecode.max_tokens = 5\nextends = ['models/graphseq', 'protocols/small-generator'";
    project.write(
        "direct.toml",
        format!("{model}]\ndata = {{ type = 'linked', path = 'abstracts.csv', graph = 'graph.tsv' }}"),
    );
    project.write("exported.toml", format!("{model}, 'fuzzy/data.toml']"));
    let runs = ["direct.toml", "exported.toml"].map(|spec| project.run(spec).1);
    std::fs::remove_file(project.path("graph.tsv")).unwrap();

    project.write("new.csv", "keywords\nzyxamol；rash；quux fevers\n");
    for (run, linked) in runs.iter().zip(["linked 2 of 3", "linked 3 of 3"]) {
        project.clinlab(&format!("predict {run} new.csv")).says(0, &[linked]);

        // The test split, as it was before linking, gives the run's own loss.
        let test = project.rows(format!("{run}/predictions/test.jsonl"));
        let is_kept = |line: &&str| {
            line.starts_with("id,") || test.iter().any(|row| row["id"] == line.split(',').next().unwrap())
        };
        project.write(
            "test.csv",
            project.read("abstracts.csv").split_inclusive('\n').filter(is_kept).collect::<String>(),
        );
        let found = project.clinlab(&format!("evaluate {run} test.csv")).json();
        assert_eq!(found["loss"], project.read_json(format!("{run}/metrics.json"))["test"]["loss"]);
    }
}
