//! The few calls of MPI that ranks need.
//!
//! The `mpi` crate links one implementation when it is built, and a cluster's is seldom that one. Implementations have one
//! of two binary interfaces, Open MPI's and MPICH's, which differ here only in their constants.

#![expect(unsafe_code)]

use std::{
    env,
    ffi::{CStr, c_int, c_void},
    ops::Range,
    path::PathBuf,
    ptr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use clinlab_spec::{Error, Result};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::{
    flag::RaisedFlag,
    launcher::{INSTALL_ADVICE, Launcher},
};

const VARIABLE: &str = "CLINLAB_MPI_LIBRARY";
const OPEN_MPI_FILES: [&str; 1] = ["libmpi.so.40"];
const MPICH_FILES: [&str; 2] = ["libmpich.so.12", "libmpi.so.12"];
const THREAD_SERIALIZED: c_int = 2;
/// A rank that has waited this long begins to sleep between its polls.
const BUSY_WAIT: Duration = Duration::from_millis(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

static IS_WAITING: AtomicBool = AtomicBool::new(false);

/// Whether this process is waiting for other ranks. It then uses no CPU, though they may be busy.
pub fn is_waiting() -> bool {
    IS_WAITING.load(Relaxed)
}

/// An `int` in MPICH and a pointer in Open MPI. On 64-bit Linux either is passed in one register or stack slot.
type Handle = usize;
type Counts = *const c_int;
type AllGather = unsafe extern "C" fn(
    *const u8,
    c_int,
    Handle,
    *mut u8,
    Counts,
    Counts,
    Handle,
    Handle,
    *mut Handle,
) -> c_int;
type AllToAll = unsafe extern "C" fn(
    *const u8,
    Counts,
    Counts,
    Handle,
    *mut u8,
    Counts,
    Counts,
    Handle,
    Handle,
    *mut Handle,
) -> c_int;

/// An initialised MPI. An error in any call ends all the ranks, as is MPI's default.
pub struct Mpi {
    world: Handle,
    byte: Handle,
    all_gather: AllGather,
    all_to_all: AllToAll,
    test: unsafe extern "C" fn(*mut Handle, *mut c_int, *mut c_void) -> c_int,
    finalize: unsafe extern "C" fn() -> c_int,
    pub rank: usize,
    pub size: usize,
    /// The implementation's name and version.
    pub version: String,
}

/// The files that may be the launcher's library, from the likeliest.
fn candidates() -> Vec<PathBuf> {
    if let Some(given) = env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        return vec![given.into()];
    }
    let is_open_mpi = ["OMPI_COMM_WORLD_SIZE", "PMIX_RANK"].iter().any(|name| env::var_os(name).is_some());
    let names =
        if is_open_mpi { [&OPEN_MPI_FILES[..], &MPICH_FILES] } else { [&MPICH_FILES[..], &OPEN_MPI_FILES] };
    let program = Launcher::find().ok().and_then(|launcher| launcher.program().canonicalize().ok());
    let prefix = program.as_deref().and_then(|program| program.ancestors().nth(2));
    let mut found = Vec::new();
    for name in names.concat() {
        let beside =
            prefix.iter().flat_map(|prefix| ["lib", "lib64"].map(|folder| prefix.join(folder).join(name)));
        found.extend(beside.filter(|file| file.exists()).chain([name.into()]));
    }
    found
}

fn open_library() -> Result<&'static Library> {
    let mut first_cause = None;
    for file in candidates() {
        // SAFETY: only MPI's library is named. Open MPI's plug-ins need its symbols to be global.
        match unsafe { Library::open(Some(&file), RTLD_NOW | RTLD_GLOBAL) } {
            Ok(library) => return Ok(Box::leak(Box::new(library))),
            Err(error) => first_cause.get_or_insert(
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string),
            ),
        };
    }
    Err(Error::input(format!("MPI's library cannot be loaded ({})", first_cause.unwrap_or_default()))
        .help(format!("name its file in `{VARIABLE}`, or {INSTALL_ADVICE}")))
}

/// The sizes and the starts of `parts`, which lie within so many `bytes`.
fn counts_and_starts(parts: &[Range<usize>], bytes: usize) -> [Vec<c_int>; 2] {
    assert!(parts.iter().all(|part| part.end <= bytes) && bytes <= Mpi::MOST_BYTES);
    [
        parts.iter().map(|part| part.len() as c_int).collect(),
        parts.iter().map(|part| part.start as c_int).collect(),
    ]
}

impl Mpi {
    /// The most bytes in one call.
    pub const MOST_BYTES: usize = c_int::MAX as usize;

    pub fn initialise() -> Result<Self> {
        let library = open_library()?;
        // SAFETY: each symbol is given the type that the MPI standard gives it, and each pointer is to a local of the
        // size that the call writes.
        unsafe {
            let address =
                |name: &str| library.get::<*mut c_void>(name).map(|symbol| symbol.into_raw() as Handle);
            let (world, byte) = match (address("ompi_mpi_comm_world"), address("ompi_mpi_byte")) {
                (Ok(world), Ok(byte)) => (world, byte),
                _ => (0x4400_0000, 0x4c00_010d),
            };
            let initialise: unsafe extern "C" fn(*mut c_void, *mut c_void, c_int, *mut c_int) -> c_int =
                function(library, "MPI_Init_thread")?;
            let [rank_of, size_of]: [unsafe extern "C" fn(Handle, *mut c_int) -> c_int; 2] =
                [function(library, "MPI_Comm_rank")?, function(library, "MPI_Comm_size")?];
            let version_of: unsafe extern "C" fn(*mut u8, *mut c_int) -> c_int =
                function(library, "MPI_Get_library_version")?;
            let (all_gather, all_to_all) =
                (function(library, "MPI_Iallgatherv")?, function(library, "MPI_Ialltoallv")?);
            let (test, finalize) = (function(library, "MPI_Test")?, function(library, "MPI_Finalize")?);

            let (mut provided, mut rank, mut size, mut text) = (0, 0, 0, [0u8; 1 << 14]);
            initialise(ptr::null_mut(), ptr::null_mut(), THREAD_SERIALIZED, &mut provided);
            if provided < THREAD_SERIALIZED {
                return Err(
                    Error::input("this MPI was built without support for threads").help(INSTALL_ADVICE)
                );
            }
            rank_of(world, &mut rank);
            size_of(world, &mut size);
            version_of(text.as_mut_ptr(), &mut 0);
            let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
            let version =
                Vec::from_iter(text.split([',', '\n']).next().unwrap_or_default().split_whitespace())
                    .join(" ");
            Ok(Self {
                world,
                byte,
                all_gather,
                all_to_all,
                test,
                finalize,
                rank: rank as usize,
                size: size as usize,
                version,
            })
        }
    }

    /// MPI's own waiting would keep a core busy, which starves other ranks on it.
    fn wait(&mut self, mut request: Handle) {
        let _waiting = RaisedFlag::raise(&IS_WAITING);
        let (started, mut is_done, mut status) = (Instant::now(), 0, [0u64; 8]);
        loop {
            // SAFETY: the request is pending, and the buffer is larger than any implementation's status.
            unsafe { (self.test)(&mut request, &mut is_done, status.as_mut_ptr().cast()) };
            match started.elapsed() {
                _ if is_done != 0 => return,
                waited if waited < BUSY_WAIT => thread::yield_now(),
                waited => thread::sleep((waited / 200).min(LONGEST_SLEEP)),
            }
        }
    }

    /// Puts each rank's `own` bytes into its one of the `parts` of `all`.
    pub fn all_gather(&mut self, own: &[u8], all: &mut [u8], parts: &[Range<usize>]) {
        assert!(parts.len() == self.size && parts[self.rank].len() == own.len());
        let ([counts, starts], mut request) = (counts_and_starts(parts, all.len()), 0);
        // SAFETY: the parts lie within the buffers, which outlive the wait.
        #[rustfmt::skip]
        unsafe {
            (self.all_gather)(
                own.as_ptr(), counts[self.rank], self.byte,
                all.as_mut_ptr(), counts.as_ptr(), starts.as_ptr(), self.byte,
                self.world, &mut request,
            )
        };
        self.wait(request);
    }

    /// Sends each rank its part of `sent`, and puts what each rank sends into its part of `received`.
    pub fn all_to_all(&mut self, sent: (&[u8], &[Range<usize>]), received: (&mut [u8], &[Range<usize>])) {
        assert!(sent.1.len() == self.size && received.1.len() == self.size);
        let [sent_counts, sent_starts] = counts_and_starts(sent.1, sent.0.len());
        let ([counts, starts], mut request) = (counts_and_starts(received.1, received.0.len()), 0);
        // SAFETY: as in `all_gather`.
        #[rustfmt::skip]
        unsafe {
            (self.all_to_all)(
                sent.0.as_ptr(), sent_counts.as_ptr(), sent_starts.as_ptr(), self.byte,
                received.0.as_mut_ptr(), counts.as_ptr(), starts.as_ptr(), self.byte,
                self.world, &mut request,
            )
        };
        self.wait(request);
    }

    /// The last call of a process.
    pub fn finalize(self) {
        // SAFETY: no request is pending, and `self` is gone afterwards.
        unsafe { (self.finalize)() };
    }
}

/// # Safety
/// `F` must be the type of a pointer to the function `name`.
unsafe fn function<F: Copy>(library: &'static Library, name: &str) -> Result<F> {
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    unsafe { library.get::<F>(name) }.map(|symbol| *symbol).map_err(|_| {
        Error::input(format!("MPI's library lacks {name}, so it is older than MPI 3")).help(INSTALL_ADVICE)
    })
}
