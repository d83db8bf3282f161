//! `predict --timeline`: a stay as it stood after each of its notes.

use std::{collections::HashMap, path::PathBuf};

use clinlab_data::{Example, compare_naturally, sort_stays_by_time};
use clinlab_experiment::Model;
use clinlab_spec::{Error, Result};

use crate::terminal::Terminal;

/// The stages of a stay hold its text many times over, so only this many bytes of them exist at once.
const BATCH_BYTES: usize = 64 << 20;

pub fn validate_model(model: &Model) -> Result<()> {
    match model.schema().has_graph() {
        true => {
            Err(Error::input("a generator reads no notes, so it has no timeline")
                .help("leave out `--timeline`"))
        }
        false => Ok(()),
    }
}

/// Puts numbered files in natural order if they come in alphabetical order, as a shell expands `*.txt`. Any other
/// order is the user's own.
pub fn sort_files(files: &mut [PathBuf]) {
    let has_number = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().any(u8::is_ascii_digit))
    };
    // Most locales ignore case and punctuation.
    let collated =
        |path: &PathBuf| path.to_string_lossy().to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    if files.iter().all(has_number) && (files.is_sorted() || files.is_sorted_by_key(collated)) {
        files.sort_by(|a, b| compare_naturally(a, b));
    }
}

/// Puts each stay's notes in time order. Refuses a stay of two patients, and says when notes are taken as one stay for
/// want of ids.
pub fn arrange(notes: &mut [Example], terminal: &Terminal) -> Result<()> {
    let mut patients = HashMap::new();
    for note in notes.iter().filter(|note| note.patient.is_some()) {
        if *patients.entry(&note.id).or_insert(&note.patient) != &note.patient {
            let help = "give each stay an id of its own; `--column id=NAME` names their column";
            return Err(note.place.error("its stay already has a note of another patient", help));
        }
    }
    if let count @ 2.. = notes.iter().filter(|note| note.id.is_empty()).count() {
        terminal
            .warn(format_args!("{count} notes have no id, and are read as one stay; see `--column id=NAME`"));
    }
    sort_stays_by_time(notes)
}

/// Gives `visit` each note with those of its stay before it, and how many notes that makes, in batches.
pub fn for_each_stage(
    notes: &[Example],
    mut visit: impl FnMut(&[Example], &[usize]) -> Result<()>,
) -> Result<()> {
    let mut stays = HashMap::<&str, (String, usize)>::new();
    let (mut stages, mut numbers, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (index, note) in notes.iter().enumerate() {
        let (text, count) = stays.entry(&note.id).or_default();
        text.extend([if *count > 0 { "\n\n" } else { "" }, &note.text]);
        (*count, bytes) = (*count + 1, bytes + text.len());
        let mut stage = note.clone();
        stage.text.clone_from(text);
        stages.push(stage);
        numbers.push(*count);
        if bytes >= BATCH_BYTES || index + 1 == notes.len() {
            visit(&stages, &numbers)?;
            (stages, numbers, bytes) = (Vec::new(), Vec::new(), 0);
        }
    }
    Ok(())
}
