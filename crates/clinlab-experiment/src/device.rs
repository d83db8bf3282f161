//! A device's failures as errors for the user.

use clinlab_kernels::{Compute, DeviceChoice, DeviceError};
use clinlab_spec::{Error, ErrorKind, Result};

const SMALLER_BATCHES: &str = "lower `train.batch_size` and raise `train.accumulate` to match, or shorten the texts with \
                               `tokenizer.max_tokens` (in pretraining, `task.length`)";

/// Why `device` could not be opened.
pub fn cannot_open(device: DeviceChoice, error: DeviceError) -> Error {
    let remedy = if let DeviceError::Unusable { remedy, .. } = &error { remedy } else { SMALLER_BATCHES };
    Error::input(format!("cannot compute on {device}: {error}")).help(remedy)
}

/// Does `work` on the threads of `compute`, and turns a failure of its device into an error.
pub fn compute_on<T: Send>(compute: &Compute, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    compute.install(|| catch_device_failure(compute, work))
}

pub(crate) fn catch_device_failure<T>(compute: &Compute, work: impl FnOnce() -> Result<T>) -> Result<T> {
    compute.catch_failure(work).unwrap_or_else(|error| Err(explain(compute.choice(), error)))
}

fn explain(device: DeviceChoice, error: DeviceError) -> Error {
    match error {
        DeviceError::Unusable { cause, remedy } => {
            Error::new(ErrorKind::DeviceFailed, format!("cannot go on computing on {device}: {cause}"))
                .help(remedy)
        }
        DeviceError::OutOfMemory => {
            Error::failure(format!("{device} ran out of memory")).help(SMALLER_BATCHES)
        }
        DeviceError::TooLarge { .. } => Error::failure(error).help(SMALLER_BATCHES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_memory_is_the_runs_failure_and_a_fault_is_the_devices() {
        let memory = explain(DeviceChoice::Cuda(1), DeviceError::OutOfMemory);
        assert_eq!((memory.kind(), memory.message()), (ErrorKind::Failure, "cuda:1 ran out of memory"));
        let fault = DeviceError::Unusable { cause: "it broke".into(), remedy: "use another".into() };
        let fault = explain(DeviceChoice::Cuda(0), fault);
        assert_eq!((fault.kind(), fault.remedy()), (ErrorKind::DeviceFailed, "use another"));
    }
}
