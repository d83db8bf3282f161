//! A shared library that stays loaded until the process ends.

use std::{error::Error, ffi::OsStr};

pub struct Library(&'static libloading::Library);

/// The loader's own words, which libloading keeps in the error's source.
fn describe(error: libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}

#[expect(unsafe_code)]
impl Library {
    pub fn open(name: impl AsRef<OsStr>) -> Result<Self, String> {
        // SAFETY: only NVIDIA's libraries are named, and their initialisers ask nothing of the caller.
        let library = unsafe { libloading::Library::new(name.as_ref()) }.map_err(describe)?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    /// # Safety
    /// `F` must be the type of a pointer to the function `name`.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.0.get::<F>(name) }.map(|symbol| *symbol).map_err(describe)
    }
}

/// Declares a struct of a library's functions, each of which returns a status, and its `load`.
macro_rules! functions {
    ($table:ident { $($field:ident = $symbol:ident($($argument:ty),* $(,)?);)* }) => {
        struct $table {
            $($field: unsafe extern "C" fn($($argument),*) -> std::ffi::c_int,)*
        }

        impl $table {
            fn load(library: &$crate::library::Library) -> Result<Self, String> {
                // SAFETY: the signatures are those of NVIDIA's headers.
                Ok(unsafe { Self { $($field: library.function(stringify!($symbol))?,)* } })
            }
        }
    };
}
pub(crate) use functions;
