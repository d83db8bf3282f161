//! What a sweep needs from the code that trains.

use clinlab_runs::Profile;
use clinlab_spec::{Catalog, Entries, Resolved, Result, Spec};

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

    /// Called when an input of `spec` is missing. Gets it, or says how to.
    fn fetch_inputs(&self, spec: Spec) -> Result<()>;
}
