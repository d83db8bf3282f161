//! `loss.positive_weight` and `loss.class_weights`.

use serde_json::json;

use crate::project::{Project, filler, number};

const DATA: &str = "data = { type = 'files', train = 'data/train.jsonl', valid = 'data/valid.jsonl', test = 'data/test.jsonl' }";
const NEURAL: &str = "embedding = { type = 'random', dimensions = 4, trainable = false }\nencoder.type = 'identity'\n\
    head = { type = 'pooled', pooling = 'mean' }\noptimizer.lr = 0.05\ntrain = { epochs = 8, keep_last = true }";

/// One note in five is `gout`, and the text does not say which.
fn project() -> Project {
    let project = Project::new();
    project.write_splits("data", [60, 10, 20], |note| {
        json!({ "text": filler(note, 12), "label": (["gout", "ague", "ague", "pox", "pox"][note % 5]) })
    });
    project.write("logistic.toml", format!("{DATA}\nlearner = {{ type = 'logistic', c = 0.01 }}"));
    project.write("svm.toml", format!("{DATA}\nlearner = {{ type = 'svm', c = 0.01 }}"));
    project.write("neural.toml", format!("{DATA}\n{NEURAL}"));
    project
}

fn mean_score_of_gout(project: &Project, arguments: &str) -> f64 {
    let rows = project.rows(format!("{}/predictions/test.jsonl", project.run(arguments).1));
    let scores = rows.iter().map(|row| number(row.get("score").unwrap_or(&row["scores"]["gout"])));
    scores.sum::<f64>() / rows.len() as f64
}

#[test]
fn a_weight_raises_its_class_for_every_learner_task_and_loss() {
    let project = project();
    let (binary, multiclass, multilabel) = (
        "--set task.type=binary --set task.has_label=gout",
        "--set task.type=multiclass",
        "--set task.type=multilabel",
    );
    let mut cases = Vec::new();
    for learner in ["logistic", "svm", "neural"] {
        cases.push((format!("{learner}.toml {binary}"), "positive_weight=8"));
        cases.push((format!("{learner}.toml {multiclass}"), "class_weights.gout=8"));
        cases.push((format!("{learner}.toml {multilabel}"), "class_weights=balanced"));
    }
    cases.extend([
        (format!("neural.toml {multiclass} --set loss.type=focal"), "class_weights=balanced"),
        (format!("neural.toml {multilabel} --set loss.type=focal"), "positive_weight=8"),
        (format!("neural.toml {multilabel} --set loss.type=asymmetric"), "class_weights.gout=8"),
        (
            format!("neural.toml {multilabel} --set negatives.hard=0 --set negatives.sampled=1"),
            "class_weights.gout=8",
        ),
    ]);
    for (arguments, weight) in cases {
        let plain = mean_score_of_gout(&project, &arguments);
        let weighted = mean_score_of_gout(&project, &format!("{arguments} --set loss.{weight}"));
        assert!(weighted > plain + 0.03, "{arguments} with {weight}: {plain}, then {weighted}");
    }
}

#[test]
fn a_weight_that_would_do_nothing_is_refused() {
    let project = project();
    let multiclass = "--set task.type=multiclass";
    for (arguments, phrase) in [
        (format!("svm.toml {multiclass} --set loss.positive_weight=3"), "positive_weight"),
        (
            format!("neural.toml {multiclass} --set loss.type=focal --set loss.positive_weight=3"),
            "cannot train",
        ),
        (format!("neural.toml {multiclass} --set loss.class_weights.guot=3"), "which no training note has"),
        (
            format!("neural.toml {multiclass} --set loss.class_weights={{gout=2,ague=2,pox=2}}"),
            "the same weight",
        ),
        (
            "svm.toml --set task.type=multilabel --set loss.type=focal --set loss.alpha=0.9".into(),
            "a loss of its own",
        ),
        ("neural.toml --set task.type=binary --set loss.class_weights.1=3".into(), "no table of weights"),
        ("pretrain.toml --set loss.positive_weight=3".into(), "no classes to weight"),
    ] {
        project.clinlab(&format!("run {arguments}")).says(2, &[phrase]);
    }
}
