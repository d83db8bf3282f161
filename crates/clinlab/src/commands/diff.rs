use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::Args;
use clinlab_report::{Difference, RunFingerprints, Settings, printable};
use clinlab_runs::{Results, RunFolder};
use clinlab_spec::{Error, Result};
use serde_json::json;

use crate::{Registry, console::Console, output::columns};

/// Compare the settings, fingerprints and metrics of two runs.
///
/// A fingerprint is a hash of something that the results depend on, such as the split or the vocabulary.
#[derive(Args)]
pub struct DiffCommand {
    /// The first run's folder
    first: PathBuf,
    /// The second run's folder
    second: PathBuf,
}

fn read(run: &Path, registry: &Registry) -> Result<(RunFingerprints, Settings, Results)> {
    let unfit = |cause: &str| {
        Error::input(format!("{} {cause}", run.display()))
            .help("name a folder that `clinlab run` has finished")
    };
    let manifest = if run.is_dir() { RunFolder::manifest_at(run)? } else { None };
    let manifest = manifest.ok_or_else(|| unfit("is not a run's folder"))?;
    if !manifest.files.contains_key(Results::FILE) {
        return Err(unfit("has no results"));
    }
    let results = manifest.load_file(run, Results::FILE)?;
    Ok((RunFingerprints::of(&manifest), Settings::of(&registry.resolver().resolve_stored(run)?), results))
}

impl DiffCommand {
    pub(crate) fn execute(self, Console { registry, output, .. }: &Console) -> Result<()> {
        let [a, b] = [read(&self.first, registry)?, read(&self.second, registry)?];
        let differences = a.0.differences(&b.0, [&a.1, &b.1]);
        let mut met = BTreeSet::new();
        let names = [&a.2, &b.2]
            .into_iter()
            .flat_map(|it| &it.sets)
            .flat_map(|(set, scores)| scores.keys().map(move |it| (set, it)));
        let scores = names.filter(|&name| met.insert(name)).map(|(set, metric)| {
            let [first, second] = [&a.2, &b.2].map(|results| results.get(set, metric));
            (
                format!("{set}.{metric}"),
                [first, second, second.zip(first).map(|(second, first)| second - first)],
            )
        });
        let changed: Vec<_> = scores.filter(|(_, [first, second, _])| first != second).collect();

        let mut parts = vec![match differences.is_empty() {
            true => "The fingerprints and the settings are the same.".into(),
            false => columns(differences.iter().map(|it| vec![it.step.to_string(), printable(&it.detail)])),
        }];
        let same_build = a.0.build == b.0.build;
        parts.extend((!same_build).then(|| "The runs were made by different builds of clinlab.".into()));
        let rows = changed.iter().map(|(name, values)| {
            [name.clone()]
                .into_iter()
                .chain(values.map(|it| it.map_or("n/a".into(), |it| format!("{it:.6}"))))
                .collect()
        });
        parts.push(match changed.is_empty() {
            true => "The metrics are identical.".into(),
            false => columns(
                [["metric", "first", "second", "change"].map(String::from).into()].into_iter().chain(rows),
            ),
        });
        let metrics = changed.iter().map(|(name, [first, second, change])| {
            (name, json!({ "first": first, "second": second, "change": change }))
        });
        let json = json!({
            "first_difference": Difference::cause(&differences), "differences": differences, "same_build": same_build,
            "metrics": serde_json::Value::from_iter(metrics),
        });
        output.either(json, parts.join("\n\n"))
    }
}
