//! cuBLAS's batched matrix product.
//!
//! cuBLAS picks a routine from the sizes and the card, never by timing, and splits a long sum across blocks in a fixed
//! order. On one stream its results repeat to the bit.

#![expect(unsafe_code)]

use std::{
    ffi::{c_int, c_longlong, c_void},
    path::{Path, PathBuf},
    ptr,
};

use crate::library::{Library, functions};

type Handle = *mut c_void;

functions!(Functions {
    property = cublasGetProperty(c_int, *mut c_int);
    create = cublasCreate_v2(*mut Handle);
    set_stream = cublasSetStream_v2(Handle, *mut c_void);
    gemm = cublasGemmStridedBatchedEx(
        Handle, c_int, c_int, c_int, c_int, c_int,
        *const f32, u64, c_int, c_int, c_longlong, u64, c_int, c_int, c_longlong,
        *const f32, u64, c_int, c_int, c_longlong,
        c_int, c_int, c_int,
    );
});

const REAL_F32: c_int = 0;
const REAL_BF16: c_int = 14;
const COMPUTE_F32: c_int = 68;
const COMPUTE_TF32: c_int = 77;
const DEFAULT_ALGORITHM: c_int = -1;

/// One loaded copy of cuBLAS.
pub struct Cublas {
    functions: Functions,
    /// The library's file.
    pub path: PathBuf,
    /// The library's version, such as `13.1.0`.
    pub version: String,
}

/// cuBLAS's state for one stream.
pub struct CublasHandle<'a> {
    functions: &'a Functions,
    handle: Handle,
}

/// How a product's operands are held and multiplied. The sums and the result are f32 in any case.
#[derive(Clone, Copy, Debug)]
pub enum GemmType {
    /// In full.
    F32,
    /// Held as f32, and rounded to TF32 on the tensor cores.
    Tf32,
    /// Held as bf16.
    Bf16,
}

/// A batch of column-major matrices in a GPU's memory.
#[derive(Clone, Copy, Debug)]
pub struct DeviceMatrix {
    /// The address of the first value.
    pub address: u64,
    /// Whether the product takes the matrix's transpose.
    pub is_transposed: bool,
    /// The number of values from one column to the next.
    pub leading: usize,
    /// The number of values from one matrix to the next.
    pub batch_stride: usize,
}

/// `c = a · b + beta * c` for each matrix of a batch, with `c` of `m` rows and `n` columns, and sums of `k` terms.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "these are BLAS's names")]
pub struct Gemm {
    pub kind: GemmType,
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: DeviceMatrix,
    pub b: DeviceMatrix,
    pub beta: f32,
    pub c: DeviceMatrix,
}

fn check(status: c_int) -> Result<(), String> {
    Err(match status {
        0 => return Ok(()),
        1 => "cuBLAS could not start".into(),
        3 => "cuBLAS is out of device memory".into(),
        8 | 15 => "cuBLAS has no routine for this precision on this card".into(),
        13 => "cuBLAS could not run a matrix multiplication".into(),
        _ => format!("cuBLAS gave status {status}"),
    })
}

impl Cublas {
    pub(crate) fn load(path: &Path) -> Result<Self, String> {
        let functions = Functions::load(&Library::open(path)?)?;
        let parts = [0, 1, 2].map(|property| {
            let mut part = 0;
            // SAFETY: the pointer is to an integer.
            unsafe { (functions.property)(property, &mut part) };
            part.to_string()
        });
        Ok(Self { functions, path: path.into(), version: parts.join(".") })
    }

    /// A handle whose products are queued on `stream`.
    ///
    /// # Safety
    /// `stream` must be a stream of this thread's current context, and outlive the handle.
    pub unsafe fn on_stream(&self, stream: *mut c_void) -> Result<CublasHandle<'_>, String> {
        let (functions, mut handle) = (&self.functions, ptr::null_mut());
        // SAFETY: the caller vouches for the stream.
        unsafe {
            check((functions.create)(&mut handle))?;
            check((functions.set_stream)(handle, stream))?;
        }
        Ok(CublasHandle { functions, handle })
    }
}

impl CublasHandle<'_> {
    /// Queues a product.
    ///
    /// # Safety
    /// The handle's context must be current, and every value that `gemm` describes must lie in memory that nothing
    /// but this stream uses until the product is done. No size may exceed `i32::MAX`.
    pub unsafe fn multiply(&self, gemm: &Gemm) -> Result<(), String> {
        let &Gemm { kind, batch, m, n, k, a, b, beta, c } = gemm;
        let (operands, compute) = match kind {
            GemmType::F32 => (REAL_F32, COMPUTE_F32),
            GemmType::Tf32 => (REAL_F32, COMPUTE_TF32),
            GemmType::Bf16 => (REAL_BF16, COMPUTE_F32),
        };
        // SAFETY: the caller vouches for the memory, and cuBLAS reads both factors before it returns.
        #[rustfmt::skip]
        let status = unsafe {
            (self.functions.gemm)(
                self.handle, a.is_transposed.into(), b.is_transposed.into(), m as c_int, n as c_int, k as c_int,
                &1.0, a.address, operands, a.leading as c_int, a.batch_stride as c_longlong,
                b.address, operands, b.leading as c_int, b.batch_stride as c_longlong,
                &beta, c.address, REAL_F32, c.leading as c_int, c.batch_stride as c_longlong,
                batch as c_int, compute, DEFAULT_ALGORITHM,
            )
        };
        check(status)
    }
}
