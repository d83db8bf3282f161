//! Layering, and the mistakes that `check` finds.

use serde_json::{Value, json};

use crate::project::Project;

/// A key's value and origin.
fn setting(shown: &Value, key: &str) -> Option<(Value, String)> {
    let found = shown["settings"].as_array().unwrap().iter().find(|setting| setting["key"] == key)?;
    Some((found["value"].clone(), found["origin"].as_str().unwrap().into()))
}

#[test]
fn every_mistake_is_reported_at_once_with_its_place() {
    let project = Project::new();
    let spec = r#"extends = "models/laat"
[data]
type = "synthetc"
[encoder]
hiden = 128
[optimizer]
lr = -1
[train]
epochs = "many"
[eval]
metrics = ["micro_f1", "auroc", "p@0", "mapp"]
"#;
    project.write("bad.toml", spec);
    let phrases =
        ["bad.toml:3", "`synthetic`", "bad.toml:5", "hiden = 128", "`hidden`", "bad.toml:7", "bad.toml:9"];
    let done = project.clinlab("check bad.toml");
    done.says(2, &phrases);
    done.says(2, &["`auroc` is not defined for a multilabel task", "`map`", "7 mistakes"]);
}

#[test]
fn parts_that_do_not_fit_are_refused() {
    let project = Project::new();
    for (flags, phrase) in [
        ("--set head.type=pooled --set head.pooling=last", "needs final hidden states"),
        ("--set loss.type=joint", "scores the labels' parents"),
        ("--set loss.type=bce --set task.type=multiclass", "exactly one class"),
        ("--set loss.type=cross-entropy", "independent labels"),
        ("--set train.select_by=auroc", "not defined for a multilabel"),
        ("--set eval.sets.test.path=a.csv", "is not a valid name for an evaluation set"),
        ("--set eval.threshold=1.5", "threshold"),
        ("--set data.type=codiesp --set data.root=. --set task.type=binary", "no targets"),
    ] {
        project.clinlab(&format!("check small.toml {flags}")).says(2, &[phrase]);
    }
    project.write(
        "writer.toml",
        "extends = 'models/graphseq'\ndata = { type = 'webnlg', train = 'a', valid = 'b' }",
    );
    for (flags, phrase) in [
        ("--set encoder.topic.type=gru --set encoder.topic.hidden=7", "must be even"),
        ("--set data.test_categories=seen", "`data.test` is not"),
    ] {
        project.clinlab(&format!("check writer.toml {flags}")).says(2, &[phrase]);
    }
}

#[test]
fn cycles_and_unknown_entries_are_named() {
    let project = Project::new();
    project.write("a.toml", "extends = 'b.toml'");
    project.write("b.toml", "extends = ['models/lat', 'a.toml']");
    project.clinlab("check a.toml").says(2, &["cycle", "b.toml:1", "models/laat"]);
    project.write("broken.toml", "[data\n");
    project.clinlab("check broken.toml missing.toml").says(2, &["broken.toml:1", "missing.toml", "2 of 2"]);
}

#[test]
fn later_layers_win_and_each_value_knows_its_origin() {
    let project = Project::new();
    project.write(
        "registry/data/ward.toml",
        "[data]\ntype = 'files'\ntrain = 't.csv'\nvalid = '${CLINLAB_DATA}/v.csv'",
    );
    project.write("base/parent.toml", "extends = 'models/laat'\n[train]\nepochs = 7\nbatch_size = 2");
    let child = "extends = ['base/parent.toml', 'data/ward']\nunset = 'train.patience'\ntrain.epochs = 9\nencoder.type = 'cnn'";
    project.write("child.toml", child);
    let done = project.clinlab("check child.toml --show --set train.batch_size=4");
    done.says(0, &["`encoder.hidden` is dropped", "overrides 50"]);
    assert_eq!(project.clinlab("check child.toml --set train.batch_size=4").stderr, "");

    let shown = done.json();
    assert_eq!(setting(&shown, "train.epochs"), Some((json!(9), "child.toml:3".into())));
    assert_eq!(setting(&shown, "train.batch_size").unwrap().0, 4);
    assert_eq!(setting(&shown, "encoder.filters"), Some((json!(50), "default".into())));
    assert!(setting(&shown, "head.attention").unwrap().1.starts_with("models/laat"));
    assert_eq!(setting(&shown, "train.patience"), None);
    let path = |key| setting(&shown, key).unwrap().0.as_str().unwrap().to_owned();
    assert!(path("data.train").ends_with("registry/data/t.csv"));
    assert_eq!(
        path("data.valid"),
        project.path("").canonicalize().unwrap().join("data/v.csv").to_str().unwrap()
    );
}

#[test]
fn a_table_that_the_model_ignores_draws_a_warning() {
    Project::new()
        .clinlab("check experiments/my-notes.toml --set train.epochs=3")
        .says(0, &["[train] is not used"]);
}

#[test]
fn list_and_describe_cover_components_and_entries() {
    let project = Project::new();
    let models = project.clinlab("list models").json();
    assert!(models.as_array().unwrap().iter().any(|item| item["name"] == "joint-laat"));
    let encoder = project.clinlab("describe encoder bilstm").json();
    assert_eq!(
        (&encoder["options"][0]["name"], &encoder["options"][0]["default"]),
        (&json!("hidden"), &json!(256))
    );
    assert!(project.clinlab("describe models laat").json()["spec"].as_str().unwrap().contains("[head]"));
    assert_eq!(project.clinlab("describe claims").json()["options"][1]["name"], "claims.variant");
    assert_eq!(project.clinlab("describe refit").json()["options"][0]["accepts"], "true or false");
    project.clinlab("describe encoder bilsmt").says(2, &["`bilstm`"]);
    project.clinlab("init .").says(2, &["exists already"]);
}
