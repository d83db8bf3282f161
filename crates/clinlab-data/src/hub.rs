//! Downloads a pretrained model from the Hugging Face Hub, whole or not at all.

use std::{env, fs, path::Path};

use clinlab_runs::{Observer, create_private_dir, write_atomically};
use clinlab_spec::{AtPath, Error, HubModel, Result};
use serde::Deserialize;
use ureq::Body;

use crate::fetch::{agent, copy_body};

/// Of each row, the first file that a model has is taken.
const FILES: [&[&str]; 7] = [
    &["config.json", "bert_config.json"],
    &["model.safetensors", "pytorch_model.bin"],
    &["tokenizer.json"],
    &["tokenizer_config.json"],
    &["vocab.txt"],
    &["vocab.json"],
    &["merges.txt"],
];

#[derive(Deserialize)]
struct HubListing {
    sha: String,
    siblings: Vec<HubFile>,
}

#[derive(Deserialize)]
struct HubFile {
    rfilename: String,
}

fn failure(model: &HubModel, cause: impl std::fmt::Display) -> Error {
    Error::failure(format!("cannot download {model}: {cause}"))
        .help("try again with a network, or name a folder that holds the model")
}

fn get(model: &HubModel, path: &str) -> Result<Body> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    if variable("HF_HUB_OFFLINE").and_then(|value| crate::outcome(&value)) == Some(true) {
        return Err(failure(model, "HF_HUB_OFFLINE is set"));
    }
    let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let mut request = agent().get(format!("{}/{path}", hub.trim_end_matches('/')));
    if let Some(token) = variable("HF_TOKEN") {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    match request.call() {
        Ok(response) => Ok(response.into_body()),
        Err(ureq::Error::StatusCode(status @ (401 | 403 | 404))) => Err(Error::input(format!(
            "`{}` is no folder, and the Hugging Face Hub answers {status} for {model}",
            model.name
        ))
        .help("correct the name or the path; a gated model needs HF_TOKEN")),
        Err(cause) => Err(failure(model, cause)),
    }
}

fn list(model: &HubModel) -> Result<HubListing> {
    let mut body = get(model, &format!("api/models/{}/revision/{}", model.name, model.revision))?;
    let text = body.read_to_string().map_err(|cause| failure(model, cause))?;
    serde_json::from_str(&text).map_err(|cause| failure(model, cause))
}

/// Records the commit that a branch or tag stands for now, and gives the model at that commit.
pub fn pin_model(model: &HubModel) -> Result<HubModel> {
    let pinned =
        model.at_commit(&list(model)?.sha).ok_or_else(|| failure(model, "the Hub names no commit"))?;
    write_atomically(&model.pin(), &pinned.revision).map(|()| pinned)
}

/// Puts the files that an encoder and its tokenizer need in the model's folder.
pub fn fetch_model(model: &HubModel, observer: &dyn Observer) -> Result<()> {
    let (target, HubListing { sha, siblings }) = (model.folder(), list(model)?);
    let root = target.parent().unwrap_or(Path::new("."));
    create_private_dir(root)?;
    let temporary = tempfile::tempdir_in(root).writing(root)?;
    let is_offered = |name: &&&str| siblings.iter().any(|file| file.rfilename == **name);
    for name in FILES.iter().filter_map(|names| names.iter().find(is_offered)) {
        let (body, path) =
            (get(model, &format!("{}/resolve/{sha}/{name}", model.name))?, temporary.path().join(name));
        let mut file = fs::File::create(&path).writing(&path)?;
        copy_body(
            body,
            name,
            observer,
            |cause| failure(model, cause),
            |bytes| std::io::Write::write_all(&mut file, bytes).writing(&path),
        )?;
        file.sync_all().writing(&path)?;
    }
    // Another process may have been quicker.
    fs::rename(temporary.path(), &target)
        .or_else(|cause| if target.exists() { Ok(()) } else { Err(cause) })
        .writing(&target)
}
