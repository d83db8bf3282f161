//! What one class of jobs asks of sbatch: the site file's keys, fitted together with its `options`.

use std::{env, num::NonZeroU16};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{command::SlurmClusters, options::SbatchOptions};

/// The options that every job needs clinlab's value of, each with the one value that agrees, if there is any.
const RESERVED: [(&str, Option<&str>); 9] = [
    ("array", None),
    ("job-name", None),
    ("no-requeue", None),
    ("nodes", Some("1")),
    ("ntasks", Some("1")),
    ("open-mode", Some("append")),
    ("output", None),
    ("signal", None),
    ("wrap", None),
];

/// The options that sbatch refuses beside `--mem`.
const OTHER_MEMORY: [&str; 2] = ["mem-per-cpu", "mem-per-gpu"];

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum GpuRequest {
    Any(bool),
    Named(String),
}

/// The resources that one Slurm job asks for.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Class {
    partition: Option<String>,
    account: Option<String>,
    /// The time limit in Slurm's format, such as 4:00:00.
    time: Option<String>,
    /// The memory for one job, such as 32G.
    memory: Option<String>,
    #[schemars(range(min = 1, max = 65535))]
    cpus: Option<usize>,
    /// True for one GPU of any type, or the name of a GPU type.
    pub(super) gpu: Option<GpuRequest>,
    /// The maximum number of jobs of this class at one time.
    #[schemars(range(min = 1, max = 10_000))]
    jobs: Option<usize>,
    /// Shell commands that run at the start of each job.
    setup: Option<Vec<String>>,
    /// Extra arguments for sbatch.
    options: Option<Vec<String>>,
    /// How many seconds before the time limit a job saves its run and requeues itself.
    #[schemars(range(min = 1, max = 65535))]
    warning_seconds: Option<u64>,
    /// How many seconds a job waits for other jobs' results before it returns to the queue.
    #[schemars(range(max = 1_000_000))]
    idle_seconds: Option<u64>,
    /// A job stops requeueing itself once it has been requeued this many times.
    #[schemars(range(max = 1_000_000))]
    requeues: Option<u32>,
}

impl Class {
    fn options(&self) -> SbatchOptions {
        SbatchOptions(self.options.clone().unwrap_or_default())
    }

    /// Moves each option that has a key of its own to that key, so that it merges as the key does. Gives each
    /// contradiction within this table, with its remedy.
    pub fn absorb_options(&mut self) -> Vec<(String, &'static str)> {
        let (mut options, mut problems) = (self.options(), Vec::new());
        let mut cpus = self.cpus.map(|cpus| cpus.to_string());
        for (name, key, value) in [
            ("partition", "partition", &mut self.partition),
            ("account", "account", &mut self.account),
            ("time", "time", &mut self.time),
            ("mem", "memory", &mut self.memory),
            ("cpus-per-task", "cpus", &mut cpus),
        ] {
            if let Some(given) = options.value(name)
                && value.replace(given.into()).is_some_and(|own| own != given)
            {
                problems.push((format!("`--{name}` contradicts `{key}`"), "remove one of them"));
            }
            options.remove(name);
        }
        for count in cpus.as_deref().into_iter().chain(options.value("cpus-per-gpu")) {
            if count.parse::<NonZeroU16>().is_err() {
                problems.push((
                    format!("`{count}` is not a valid number of CPUs"),
                    "write a whole number above 0",
                ));
            }
        }
        self.cpus = cpus.and_then(|cpus| cpus.parse().ok());
        for (name, allowed) in RESERVED {
            if options.value(name).is_some_and(|given| Some(given) != allowed) {
                problems.push((
                    format!("`--{name}` would have no effect, or stop the jobs from working"),
                    "remove it",
                ));
            }
        }
        if self.memory.is_some() && options.value("mem-per-cpu").is_some() {
            problems.push(("`--mem-per-cpu` contradicts `memory`".into(), "remove one of them"));
        }
        self.options = Some(options.0);
        problems
    }

    /// This class with what it leaves unset taken from `base`. `site_has_gpus` says whether any class takes a GPU.
    pub fn over(self, base: &Self, site_has_gpus: bool) -> Self {
        let (own, mut inherited, mut base) = (self.options(), base.options(), base.clone());
        // sbatch takes one way of counting CPUs, and one of counting memory. The class's own way wins.
        let has_no_gpu = !self.asks_for_a_gpu() && inherited.gpu_request().is_none();
        if self.cpus.is_some() || (has_no_gpu && (site_has_gpus || base.cpus.is_some())) {
            inherited.remove("cpus-per-gpu");
        }
        if has_no_gpu && (site_has_gpus || base.memory.is_some()) {
            inherited.remove("mem-per-gpu");
        }
        let counts_memory =
            |options: &SbatchOptions| OTHER_MEMORY.iter().any(|name| options.value(name).is_some());
        if self.memory.is_some() || counts_memory(&own) {
            for name in OTHER_MEMORY {
                inherited.remove(name);
            }
        }
        let options = SbatchOptions([inherited.0, own.0].concat());
        if options.value("cpus-per-gpu").is_some() {
            base.cpus = None;
        }
        if counts_memory(&options) {
            base.memory = None;
        }
        Self {
            partition: self.partition.or(base.partition),
            account: self.account.or(base.account),
            time: self.time.or(base.time),
            memory: self.memory.or(base.memory),
            cpus: self.cpus.or(base.cpus),
            gpu: self.gpu,
            jobs: self.jobs.or(base.jobs),
            setup: Some(base.setup.into_iter().chain(self.setup).flatten().collect()),
            options: Some(options.0),
            warning_seconds: self.warning_seconds.or(base.warning_seconds),
            idle_seconds: self.idle_seconds.or(base.idle_seconds),
            requeues: self.requeues.or(base.requeues),
        }
    }

    /// What is wrong with a class that has been laid over its base, with the remedy.
    pub fn problems(&self) -> Vec<(String, &'static str)> {
        let (options, mut problems) = (self.options(), Vec::new());
        if self.seconds().is_some_and(|limit| self.warning_seconds() >= limit) {
            let help = "raise `time`, or lower `warning_seconds`";
            problems.push(("would get their time-limit warning as soon as they start".into(), help));
        }
        if self.cpus.zip(self.cpus_per_gpu()).is_some_and(|(cpus, per_gpu)| cpus != per_gpu) {
            problems.push((
                "have `cpus`, and a different number in `--cpus-per-gpu`".into(),
                "remove one of them",
            ));
        }
        if self.memory.is_some() && options.value("mem-per-gpu").is_some() {
            problems.push(("have both `memory` and `--mem-per-gpu`".into(), "remove one of them"));
        }
        if let (Some(GpuRequest::Named(name)), Some(request)) = (&self.gpu, options.gpu_request())
            && !request.split(':').any(|part| part == name)
        {
            problems.push((
                format!("ask for the GPU `{name}`, and for `{request}` in `options`"),
                "remove one of them",
            ));
        }
        problems
    }

    /// The type and the number of the GPUs of one task, unless it has none or `options` asks for them.
    fn task_gpu(&self) -> Option<String> {
        match &self.gpu {
            _ if self.options().gpu_request().is_some() => None,
            Some(GpuRequest::Any(true)) => Some("1".into()),
            Some(GpuRequest::Named(name)) => Some(format!("{name}:1")),
            _ => None,
        }
    }

    /// The value of `--gres`: this `gpu`, and those in `options`.
    fn gres(&self, gpu: Option<String>) -> Option<String> {
        let options = self.options();
        let others = options.generic_resources().into_iter().map(String::from);
        let items: Vec<String> = gpu.map(|gpu| format!("gpu:{gpu}")).into_iter().chain(others).collect();
        (!items.is_empty()).then(|| items.join(","))
    }

    fn cpus_per_gpu(&self) -> Option<usize> {
        self.options().value("cpus-per-gpu")?.parse().ok()
    }

    /// The clusters that sbatch may send its jobs to.
    pub fn clusters(&self) -> SlurmClusters {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let given = self.options().value("clusters").map(String::from);
        match given.or_else(|| variable("SBATCH_CLUSTERS")).or_else(|| variable("SLURM_CLUSTERS")) {
            Some(list) => list.split(',').map(|name| Some(name.into())).collect(),
            None => [None].into(),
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

    /// Whether the class's workers compute on a GPU.
    pub fn has_gpu(&self) -> bool {
        matches!(self.gpu, Some(GpuRequest::Any(true) | GpuRequest::Named(_)))
    }

    /// Whether the class's jobs take a GPU, which `options` can ask for too.
    pub fn asks_for_a_gpu(&self) -> bool {
        self.has_gpu() || self.options().gpu_request().is_some()
    }

    pub fn cpus(&self) -> usize {
        // A second thread feeds the GPU its kernels.
        let usual = if self.has_gpu() { 2 } else { 1 };
        self.cpus.or(self.cpus_per_gpu().filter(|_| self.asks_for_a_gpu())).unwrap_or(usual)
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

    /// The arguments of sbatch that it decides. A job has a task for each of its `ranks`, on any number of nodes.
    pub fn arguments(&self, ranks: Option<usize>) -> Vec<String> {
        let named = [
            ("partition", self.partition.clone()),
            ("account", self.account.clone()),
            ("time", self.time.clone()),
            ("mem", self.memory.clone()),
            ("gres", self.gres(self.task_gpu().filter(|_| ranks.is_none()))),
            ("ntasks", ranks.map(|ranks| ranks.to_string())),
            ("gpus-per-task", ranks.and(self.task_gpu())),
            ("cpus-per-task", self.cpus_per_gpu().is_none().then(|| self.cpus().to_string())),
            ("signal", Some(format!("B:USR1@{}", self.warning_seconds()))),
        ];
        let named = named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        let mut options = self.options();
        options.remove("gres");
        options.0.into_iter().chain(named).collect()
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
