//! Who worked on a run: which executable, on which machine, and for how long.

use std::sync::{LazyLock, OnceLock};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{Digest, Process};

/// The commit, and the plug-in.
static DECLARED: OnceLock<[Option<String>; 2]> = OnceLock::new();

/// One executable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    /// The version of clinlab.
    pub version: String,
    /// The commit that the program was built from, if that is known.
    pub commit: Option<String>,
    /// The name and version of the plug-in program, if it is one.
    pub plugin: Option<String>,
    /// The digest of the file, which tells edited code apart.
    pub executable: Digest,
}

impl Build {
    /// Names the running build's commit and plug-in. Only the last crate to be compiled can know those
    /// without all being compiled again.
    pub fn declare(commit: Option<&str>, plugin: Option<String>) {
        _ = DECLARED.set([commit.map(String::from), plugin]);
    }

    /// The build that is running.
    pub fn current() -> &'static Self {
        static CURRENT: LazyLock<Build> = LazyLock::new(|| {
            let executable = Digest::of_file(&Process::executable());
            let [commit, plugin] = DECLARED.get().cloned().unwrap_or_default();
            Build {
                version: env!("CARGO_PKG_VERSION").into(),
                commit,
                plugin,
                executable: executable.unwrap_or_default(),
            }
        });
        &CURRENT
    }
}

/// A GPU and its software, as far as they bear on rounding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    /// The card's model, compute capability and memory.
    pub card: String,
    /// The driver's versions.
    pub driver: Option<String>,
    /// The version of the kernels' compiler.
    pub nvrtc: Option<String>,
    /// The version of cuBLAS, which the plain kernels do not use.
    pub cublas: Option<String>,
    /// `fused` or `plain`.
    pub kernels: String,
}

/// One process's work on a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// The executable.
    pub build: Build,
    /// The machine's name.
    pub host: String,
    /// `cpu` or `cuda:N`.
    pub device: String,
    /// The type of CPU, as far as it bears on rounding.
    pub processor: String,
    /// The GPU, if it computed on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Gpu>,
    /// The number of CPU threads, in each rank.
    pub threads: usize,
    /// The number of ranks, if there were several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks: Option<usize>,
    /// When the attempt began.
    pub started: DateTime<Utc>,
    /// How long the attempt took, unless it was killed.
    pub seconds: Option<f64>,
    /// The most memory that the attempt's training held on a GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_device_mib: Option<u64>,
}

impl Attempt {
    /// This machine's type of CPU, as far as it bears on rounding.
    pub fn processor() -> String {
        #[cfg(target_arch = "x86_64")]
        let widest =
            [("avx512", is_x86_feature_detected!("avx512f")), ("avx2", is_x86_feature_detected!("avx2"))];
        #[cfg(not(target_arch = "x86_64"))]
        let widest: [(&str, bool); 0] = [];
        let widest = widest.into_iter().find_map(|(name, is_there)| is_there.then_some(name));
        [std::env::consts::ARCH].into_iter().chain(widest).collect::<Vec<_>>().join(" ")
    }

    /// An attempt that begins now, on this machine.
    pub fn begin(device: String, threads: usize) -> Self {
        let host = Process::current().host.clone();
        Self {
            build: Build::current().clone(),
            ranks: None,
            host,
            device,
            processor: Self::processor(),
            gpu: None,
            threads,
            started: Utc::now(),
            seconds: None,
            peak_device_mib: None,
        }
    }

    /// Notes the time taken.
    pub fn end(&mut self) {
        self.seconds = Some((Utc::now() - self.started).as_seconds_f64());
    }
}
