//! The time that a GPU spends in each kernel.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use cubecl::{
    logging::{LaunchObservation, LaunchObserver, TimingRequest},
    profile::TimingMethod,
};

use crate::KernelTime;

/// Present while a profile is taken.
fn times() -> MutexGuard<'static, Option<BTreeMap<&'static str, (usize, Duration)>>> {
    static TIMES: Mutex<Option<BTreeMap<&str, (usize, Duration)>>> = Mutex::new(None);
    TIMES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The last part of a type's path, without its parameters.
fn short_name(kernel: &'static str) -> &'static str {
    kernel.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(kernel)
}

fn add(kernel: &'static str, launches: usize, time: Duration) {
    if let Some(times) = &mut *times() {
        let entry = times.entry(short_name(kernel)).or_default();
        *entry = (entry.0 + launches, entry.1 + time);
    }
}

struct Timer;

impl LaunchObserver for Timer {
    fn launched(&self, kernel: &'static str) {
        add(kernel, 1, Duration::ZERO);
    }

    fn timing(&self) -> TimingRequest {
        TimingRequest::Resolved
    }

    fn timed(&self, kernel: &'static str, duration: Duration, _: TimingMethod) {
        add(kernel, 0, duration);
    }
}

/// Queues work that is no CubeCL kernel, and times it if a profile is being taken.
#[cfg(feature = "cuda")]
pub(crate) fn include(client: &cubecl::prelude::Client, name: &'static str, queue: impl FnOnce() + Send) {
    if times().is_none() {
        return queue();
    }
    match client.profile(queue, name) {
        Ok(((), timing)) => {
            let ticks = cubecl_environment::future::block_on(timing.resolve());
            add(name, 1, ticks.map_or(Duration::ZERO, |ticks| ticks.duration()));
        }
        Err(cause) => super::failure::record(super::failure::classify(&cause.to_string())),
    }
}

/// The kernels that `work` launches, slowest first. It waits for each, so the work takes longer than usual.
pub(crate) fn profile<T>(work: impl FnOnce() -> T) -> (T, Vec<KernelTime>) {
    *times() = Some(BTreeMap::new());
    let observation = LaunchObservation::new(Arc::new(Timer));
    let result = work();
    drop(observation);
    let all = times().take().into_iter().flatten();
    let mut kernels: Vec<_> =
        all.map(|(name, (launches, time))| KernelTime { name, launches, time }).collect();
    kernels.sort_by_key(|kernel| std::cmp::Reverse((kernel.time, kernel.launches)));
    (result, kernels)
}
