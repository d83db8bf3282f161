//! The device and the threads that a run computes on.

use std::{fmt, str::FromStr};

use burn::tensor::Device;

use crate::{DeviceError, GpuFacts, KernelTime};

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

/// The memory that a GPU's allocator holds, in use or not. It seldom gives any back, so within a step this only grows.
pub fn reserved_mib(device: &Device) -> Option<u64> {
    device.memory_pool_usage().map(|usage| usage.bytes_reserved >> 20)
}

/// An opened device with its pool of CPU threads.
pub struct Compute {
    choice: DeviceChoice,
    device: Device,
    gpu: Option<GpuFacts>,
    pool: rayon::ThreadPool,
}

impl DeviceChoice {
    /// Opens the device. A GPU must first give the right answers to a kernel and a product. What was found out about it
    /// comes back even if it cannot be used.
    pub fn open(self) -> (Option<GpuFacts>, Result<Device, DeviceError>) {
        #[cfg_attr(not(feature = "gpu"), expect(unused_mut))]
        let mut facts = GpuFacts::default();
        let device = match self {
            Self::Cpu => return (None, Ok(Device::flex())),
            #[cfg(feature = "cuda")]
            Self::Cuda(index) => crate::gpu::open_cuda(index, &mut facts),
            #[cfg(not(feature = "cuda"))]
            Self::Cuda(_) => Err(DeviceError::no_cuda()),
            #[cfg(feature = "wgpu")]
            Self::Emulated => crate::gpu::open_emulated(&mut facts),
        };
        (Some(facts), device)
    }
}

impl Compute {
    /// Opens `choice` with `threads` CPU threads, or one for each core.
    pub fn open(choice: DeviceChoice, threads: Option<usize>) -> Result<Self, DeviceError> {
        let (gpu, device) = choice.open();
        let device = device?;
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads.unwrap_or(0))
            .stack_size(16 << 20)
            .build()
            .map_err(|cause| DeviceError::Unusable {
                cause: format!("cannot start threads: {cause}"),
                remedy: "lower `--threads`".into(),
            })?;
        Ok(Self { choice, device, gpu, pool })
    }

    /// Does `work`, which a GPU's failure cuts short before it can read anything that the failure has spoilt. Then it
    /// frees the GPU's unused memory.
    pub fn catch_failure<T>(&self, work: impl FnOnce() -> T) -> Result<T, DeviceError> {
        #[cfg(feature = "gpu")]
        if self.gpu.is_some() {
            return crate::gpu::failure::catch(&self.device, work);
        }
        Ok(work())
    }

    /// What is known of the device's GPU, if it has one.
    pub fn gpu(&self) -> Option<&GpuFacts> {
        self.gpu.as_ref()
    }

    /// Runs `work` on the pool. All numerical work belongs inside, so that it keeps to these threads.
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

/// Does `work`, and times each kernel that it launches on a GPU. The slowest comes first.
pub fn profile<T>(work: impl FnOnce() -> T) -> (T, Vec<KernelTime>) {
    #[cfg(feature = "gpu")]
    return crate::gpu::profile(work);
    #[cfg(not(feature = "gpu"))]
    (work(), Vec::new())
}
