//! The spec of one run, as values.

use std::sync::Arc;

use clinlab_runs::RunRequest;
use clinlab_spec::{Catalog, Override, Spec};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The tables of a resolved spec, which many runs may share.
pub(crate) type Tables = Arc<Map<String, Value>>;

/// A template's resolved tables with what sets one run apart: its seed, its searched values and its stages' folders.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunSpec {
    /// What messages call the spec.
    pub(crate) name: String,
    pub(crate) tables: Tables,
    pub(crate) overrides: Vec<Override>,
}

impl RunSpec {
    /// The spec, ready for its components to be taken from it.
    pub fn load<'a>(&self, catalog: &'a Catalog) -> Spec<'a> {
        Spec::of_tables(&self.name, &self.tables, &self.overrides, catalog)
    }
}

/// All that a worker needs for one run.
#[derive(Serialize, Deserialize)]
pub struct WorkerTask {
    /// What the run computes.
    pub spec: RunSpec,
    /// Where the run is stored, and how far to take it.
    pub request: RunRequest,
}

/// A submission stores [`Tables`] as TOML text.
pub(crate) mod as_toml {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<S: Serializer>(
        tables: &super::Tables,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&toml::to_string(tables).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> std::result::Result<super::Tables, D::Error> {
        toml::from_str(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
