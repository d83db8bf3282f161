use clap::Args;
use clinlab_spec::Result;
use clinlab_sweep::{Submission, slurm::Queue};
use serde_json::json;

use super::status::Submitted;
use crate::console::Console;

/// Stop a spec's local `clinlab run` commands and its Slurm jobs.
///
/// The runs save their work, and `clinlab run` resumes them.
#[derive(Args)]
pub struct CancelCommand {
    #[command(flatten)]
    submitted: Submitted,
}

impl CancelCommand {
    pub(crate) fn execute(self, Console { output, .. }: &Console) -> Result<()> {
        let (runs, submissions) = self.submitted.find()?;
        let commands = submissions.iter().filter(|submission| submission.is_attended(&runs)).count();
        // This comes first, since it reaches the workers even if Slurm cannot be reached.
        submissions.iter().filter(|submission| !submission.is_settled()).try_for_each(Submission::cancel)?;
        let queue = Queue::of_submissions(&submissions)?;
        let jobs =
            submissions.iter().map(|submission| queue.cancel(&submission.name())).sum::<Result<usize>>()?;
        let text = match (commands, jobs) {
            (0, 0) => format!("no run of {} is running or queued", self.submitted.spec.display()),
            _ => format!("cancelled; local commands: {commands}, Slurm jobs: {jobs}"),
        };
        output.either(json!({ "stopped_commands": commands, "cancelled_jobs": jobs }), text)
    }
}
