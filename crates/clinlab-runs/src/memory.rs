//! Refuses what cannot fit in memory, before it is allocated, and counts the kernel's OOM kills.

use std::sync::LazyLock;

use clinlab_spec::{Error, Result};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// All that the machine has, or that its control group allows, as in a Slurm job. What is free would vary by the second.
static BYTES: LazyLock<u64> = LazyLock::new(|| {
    let (mut system, pid) = (System::new(), Pid::from_u32(std::process::id()));
    system.refresh_memory();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let allowed = system.process(pid).and_then(|own| own.cgroup_limits()).map(|it| it.total_memory);
    allowed.into_iter().chain([system.total_memory()]).filter(|&bytes| bytes > 0).min().unwrap_or(u64::MAX)
});

/// An error if `what`, which is so many `f32` values, would not fit.
pub fn check_memory(values: usize, what: &str) -> Result<()> {
    let gib = |bytes: f64| bytes / f64::from(1 << 30);
    let (needed, present) = (gib(values as f64 * size_of::<f32>() as f64), gib(*BYTES as f64));
    if needed <= present {
        return Ok(());
    }
    Err(Error::input(format!(
        "{what} would need {needed:.1} GiB of memory or more, but there are only {present:.1} GiB"
    )))
}

/// Refuses a table of word vectors that would not fit in memory, with the second copy that is made of it.
pub fn check_memory_for_vectors([words, width]: [usize; 2]) -> Result<()> {
    check_memory(words.saturating_mul(2 * width), &format!("{words} word vectors of {width} dimensions"))
        .map_err(|error| error.help("lower `embedding.dimensions`, or `tokenizer.max_vocabulary`"))
}

/// How many processes Linux has killed for want of memory since it started, those in a control group included.
pub fn oom_kills() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
