//! What a sweep needs from the code that trains.

use clinlab_runs::Profile;
use clinlab_spec::{Catalog, Entries, Resolved, Result, Spec};
use serde_json::{Map, Value, json};

/// A spec with no mistake.
pub struct CheckedSpec {
    /// The values in use.
    pub resolved: Resolved,
    /// What the spec's model reports and needs.
    pub profile: Profile,
}

/// What a sweep needs from the code that trains.
pub trait SpecResolver: Sync {
    /// What a spec may say, and what it may extend.
    fn registry(&self) -> (&Catalog, &Entries);

    /// Finds every mistake that can be found without data.
    fn check(&self, spec: Spec) -> Result<CheckedSpec>;

    /// The tables of the spec that combines these `members`, each of which has the given `tables`.
    fn ensemble_tables(
        &self,
        _tables: &Map<String, Value>,
        members: Map<String, Value>,
    ) -> Map<String, Value> {
        Map::from_iter([("ensemble".into(), json!({ "members": members }))])
    }

    /// Called when an input of `spec` is missing. Gets it, or says how to.
    fn fetch_inputs(&self, spec: Spec) -> Result<()>;
}
