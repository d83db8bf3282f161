//! The conformance kit, on a spec.

use clinlab_kernels::Compute;
use clinlab_models::{NetworkConfig, Padding, conformance};
use clinlab_spec::{Component, Error, Result, Spec};

use super::Multiclass;
use crate::Task;

/// Puts the neural classifier in `spec`, which needs no data, through the conformance kit.
pub fn conform(mut spec: Spec) -> Result<()> {
    let exclusive = spec.type_of::<dyn Task>() == Multiclass::NAME;
    let network_config = NetworkConfig::assemble(&mut spec, exclusive, Padding::default());
    let (network_config, _) = spec.finish(network_config)?;
    let compute = Compute::open(Default::default(), Some(1)).map_err(Error::failure)?;
    compute.install(|| conformance::check(&network_config, compute.device())).map_err(Error::failure)
}
