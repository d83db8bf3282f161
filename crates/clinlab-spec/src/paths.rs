//! Paths as a spec writes them, with variables.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::{Error, Result};

/// The folder that `${CLINLAB_DATA}` stands for.
pub fn data_folder() -> PathBuf {
    env::var_os("CLINLAB_DATA").filter(|folder| !folder.is_empty()).map_or("data".into(), PathBuf::from)
}

/// Expands `${NAME}`. A path that starts with a variable is relative to the working folder, as it
/// would be in a shell; any other is relative to `folder`.
pub(crate) fn expand_path(written: &str, folder: &Path) -> Result<PathBuf> {
    let lookup = |name: &str| match env::var(name) {
        Ok(value) if !value.is_empty() => Ok(Some(value)),
        _ if name == "CLINLAB_DATA" => Ok(Some(data_folder().to_string_lossy().into_owned())),
        _ => Err(env::VarError::NotPresent),
    };
    let expanded =
        shellexpand::full_with_context(written, || env::var("HOME").ok(), lookup).map_err(|error| {
            Error::input(format!("the environment variable `{}` is not set", error.var_name))
                .help("set it, or write `$$` for a dollar sign")
        })?;
    let from_variable = written.starts_with('$') && !written.starts_with("$$");
    Ok(if from_variable { PathBuf::from(&*expanded) } else { folder.join(&*expanded) })
}

/// How a spec writes `path`, so that no dollar sign in it is taken for a variable.
pub fn escape_path(path: &str) -> String {
    path.replace('$', "$$")
}
