//! Which of a model's files are needed.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Component, Path},
};

use clinlab_spec::{AtPath, Error, Result};
use clinlab_table::read_whole;
use serde::Deserialize;

/// The first of these that a model has is taken.
pub const CONFIGS: [&str; 2] = ["config.json", "bert_config.json"];
/// The first of these that a model has is taken.
pub const WEIGHTS: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];
pub const TOKENIZERS: [&str; 3] = ["tokenizer.json", "vocab.txt", "vocab.json"];
/// The modules of a sentence-transformers model.
const MODULES: &str = "modules.json";
pub const OPTIONAL_FILES: [&str; 4] = ["tokenizer_config.json", "merges.txt", "added_tokens.json", MODULES];

#[derive(Deserialize)]
struct ShardIndex {
    weight_map: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

/// The files that others in `folder` name: the shards of its `weights`, and the settings of its pooling.
pub fn listed_files(folder: &Path, weights: Option<&str>) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    if let Some(index) = weights.filter(|name| name.ends_with(".json")).map(|name| folder.join(name)) {
        let ShardIndex { weight_map } = serde_json::from_str(&read_whole(&index)?).reading(&index)?;
        names.extend(weight_map.into_values());
    }
    let modules = folder.join(MODULES);
    if modules.exists() {
        let modules: Vec<Module> = serde_json::from_str(&read_whole(&modules)?).reading(&modules)?;
        let poolings = modules.into_iter().filter(|module| module.class.ends_with("Pooling"));
        names.extend(poolings.map(|module| format!("{}/config.json", module.path)));
    }
    let is_inside =
        |name: &String| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    match names.iter().find(|name| !is_inside(name)) {
        Some(name) => Err(Error::input(format!(
            "the model in {} lists `{name}`, which is outside it",
            folder.display()
        ))
        .help("name another model")),
        None => Ok(names),
    }
}
