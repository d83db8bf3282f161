//! Pretrained weights that do not fit, and layers that are frozen.

use std::{collections::BTreeMap, fs};

use safetensors::{SafeTensors, serialize};
use serde_json::{Value, json};

use crate::project::Project;

const RUN: &str = "run fine-tune.toml --set encoder.weights=copy";

/// Puts the configuration, weights and tokenizer of a pretrained model in `copy`.
fn copy(project: &Project) {
    let (_, run) = project.run("pretrain.toml");
    for file in ["config.json", "model.safetensors", "tokenizer.json"] {
        project.write(format!("copy/{file}"), fs::read(project.path(format!("{run}/model/{file}"))).unwrap());
    }
}

fn remove_tensors(project: &Project, part: &str) {
    let bytes = fs::read(project.path("copy/model.safetensors")).unwrap();
    let kept = SafeTensors::deserialize(&bytes)
        .unwrap()
        .tensors()
        .into_iter()
        .filter(|(name, _)| !name.contains(part));
    project.write("copy/model.safetensors", serialize(kept, None).unwrap());
}

fn tensors(project: &Project, model: &str) -> BTreeMap<String, Vec<u8>> {
    let bytes = fs::read(project.path(format!("{model}/model.safetensors"))).unwrap();
    SafeTensors::deserialize(&bytes)
        .unwrap()
        .iter()
        .map(|(name, view)| (name.into(), view.data().into()))
        .collect()
}

#[test]
fn a_missing_tensor_is_named() {
    let project = Project::new();
    copy(&project);
    remove_tensors(&project, "pooler");
    project.clinlab(RUN).says(2, &["lacks the tensor `bert.pooler.dense.weight`", "encoder.allow_new_heads"]);
    project.clinlab(&format!("{RUN} --set encoder.allow_new_heads=true")).json();
    project.clinlab(&format!("{RUN} --set head.pooling=cls")).json();
    remove_tensors(&project, "1.attention.self.key.bias");
    let named = "lacks the tensor `bert.encoder.layer.1.attention.self.key.bias`";
    project.clinlab(&format!("{RUN} --set encoder.allow_new_heads=true")).says(2, &[named]);
    for file in ["model.safetensors", "pytorch_model.bin"] {
        project.write(format!("copy/{file}"), "version 1 of a pointer");
        project.clinlab(RUN).says(2, &["cannot read", file, "Git LFS"]);
        fs::remove_file(project.path(format!("copy/{file}"))).unwrap();
    }
    project.clinlab(RUN).says(2, &["model.safetensors or a pytorch_model.bin"]);
}

#[test]
fn a_configuration_that_does_not_fit_is_refused() {
    let project = Project::new();
    copy(&project);
    let saved: Value = serde_json::from_str(&project.read("copy/config.json")).unwrap();
    for (key, value, phrase) in [
        ("vocab_size", json!(299), "the vocabulary has 300 tokens"),
        ("vocab_size", json!(301), "word_embeddings.weight` with shape [300, 16]"),
        (
            "intermediate_size",
            json!(65),
            "`bert.encoder.layer.0.intermediate.dense.weight` with shape [64, 16]",
        ),
        ("num_hidden_layers", json!(1), "has `encoder.layer.1`"),
        ("num_hidden_layers", json!(1_000_000_000), "`num_hidden_layers` is not from"),
        ("num_attention_heads", json!(0), "does not divide"),
        ("max_position_embeddings", json!(u64::MAX), "is over 16 million"),
        ("max_position_embeddings", json!(65), "position_embeddings.weight"),
        ("hidden_act", json!("swish"), "unknown variant `swish`"),
        ("model_type", json!("roberta"), "set `encoder.type = \"roberta\"`"),
        ("model_type", json!("gpt2"), "the model is a `gpt2`"),
        ("position_embedding_type", json!("relative_key"), "is not \"absolute\""),
    ] {
        let mut config = saved.clone();
        config[key] = value;
        project.write("copy/config.json", config.to_string());
        project.clinlab(RUN).says(2, &[phrase]);
    }
}

#[test]
fn a_bare_vocabulary_has_its_case_reported_and_saved() {
    let project = Project::new();
    copy(&project);
    let tokenizer: Value = serde_json::from_str(&project.read("copy/tokenizer.json")).unwrap();
    let mut pieces: Vec<_> = tokenizer["model"]["vocab"].as_object().unwrap().keys().cloned().collect();
    fs::remove_file(project.path("copy/tokenizer.json")).unwrap();
    project.clinlab(RUN).says(2, &["with a tokenizer.json", "tokenizer.path"]);
    for (case, lowercase) in [("uncased", true), ("cased", false)] {
        project.write("copy/vocab.txt", pieces.join("\r\n"));
        let done = project.clinlab(RUN);
        done.says(0, &[&format!("the tokenizer is {case}")]);
        let saved =
            project.read(format!("{}/model/tokenizer_config.json", done.json()["dir"].as_str().unwrap()));
        assert!(saved.contains(&format!("\"do_lower_case\": {lowercase}")));
        for piece in pieces[280..].iter_mut() {
            *piece = piece.to_uppercase();
        }
    }
    project.write("copy/vocab.txt", pieces[..290].join("\n"));
    project.clinlab(RUN).json();
    project.write("other/vocab.txt", pieces[..290].join("\n"));
    let elsewhere = format!("{RUN} --set tokenizer.path=other");
    project.clinlab(&elsewhere).says(2, &["the vocabulary has 290 tokens", "has embeddings for 300"]);
    project.clinlab(&format!("{elsewhere} --set encoder.allow_spare_tokens=true")).json();
    project.write("copy/vocab.txt", pieces[..40].join("\n"));
    project.clinlab(RUN).says(2, &["the vocabulary has 40 tokens"]);
}

#[test]
fn frozen_layers_stay_as_they_were() {
    let project = Project::new();
    copy(&project);
    let (_, run) = project.run("fine-tune.toml --set encoder.weights=copy --set encoder.frozen_layers=1");
    let before = tensors(&project, "copy");
    for (name, after) in tensors(&project, &format!("{run}/model")) {
        assert_eq!(
            before.get(&name) == Some(&after),
            name.contains("embeddings") || name.contains("layer.0"),
            "{name}"
        );
    }
    project.clinlab(&format!("{RUN} --set encoder.frozen_layers=3")).says(2, &["the model has 2 layers"]);
}

#[test]
fn parts_that_cannot_go_together_are_refused_by_check() {
    let project = Project::new();
    for (arguments, phrase) in [
        ("fine-tune.toml --set encoder.hidden=8", "`hidden` is decided by the pretrained `weights`"),
        ("fine-tune.toml --set tokenizer.type=words", "cannot read the tokens of `words`"),
        ("fine-tune.toml --set tokenizer.type=wordpiece", "newly trained tokenizer"),
        ("fine-tune.toml --set head.pooling=last", "needs final hidden states"),
        ("small.toml --set head.type=pooled --set head.pooling=cls", "needs a start token"),
        ("small.toml --set tokenizer.type=pretrained", "no pretrained `weights`"),
        ("pretrain.toml --set encoder.heads=3", "3 attention heads do not divide a hidden size of 16"),
        ("pretrain.toml --set encoder.type=bilstm", "cannot predict masked tokens"),
        ("pretrain.toml --set encoder.type=roberta --set task.next_sentence=true", "no next-sentence head"),
        ("pretrain.toml --set task.type=language-model", "cannot predict the next word"),
        ("pretrain.toml --set train.select_by=auroc", "has metrics of its own"),
    ] {
        let done = project.clinlab(&format!("check {arguments}"));
        assert!(done.status == 2 && done.stdout.contains(phrase), "{arguments}: {}", done.stdout);
    }
}
