//! A path that is given as another spec's output.

use std::{
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{InputPath, Override, Shape, escape_path};

/// A stage: the model of another spec, which runs first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Stage {
    /// The dotted key that holds it.
    #[serde(skip)]
    pub key: String,
    /// The spec that trains the model: a path that ends in .toml, or a registry entry.
    pub from: InputPath,
    /// The keys or tables, such as split.fold, whose values the stage takes from this spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherit: Vec<String>,
    /// One file in the stage's model folder. Defaults to the whole folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    /// The id of the stage's run. clinlab records it in the spec.toml of each run that reads the stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
}

impl Stage {
    pub(crate) fn shape() -> &'static Shape {
        static SHAPE: LazyLock<Shape> = LazyLock::new(|| Shape::of::<Stage>().0);
        &SHAPE
    }

    pub(crate) fn read(key: &[String], checked: Value) -> Self {
        Self { key: key.join("."), ..serde_json::from_value(checked).expect("a value of its own shape") }
    }

    pub(crate) fn stays_in_model(&self) -> bool {
        self.file
            .iter()
            .flat_map(|file| Path::new(file).components())
            .all(|step| matches!(step, Component::Normal(_)))
    }

    /// The registry entry that the stage comes from, if it comes from no file.
    pub fn entry(&self) -> Option<&str> {
        self.from.to_str().filter(|_| self.from.is_relative())
    }

    /// Whether the stage's run is known, so that its output has a place.
    pub fn is_bound(&self) -> bool {
        self.id.is_some()
    }

    /// The change that makes the stage at `key` stand for the run with this `id`, in the folder `run`.
    pub fn binding(key: &str, run: &Path, id: &str) -> Override {
        let from = escape_path(&run.join("spec.toml").to_string_lossy());
        Override::set(key, json!({ "from": from, "id": id, "inherit": [] }))
    }

    fn model(&self) -> PathBuf {
        self.from.with_file_name("model")
    }

    pub(crate) fn output(&self) -> PathBuf {
        self.file.iter().fold(self.model(), |model, file| model.join(file))
    }

    /// What stands for the content of `path`, if this stage makes it.
    pub(crate) fn mark(&self, path: &Path) -> Option<String> {
        let inside = path.strip_prefix(self.model()).ok().filter(|_| path.starts_with(self.output()))?;
        Some(format!("{}/{}", self.id.as_deref().unwrap_or_default(), inside.display()))
    }

    pub(crate) fn written(&self) -> Value {
        let mut table = json!(self);
        table["from"] = escape_path(&self.from.to_string_lossy()).into();
        table
    }
}
