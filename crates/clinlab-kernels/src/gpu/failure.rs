//! Makes every failure of a GPU reach the work that depends on it.
//!
//! Kernels are queued and run later, on CubeCL's device thread, which swallows its own panics. So the first failure is
//! recorded here, and the next read from the device unwinds with it instead of returning values. Every result and
//! checkpoint is made of such reads.

use std::{
    any::Any,
    panic::{self, AssertUnwindSafe},
    sync::{Mutex, MutexGuard, Once, PoisonError},
    thread,
};

use burn::tensor::Device;

use crate::DeviceError;

/// How CubeCL and the driver word it, in a sentence or as the name of an error.
const SIGNS_OF_NO_MEMORY: [&str; 6] = [
    "out of device memory",
    "out-of-memory",
    "outofmemory",
    "out_of_memory",
    "can't allocate",
    "buffertoobig",
];

fn recorded() -> MutexGuard<'static, Option<DeviceError>> {
    static RECORDED: Mutex<Option<DeviceError>> = Mutex::new(None);
    RECORDED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps `error`, unless an earlier one, its likely cause, is kept already.
pub(crate) fn record(error: DeviceError) {
    recorded().get_or_insert(error);
}

/// Unwinds to [`Compute::catch_failure`](crate::Compute::catch_failure), printing nothing.
pub(crate) fn raise(error: DeviceError) -> ! {
    panic::resume_unwind(Box::new(error))
}

pub(crate) fn raise_recorded() {
    let error = recorded().clone();
    if let Some(error) = error {
        raise(error);
    }
}

/// The driver's error in `account`, which gives either its name or its number.
fn driver_error(account: &str) -> Option<String> {
    let words = |text| str::split(text, |c: char| !c.is_alphanumeric() && c != '_');
    let numbered = || words(account.split_once("failed with status ")?.1).next()?.parse().ok();
    let named = words(account).find(|word| word.starts_with("CUDA_ERROR")).map(String::from);
    named.or_else(|| clinlab_cuda::driver_error_name(numbered()?))
}

/// From CubeCL's account of a failure, which runs over many lines and ends with the first cause.
pub(crate) fn classify(account: &str) -> DeviceError {
    let driver_error = driver_error(account);
    let lower = format!("{account} {driver_error:?}").to_lowercase();
    if SIGNS_OF_NO_MEMORY.iter().any(|sign| lower.contains(sign)) {
        return DeviceError::OutOfMemory;
    }
    let before_backtrace = account.lines().map(str::trim).take_while(|line| !line.starts_with("Backtrace"));
    let last_line = before_backtrace.filter(|line| !line.is_empty()).last();
    let cause = driver_error.as_deref().or(last_line).unwrap_or("no reason given");
    DeviceError::Unusable {
        cause: format!("the GPU failed ({cause})"),
        remedy: "repeat the command to resume, on another node if `clinlab doctor --device cuda` fails on this one; \
                 if it recurs, set `CLINLAB_GPU_KERNELS=plain`"
            .into(),
    }
}

fn text_of(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default()
}

/// Records the panics of CubeCL's device threads, in place of printing them.
pub(crate) fn watch_device_threads() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let name = thread::current().name().unwrap_or_default().to_owned();
            if name.starts_with("DSD-") || name.starts_with("DSU-") {
                record(classify(text_of(panic.payload())));
            } else if recorded().is_none() {
                usual(panic);
            }
        }));
    });
}

/// The failure of the GPU behind an unwinding with this `payload`, if there is one.
pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Option<DeviceError> {
    // burn's own reads, which a plug-in may use, panic with CubeCL's account.
    let text = text_of(payload);
    let of_burn =
        Some(classify(text)).filter(|it| *it == DeviceError::OutOfMemory || driver_error(text).is_some());
    payload.downcast_ref().cloned().or(recorded().clone()).or(of_burn)
}

/// See [`Compute::catch_failure`](crate::Compute::catch_failure). A panic that is not the GPU's goes on unwinding.
pub(crate) fn catch<T>(device: &Device, work: impl FnOnce() -> T) -> Result<T, DeviceError> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let result =
        outcome.map_err(|payload| from_panic(&*payload).unwrap_or_else(|| panic::resume_unwind(payload)));
    release_memory(device);
    result
}

/// Gives the memory of finished work back, for the next run or another process. A GPU that only ran out of memory is
/// sound again after that.
fn release_memory(device: &Device) {
    if !matches!(*recorded(), Some(DeviceError::Unusable { .. })) {
        _ = device.sync();
        device.memory_cleanup();
        _ = device.flush();
        recorded().take_if(|error| *error == DeviceError::OutOfMemory);
    }
}
