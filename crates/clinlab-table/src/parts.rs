//! A table that is a folder of files, as Spark, pandas and the `datasets` library write it.

use std::path::{Path, PathBuf};

use clinlab_spec::{AtPath, Result};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use walkdir::WalkDir;

use crate::{Format, Place, TableOptions, plain_name, read_json};

/// One file of a table.
pub(crate) struct Part {
    pub path: PathBuf,
    pub format: Format,
    /// The columns that the names of its folders give, as `year=2020` does.
    pub constants: Vec<(String, String)>,
}

/// The `state.json` of a folder that `datasets` saved.
#[derive(Deserialize)]
struct SavedDataset {
    #[serde(rename = "_data_files")]
    files: Vec<SavedFile>,
}

#[derive(Deserialize)]
struct SavedFile {
    filename: PathBuf,
}

/// The files in and below `folder` that are not hidden, in the order of their names.
pub fn visible_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let entry = entry.reading(folder)?;
        if !entry.file_type().is_dir() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// Whether the file is about the data, or was left by a program, and so holds no example.
pub fn is_documentation(file: &Path) -> bool {
    let name = plain_name(file).to_string_lossy().to_lowercase();
    let stem = name.split('.').next().unwrap_or_default();
    ["readme", "license", "licence", "copying", "sha256sums", "dataset_info", "dataset_infos", "dataset_dict"]
        .contains(&stem)
        || ["thumbs.db", "desktop.ini"].contains(&name.as_str())
        || name.starts_with("~$")
}

/// The files of the table in `folder`, in the order in which they are read.
pub fn table_parts(folder: &Path, options: &TableOptions) -> Result<Vec<PathBuf>> {
    Ok(parts_of(folder, options)?.into_iter().map(|part| part.path).collect())
}

fn constants(inside: &Path) -> Vec<(String, String)> {
    let folders = inside.parent().into_iter().flat_map(Path::iter).map(|name| name.to_string_lossy());
    let constant = |name: &str| {
        let (column, value) = name.split_once('=')?;
        let value = if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { value };
        Some((column.into(), percent_decode_str(value).decode_utf8_lossy().into()))
    };
    folders.filter_map(|name| constant(&name)).collect()
}

pub(crate) fn parts_of(folder: &Path, options: &TableOptions) -> Result<Vec<Part>> {
    let place = Place::file(folder.display());
    let part = |path: PathBuf, format| Part {
        constants: constants(path.strip_prefix(folder).unwrap_or(&path)),
        path,
        format,
    };
    let mut files = visible_files(folder)?;
    // `datasets` later writes its caches into the same folder, so only its own list tells which files are the data.
    if folder.join("dataset_info.json").is_file() && folder.join("state.json").is_file() {
        let (saved, _): (SavedDataset, _) =
            read_json(&folder.join("state.json"), "what `save_to_disk` writes")?;
        let listed =
            saved.files.iter().map(|file| folder.join(file.filename.file_name().unwrap_or_default()));
        return Ok(listed.map(|path| part(path, Format::Arrow)).collect());
    }
    let is_marker = |file: &Path| {
        let inside = file.strip_prefix(folder).unwrap_or(file);
        inside
            .iter()
            .any(|name| name.as_encoded_bytes().starts_with(b"_") && !name.as_encoded_bytes().contains(&b'='))
    };
    files.retain(|file| !is_documentation(file) && !is_marker(file));
    let Some(first) = files.first().cloned() else {
        return Err(place.error("the folder holds no data", "name a file, or a folder that holds some"));
    };
    let choose =
        |remedy: &str| options.set_in.or_set(remedy, "to say which files to read", "format", "\"parquet\"");
    let format = match options.format {
        Some(format) => {
            let format = if format == Format::Feather { Format::Arrow } else { format };
            if files.iter().any(|file| Format::of_path(file) == Some(format)) {
                files.retain(|file| Format::of_path(file) == Some(format));
            }
            format
        }
        None => {
            if let Some(other) = files.iter().find(|file| Format::of_path(file) != Format::of_path(&first)) {
                let cause = format!("{} and {} are of different formats", first.display(), other.display());
                return Err(place.error(cause, choose("name the table's own files")));
            }
            Format::of_path(&first).ok_or_else(|| {
                place.error(
                    "the format cannot be inferred from the names of its files",
                    choose("add an extension"),
                )
            })?
        }
    };
    let parts: Vec<_> = files.into_iter().map(|path| part(path, format)).collect();
    if !format.is_columnar() && parts.iter().any(|part| !part.constants.is_empty()) {
        let cause = "its folders' names hold columns, which are read only for Parquet and Arrow";
        return Err(place.error(cause, "to do without those columns, name the files with a glob"));
    }
    Ok(parts)
}
