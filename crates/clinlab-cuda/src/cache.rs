//! Compiled kernels on disk.
//!
//! Many nodes may share the folder, and locks are unreliable on network file systems. So each kernel is a file named
//! by all that decides its content, put in place by a rename, and checked against its digest when it is read.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// A folder of compiled kernels.
pub struct KernelCache {
    folder: PathBuf,
}

impl KernelCache {
    /// `CLINLAB_KERNEL_CACHE`, or else `clinlab/kernels` in the user's cache.
    pub fn from_environment() -> Self {
        let named = |name| env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let user =
            named("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"));
        Self { folder: named("CLINLAB_KERNEL_CACHE").unwrap_or_else(|| user.join("clinlab/kernels")) }
    }

    /// The cache's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Why nothing can be added to it, if so.
    pub fn check_writable(&self) -> io::Result<()> {
        self.new_file().map(drop)
    }

    /// What `compile` gives, or gave for the same `key`. A folder that cannot be written only costs time.
    pub fn get_or_compile<E>(
        &self,
        key: &[&str],
        compile: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let name = blake3::hash(key.join("\0").as_bytes());
        let path = self.folder.join(format!("{name}.cubin"));
        let digest = |code: &[u8]| blake3::keyed_hash(name.as_bytes(), code);
        if let Ok(stored) = fs::read(&path)
            && let Some((code, stored_digest)) = stored.split_last_chunk::<{ blake3::OUT_LEN }>()
            && digest(code) == *stored_digest
        {
            return Ok(code.into());
        }
        let code = compile()?;
        _ = self.new_file().and_then(|mut file| {
            file.write_all(&[&code[..], digest(&code).as_bytes()].concat())?;
            Ok(file.persist(&path)?)
        });
        Ok(code)
    }

    /// With the usual permissions, so that a group can share the folder.
    fn new_file(&self) -> io::Result<NamedTempFile> {
        fs::create_dir_all(&self.folder)?;
        tempfile::Builder::new().make_in(&self.folder, |path| fs::File::create_new(path))
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn get(cache: &KernelCache, key: &[&str], code: &str) -> String {
        String::from_utf8(cache.get_or_compile(key, || Ok::<_, ()>(code.into())).unwrap()).unwrap()
    }

    #[test]
    fn a_kernel_is_compiled_once_for_each_key_and_again_if_its_file_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let cache = KernelCache { folder: folder.path().join("new") };
        assert_eq!(get(&cache, &["sm_80", "source"], "first"), "first");
        assert_eq!(get(&cache, &["sm_80", "source"], "second"), "first");

        let file = fs::read_dir(cache.folder()).unwrap().next().unwrap().unwrap().path();
        let whole = fs::read(&file).unwrap();
        for damaged in [&whole[..0], &whole[..whole.len() - 1], &[b"F", &whole[1..]].concat()] {
            fs::write(&file, damaged).unwrap();
            assert_eq!(get(&cache, &["sm_80", "source"], "again"), "again");
        }
        assert_eq!(get(&cache, &["sm_90a", "source"], "other"), "other");
    }

    #[test]
    fn writers_that_race_leave_one_whole_file_for_each_kernel() {
        let folder = tempfile::tempdir().unwrap();
        let cache = KernelCache { folder: folder.path().into() };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for key in (0..20).map(|number| number.to_string()) {
                        let code = key.repeat(10_000);
                        assert_eq!(get(&cache, &[&key], &code), code);
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 20);
    }

    #[test]
    fn a_folder_that_cannot_be_made_still_gives_the_kernel() {
        let file = NamedTempFile::new().unwrap();
        let cache = KernelCache { folder: file.path().join("kernels") };
        assert!(cache.check_writable().is_err());
        assert_eq!(get(&cache, &["source"], "code"), "code");
    }
}
