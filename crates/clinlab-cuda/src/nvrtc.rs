//! NVRTC, which compiles CUDA C++ to a card's machine code.

#![expect(unsafe_code)]

use std::{
    ffi::{CString, c_char, c_int, c_void},
    path::{Path, PathBuf},
    ptr,
};

use crate::{
    Version,
    library::{Library, functions},
    search::matching,
};

type Program = *mut c_void;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;

functions!(Functions {
    version = nvrtcVersion(*mut c_int, *mut c_int);
    architecture_count = nvrtcGetNumSupportedArchs(*mut c_int);
    architectures = nvrtcGetSupportedArchs(*mut c_int);
    create = nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, c_int, *const c_void, *const c_void);
    compile = nvrtcCompileProgram(Program, c_int, *const *const c_char);
    log_size = nvrtcGetProgramLogSize(Program, *mut usize);
    log = nvrtcGetProgramLog(Program, *mut u8);
    cubin_size = nvrtcGetCUBINSize(Program, *mut usize);
    cubin = nvrtcGetCUBIN(Program, *mut u8);
    destroy = nvrtcDestroyProgram(*mut Program);
});

/// One loaded copy of NVRTC.
pub struct Nvrtc {
    functions: Functions,
    /// The library's file.
    pub path: PathBuf,
    /// The version of CUDA that it belongs to.
    pub version: Version,
}

impl Nvrtc {
    pub(crate) fn load(path: &Path) -> Result<Self, String> {
        let functions = Functions::load(&Library::open(path)?)?;
        let mut version = Version { major: 0, minor: 0 };
        // SAFETY: both pointers are to integers.
        unsafe { (functions.version)(&mut version.major, &mut version.minor) };
        // NVRTC opens this by name, and some of its releases do not look in their own folder.
        _ = Library::open(path.with_file_name(format!("libnvrtc-builtins.so.{version}")));
        Ok(Self { functions, path: path.into(), version })
    }

    /// The compute capabilities that the compiler compiles for, with 9.0 as 90.
    pub(crate) fn architectures(&self) -> Vec<i32> {
        let mut count = 0;
        // SAFETY: the second call writes as many integers as the first has counted.
        unsafe {
            (self.functions.architecture_count)(&mut count);
            let mut all = vec![0; count as usize];
            (self.functions.architectures)(all.as_mut_ptr());
            all
        }
    }

    /// What tells this copy's output from that of another, even of the same minor version.
    pub fn identity(&self) -> String {
        format!("NVRTC {} of {} bytes", self.version, self.path.metadata().map_or(0, |file| file.len()))
    }

    /// The cubin of `source` for an `architecture` such as `sm_90a`, or the compiler's first complaint.
    pub fn compile(&self, source: &str, architecture: &str) -> Result<Vec<u8>, String> {
        let Functions { create, compile, log_size, log, cubin_size, cubin, destroy, .. } = self.functions;
        let headers = self.header_folders().into_iter().map(|it| format!("--include-path={}", it.display()));
        let options = headers.chain([format!("--gpu-architecture={architecture}")]).map(CString::new);
        let options = options.collect::<Result<Vec<_>, _>>().map_err(|cause| cause.to_string())?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let source = CString::new(source).map_err(|cause| cause.to_string())?;
        let mut program = ptr::null_mut();
        // SAFETY: the strings outlive the program, and each buffer has the size that NVRTC gave for it.
        unsafe {
            if create(&mut program, source.as_ptr(), ptr::null(), 0, ptr::null(), ptr::null()) != 0 {
                return Err("NVRTC cannot create a program".into());
            }
            let fetch = |get_size: GetSize, get_bytes: GetBytes| {
                let mut size = 0;
                get_size(program, &mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    get_bytes(program, bytes.as_mut_ptr());
                }
                bytes
            };
            let result = match compile(program, pointers.len() as c_int, pointers.as_ptr()) {
                0 => Ok(fetch(cubin_size, cubin)),
                status => Err(first_error(&fetch(log_size, log)).unwrap_or(format!("status {status}"))),
            };
            destroy(&mut program);
            result
        }
    }

    /// clinlab's own kernels include no header, but burn's do for types such as bf16.
    fn header_folders(&self) -> Vec<PathBuf> {
        let libraries = self.path.parent().unwrap_or(Path::new("."));
        let layouts = ["../include", "../include/cccl", "../targets/*/include", "../../cuda_runtime/include"];
        layouts.iter().flat_map(|layout| matching(libraries, layout)).collect()
    }
}

fn first_error(log: &[u8]) -> Option<String> {
    let log = String::from_utf8_lossy(log);
    log.lines().find(|line| line.contains("error")).map(|line| line.trim_matches(['\0', ' ']).into())
}
