//! A step of accumulated batches equals a step of one large batch.

use serde_json::json;

use crate::project::{Project, filler, number};

const DATA: &str = "data = { type = 'files', train = 'data/train.jsonl', valid = 'data/valid.jsonl', test = 'data/test.jsonl' }";
const CNN: &str = "embedding = { type = 'random', dimensions = 6 }\nencoder = { type = 'cnn', filters = 6, window = 3 }\nhead.type = 'caml'";
const BERT: &str =
    "encoder = { type = 'bert', hidden = 8, layers = 1, heads = 2, positions = 48, dropout = 0 }";

/// Trains two epochs in steps of six examples, of which the last is short, as one batch and as three.
#[track_caller]
fn assert_accumulation_changes_nothing(project: &Project, spec: &str) {
    project.write(
        "step.toml",
        format!("{DATA}\noptimizer = {{ type = 'sgd', lr = 0.5 }}\ntrain.epochs = 2\n{spec}"),
    );
    let [whole, divided] = [(6, 1), (2, 3)].map(|(size, batches)| {
        let (_, run) =
            project.run(&format!("step.toml --set train.batch_size={size} --set train.accumulate={batches}"));
        let last = &project.read_json(format!("{run}/history.json"))["epochs"][1];
        ["step", "loss", "valid_loss"].map(|name| number(&last[name]))
    });
    let agree = whole.iter().zip(divided).all(|(whole, divided)| (whole - divided).abs() < 2e-5 * whole);
    assert!(agree, "{whole:?} and {divided:?} differ for:\n{spec}");
}

fn notes_of_many_lengths() -> Project {
    let project = Project::new();
    project.write_splits("data", [23, 6, 6], |note| {
        let sentences: Vec<String> =
            (0..1 + note % 5).map(|at| filler(9 * note + at, 4 + note % 3)).collect();
        json!({ "text": sentences.join(". "), "labels": [format!("A0{}.{}", note % 2, note * note % 5)] })
    });
    project
}

#[test]
fn accumulation_equals_a_larger_batch_in_classification() {
    let project = notes_of_many_lengths();
    for spec in [
        format!("task.type = 'multiclass'\nloss.class_weights = 'balanced'\nchunks.words = 7\n{CNN}"),
        format!(
            "task.type = 'multilabel'\ntrain.order = 'bucketed'\nnegatives = {{ hard = 0, sampled = 1 }}\n{CNN}"
        ),
        format!("task.type = 'multilabel'\nlearner.unmasked_padding = 'tokens'\n{CNN}"),
        "task.type = 'multilabel'\nembedding = { type = 'random', dimensions = 6 }\nhead.type = 'caml'\n\
         encoder = { type = 'residual-cnn', windows = [3], filters = 4, dropout = 0, first_bias = false }"
            .into(),
    ] {
        assert_accumulation_changes_nothing(&project, &spec);
    }
}

#[test]
fn accumulation_equals_a_larger_batch_in_pretraining() {
    let project = notes_of_many_lengths();
    assert_accumulation_changes_nothing(
        &project,
        &format!("task = {{ type = 'masked-lm', length = 48 }}\n{BERT}"),
    );
    let elmo = "encoder = { type = 'elmo', filters = [4, 4], hidden = 8, projection = 4, dropout = 0 }";
    assert_accumulation_changes_nothing(&project, &format!("task.type = 'language-model'\n{elmo}"));
}

#[test]
fn accumulation_equals_a_larger_batch_in_generation() {
    let project = Project::new();
    project.write_splits(
        "data",
        [23, 3, 3],
        |text| json!({ "keywords": [format!("drug{text}")], "text": filler(text, 2 + text % 7) }),
    );
    let spec = "task.type = 'generation'\nembedding = { type = 'random', dimensions = 6 }\ndecode.max_tokens = 4\n\
        encoder.topic = { type = 'bigru', hidden = 4 }\ndecoder = { type = 'copy-gru', hidden = 6, attention = 4, dropout = 0 }";
    assert_accumulation_changes_nothing(&project, spec);
}
