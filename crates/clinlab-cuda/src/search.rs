//! Where NVIDIA's installer, Linux distributions, conda and pip put the toolkit's libraries.

use std::{
    collections::HashSet,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

/// Each names one installation, or a list of them.
const ROOT_VARIABLES: [&str; 6] =
    ["CUDA_PATH", "CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH", "PYTHONPATH"];
const SYSTEM_ROOTS: [&str; 4] = ["/usr/local/cuda", "/opt/cuda", "/usr/local", "/usr"];

/// The folders of libraries within one root.
const LAYOUTS: [&str; 8] = [
    "lib64",
    "lib",
    ".",
    "targets/*/lib",
    "lib/*-linux-gnu",
    // pip's packages: in an environment, in a `--target` folder, and in that folder's `nvidia`.
    "lib/python*/*-packages/nvidia/*/lib",
    "nvidia/*/lib",
    "cu*/lib",
];

/// The folders that may hold a toolkit, best first.
pub struct SearchPath {
    roots: Vec<PathBuf>,
}

impl SearchPath {
    /// That of this process.
    pub fn from_environment() -> Self {
        let mut path = Self::from_variables(|name| env::var_os(name));
        path.roots.extend(SYSTEM_ROOTS.map(PathBuf::from));
        path
    }

    fn from_variables(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let folders = |name| Vec::from_iter(env::split_paths(&variable(name).unwrap_or_default()));
        let mut roots: Vec<_> = ROOT_VARIABLES.into_iter().flat_map(folders).collect();
        roots.extend(folders("PATH").iter().filter_map(|bin| bin.parent().map(Path::to_path_buf)));
        roots.extend(folders("HOME").iter().filter(|home| home.is_absolute()).map(|it| it.join(".local")));
        // An empty entry would stand for the working folder, which should not supply code unasked.
        roots.retain(|root| !root.as_os_str().is_empty());
        Self { roots }
    }

    /// Every copy of the library `name`, such as `nvrtc`, once.
    pub(crate) fn libraries(&self, name: &str) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for root in &self.roots {
            for layout in LAYOUTS {
                // A toolkit's stubs have no version in their names.
                found.extend(matching(root, &format!("{layout}/lib{name}.so.*")));
            }
        }
        let mut seen = HashSet::new();
        found.retain(|path| path.canonicalize().is_ok_and(|file| seen.insert(file)));
        found
    }
}

/// The paths within `folder` that match `pattern`, in order.
pub(crate) fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    let found = glob::glob(&format!("{folder}/{pattern}")).into_iter().flatten().flatten();
    // Messages show these paths, so a `.` is taken out.
    found.map(|path| path.components().collect()).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn found(variables: &[(&str, &str)], files: &[&str]) -> Vec<String> {
        let folder = tempfile::Builder::new().prefix("a [b]*").tempdir().unwrap();
        for file in files {
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let path = SearchPath::from_variables(|name| {
            variables.iter().find(|it| it.0 == name).map(|it| folder.path().join(it.1).into())
        });
        let relative = |path: &PathBuf| path.strip_prefix(folder.path()).unwrap().display().to_string();
        path.libraries("nvrtc").iter().map(relative).collect()
    }

    #[test]
    fn each_way_of_installing_is_found() {
        for (variable, value, file) in [
            ("CUDA_PATH", "cuda", "cuda/lib64/libnvrtc.so.13"),
            ("CUDA_PATH", "pip", "pip/nvidia/cu13/lib/libnvrtc.so.13"),
            ("CUDA_PATH", "nvidia", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"),
            ("CUDA_HOME", "cuda", "cuda/targets/x86_64-linux/lib/libnvrtc.so.12.8.93"),
            ("CONDA_PREFIX", "env", "env/lib/libnvrtc.so.12"),
            ("VIRTUAL_ENV", "venv", "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"),
            ("PATH", "usr/bin", "usr/lib/x86_64-linux-gnu/libnvrtc.so.12"),
            ("PATH", "local/bin", "local/lib/python3.11/dist-packages/nvidia/cu13/lib/libnvrtc.so.13"),
            ("HOME", "home", "home/.local/lib/python3.11/site-packages/nvidia/cu13/lib/libnvrtc.so.13"),
            ("LD_LIBRARY_PATH", "libs", "libs/libnvrtc.so.13"),
        ] {
            assert_eq!(found(&[(variable, value)], &[file]), [file], "{variable}");
        }
    }

    #[test]
    fn the_named_toolkit_comes_first_and_stubs_and_repeats_are_left_out() {
        let variables = [("PATH", "a/bin"), ("CONDA_PREFIX", "a"), ("CUDA_HOME", "b")];
        let files = ["a/lib/libnvrtc.so.13", "b/lib64/libnvrtc.so.12", "b/lib64/stubs/libnvrtc.so"];
        assert_eq!(found(&variables, &files), [files[1], files[0]]);
    }
}
