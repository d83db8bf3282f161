use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::Args;
use clinlab_report::{Pack as Packed, printable};
use clinlab_results::{LoadedSweep, pack, unpack};
use clinlab_runs::{Stored, entries, write_atomically};
use clinlab_spec::{Error, Result, Selection, escape_path};
use indicatif::HumanBytes;
use serde_json::json;

use super::report::{Bootstrap, refuse_overwriting};
use crate::{
    console::Console,
    flags::{Choices, RunsFlag},
    output::columns,
};

const HOLDS: &str = "resolved specs, fingerprints, and each run's scores, learning curve, time and kinds of leak; \
    intervals, pooled counts for plots, and the flow and characteristics of the cohort";
const OMITS: &str = "note text, patient and admission ids, predictions, vocabulary, weights, warnings, errors, \
    host and user names, absolute paths";

/// Write a sweep's specs and results to one shareable file, called a pack.
///
/// Others can run `clinlab report` and `clinlab verify` on the pack.
///
/// Given a pack instead of a spec, this command lists the pack's contents, or extracts its specs with `--extract`.
#[derive(Args)]
pub struct PackCommand {
    /// A spec that has been run, or an existing pack to list or extract
    #[arg(value_name = "SPEC|PACK")]
    source: PathBuf,
    /// The pack file to write [default: the spec's name, with .pack.json]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Extract a pack's specs into this new folder, with a sweep.toml that runs them all
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    extract: Option<PathBuf>,
    #[command(flatten)]
    bootstrap: Bootstrap,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    runs: RunsFlag,
}

fn list(path: &Path, pack: &Packed, Console { output, .. }: &Console) -> Result<()> {
    let Packed { commit, edited, plugins, inputs, specs, record, .. } = pack;
    let (runs, finished) =
        (record.rows.iter().map(|row| row.runs.len()).sum::<usize>(), record.outcomes().count());
    let builds: BTreeSet<_> = record
        .outcomes()
        .filter_map(|it| it.provenance.build.as_ref())
        .map(|build| {
            let commit = build.commit.as_ref().map(|commit| format!(" at {commit}"));
            let plugin = build.plugin.as_ref().map(|plugin| format!(" in {plugin}"));
            [build.version.clone()].into_iter().chain(commit).chain(plugin).collect::<String>()
        })
        .collect();
    let (bytes, synthetic) =
        (path.metadata().map_or(0, |file| file.len()), record.outcomes().any(|it| it.synthetic));
    let (partial, claims) = (record.rows.iter().any(|row| row.is_partial), record.claims.len());
    let joined = |names: Vec<&String>| {
        if names.is_empty() {
            "none".into()
        } else {
            names.into_iter().cloned().collect::<Vec<_>>().join(", ")
        }
    };
    let rows = [
        ("pack", format!("{}, {}", path.display(), HumanBytes(bytes))),
        ("spec", record.name.clone()),
        ("commit", commit.clone().unwrap_or("unknown".into()) + if *edited { ", with edits" } else { "" }),
        ("clinlab", joined(builds.iter().collect())),
        ("plug-ins", joined(plugins.iter().collect())),
        ("inputs", joined(inputs.iter().collect())),
        (
            "runs",
            format!(
                "{finished} of {runs} finished, in {} {}{}{}",
                record.rows.len(),
                if record.rows.len() == 1 { "row" } else { "rows" },
                if partial { ", with the seeds or folds that a flag chose" } else { "" },
                if synthetic { ", on synthetic notes" } else { "" }
            ),
        ),
        (
            "claims",
            format!(
                "each run's scores, and {claims} of the spec's {}",
                claims.saturating_add(record.omitted_claims)
            ),
        ),
        ("holds", HOLDS.into()),
        ("omits", OMITS.into()),
    ];
    let json = json!({
        "pack": path, "bytes": bytes, "name": record.name, "commit": commit, "edited": edited, "builds": builds, "plugins": plugins,
        "inputs": inputs, "specs": specs.keys().collect::<Vec<_>>(), "runs": runs, "finished": finished,
        "synthetic": synthetic, "partial": partial, "claim_count": claims, "omitted_claims": record.omitted_claims,
        "holds": HOLDS, "omits": OMITS,
    });
    output.either(json, columns(rows.map(|(name, text)| vec![name.into(), printable(&text)])))
}

fn extract(pack: &Packed, folder: &Path, Console { registry, output, .. }: &Console) -> Result<()> {
    if !entries(folder).is_empty() {
        return Err(Error::input(format!("{} is not empty", folder.display())).help("name a new folder"));
    }
    let runs: Vec<_> = pack.record.rows.iter().flat_map(|row| &row.runs).collect();
    let place = |name: &Path| format!("${{CLINLAB_DATA}}/{}", escape_path(&name.to_string_lossy()));
    let sweep = unpack(pack, &runs, folder, &registry.resolver(), &place)?.sweep;
    output.either(
        json!({ "sweep": sweep }),
        format_args!("wrote {}, and {} specs beside it", sweep.display(), pack.specs.len()),
    )
}

impl PackCommand {
    pub(crate) fn execute(self, console @ Console { registry, terminal, .. }: &Console) -> Result<()> {
        let source = self.source.display();
        let Selection { flags, variants, seeds } = self.choices.selection();
        let chooses = self.bootstrap.is_given() || flags.len() + variants.len() + seeds.len() > 0;
        match (Packed::open(&self.source)?, &self.extract) {
            (Some(_), _) if chooses => {
                return Err(Error::input(format!(
                    "{source} is a pack, which can only be listed or extracted as a whole"
                ))
                .help("leave out the flags that choose runs and tests"));
            }
            (Some(pack), Some(folder)) => return extract(&pack, folder, console),
            (Some(pack), None) if self.output.is_none() => return list(&self.source, &pack, console),
            (Some(_), None) => {
                return Err(Error::input(format!("{source} is a pack already")).help("name a spec"));
            }
            (None, Some(_)) => {
                return Err(Error::input(format!("{source} is not a pack")).help("leave out `--extract`"));
            }
            (None, None) => {}
        }
        let loaded = LoadedSweep::new(&self.source, &self.choices.selection(), registry.resolver())?;
        let path = self
            .output
            .clone()
            .unwrap_or_else(|| format!("{}.pack.json", loaded.checked.sweep_plan.name).into());
        refuse_overwriting(&self.source, &path)?;
        let scheduler = loaded.recorded(self.runs.open()?.observed_by(terminal.shared()))?;
        let mut gathered = loaded.gather(&scheduler)?;
        let sets: Vec<_> = gathered.record.sets().into_iter().map(String::from).collect();
        if sets.is_empty() {
            return Err(Error::input(format!("no run of {source} has finished"))
                .help("start it with `clinlab run`, or give the `--set` and `--runs` that it was run with"));
        }
        if !gathered.record.rows.iter().all(|row| row.is_complete()) {
            terminal.warn("some runs have not finished, and the pack will say so");
        }
        self.bootstrap.summarise(&mut gathered.record, &sets, &[])?;
        let pack = pack(&self.source, gathered, &scheduler, &loaded.resolver)?;
        let text = pack.to_json();
        if let Some(flaw) =
            (text.len() > Packed::LARGEST).then_some("it is over 256 MiB").or(pack.why_invalid())
        {
            return Err(Error::input(format!("the pack would be impossible to open, since {flaw}"))
                .help("choose fewer runs, with `--variant`"));
        }
        write_atomically(&path, text)?;
        list(&path, &pack, console)
    }
}
