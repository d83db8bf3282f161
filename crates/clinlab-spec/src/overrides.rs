//! Changes that the program itself makes to a spec, such as a sweep's seed. A user's changes are `--set` flags.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One change to a spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Override {
    /// Gives a dotted key a value. A table is merged with the one that is there.
    Set(String, Value),
    /// Removes a dotted key.
    Unset(String),
}

impl Override {
    /// Gives the dotted `key` this `value`.
    pub fn set(key: &str, value: impl Into<Value>) -> Self {
        Self::Set(key.into(), value.into())
    }

    /// The same change as a user would write it after `--set`.
    pub fn to_flag(&self) -> String {
        let toml = |value: &Value| toml::Value::try_from(value).expect("a value that was read from TOML");
        match self {
            Self::Set(key, value) => format!("{key}={}", toml(value)),
            Self::Unset(key) => format!("unset={}", toml(&key.as_str().into())),
        }
    }
}
