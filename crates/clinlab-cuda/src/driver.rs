//! What the driver says of a card, asked before burn would panic over it.

#![expect(unsafe_code)]

use std::{
    env,
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    fs, ptr,
};

use crate::{
    CudaError, Version,
    library::{Library, functions},
};

functions!(Driver {
    init = cuInit(c_uint);
    version = cuDriverGetVersion(*mut c_int);
    count = cuDeviceGetCount(*mut c_int);
    device = cuDeviceGet(*mut c_int, c_int);
    name = cuDeviceGetName(*mut c_char, c_int, c_int);
    memory = cuDeviceTotalMem_v2(*mut usize, c_int);
    attribute = cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    retain_context = cuDevicePrimaryCtxRetain(*mut *mut c_void, c_int);
    error_name = cuGetErrorName(c_int, *mut *const c_char);
});

const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;

const OUT_OF_MEMORY: c_int = 2;
const STUB_LIBRARY: c_int = 34;
const DEVICE_UNAVAILABLE: c_int = 46;
const NO_DEVICE: c_int = 100;
const DRIVER_MISMATCH: c_int = 803;

/// One GPU, and its driver.
#[derive(Clone, Debug)]
pub struct Card {
    /// The card's model, such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// The card's compute capability.
    pub capability: Version,
    /// The size of the card's memory.
    pub memory_mib: usize,
    /// The newest CUDA that the driver knows.
    pub driver_cuda: Version,
    /// The driver's own release, such as `580.65.06`, if the system says.
    pub driver_release: Option<String>,
}

impl Card {
    /// Opens the card at `index`, among those that this process may see.
    pub fn open(index: usize) -> Result<Self, CudaError> {
        let driver = Driver::open().map_err(|cause| {
            CudaError::new(
                format!("NVIDIA's driver cannot be loaded ({cause})"),
                "use a node where `nvidia-smi` lists a GPU; in a container, pass `--gpus all` or `--nv`",
            )
        })?;
        let (mut count, mut version, mut device, mut bytes) = (0, 0, 0, 0);
        let (mut name, mut capability) = ([0u8; 256], Version { major: 0, minor: 0 });
        // SAFETY: each pointer is to a local of the type, and for `name` the length, that the call writes.
        unsafe {
            driver.check((driver.init)(0))?;
            driver.check((driver.count)(&mut count))?;
            if count == 0 {
                driver.check(NO_DEVICE)?;
            }
            if index >= count as usize {
                return Err(CudaError::new(
                    format!("the last CUDA device is cuda:{}", count - 1),
                    "devices are numbered from 0, among those that `CUDA_VISIBLE_DEVICES` leaves",
                ));
            }
            driver.check((driver.version)(&mut version))?;
            driver.check((driver.device)(&mut device, index as c_int))?;
            driver.check((driver.name)(name.as_mut_ptr().cast(), name.len() as c_int - 1, device))?;
            driver.check((driver.memory)(&mut bytes, device))?;
            driver.check((driver.attribute)(&mut capability.major, CAPABILITY_MAJOR, device))?;
            driver.check((driver.attribute)(&mut capability.minor, CAPABILITY_MINOR, device))?;
            driver.check((driver.retain_context)(&mut ptr::null_mut(), device))?;
        }
        Ok(Self {
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            capability,
            memory_mib: bytes >> 20,
            driver_cuda: Version { major: version / 1000, minor: version % 1000 / 10 },
            driver_release: fs::read_to_string("/sys/module/nvidia/version").ok().map(|it| it.trim().into()),
        })
    }
}

/// The name of one of the driver's errors, such as `CUDA_ERROR_ILLEGAL_ADDRESS`.
pub fn driver_error_name(status: i32) -> Option<String> {
    Some(Driver::open().ok()?.name_of(status))
}

impl Driver {
    fn open() -> Result<Self, String> {
        // In cudarc's order, so that this is the library that burn will call.
        Self::load(&Library::open("libcuda.so").or_else(|_| Library::open("libcuda.so.1"))?)
    }

    fn check(&self, status: c_int) -> Result<(), CudaError> {
        Err(match status {
            0 => return Ok(()),
            NO_DEVICE => CudaError::new(
                "no CUDA device was found",
                match env::var("CUDA_VISIBLE_DEVICES") {
                    Ok(list) => {
                        format!("`CUDA_VISIBLE_DEVICES` is `{list}`; compare it with `nvidia-smi -L`")
                    }
                    Err(_) => "see whether `nvidia-smi` lists one; a Slurm job must ask for its GPU".into(),
                },
            ),
            STUB_LIBRARY => CudaError::new(
                "the libcuda that was loaded is the toolkit's stub, and not the driver",
                "remove the `stubs` folder from `LD_LIBRARY_PATH`",
            ),
            OUT_OF_MEMORY | DEVICE_UNAVAILABLE => CudaError::new(
                format!("the GPU is in use or its memory is full ({})", self.name_of(status)),
                "`nvidia-smi` shows the processes that hold it; end them, or choose another with `--device cuda:N`",
            ),
            DRIVER_MISMATCH => CudaError::new(
                "the driver's library and its kernel module are of different versions",
                "the node needs a restart after its driver's update; use another until then",
            ),
            _ => CudaError::new(
                format!("the driver cannot open the GPU ({})", self.name_of(status)),
                "see what `nvidia-smi` says, and use another node",
            ),
        })
    }

    fn name_of(&self, status: c_int) -> String {
        let mut name = ptr::null();
        // SAFETY: on success the driver points `name` at a static C string.
        unsafe {
            match (self.error_name)(status, &mut name) {
                0 => CStr::from_ptr(name).to_string_lossy().into(),
                _ => format!("error {status}"),
            }
        }
    }
}
