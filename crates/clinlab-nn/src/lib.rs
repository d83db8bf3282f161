//! Parameters, forward passes, and the small layers that every network uses.
//!
//! A layer declares its parameters to a [`Builder`] and keeps only their handles. The values live in [`Weights`], and a
//! [`Pass`] gives them to the layer and records the gradients.

mod builder;
pub mod layers;
mod parameter;
mod pass;
mod weights;

pub use builder::{Builder, WeightSource};
pub use layers::{Dense, mean};
pub use parameter::{Init, Parameter, ParameterGroup, ParameterInfo, ParameterKind};
pub use pass::Pass;
pub use weights::{ParameterUpdate, Weight, Weights};
