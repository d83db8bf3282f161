//! The site file: what one cluster calls its resources.

use std::{collections::BTreeMap, path::Path};

use clinlab_spec::{Catalog, Entries, Error, Problem, Result, Spec, one_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Gpu {
    Any(bool),
    Named(String),
}

/// What one job asks for.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Class {
    partition: Option<String>,
    account: Option<String>,
    /// As Slurm writes it, such as 4:00:00.
    time: Option<String>,
    /// Such as 32G.
    memory: Option<String>,
    #[schemars(range(min = 1, max = 65535))]
    cpus: Option<usize>,
    /// True for one GPU of any type, or the name of a type.
    gpu: Option<Gpu>,
    /// The most jobs at once.
    #[schemars(range(min = 1, max = 10_000))]
    jobs: Option<usize>,
    /// Shell lines that run first.
    setup: Option<Vec<String>>,
    /// Further arguments for sbatch.
    options: Option<Vec<String>>,
    /// How long before the time limit a job saves its run and requeues itself.
    #[schemars(range(min = 1, max = 65535))]
    warning_seconds: Option<u64>,
    /// How long a job waits for other jobs' results before it returns to the queue.
    #[schemars(range(max = 1_000_000))]
    idle_seconds: Option<u64>,
    /// How often a job may have been requeued and still requeue itself.
    #[schemars(range(max = 1_000_000))]
    requeues: Option<u32>,
}

impl Class {
    fn over(self, base: &Self) -> Self {
        let (base, both) = (base.clone(), |a: Option<Vec<_>>, b: Option<Vec<_>>| {
            Some(a.into_iter().chain(b).flatten().collect())
        });
        Self {
            partition: self.partition.or(base.partition),
            account: self.account.or(base.account),
            time: self.time.or(base.time),
            memory: self.memory.or(base.memory),
            cpus: self.cpus.or(base.cpus),
            gpu: self.gpu,
            jobs: self.jobs.or(base.jobs),
            setup: both(base.setup, self.setup),
            options: both(base.options, self.options),
            warning_seconds: self.warning_seconds.or(base.warning_seconds),
            idle_seconds: self.idle_seconds.or(base.idle_seconds),
            requeues: self.requeues.or(base.requeues),
        }
    }

    fn gres(&self) -> Option<String> {
        match self.gpu.as_ref()? {
            Gpu::Any(wanted) => wanted.then(|| "gpu:1".into()),
            Gpu::Named(name) => Some(format!("gpu:{name}:1")),
        }
    }

    /// The time limit, if it is written in one of Slurm's forms.
    fn seconds(&self) -> Option<u64> {
        let time = self.time.as_deref()?;
        let numbers =
            time.split(['-', ':']).map(|part| part.parse::<u32>().ok()).collect::<Option<Vec<_>>>()?;
        let units: &[u64] = match (time.contains('-'), numbers.len()) {
            (true, _) => &[86_400, 3600, 60, 1],
            (false, 3) => &[3600, 60, 1],
            (false, _) => &[60, 1],
        };
        Some(numbers.iter().zip(units).map(|(&number, unit)| u64::from(number) * unit).sum())
            .filter(|&seconds| seconds > 0)
    }

    fn warning_seconds(&self) -> u64 {
        self.warning_seconds.unwrap_or_else(|| self.seconds().map_or(120, |limit| (limit / 4).clamp(1, 120)))
    }

    pub fn has_gpu(&self) -> bool {
        self.gres().is_some()
    }

    pub fn cpus(&self) -> usize {
        self.cpus.unwrap_or(1)
    }

    pub fn jobs(&self) -> usize {
        self.jobs.unwrap_or(16)
    }

    pub fn setup(&self) -> &[String] {
        self.setup.as_deref().unwrap_or_default()
    }

    pub fn idle_seconds(&self) -> u64 {
        self.idle_seconds.unwrap_or(60)
    }

    pub fn requeues(&self) -> u32 {
        self.requeues.unwrap_or(1000)
    }

    /// The arguments of sbatch that it decides.
    pub fn arguments(&self) -> Vec<String> {
        let named = [
            ("partition", self.partition.clone()),
            ("account", self.account.clone()),
            ("time", self.time.clone()),
            ("mem", self.memory.clone()),
            ("gres", self.gres()),
            ("cpus-per-task", Some(self.cpus().to_string())),
            ("signal", Some(format!("B:USR1@{}", self.warning_seconds()))),
        ];
        let named = named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        self.options.iter().flatten().cloned().chain(named).collect()
    }
}

/// A cluster's classes of resources. The default asks for nothing but a CPU.
pub struct Site {
    name: String,
    classes: BTreeMap<String, Class>,
}

impl Default for Site {
    fn default() -> Self {
        Self { name: "the site file".into(), classes: [("cpu".into(), Class::default())].into() }
    }
}

impl Site {
    /// Reads a site file, which is checked as a spec is.
    pub fn load(path: &Path) -> Result<Self> {
        let mut catalog = Catalog::default();
        catalog.key::<Class>("slurm");
        catalog.key::<BTreeMap<String, Class>>("classes");
        let mut spec = Spec::load(path, &[], &catalog, &Entries::default())?;
        let (base, mut classes): (Class, BTreeMap<String, Class>) =
            (spec.settings("slurm"), spec.settings("classes"));
        if base.gpu.is_some() {
            spec.report(Problem::new(
                "slurm.gpu",
                "every job would take a GPU, a CPU baseline too",
                "move it to [classes.gpu]",
            ));
        }
        classes.entry("cpu".into()).or_default();
        classes.entry("gpu".into()).and_modify(|class| _ = class.gpu.get_or_insert(Gpu::Any(true)));
        let classes: BTreeMap<_, _> =
            classes.into_iter().map(|(name, class)| (name, class.over(&base))).collect();
        for (name, _) in
            classes.iter().filter(|(_, it)| it.seconds().is_some_and(|limit| it.warning_seconds() >= limit))
        {
            let message =
                format!("jobs of the class `{name}` would be warned of their time limit as they start");
            spec.report(Problem::new(
                format!("classes.{name}"),
                message,
                "raise `time`, or lower `warning_seconds`",
            ));
        }
        Ok(Self { name: path.display().to_string(), classes: spec.finish(Some(classes))?.0 })
    }

    /// Whether any class takes a GPU.
    pub fn has_gpus(&self) -> bool {
        self.classes.values().any(Class::has_gpu)
    }

    /// Makes every model that names no class run on the CPU.
    pub fn forget_gpus(&mut self) {
        self.classes.remove("gpu");
    }

    /// The name and the terms of the class that serves runs which ask for `asked`.
    pub(super) fn serving(&self, asked: &str) -> Result<(&String, &Class)> {
        let stand_in = || self.classes.get_key_value("cpu").filter(|_| asked == "gpu");
        self.classes.get_key_value(asked).or_else(stand_in).ok_or_else(|| {
            let known = one_of(self.classes.keys());
            Error::input(format!("`sweep.resources` asks for the class `{asked}`, which {} lacks", self.name))
                .help(format!(
                    "add [classes.{asked}] there, or pass `--set sweep.resources=CLASS` with {known}"
                ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Class;

    #[test]
    fn each_of_slurms_forms_of_time_is_read() {
        let seconds = |time: &str| Class { time: Some(time.into()), ..Class::default() }.seconds();
        let forms = ["2", "2:30", "1:00:30", "1-1", "1-0:01", "0-0:0:5", "UNLIMITED"].map(seconds);
        assert_eq!(forms, [Some(120), Some(150), Some(3630), Some(90_000), Some(86_460), Some(5), None]);
    }
}
