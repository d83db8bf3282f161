//! Pretrained models, named by a folder or by their name on the Hugging Face Hub.

use std::{
    borrow::Cow,
    env, fmt, fs,
    ops::Deref,
    path::{Path, PathBuf},
};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// An option that names a pretrained model. By the time a component sees it, it is a folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelPath(PathBuf);

impl Deref for ModelPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl JsonSchema for ModelPath {
    fn schema_name() -> Cow<'static, str> {
        "Model".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "x-model": true })
    }
}

fn named_folder(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// The user's folder for caches, by default `~/.cache`.
pub fn user_cache_folder() -> PathBuf {
    named_folder("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"))
}

/// Where downloaded models are kept.
fn models_folder() -> PathBuf {
    let folder = named_folder("CLINLAB_MODELS").unwrap_or_else(|| user_cache_folder().join("clinlab/models"));
    std::path::absolute(&folder).unwrap_or(folder)
}

/// `owner/name@revision`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HubModel {
    /// The model's name, with its owner if it has one.
    pub name: String,
    /// A commit, a branch, a tag, or a reference such as `refs/pr/1`.
    pub revision: String,
}

impl HubModel {
    /// The model that a spec names so, if that is a name.
    pub fn parse(written: &str) -> Option<Self> {
        let (name, revision) = written.split_once('@').unwrap_or((written, "main"));
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && !word.contains("--")
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        // The Hub's oldest models have no owner. A name such as `vocab.txt` is a file's.
        let is_name = name
            .split_once('/')
            .map_or(is_word(name) && !name.contains('.'), |(owner, model)| is_word(owner) && is_word(model));
        (is_name && revision.split('/').all(is_word))
            .then(|| Self { name: name.into(), revision: revision.into() })
    }

    /// The model whose download belongs at `path`, if that is such a place.
    pub fn at(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str().filter(|name| name.contains('@'))?;
        Self::parse(&name.replace("--", "/")).filter(|model| model.folder() == path)
    }

    /// Where the model's download belongs.
    pub fn folder(&self) -> PathBuf {
        models_folder().join(self.to_string().replace('/', "--"))
    }

    /// The file that holds the commit which its branch or tag stood for when it was first asked for.
    pub fn pin(&self) -> PathBuf {
        self.folder().with_added_extension("commit")
    }

    /// Whether the model's revision is a commit.
    pub fn is_pinned(&self) -> bool {
        self.revision.len() == 40 && self.revision.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// The same model at `commit`, if that is one.
    pub fn at_commit(&self, commit: &str) -> Option<Self> {
        Some(Self { name: self.name.clone(), revision: commit.trim().into() }).filter(Self::is_pinned)
    }

    /// The model at its commit, if that is known without the network.
    pub(crate) fn pinned(self) -> Self {
        fs::read_to_string(self.pin()).ok().and_then(|commit| self.at_commit(&commit)).unwrap_or(self)
    }
}

impl fmt::Display for HubModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.revision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_folder_and_a_path_is_no_name() {
        let model = HubModel::parse("some-lab/bert_L-2.1").unwrap();
        assert_eq!(HubModel::at(&model.folder()).unwrap().to_string(), "some-lab/bert_L-2.1@main");
        assert!(HubModel::at(Path::new("/elsewhere/some-lab--bert@main")).is_none());
        for name in ["bert-base-uncased@main", "a/b@refs/pr/1"] {
            assert_eq!(HubModel::at(&HubModel::parse(name).unwrap().folder()).unwrap().to_string(), name);
        }
        for path in ["vocab.txt", "./a/b", "../b", "a/b/c", "/a/b", "~/b", "${X}/b", "a/b@../c", "a/.."] {
            assert!(HubModel::parse(path).is_none(), "{path}");
        }
    }
}
