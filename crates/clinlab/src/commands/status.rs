use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use clap::Args;
use clinlab_runs::Runs;
use clinlab_spec::{Error, Result};
use clinlab_sweep::{Submission, SubmissionSummary, SweepStatus, saved_title};
use indicatif::HumanDuration;
use serde_json::{Value, json};

use crate::{
    console::Console,
    flags::RunsFlag,
    output::{columns, failures, near, progress_row, run_name},
};

const MOST_ROWS: usize = 20;

#[derive(Args)]
pub struct Submitted {
    /// The spec that was run. It may have been edited since
    pub spec: PathBuf,
    #[command(flatten)]
    runs: RunsFlag,
}

impl Submitted {
    /// There is at least one.
    pub fn find(&self) -> Result<(Runs, Vec<Submission>)> {
        let runs = self.runs.open()?;
        let submissions = Submission::all(&runs, &self.spec)?;
        if submissions.is_empty() {
            return Err(Error::input(format!(
                "{} has not been run in {}",
                self.spec.display(),
                near(runs.root())
            ))
            .help("start it with `clinlab run`, or name its folder with `--runs`"));
        }
        Ok((runs, submissions))
    }
}

/// Show the progress of a spec's runs, across every `clinlab run` of that spec
#[derive(Args)]
pub struct StatusCommand {
    #[command(flatten)]
    submitted: Submitted,
}

impl StatusCommand {
    pub(crate) fn execute(self, Console { output, terminal, .. }: &Console) -> Result<()> {
        let (runs, submissions) = self.submitted.find()?;
        let sweep_status = SweepStatus::take(&runs, submissions)?;
        for error in sweep_status.queue_error.iter() {
            terminal.warn(format_args!("the jobs' states are unknown: {}", error.message()))
        }
        output.either(to_json(&sweep_status), to_text(&sweep_status))
    }
}

fn to_json(
    SweepStatus { counts, submissions, best, running, failures, damaged, seconds_left, .. }: &SweepStatus,
) -> Value {
    let running = running.iter().map(|(dir, holder)| {
        let (process, progress) = (&holder.process, &holder.progress);
        json!({
            "dir": dir, "title": saved_title(dir), "host": process.host, "pid": process.pid, "job": process.job,
            "note": progress.note, "share": progress.share,
        })
    });
    let failures = failures.iter().map(|cause| {
        let runs: Value =
            cause.iter().map(|failure| json!({ "dir": failure.run, "log": failure.log })).collect();
        json!({ "error": cause[0].error.message(), "help": cause[0].error.remedy(), "runs": runs })
    });
    json!({
        "counts": counts, "best": best, "seconds_left": seconds_left, "running": running.collect::<Value>(),
        "failures": failures.collect::<Value>(), "damaged": damaged, "submissions": submissions,
    })
}

fn submission_row(
    SubmissionSummary { started, launcher, state, counts, best, jobs, .. }: &SubmissionSummary,
) -> Vec<String> {
    let mut states = BTreeMap::<_, usize>::new();
    for job in jobs {
        let reason = if job.state == "PENDING" && job.reason != "None" {
            format!(" ({})", job.reason)
        } else {
            String::new()
        };
        *states.entry(job.state.to_lowercase() + &reason).or_default() += 1;
    }
    let jobs = states.iter().map(|(state, count)| format!("{count} {state}")).collect::<Vec<_>>().join(", ");
    let jobs = if jobs.is_empty() { jobs } else { format!("jobs: {jobs}") };
    vec![
        started.format("%F %R UTC").to_string(),
        format!("{launcher:?}").to_lowercase(),
        (*state).into(),
        counts.to_string(),
        best.first().map_or(String::new(), |best| format!("best {:.4}", best.value)),
        jobs,
    ]
}

fn to_text(sweep_status: &SweepStatus) -> String {
    let mut head = vec![sweep_status.counts.to_string()];
    for best in &sweep_status.best {
        let is_current =
            sweep_status.submissions.last().is_some_and(|last| last.best.iter().any(|it| it.dir == best.dir));
        let remarks = [(best.synthetic, ", on synthetic notes"), (!is_current, ", in an earlier submission")];
        let notes: String =
            remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)).collect();
        head.push(format!(
            "Best so far: valid {} {:.4}{notes}, by {}",
            best.metric,
            best.value,
            run_name(&best.dir)
        ));
    }
    let left = sweep_status.seconds_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    head.extend(left.map(|left| format!("Time left: about {}", HumanDuration(left))));
    let latest = &sweep_status.submissions[sweep_status.submissions.len().saturating_sub(MOST_ROWS)..];
    let mut parts = vec![head.join("\n"), columns(latest.iter().map(submission_row))];
    let running = sweep_status.running.iter().take(MOST_ROWS).map(|(dir, holder)| {
        let mut row = progress_row(&run_name(dir), &holder.progress);
        row.insert(1, holder.process.to_string());
        row
    });
    parts.extend((!sweep_status.running.is_empty()).then(|| columns(running)));
    parts.extend((!sweep_status.failures.is_empty()).then(|| failures(&sweep_status.failures)));
    if !sweep_status.damaged.is_empty() {
        let mut lines =
            vec![format!("Damaged runs, which `clinlab run` repairs: {}", sweep_status.damaged.len())];
        for damage in sweep_status.damaged.iter().take(MOST_ROWS) {
            lines.push(format!("  {}: {}", near(&damage.run.join(&damage.file)), damage.cause));
        }
        parts.push(lines.join("\n"));
    }
    if let Some(last) = latest.last().filter(|last| !matches!(last.state, "active" | "done")) {
        let logs = last.dir.join("logs");
        parts.push(last.error.clone().unwrap_or_else(|| match logs.exists() {
            true => format!(
                "No process is working on this spec. Repeat `clinlab run` to resume; the logs are in {}",
                near(&logs)
            ),
            false => "No process is working on this spec. Repeat `clinlab run` to resume".into(),
        }));
    }
    parts.join("\n\n")
}
