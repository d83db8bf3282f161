//! Tells hung work from slow work, in a worker whose heartbeat still beats.
//!
//! Work that reports nothing and uses no CPU is blocked, as in a deadlock or on a dead mount, and is given up after the
//! lease. Work that uses the CPU may be a slow step or an endless loop, and gets far longer.

use std::time::Duration;

use clinlab_runs::Report;

/// Busy work is hung after this many leases, or this many times its own longest pause if that is longer.
const PATIENCE: u32 = 20;
/// The least time that busy work gets before it has finished any step to compare with.
const FIRST_STEP: Duration = Duration::from_secs(3600);
/// The heartbeat's own use of the CPU stays below one part in this many.
const IDLE_SHARE: u32 = 40;

/// What the worker did since the last sample.
#[derive(Clone, Copy)]
pub struct Activity {
    pub elapsed: Duration,
    /// Whether the work has reported progress.
    pub has_reported: bool,
    /// Whether the worker is saving a checkpoint, which may wait on slow storage.
    pub is_saving: bool,
    /// Whether it is waiting for its other ranks, which may be slow or hung.
    pub awaits_ranks: bool,
    /// The process's total so far, where the system tells it.
    pub cpu_time: Option<Duration>,
}

/// A pause in the work, with its length.
#[derive(Debug, PartialEq)]
pub enum Stall {
    /// Long enough to tell the user, once for each run.
    Slow(Duration),
    Hung(Duration),
}

#[derive(Default)]
pub struct StallDetector {
    lease_duration: Duration,
    /// The time since the last report, and the longest such time so far.
    quiet: Duration,
    longest_quiet: Duration,
    /// The time since the last report or use of the CPU, and the CPU time at that moment.
    idle: Duration,
    cpu_time: Duration,
    /// How long it has waited for its other ranks without a break.
    waited: Duration,
    /// Whether the present stretch of work has advanced.
    has_stepped: bool,
    is_told: bool,
}

impl StallDetector {
    pub fn new(lease_duration: Duration) -> Self {
        Self { lease_duration, ..Self::default() }
    }

    pub fn follow(&mut self, report: Report) {
        match report {
            Report::Advanced(_) => self.has_stepped = true,
            Report::Began { .. } | Report::Ended => self.has_stepped = false,
            _ => {}
        }
    }

    pub fn observe(
        &mut self,
        Activity { elapsed, has_reported, is_saving, awaits_ranks, cpu_time }: Activity,
    ) -> Option<Stall> {
        self.quiet += elapsed;
        self.idle += elapsed;
        self.waited = if awaits_ranks && !has_reported { self.waited + elapsed } else { Duration::ZERO };
        let is_busy =
            cpu_time.is_none_or(|now| now.saturating_sub(self.cpu_time) > self.lease_duration / IDLE_SHARE);
        if has_reported || is_saving || awaits_ranks || is_busy {
            (self.idle, self.cpu_time) = (Duration::ZERO, cpu_time.unwrap_or_default());
        }
        if has_reported {
            self.longest_quiet = self.longest_quiet.max(std::mem::take(&mut self.quiet));
        }
        let usual = self.lease_duration.max(self.longest_quiet);
        let mut limit = usual.saturating_mul(PATIENCE);
        if !self.has_stepped {
            limit = limit.max(FIRST_STEP);
        }
        if self.idle > self.lease_duration
            || self.quiet > limit
            || self.waited > usual.saturating_mul(PATIENCE)
        {
            return Some(Stall::Hung(self.quiet));
        }
        if self.quiet > usual.saturating_mul(2) && !self.is_told {
            self.is_told = true;
            return Some(Stall::Slow(self.quiet));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs steps of these many seconds at this share of a CPU. Gives the second of the step at which it is hung.
    fn hung_at(steps: &[u64], cpu_share: f64) -> Option<u64> {
        let (mut detector, mut cpu_time) = (StallDetector::new(Duration::from_secs(60)), Duration::ZERO);
        for &length in steps {
            for second in 1..=length {
                cpu_time += Duration::from_secs_f64(cpu_share);
                let activity = Activity {
                    elapsed: Duration::from_secs(1),
                    has_reported: second == length,
                    is_saving: false,
                    awaits_ranks: false,
                    cpu_time: Some(cpu_time),
                };
                if let Some(Stall::Hung(_)) = detector.observe(activity) {
                    return Some(second);
                }
            }
            detector.follow(Report::Advanced(1));
        }
        None
    }

    #[test]
    fn blocked_work_is_hung_after_the_lease() {
        assert_eq!(hung_at(&[5, 5, 100_000], 0.005), Some(61));
        assert_eq!(hung_at(&[59; 100], 0.005), None);
    }

    #[test]
    fn a_worker_waits_twenty_leases_for_its_ranks() {
        let mut detector = StallDetector::new(Duration::from_secs(60));
        let (elapsed, cpu_time) = (Duration::from_secs(1), Some(Duration::ZERO));
        let waiting =
            Activity { elapsed, has_reported: false, is_saving: false, awaits_ranks: true, cpu_time };
        assert_eq!((1..).find(|_| matches!(detector.observe(waiting), Some(Stall::Hung(_)))), Some(1201));
    }

    #[test]
    fn busy_work_is_hung_only_far_beyond_its_own_steps() {
        assert_eq!(hung_at(&[3000, 3000, 50_000], 0.1), None);
        assert_eq!(hung_at(&[5, 5, 100_000], 1.0), Some(1201));
        assert_eq!(hung_at(&[100_000], 1.0), Some(3601));
    }
}
