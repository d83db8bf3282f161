//! One combination of swept values.

use clinlab_spec::Assignment;
use serde_json::{Map, Value};

/// The value of each swept key.
pub type Point = Map<String, Value>;

/// The point that these values make.
pub fn point_of(assignments: &[&Assignment]) -> Point {
    assignments.iter().map(|one| (one.key.clone(), one.value.clone())).collect()
}
