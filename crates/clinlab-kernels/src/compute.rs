//! The device and the threads that a run computes on.

use std::{fmt, str::FromStr};

use burn::tensor::Device;

/// A device as users name it: `cpu`, `cuda` or `cuda:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// The processor.
    #[default]
    Cpu,
    /// An NVIDIA GPU, by index.
    Cuda(usize),
    /// A software Vulkan driver, on which the GPU's kernels are tested.
    #[cfg(feature = "wgpu")]
    Emulated,
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let index = text.strip_prefix("cuda:").and_then(|index| index.parse().ok());
        match (text, index) {
            ("cpu", _) => Ok(Self::Cpu),
            #[cfg(feature = "wgpu")]
            ("emulated", _) => Ok(Self::Emulated),
            ("cuda", _) => Ok(Self::Cuda(0)),
            (_, Some(index)) => Ok(Self::Cuda(index)),
            _ => Err("write `cpu`, `cuda` or `cuda:N`"),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            #[cfg(feature = "wgpu")]
            Self::Emulated => f.write_str("emulated"),
        }
    }
}

/// burn would panic at the first use of a GPU that is not there.
#[cfg(feature = "cuda")]
fn find_gpu(index: usize) -> Result<Device, String> {
    match Device::enumerate(burn::tensor::DeviceType::Cuda).into_vec().len() {
        0 => Err("no CUDA device was found; see whether `nvidia-smi` lists one".into()),
        count if index >= count => Err(format!("the last CUDA device is cuda:{}", count - 1)),
        _ => Ok(Device::cuda(index)),
    }
}

/// The memory that a GPU's allocator holds, in use or not. It seldom gives any back, so within a step this only grows.
pub fn reserved_mib(device: &Device) -> Option<u64> {
    device.memory_pool_usage().map(|usage| usage.bytes_reserved >> 20)
}

/// An opened device with its pool of CPU threads.
pub struct Compute {
    choice: DeviceChoice,
    device: Device,
    pool: rayon::ThreadPool,
}

impl Compute {
    /// Opens `choice` with `threads` CPU threads, or one for each core.
    ///
    /// The error is a sentence for the user.
    pub fn open(choice: DeviceChoice, threads: Option<usize>) -> Result<Self, String> {
        let device = match choice {
            DeviceChoice::Cpu => Device::flex(),
            #[cfg(feature = "cuda")]
            DeviceChoice::Cuda(index) => find_gpu(index)?,
            #[cfg(feature = "wgpu")]
            DeviceChoice::Emulated => Device::wgpu(burn::tensor::DeviceKind::Cpu),
            #[cfg(not(feature = "cuda"))]
            DeviceChoice::Cuda(_) => {
                return Err("this build has no CUDA support; rebuild with `--features cuda`".into());
            }
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads.unwrap_or(0))
            .stack_size(16 << 20)
            .start_handler(|_| crate::cpu::flush_subnormals())
            .build()
            .map_err(|cause| format!("cannot start threads: {cause}"))?;
        Ok(Self { choice, device, pool })
    }

    /// Runs `work` on the pool. All numerical work belongs inside, where rounding is uniform.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// The device as it was named.
    pub fn choice(&self) -> DeviceChoice {
        self.choice
    }

    /// The device to make tensors on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The number of CPU threads.
    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }
}
