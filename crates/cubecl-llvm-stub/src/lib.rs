//! Stands in for `cubecl-llvm`, whose build script downloads LLVM.
//!
//! These are the items that `cubecl-cuda` names. Nothing here compiles a kernel: each goes to the function that
//! [`set_compiler`] was given, which is how clinlab chooses its own NVRTC and caches what that compiles.

use std::sync::OnceLock;

use cubecl_core::{ir::nvidia::SmArch, prelude::KernelDefinition};
use cubecl_server::{compiler::CompilationError, kernel::BufferIOAttr};

use nvptx::ptx_version::PtxVersion;

pub mod nvptx {
    pub mod ptx_version {
        #[derive(Clone, Copy, Debug)]
        pub enum PtxVersion {}

        impl PtxVersion {
            pub fn for_driver(_driver: i32) -> Option<Self> {
                None
            }
        }

        impl std::fmt::Display for PtxVersion {
            fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match *self {}
            }
        }
    }
}

pub mod shared {
    pub mod lowered_features {
        pub enum GpuTarget {
            Nvptx,
        }

        /// Hides the tensor cores from burn, which would otherwise round the operands of every f32 product to TF32.
        pub fn restrict_features(properties: &mut cubecl_core::ir::DeviceProperties, _: GpuTarget) {
            properties.features.matmul = Default::default();
        }
    }
}

#[derive(Clone, Debug)]
pub enum LlvmTarget {
    Nvptx,
}

#[derive(Default)]
pub struct PlironOptions {
    pub arch: Option<()>,
    pub sm_arch: Option<SmArch>,
    pub ptx_version: Option<PtxVersion>,
    pub grid_constants: bool,
}

#[derive(Debug)]
pub struct NvptxModule {
    /// Anything that `cuModuleLoadData` takes, a cubin included.
    pub ptx: Vec<std::ffi::c_char>,
    pub ir: String,
    pub shared_memory_size: usize,
    pub io: Vec<BufferIOAttr>,
}

#[non_exhaustive]
pub enum PlironArtifact {
    NvptxCode(NvptxModule),
}

pub type Compile = fn(KernelDefinition, &PlironOptions) -> Result<NvptxModule, CompilationError>;

static COMPILER: OnceLock<Compile> = OnceLock::new();

/// Names the function that compiles every kernel of this process. Later calls change nothing.
pub fn set_compiler(compile: Compile) {
    _ = COMPILER.set(compile);
}

#[derive(Clone, Debug)]
pub struct PlironCompiler {
    pub target: LlvmTarget,
}

impl PlironCompiler {
    pub fn compile(
        &mut self,
        kernel: KernelDefinition,
        options: &PlironOptions,
    ) -> Result<PlironArtifact, CompilationError> {
        let compile = COMPILER.get().expect("built without LLVM: open the device with `Compute::open`");
        compile(kernel, options).map(PlironArtifact::NvptxCode)
    }

    pub fn lang_tag(&self) -> &'static str {
        "llvm"
    }
}
