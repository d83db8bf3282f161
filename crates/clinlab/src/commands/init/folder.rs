//! Guesses what a path holds: splits, annotated notes, notes in class folders, or tables.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use clinlab_data::{Part, is_pubtator, outcome, split_in_name};
use clinlab_runs::{Digest, entries};
use clinlab_spec::{Result, escape_path};
use clinlab_table::{Format, Place, TableOptions, extension, is_documentation, visible_files};

use super::{
    draft::{Draft, Task},
    grid::Grid,
    table::{guess_label_file, guess_table},
};

fn set_paths(draft: &mut Draft, key: &str, paths: &[PathBuf], reason: &str) {
    let written: Vec<_> = paths.iter().map(|path| escape_path(&path.to_string_lossy())).collect();
    match &written[..] {
        [] => {}
        [only] => draft.set(key, only, reason),
        several => draft.set(key, several, reason),
    }
}

fn is_table(file: &Path) -> bool {
    Format::of_path(file).is_some_and(Format::is_table) && !is_documentation(file)
}

/// The entries of `folder` that are named after each split, if any is named after the training split.
fn split_entries(folder: &Path) -> Option<[Vec<PathBuf>; 3]> {
    let mut all = entries(folder);
    all.retain(|entry| {
        !is_documentation(entry)
            && !entry.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
    });
    all.sort();
    let mut splits = [Part::Train, Part::Valid, Part::Test].map(|part| {
        all.iter().filter(|entry| split_in_name(entry) == Some(part)).cloned().collect::<Vec<_>>()
    });
    if splits[0].is_empty() && !splits[2].is_empty() {
        // Only the development and test sets were published.
        splits.swap(0, 1);
    }
    match &all[..] {
        // A Hub repository keeps its splits in `data`.
        [only] if only.is_dir() && splits[0].is_empty() => split_entries(only),
        _ => (!splits[0].is_empty()).then_some(splits),
    }
}

/// Sets the paths of `[data]`, and gives the notes and the label files of the training split.
fn guess_paths(path: &Path, draft: &mut Draft) -> [Vec<PathBuf>; 2] {
    let Some(splits) = split_entries(path) else {
        set_paths(
            draft,
            "path",
            &[path.into()],
            "These notes are split at random, unless a column gives the splits.",
        );
        return [vec![path.into()], Vec::new()];
    };
    let mut training = Default::default();
    for (key, all) in ["train", "valid", "test"].into_iter().zip(splits) {
        let says_labels = |entry: &PathBuf| {
            entry.file_name().unwrap_or_default().to_string_lossy().to_lowercase().contains("label")
        };
        let has_folder = all.iter().any(|entry| entry.is_dir());
        let (labels, notes): (Vec<_>, Vec<_>) = all
            .iter()
            .cloned()
            .partition(|entry| all.len() > 1 && is_table(entry) && (has_folder || says_labels(entry)));
        set_paths(draft, key, &notes, "Its name suggests this split.");
        set_paths(
            draft,
            &format!("{key}_label_file"),
            &labels,
            "This table lies beside that split's notes, so it is taken to hold their labels.",
        );
        match key {
            "train" => training = [notes, labels],
            "valid" if notes.is_empty() => draft.remark(
                "No file or folder is named after the validation split, so that split is sampled from `train`.",
            ),
            _ => {}
        }
    }
    training
}

/// For notes whose subfolders are their classes.
fn guess_classes(folder: &Path, notes: &[PathBuf], draft: &mut Draft) -> Result<()> {
    let class = |note: &PathBuf| {
        let inside = note.strip_prefix(folder).ok()?.parent()?;
        Some(inside.iter().next()?.to_string_lossy().into_owned())
    };
    let classes: BTreeSet<_> = notes.iter().filter_map(class).collect();
    if classes.len() < 2 {
        let help = "put each note in a subfolder named after its class, or put one table of ids and labels beside the notes";
        return Err(Place::file(folder.display()).error("no labels are found for its notes", help));
    }
    let (mut class_of, mut shared) = (HashMap::new(), 0);
    for note in notes.iter().filter(|note| note.metadata().is_ok_and(|file| file.len() > 0)) {
        shared += usize::from(
            *class_of.entry(Digest::of_file(note)?.to_string()).or_insert(class(note)) != class(note),
        );
    }
    let count = classes.len();
    if shared > 0 {
        draft.set_task(
            Task::Multilabel,
            format!("Each of the {count} subfolders is a label, and a note may be in several."),
        );
        draft.set(
            "repeated_texts",
            "merge",
            format!("{shared} notes are copies of a note in another subfolder."),
        );
    } else if count == 2 && classes.iter().all(|class| outcome(class).is_some()) {
        draft.set_task(Task::Binary, "The two subfolders are named yes and no.");
    } else {
        draft.set_task(Task::Multiclass, format!("Each of the {count} subfolders is a class."));
    }
    Ok(())
}

/// Refuses a `folder` whose `tables` hold different things, and so are not the parts of one table.
fn check_are_parts(folder: &Path, tables: &[PathBuf], given: &TableOptions) -> Result<()> {
    let [first, .., last] = tables else { return Ok(()) };
    let names = |table: &Path| -> Result<BTreeSet<String>> {
        Ok(Grid::read(table, given)?
            .columns
            .iter()
            .map(|column| column.name.to_string().to_lowercase())
            .collect())
    };
    // A part that cannot be read alone is reported when they are read together.
    let (Ok(first), Ok(last)) = (names(first), names(last)) else { return Ok(()) };
    if 2 * first.intersection(&last).count() > first.len().min(last.len()) {
        return Ok(());
    }
    let help = "name the one table that holds the notes and their labels. For a hospital's tables of admissions and \
                notes, write a spec with `data.type = \"hospital\"`, as the manual's readmission guide does";
    Err(Place::file(folder.display())
        .error(format!("its {} tables have different columns", tables.len()), help))
}

/// A spec for the notes at `path`, of which `given` says what the user knows.
pub fn guess(path: &Path, given: &TableOptions) -> Result<Draft> {
    let mut draft = Draft::default();
    let first = split_entries(path).map_or(path.into(), |[train, ..]| train[0].clone());
    let files = if first.is_dir() { visible_files(&first)? } else { vec![first.clone()] };
    if let [only] = &files.iter().filter(|file| !is_documentation(file)).collect::<Vec<_>>()[..]
        && first == path
        && *only != path
        && (is_pubtator(only) || Format::of_path(only) == Some(Format::Conll))
    {
        return guess(only, given);
    }
    let annotated = match given.format.or(Format::of_path(&first)) {
        _ if first.is_dir() && files.iter().any(|file| extension(file) == "ann") => {
            Some(("brat", "The notes have .ann files beside them."))
        }
        Some(Format::Conll) => Some(("conll", "The files are in CoNLL's format.")),
        format if format == Some(Format::Pubtator) || is_pubtator(&first) => {
            Some(("pubtator", "The files are in PubTator's format."))
        }
        _ => None,
    };
    let (kind, reason) = annotated.unwrap_or(("files", "Tables, or folders of notes."));
    draft.set("type", kind, reason);
    let [notes, mut label_files] = guess_paths(path, &mut draft);
    if let Some(encoding) = &given.encoding {
        draft.set("encoding", encoding, "This was given with `--encoding`.");
    }
    if annotated.is_some() {
        draft.set_task(Task::Spans, "The notes are annotated with entities. To predict their codes for whole notes, write \"multilabel\".");
        return Ok(draft);
    }

    let first = &notes[0];
    let files = if first.is_dir() { visible_files(first)? } else { Vec::new() };
    let is_data = |file: &PathBuf| {
        !is_documentation(file) && !file.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"_")
    };
    let (tables, others): (Vec<_>, Vec<_>) =
        files.into_iter().filter(is_data).partition(|file| is_table(file));
    if others.len() <= tables.len() || given.format.is_some_and(Format::is_table) {
        check_are_parts(first, &tables, given)?;
        let grid = Grid::read(first, given)?;
        if label_files.is_empty() {
            guess_table(&grid, &mut draft)?;
        } else {
            guess_label_file(Some(&grid), &Grid::read(&label_files[0], given)?, &mut draft)?;
        }
        return Ok(draft);
    }
    if others.iter().any(|file| Format::of_path(file) != Some(Format::Text)) {
        draft.set("format", "txt", "Each file is read as a note, whatever its extension.");
    }
    if label_files.is_empty() && tables.len() > 1 {
        let cause = format!("any of the {} tables among its notes may hold their labels", tables.len());
        let help = "write the spec by hand, with the notes' folder as `data.path` and the table as `data.label_file`";
        return Err(Place::file(first.display()).error(cause, help));
    }
    if label_files.is_empty() && tables.len() == 1 {
        set_paths(&mut draft, "label_file", &tables, "The only table among the notes.");
        label_files = tables;
    }
    match label_files.first() {
        Some(file) => guess_label_file(
            None,
            &Grid::read(file, &TableOptions { format: None, ..given.clone() })?,
            &mut draft,
        )?,
        None => guess_classes(first, &others, &mut draft)?,
    }
    Ok(draft)
}
