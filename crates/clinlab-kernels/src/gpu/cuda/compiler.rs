//! Compiles CubeCL's kernels: to CUDA C++, and from there, through the cache on disk, to machine code.
//!
//! CubeCL's own route would use whichever NVRTC the system's loader finds, stop at PTX, which a driver older than NVRTC
//! refuses, and cache in a database whose locks are unsafe on a network file system.

use std::collections::HashMap;

use cubecl::prelude::KernelDefinition;
use cubecl_cpp::{
    shared::{CompilationOptions, CppCompiler, CppSupportedFeatures},
    target::Cuda,
};
use cubecl_environment::backtrace::BackTrace;
use cubecl_llvm::{NvptxModule, PlironOptions};
use cubecl_server::compiler::{CompilationError, Compiler};

use super::{Toolkit, toolkit};
use crate::gpu::failure;

pub(crate) fn compile(
    kernel: KernelDefinition,
    options: &PlironOptions,
) -> Result<NvptxModule, CompilationError> {
    let Toolkit { nvrtc, cache, .. } = toolkit();
    let name = kernel.settings.kernel_name.clone();
    let features = CppSupportedFeatures { grid_constants: options.grid_constants, ..Default::default() };
    let translation = CompilationOptions { supports_features: features, ..Default::default() };
    let translated = CppCompiler::<Cuda>::default().compile(kernel, &translation)?;

    let capability = options.sm_arch.map_or(0, |arch| arch.version());
    let architecture = format!("sm_{capability}{}", if capability >= 90 { "a" } else { "" });
    let source = translated.to_string();
    let cubin = cache
        .get_or_compile(&[&nvrtc.identity(), &architecture, &renumber_variables(&source)], || {
            nvrtc.compile(&source, &architecture)
        });
    let cubin = cubin.map_err(|complaint| {
        let reason = format!("NVRTC {} cannot compile `{name}`: {complaint}", nvrtc.version);
        failure::record(failure::classify(&reason));
        CompilationError::Generic { reason, backtrace: BackTrace::capture() }
    })?;
    Ok(NvptxModule {
        ptx: bytemuck::pod_collect_to_vec(&cubin),
        ir: source,
        shared_memory_size: translated.shared_memory_size,
        io: translated.io,
    })
}

/// `source` with its variables, such as `v12`, numbered in the order of their first use. CubeCL numbers shared arrays
/// differently in each process, which would make one kernel several entries of the cache.
fn renumber_variables(source: &str) -> String {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let (mut numbers, mut renumbered) = (HashMap::new(), String::new());
    for piece in source.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        if word.strip_prefix('v').is_some_and(|digits| digits.parse::<u32>().is_ok()) {
            let next = numbers.len();
            renumbered += &format!("v{}{}", numbers.entry(word).or_insert(next), &piece[word.len()..]);
        } else {
            renumbered += piece;
        }
    }
    renumbered
}
