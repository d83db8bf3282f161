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

/// Where downloaded models are kept.
fn models_folder() -> PathBuf {
    let named = |name: &str| env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache =
        || named("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"));
    let folder = named("CLINLAB_MODELS").unwrap_or_else(|| cache().join("clinlab/models"));
    std::path::absolute(&folder).unwrap_or(folder)
}

/// `owner/name@revision`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HubModel {
    /// The model's name, with its owner.
    pub name: String,
    /// A commit, a branch or a tag.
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
        let (owner, model) = name.split_once('/')?;
        [owner, model, revision]
            .into_iter()
            .all(is_word)
            .then(|| Self { name: name.into(), revision: revision.into() })
    }

    /// The model whose download belongs at `path`, if that is such a place.
    pub fn at(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str().filter(|name| name.contains('@'))?;
        Self::parse(&name.replacen("--", "/", 1)).filter(|model| model.folder() == path)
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
        for path in ["bert", "./a/b", "../b", "a/b/c", "/a/b", "~/b", "${X}/b", "a/b@../c", "a/.."] {
            assert!(HubModel::parse(path).is_none(), "{path}");
        }
    }
}
