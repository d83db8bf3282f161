//! A worker of several ranks. Rank 0 takes runs from the supervisor, and passes each on to the others.

use clinlab_experiment::{cannot_open, compute_on};
use clinlab_kernels::{Compute, DeviceChoice, matrix, nccl, to_values};
use clinlab_ranks::ProcessGroup;
use clinlab_spec::{Error, Result};
use clinlab_sweep::WorkerTask;

use crate::{console::Console, hardware::Hardware};

/// Opens this rank's device, and connects the GPUs. It fails on every rank if it does on any.
pub fn open_devices(group: &ProcessGroup, hardware: &Hardware) -> Result<Compute> {
    let compute = agreed(group, hardware.open_for_rank(group.local_rank()?))?;
    let device @ DeviceChoice::Cuda(_) = compute.choice() else { return Ok(compute) };
    let id = nccl::load().and_then(|_| (group.rank() == 0).then(nccl::unique_id).transpose());
    let id = group.broadcast(agreed(group, id.map_err(|error| cannot_open(device, error)))?)?;
    nccl::join(&id.unwrap_or_default(), group.rank(), group.size());
    let known_answer = compute_on(&compute, || {
        let terms = vec![matrix(vec![group.rank() as f32, 1.0], [1, 2], compute.device())];
        // Every rank must reach `agreed`, so no other exchange may come first.
        let sum = nccl::all_reduce(terms, || Ok::<_, Error>(()))?;
        if to_values(&sum[0]) == [(0..group.size()).sum::<usize>() as f32, group.size() as f32] {
            return Ok(());
        }
        Err(Error::failure("NCCL gave a wrong sum")
            .help("use other nodes, and tell the cluster's administrator"))
    });
    agreed(group, known_answer).map(|()| compute)
}

/// This rank's `own` result, unless some rank's is an error.
fn agreed<T>(group: &ProcessGroup, own: Result<T>) -> Result<T> {
    let errors = group.all_gather(&own.as_ref().err().cloned())?;
    let first = errors.into_iter().enumerate().find_map(|(rank, error)| Some((rank, error?)));
    first.map_or(own, |(rank, error)| Err(ProcessGroup::error_of_rank(rank, &error)))
}

/// Does `run` as rank 0, after the other ranks have been given its `task`.
pub fn lead<T>(
    group: Option<&ProcessGroup>,
    task: &WorkerTask,
    run: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(group) = group else { return run() };
    // In JSON, as the task came from the supervisor.
    group.broadcast(Some(serde_json::to_string(task).map_err(Error::failure)?))?;
    let outcome = run();
    group.end_task(None);
    outcome
}

/// Takes part in each task of rank 0, until that has no more.
pub fn assist(group: &ProcessGroup, compute: &Compute, Console { registry, .. }: &Console) {
    let experiments = registry.resolver();
    while let Ok(Some(task)) = group.broadcast::<String>(None) {
        let assisted = serde_json::from_str(&task).map_err(Error::failure).and_then(|task: WorkerTask| {
            Ok(experiments.experiment(&task)?.assist(&task.request, group, compute))
        });
        group.end_task(Some(&assisted.unwrap_or_else(|error| error)));
    }
}
