//! The conformance kit, on a spec.

use clinlab_kernels::Compute;
use clinlab_models::{CriterionConfig, NetworkConfig, Padding, conformance};
use clinlab_spec::{Component, Error, Result, Spec};

use super::Multiclass;
use crate::Task;

/// Puts the neural classifier in `spec`, which needs no data, through the conformance kit.
pub fn conform(mut spec: Spec) -> Result<()> {
    let exclusive = spec.type_of::<dyn Task>() == Multiclass::NAME;
    let network = NetworkConfig::assemble(&mut spec, Padding::default());
    let criterion = CriterionConfig::assemble(&mut spec, network.as_ref(), exclusive);
    let ((network, criterion), _) = spec.finish(network.zip(criterion))?;
    let compute = Compute::open(Default::default(), Some(1)).map_err(Error::failure)?;
    compute.install(|| conformance::check(&network, &criterion, compute.device())).map_err(Error::failure)
}
