//! Makes a pack, with nothing of this machine in its specs.

use std::{
    collections::BTreeMap,
    env,
    path::{Component, Path, PathBuf},
    process::Command,
};

use clinlab_experiment::ExperimentResolver;
use clinlab_report::Pack;
use clinlab_spec::{Error, FOLD, HubModel, Resolved, Result, data_folder, escape_path};
use clinlab_sweep::{Point, Role, Scheduler, label};
use serde_json::Value;

use super::{DATA, Gathered};

/// The commit of the repository that holds `spec`, if git knows of one, and whether files have been edited since.
fn commit_of(spec: &Path) -> Option<(String, bool)> {
    let git = |arguments: &[&str]| {
        let answer = Command::new("git")
            .current_dir(spec.canonicalize().ok()?.parent()?)
            .args(arguments)
            .output()
            .ok()?;
        answer.status.success().then(|| String::from_utf8_lossy(&answer.stdout).trim().to_owned())
    };
    let is_edited = !git(&["status", "--porcelain", "--untracked-files=no"])?.is_empty();
    Some((git(&["rev-parse", "HEAD"])?, is_edited))
}

struct Packer<'a> {
    /// The resolved spec of a job, with its run's id.
    resolve: &'a dyn Fn(usize) -> Result<(Resolved, String)>,
    /// The job of each run, by its `spec.toml`.
    stages: BTreeMap<PathBuf, usize>,
    /// Where each input is said to be, from the data folder.
    places: BTreeMap<PathBuf, String>,
    pack: Pack,
}

impl Packer<'_> {
    /// An input is named from the data folder or the working one. Any other keeps its own name, and its folder's only if
    /// another has that name.
    fn place(&mut self, path: &Path) -> &str {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let (data, home) =
            (std::path::absolute(data_folder()).unwrap_or_default(), env::home_dir().unwrap_or_default());
        let working = env::current_dir().ok().filter(|folder| folder.parent().is_some());
        // A path may climb to its folder, and a link may lead out of it.
        let spellings = [data]
            .into_iter()
            .chain(working)
            .flat_map(|folder| [(path.into(), folder.clone()), (real(path), real(&folder))]);
        let inside = spellings.filter_map(|(path, folder)| Some(path.strip_prefix(folder).ok()?.to_owned()));
        let steps = Vec::from_iter(path.components());
        let ends = (1..=2).map(|count| PathBuf::from_iter(&steps[steps.len().saturating_sub(count)..]));
        let is_discreet =
            |step: Component| matches!(step, Component::Normal(name) if Some(name) != home.file_name());
        let names = inside.chain(ends).filter(|name| name.components().all(is_discreet));
        let last = path.file_name().filter(|&name| Some(name) != home.file_name()).unwrap_or_default();
        let numbered = (1..).map(|number| Path::new(&number.to_string()).join(last));
        let mut names = names.chain(numbered).map(|name| name.to_string_lossy().replace('\\', "/"));
        let name = names.find(|name| self.places.values().all(|taken| taken != name)).unwrap_or_default();
        self.places.entry(path.into()).or_insert(name)
    }

    /// The spec of a job, without the keys in `omitted`. Its stages are added to the pack.
    fn spec(&mut self, job: usize, omitted: &[&str]) -> Result<String> {
        let (mut resolved, _) = (self.resolve)(job)?;
        let stages = resolved.stages.clone();
        self.pack.plugins.extend(resolved.plugins.keys().cloned());
        resolved.rewrite_paths(|setting, written| {
            let path = Path::new(setting.value.as_str().unwrap_or_default());
            let Some(stage) = stages.iter().find(|stage| stage.key == setting.key) else {
                let placed = || format!("{DATA}{}", escape_path(self.place(path))).into();
                return Ok(HubModel::at(path).map_or_else(placed, |_| written.clone()));
            };
            let job = *self
                .stages
                .get(&*stage.from)
                .ok_or_else(|| Error::failure(format!("the stage of `{}` is not planned", stage.key)))?;
            let name = format!("stage@{}.toml", (self.resolve)(job)?.1);
            if !self.pack.specs.contains_key(&name) {
                let text = self.spec(job, &[])?;
                self.pack.specs.insert(name.clone(), text);
            }
            let file = written.get("file").map(|file| ("file", file.clone()));
            Ok([("from", Value::from(name))].into_iter().chain(file).collect())
        })?;
        Ok(resolved.to_toml(omitted))
    }
}

/// The pack of what was `gathered` from `scheduler`, which the file `spec` gave.
pub fn pack(
    spec: &Path,
    gathered: Gathered,
    scheduler: &Scheduler,
    resolver: &ExperimentResolver,
) -> Result<Pack> {
    let (Gathered { mut record, jobs, .. }, lines) = (gathered, scheduler.runs());
    let stages = lines.iter().filter(|line| line.role == Role::Stage);
    let stage_seconds = stages.filter_map(|line| line.manifest).fold(0.0, |sum, it| sum + it.seconds());
    let (commit, edited) = commit_of(spec).unzip();
    let mut packer = Packer {
        resolve: &|job| Ok((resolver.resolve(&scheduler.task(job))?, scheduler.task(job).request.plan.id)),
        stages: lines.iter().map(|line| (line.request.dir.join("spec.toml"), line.job)).collect(),
        places: BTreeMap::new(),
        pack: Pack { commit, edited: edited.unwrap_or(false), stage_seconds, ..Pack::default() },
    };
    for row in &mut record.rows {
        for run in &mut row.runs {
            let job = jobs.get(&(row.name.clone(), run.fold, run.seed)).ok_or_else(|| {
                Error::input(format!("the search of {} has no winner yet", row.name))
                    .help("finish it with `clinlab run`")
            })?;
            let (text, fold) =
                (packer.spec(*job, &["seed"])?, run.fold.map(|fold| (FOLD.into(), fold.into())));
            // Seeds share a spec, unless each has a stage of its own.
            let names = [None, Some(("seed".into(), run.seed.into()))].map(|seed| {
                label(&row.name, &Point::from_iter(fold.clone().into_iter().chain(seed))) + ".toml"
            });
            let is_taken = packer.pack.specs.get(&names[0]).is_some_and(|other| *other != text);
            run.spec.clone_from(&names[usize::from(is_taken)]);
            packer.pack.specs.insert(run.spec.clone(), text);
        }
    }
    Ok(Pack { record, inputs: packer.places.into_values().collect(), ..packer.pack })
}
