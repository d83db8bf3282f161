//! The layout of the runs folder: `SPEC/LABEL/SEED-ID`, beside what runs share.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clinlab_spec::{AtPath, Error, Result};
use serde::{Deserialize, Serialize};

use crate::{Cache, Leases, SharedObserver, entries};

/// The folder that holds all runs, and the cache that they share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Runs {
    root: PathBuf,
    caches: bool,
    #[serde(rename = "lease")]
    lease_duration: Duration,
    #[serde(skip)]
    observer: Option<SharedObserver>,
}

fn visible_folders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_visible =
        |path: &PathBuf| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."));
    entries(folder).into_iter().filter(is_visible)
}

impl Runs {
    /// The runs folder at `root`. Nothing is created until it is written to.
    pub fn at(root: &Path) -> Result<Self> {
        if root.is_file() {
            return Err(Error::input(format!("{} is a file, so it cannot hold runs", root.display()))
                .help("name a folder"));
        }
        let root = std::path::absolute(root).reading(root)?;
        if root.to_str().is_none() {
            return Err(Error::input(format!("the path {} is not UTF-8", root.display()))
                .help("name another with `--runs`"));
        }
        Ok(Self {
            root,
            caches: true,
            lease_duration: Duration::from_secs(Leases::LEASE_SECONDS),
            observer: None,
        })
    }

    /// The same folder, with a cache that shows `observer` its progress through large files.
    #[must_use]
    pub fn observed_by(self, observer: SharedObserver) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// The same folder, with a cache to which nothing is added.
    #[must_use]
    pub fn without_caching(self) -> Self {
        Self { caches: false, ..self }
    }

    /// The same folder, where this process may be silent for `lease` before another takes its work over.
    #[must_use]
    pub fn with_lease_duration(self, lease_duration: Duration) -> Self {
        Self { lease_duration, ..self }
    }

    /// See [`Runs::with_lease_duration`].
    pub fn lease_duration(&self) -> Duration {
        self.lease_duration
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A path below the runs folder, relative to that folder.
    pub fn inside(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).unwrap_or(path).into()
    }

    /// The name that the runs of the spec at `path` are filed under, and, if that is a run's own
    /// `spec.toml`, the folder of that run.
    pub fn name_of(path: &Path) -> (String, Option<PathBuf>) {
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        let run =
            real.parent().filter(|run| real.ends_with("spec.toml") && run.join("manifest.json").exists());
        let name = run.and_then(|run| run.ancestors().nth(2)?.file_name()).or(path.file_stem());
        // A leading dot would hide the folder, or climb out of the runs folder.
        let name = name.unwrap_or_default().to_string_lossy().trim_start_matches('.').to_owned();
        (if name.is_empty() { "spec".into() } else { name }, run.map(Path::to_owned))
    }

    /// Where a run belongs.
    pub fn path_of(&self, spec: &str, label: &str, seed: u64, id: &str) -> PathBuf {
        self.root.join(spec).join(label).join(format!("{seed}-{id}"))
    }

    /// The id in the name of a run's folder.
    pub fn id_in(run: &Path) -> Option<&str> {
        let (seed, id) = run.file_name()?.to_str()?.split_once('-')?;
        (seed.parse::<u64>().is_ok() && id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then_some(id)
    }

    /// The names of the specs that have runs here.
    pub fn specs(&self) -> Vec<String> {
        let ours = visible_folders(&self.root)
            .filter(|spec| spec.join(".claims").is_dir() || spec.join(".sweeps").is_dir());
        ours.filter_map(|spec| Some(spec.file_name()?.to_str()?.into())).collect()
    }

    /// The folders of a spec's runs, in order.
    pub fn of_spec(&self, spec: &str) -> Vec<PathBuf> {
        let all = visible_folders(&self.root.join(spec)).flat_map(|label| visible_folders(&label));
        all.filter(|run| Self::id_in(run).is_some()).collect()
    }

    /// The leases on `path` and on all else of the same spec.
    pub fn leases(&self, path: &Path) -> Leases {
        let spec = path.strip_prefix(&self.root).ok().and_then(|inside| inside.iter().next());
        Leases { root: self.root.join(spec.unwrap_or_default()), lease_duration: self.lease_duration }
    }

    /// The shared cache.
    pub fn cache(&self) -> Cache {
        let leases = Leases { root: self.root.join(".cache"), lease_duration: self.lease_duration };
        Cache { leases, stores: self.caches, observer: self.observer.clone() }
    }
}
