//! What `run` prints of a sweep: a line of JSON for each run, or a row for each group of seeds and folds.

use std::collections::{BTreeMap, BTreeSet};

use clinlab_report::printable;
use clinlab_spec::Result;
use clinlab_sweep::{Role, RunInfo, Scheduler, State, title};
use serde_json::{Value, json};

use crate::{
    console::Console,
    output::{columns, near, signature_lines},
};

const MOST_ROWS: usize = 50;

/// The fields that a dry run has too.
pub fn planned_json(line: &RunInfo) -> Value {
    let RunInfo { request, variant, point, role, trial, status, reused, .. } = line;
    json!({
        "id": request.plan.id, "dir": request.dir, "variant": variant, "point": point, "seed": request.plan.seed,
        "status": status.state, "reused": reused, "role": role, "trial": trial,
    })
}

pub fn line_json(line: &RunInfo) -> Value {
    let mut json = planned_json(line);
    if matches!(line.status.state, State::Pending | State::Running) {
        json["status"] = json!(State::Interrupted);
    }
    json["reused"] = (line.reused && matches!(line.status.state, State::Finished | State::Pruned)).into();
    let results = line.results.filter(|_| matches!(line.status.state, State::Finished | State::Failed));
    json["metrics"] = json!({ "valid": {}, "test": {} });
    for (name, scores) in results.iter().flat_map(|results| &results.sets) {
        json["metrics"][name] = json!(scores);
    }
    json["baseline"] = results.map_or(json!({}), |results| json!(results.baseline));
    json["signatures"] = results.map_or(json!({}), |results| json!(results.signatures));
    json["synthetic"] = line.manifest.is_some_and(|manifest| manifest.synthetic).into();
    let recorded = line
        .manifest
        .and_then(|manifest| manifest.error.as_deref())
        .filter(|_| line.status.state == State::Failed);
    json["error"] = json!(line.failure.map(|failure| failure.error.message()).or(recorded));
    json["warnings"] =
        line.manifest.iter().flat_map(|manifest| manifest.all_warnings()).map(String::as_str).collect();
    json
}

/// The mean, with the sample standard deviation if there is one.
fn spread(values: &[f64]) -> String {
    let (count, mean) = (values.len() as f64, values.iter().sum::<f64>() / values.len() as f64);
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt();
    match values.len() {
        0 => String::new(),
        1 => format!("{mean:.4}"),
        _ => format!("{mean:.4} ± {deviation:.4}"),
    }
}

/// A group's row, and its mean selection score.
fn row(lines: &[&RunInfo], sets: &[&str]) -> (Vec<String>, f64) {
    let finished: Vec<_> = lines.iter().filter(|line| line.status.state == State::Finished).collect();
    let monitored_metric = finished.first().and_then(|line| line.manifest?.monitored_metric.as_ref());
    let metric = monitored_metric.map_or("", |monitored_metric| &monitored_metric.metric);
    let scores = |set| finished.iter().filter_map(|line| line.results?.get(set, metric)).collect::<Vec<_>>();
    let valid = scores("valid");
    let selection_score = monitored_metric
        .filter(|_| !valid.is_empty())
        .map_or(f64::MIN, |it| it.selection_score(valid.iter().sum::<f64>() / valid.len() as f64));
    let count = format!("{} of {}", finished.len(), lines.len());
    let cells = [printable(&title(lines[0].variant, &lines[0].swept)), count, metric.into()].into_iter();
    (cells.chain(sets.iter().map(|set| spread(&scores(set)))).collect(), selection_score)
}

pub fn show(scheduler: &Scheduler, Console { output, terminal, .. }: &Console) -> Result<()> {
    let lines = scheduler.runs();
    let warnings: BTreeSet<_> = lines
        .iter()
        .filter(|line| line.reused)
        .filter_map(|line| line.manifest)
        .flat_map(|it| it.all_warnings())
        .collect();
    for warning in warnings.iter().take(MOST_ROWS) {
        terminal.warn(warning);
    }
    if output.json {
        for finding in scheduler.findings().iter() {
            terminal.say(finding);
        }
        return lines.iter().try_for_each(|line| output.line(line_json(line)));
    }
    let (mut groups, mut places) = (Vec::<Vec<&RunInfo>>::new(), BTreeMap::new());
    for line in lines.iter().filter(|line| line.role == Role::Result) {
        let place = *places.entry(&line.group).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(line);
    }
    let scored =
        groups.iter().flatten().filter_map(|line| line.results).flat_map(|results| results.sets.keys());
    let mut sets = Vec::from_iter(scored.map(String::as_str).collect::<BTreeSet<_>>());
    sets.sort_by_key(|&name| (name != "valid", name != "test"));
    let (mut rows, mut text) =
        (groups.iter().map(|group| row(group, &sets)).collect::<Vec<_>>(), scheduler.findings());
    if rows.len() > MOST_ROWS {
        text.push(format!(
            "These are the best {MOST_ROWS} of {} points on the validation split; `--json` gives all.",
            rows.len()
        ));
        rows.sort_by(|a, b| b.1.total_cmp(&a.1));
        rows.truncate(MOST_ROWS);
    }
    if !rows.is_empty() {
        let header = ["", "finished", "metric"].iter().chain(&sets).map(ToString::to_string).collect();
        text.insert(0, columns([header].into_iter().chain(rows.into_iter().map(|(row, _)| row))) + "\n");
    }
    text.extend(signature_lines(
        lines.iter().filter_map(|line| line.results).flat_map(|it| it.signatures.values()),
    ));
    if lines.iter().any(|line| line.manifest.is_some_and(|manifest| manifest.synthetic)) {
        text.push("The notes are synthetic.".into());
    }
    text.push(format!("{}, in {}", scheduler.counts(), near(&scheduler.home())));
    output.line(text.join("\n"))
}
