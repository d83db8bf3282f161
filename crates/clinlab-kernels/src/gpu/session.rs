//! Opening a GPU, and proving that it computes.

use std::{env, panic};

use burn::tensor::Device;
use cubecl_environment::stream::{StreamPolicy, set_policy};

use super::{failure, known_answer};
use crate::{
    DeviceError,
    path::{SWITCH, is_plain},
};

fn prepare() -> Result<(), DeviceError> {
    if let Some(other) =
        env::var_os(SWITCH).filter(|it| !["", "fused", "plain"].iter().any(|known| it == known))
    {
        let cause = format!("`{SWITCH}` is `{}`", other.display());
        return Err(DeviceError::Unusable {
            cause,
            remedy: "set it to `fused` or `plain`, or unset it".into(),
        });
    }
    // CubeCL would give each thread a stream and a memory pool, and cuBLAS repeats to the bit only on one stream.
    set_policy(StreamPolicy::Single);
    failure::watch_device_threads();
    Ok(())
}

/// Runs the known answers on the device that `open` gives. `remedy` is for any failure but a lack of memory.
fn checked(open: impl FnOnce() -> Device + panic::UnwindSafe, remedy: String) -> Result<Device, DeviceError> {
    let outcome = panic::catch_unwind(|| {
        let device = open();
        known_answer::check(&device).map(|()| device)
    });
    let cause = match outcome {
        Ok(Ok(device)) => return Ok(device),
        Ok(Err(what)) => format!("{what} gave a wrong answer on it"),
        Err(payload) => match failure::from_panic(&*payload) {
            Some(DeviceError::OutOfMemory) => {
                let remedy = "`nvidia-smi` shows the processes that hold it; end them, or choose another GPU";
                return Err(DeviceError::Unusable {
                    cause: "its memory is full".into(),
                    remedy: remedy.into(),
                });
            }
            Some(error) => error.to_string(),
            None => "burn could not start on it".into(),
        },
    };
    Err(DeviceError::Unusable { cause, remedy })
}

/// Opens a CUDA device, and adds what it learns of it to `facts`.
#[cfg(feature = "cuda")]
pub(crate) fn open_cuda(index: usize, facts: &mut crate::GpuFacts) -> Result<Device, DeviceError> {
    prepare()?;
    facts.is_plain = is_plain();
    let remedy = super::cuda::load_toolkit(index, facts)?;
    checked(|| Device::cuda(index), remedy)
}

#[cfg(feature = "wgpu")]
pub(crate) fn open_emulated(facts: &mut crate::GpuFacts) -> Result<Device, DeviceError> {
    prepare()?;
    (facts.card, facts.is_plain) = (Some("software Vulkan".into()), is_plain());
    checked(|| Device::wgpu(burn::tensor::DeviceKind::Cpu), "install Debian's `mesa-vulkan-drivers`".into())
}
