//! The cache that Hugging Face's own libraries keep.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use clinlab_spec::{HubModel, user_cache_folder};

use super::files::{CONFIGS, TOKENIZERS, WEIGHTS, listed_files};

/// The path in an environment variable, with `~` for the home folder.
pub fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
    Some(
        path.strip_prefix("~").ok().zip(env::home_dir()).map_or(path.clone(), |(rest, home)| home.join(rest)),
    )
}

pub fn home() -> PathBuf {
    path_variable("HF_HOME").unwrap_or_else(|| user_cache_folder().join("huggingface"))
}

/// One model's part of the cache.
pub struct HubCache {
    folder: PathBuf,
    model: HubModel,
    /// Whether downloads are added to it.
    is_shared: bool,
}

impl HubCache {
    pub fn of(model: &HubModel) -> Self {
        let named = path_variable("HF_HUB_CACHE").or_else(|| path_variable("HUGGINGFACE_HUB_CACHE"));
        // Whoever moves only clinlab's models does not want them in the home folder as well.
        let is_shared = named.is_some()
            || path_variable("HF_HOME").is_some()
            || path_variable("CLINLAB_MODELS").is_none();
        let root = named.unwrap_or_else(|| home().join("hub"));
        Self {
            folder: root.join(format!("models--{}", model.name.replace('/', "--"))),
            model: model.clone(),
            is_shared,
        }
    }

    fn reference(&self) -> PathBuf {
        self.folder.join("refs").join(&self.model.revision)
    }

    fn snapshot(&self) -> PathBuf {
        self.folder.join("snapshots").join(&self.model.revision)
    }

    /// The commit that the model's branch or tag stood for when it was cached.
    pub fn commit(&self) -> Option<String> {
        fs::read_to_string(self.reference()).ok()
    }

    /// The pinned model's file, past any symbolic link.
    pub fn file(&self, name: &str) -> Option<PathBuf> {
        self.snapshot().join(name).canonicalize().ok().filter(|path| path.is_file())
    }

    /// Whether the pinned model's configuration, tokenizer and weights are all there.
    pub fn has_model(&self) -> bool {
        let first_of = |names: &[&'static str]| names.iter().copied().find(|name| self.file(name).is_some());
        let weights = first_of(&WEIGHTS);
        let listed = listed_files(&self.snapshot(), weights);
        [first_of(&CONFIGS), first_of(&TOKENIZERS), weights].iter().all(Option::is_some)
            && listed.is_ok_and(|names| names.iter().all(|name| self.file(name).is_some()))
    }

    /// Adds a file, so that transformers need not download it again. A cache that is read-only or on another file
    /// system stays as it is.
    fn share(&self, path: &Path, write: impl FnOnce(&Path) -> std::io::Result<()>) {
        if let Some(folder) = path.parent().filter(|_| self.is_shared && !path.exists()) {
            _ = fs::create_dir_all(folder).and_then(|()| write(path));
        }
    }

    pub fn share_commit(&self, commit: &str) {
        self.share(&self.reference(), |path| fs::write(path, commit));
    }

    pub fn share_file(&self, name: &str, file: &Path) {
        self.share(&self.snapshot().join(name), |path| fs::hard_link(file, path));
    }
}
