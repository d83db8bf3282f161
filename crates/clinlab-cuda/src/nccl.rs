//! NCCL's all-reduce, which sums arrays across GPUs.

#![expect(unsafe_code)]

use std::{
    ffi::{c_int, c_void},
    path::PathBuf,
    ptr,
};

use crate::{
    CudaError, SearchPath,
    library::{Library, functions},
};

/// What rank 0 gives the others, so that they can find it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct NcclId(pub [u8; 128]);

functions!(Functions {
    version = ncclGetVersion(*mut c_int);
    unique_id = ncclGetUniqueId(*mut NcclId);
    initialise = ncclCommInitRank(*mut *mut c_void, c_int, NcclId, c_int);
    group_start = ncclGroupStart();
    group_end = ncclGroupEnd();
    all_reduce = ncclAllReduce(u64, u64, usize, c_int, c_int, *mut c_void, *mut c_void);
});

const FLOAT32: c_int = 7;
const SUM: c_int = 0;

/// One loaded copy of NCCL.
pub struct Nccl {
    functions: Functions,
    /// The library's file.
    pub path: PathBuf,
    /// The library's version, such as `2.27.3`.
    pub version: String,
}

/// One GPU's connection to the other ranks' GPUs.
pub struct Communicator<'a> {
    functions: &'a Functions,
    handle: *mut c_void,
}

/// So many `f32` values at `input`, whose sums over all ranks go to `output`. Both are addresses on the GPU.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the struct's comment says what they are")]
pub struct Reduction {
    pub input: u64,
    pub output: u64,
    pub count: usize,
}

fn check(status: c_int) -> Result<(), String> {
    let cause = match status {
        0 => return Ok(()),
        1 => "a CUDA call failed",
        2 => "a system or network call failed",
        5 => "it was used wrongly, as when two ranks have one GPU",
        6 => "another rank has ended",
        _ => "an internal error",
    };
    Err(format!("NCCL gave status {status}: {cause}"))
}

impl Nccl {
    /// The first NCCL on `path` that can be loaded.
    pub fn find(path: &SearchPath) -> Result<Self, CudaError> {
        let mut first_refusal = None;
        for file in path.libraries("nccl") {
            match Library::open(&file).and_then(|library| Functions::load(&library)) {
                Ok(functions) => {
                    let mut code = 0;
                    // SAFETY: the pointer is to an integer.
                    unsafe { (functions.version)(&mut code) };
                    let version = format!("{}.{}.{}", code / 10_000, code / 100 % 100, code % 100);
                    return Ok(Self { functions, path: file, version });
                }
                Err(cause) => first_refusal.get_or_insert(format!("NCCL cannot be loaded ({cause})")),
            };
        }
        Err(CudaError::new(
            first_refusal.unwrap_or("no NCCL was found, which several GPUs need to train one run".into()),
            "load the cluster's module, or `pip install nvidia-nccl-cu13` (nvidia-nccl-cu12 for CUDA 12)",
        ))
    }

    /// A new id. Only rank 0 makes one.
    pub fn unique_id(&self) -> Result<NcclId, String> {
        let mut id = NcclId([0; 128]);
        // SAFETY: the pointer is to an id.
        check(unsafe { (self.functions.unique_id)(&mut id) }).map(|()| id)
    }

    /// Waits for all `ranks` to connect.
    ///
    /// # Safety
    /// The context of this rank's GPU must be current.
    pub unsafe fn connect(&self, id: NcclId, rank: usize, ranks: usize) -> Result<Communicator<'_>, String> {
        let (functions, mut handle) = (&self.functions, ptr::null_mut());
        // SAFETY: the caller vouches for the context.
        check(unsafe { (functions.initialise)(&mut handle, ranks as c_int, id, rank as c_int) })?;
        Ok(Communicator { functions, handle })
    }
}

impl Communicator<'_> {
    /// Queues the `reductions` on `stream` as one group. Every rank must queue the same counts.
    ///
    /// # Safety
    /// The communicator's context must be current, and the values must lie in memory that nothing but `stream` uses until
    /// they are summed.
    pub unsafe fn all_reduce(&self, reductions: &[Reduction], stream: *mut c_void) -> Result<(), String> {
        let Self { functions, handle } = *self;
        // SAFETY: the caller vouches for the memory and the stream.
        unsafe {
            check((functions.group_start)())?;
            let queued = reductions.iter().try_for_each(|&Reduction { input, output, count }| {
                check((functions.all_reduce)(input, output, count, FLOAT32, SUM, handle, stream))
            });
            let ended = check((functions.group_end)());
            queued.and(ended)
        }
    }
}
