//! Joins NVIDIA's libraries to CubeCL.

mod compiler;
mod cublas;
pub(crate) mod nccl;

use std::sync::OnceLock;

use clinlab_cuda::{Card, Cublas, CudaError, KernelCache, Nvrtc, SearchPath, find_cublas, find_nvrtc};
pub(crate) use cublas::multiply;

use crate::{DeviceError, GpuFacts, LibraryInfo, path::is_plain};

/// A process loads its libraries once, for the first card that it opens.
struct Toolkit {
    nvrtc: Nvrtc,
    /// The plain kernels need none.
    cublas: Option<Cublas>,
    cache: KernelCache,
}

static TOOLKIT: OnceLock<Toolkit> = OnceLock::new();

fn toolkit() -> &'static Toolkit {
    TOOLKIT.get().expect("a CUDA device is opened with `Compute::open`")
}

impl From<CudaError> for DeviceError {
    fn from(CudaError { message, remedy }: CudaError) -> Self {
        Self::Unusable { cause: message, remedy }
    }
}

/// Finds the libraries for the card at `index`. Gives the remedy to offer if the card then fails its known answers.
pub(crate) fn load_toolkit(index: usize, facts: &mut GpuFacts) -> Result<String, DeviceError> {
    let (card, path) = (Card::open(index)?, SearchPath::from_environment());
    facts.card =
        Some(format!("{}, compute capability {}, {} MiB", card.name, card.capability, card.memory_mib));
    facts.driver = Some(match &card.driver_release {
        Some(release) => format!("{release}, CUDA {}", card.driver_cuda),
        None => format!("CUDA {}", card.driver_cuda),
    });

    let nvrtc = find_nvrtc(&path, &card)?;
    facts.nvrtc = Some(LibraryInfo { version: nvrtc.version.to_string(), path: nvrtc.path.clone() });
    let cublas = (!is_plain()).then(|| find_cublas(&path, &card, &nvrtc)).transpose()?;
    facts.cublas =
        cublas.as_ref().map(|it| LibraryInfo { version: it.version.clone(), path: it.path.clone() });
    let cache = KernelCache::from_environment();
    facts.kernel_cache =
        Some((cache.folder().into(), cache.check_writable().map_err(|cause| cause.to_string())));

    let remedy = if std::env::var_os("NVIDIA_TF32_OVERRIDE").is_some_and(|it| it != "0") {
        "unset `NVIDIA_TF32_OVERRIDE`, which lowers the precision of f32 matrix multiplications; to use \
         TF32, set `train.precision = \"tf32\"`"
            .into()
    } else if nvrtc.version > card.driver_cuda {
        let (found, supported) = (nvrtc.version, card.driver_cuda);
        format!(
            "NVRTC {found} may be too new for the driver, which supports CUDA {supported}: {}",
            card.install_advice()
        )
    } else {
        "use another node, and tell the administrator about this node".into()
    };
    _ = TOOLKIT.set(Toolkit { nvrtc, cublas, cache });
    cubecl_llvm::set_compiler(compiler::compile);
    Ok(remedy)
}
