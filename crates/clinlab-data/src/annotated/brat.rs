//! brat's standoff format: a folder in which each note's .txt file has an .ann file beside it.

use std::{
    collections::BTreeMap,
    path::{MAIN_SEPARATOR, Path, PathBuf},
};

use clinlab_runs::Observer;
use clinlab_spec::{AtPath, Result};
use clinlab_table::{BadRows, Place, decoded, encoding_named, open_bytes, read_text};
use walkdir::{DirEntry, WalkDir};

use super::{AnnotatedNote, Entity, for_each_line};
use crate::span::{Quoting, SpanChecker, parse_parts};

fn entries(folder: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let all = WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
    all.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub fn has_annotations(folder: &Path) -> bool {
    entries(folder).flatten().any(|entry| has_extension(entry.path(), "ann"))
}

/// The codes in an annotator's note. A code has a digit and no space, so a comment gives none.
fn codes_in_note(note: &str) -> Vec<String> {
    let parts: Vec<&str> = note.split([',', ';', '+', '|']).map(str::trim).collect();
    let is_comment = parts.iter().any(|part| part.contains(char::is_whitespace));
    let is_code = |part: &&str| !is_comment && part.contains(|letter: char| letter.is_ascii_digit());
    parts.into_iter().filter(is_code).map(String::from).collect()
}

/// The lines of one .ann file.
#[derive(Default)]
struct AnnFile {
    entities: BTreeMap<String, Entity>,
    /// The id that each normalisation or note is about, its codes, whether it is a note, and its place.
    codes: Vec<(String, Vec<String>, bool, Place)>,
}

impl AnnFile {
    /// Says whether the line is about a span, and not an attribute, a relation or an event.
    fn add(&mut self, line: &str, place: Place, checker: &SpanChecker) -> Result<bool> {
        let malformed = || {
            place.error(
                "the line is not in brat's standoff format",
                "write an id, a tab, a type with its offsets, a tab and the text",
            )
        };
        let mut cells = line.splitn(3, '\t');
        let (id, body, last) = (
            cells.next().unwrap_or_default().trim(),
            cells.next().ok_or_else(malformed)?.trim(),
            cells.next(),
        );
        let words: Vec<&str> = body.split_whitespace().collect();
        match (id.chars().next(), &words[..]) {
            (Some('T'), [kind, ..]) => {
                let parts = parse_parts(&body[kind.len()..]).ok_or_else(malformed)?;
                let span = checker.span(parts, kind, last, "the span", &place)?;
                if self
                    .entities
                    .insert(id.into(), Entity { span, codes: Vec::new(), place: place.clone() })
                    .is_some()
                {
                    return Err(
                        place.error("the id repeats an earlier one", "give each span an id of its own")
                    );
                }
            }
            (Some('N'), [_, target, reference, ..]) => {
                let code = reference.split_once(':').map_or(*reference, |(_, code)| code);
                self.codes.push(((*target).into(), vec![code.into()], false, place));
            }
            (Some('#'), [_, target, ..]) => {
                self.codes.push(((*target).into(), codes_in_note(last.unwrap_or_default()), true, place))
            }
            (Some('A' | 'M' | 'R' | 'E' | '*'), _) => return Ok(false),
            _ => return Err(malformed()),
        }
        Ok(true)
    }

    /// A span's codes are those of its normalisations or, if it has none, of its notes.
    fn finish(mut self) -> Result<Vec<Entity>> {
        let normalised: Vec<String> = self.codes.iter().filter(|it| !it.2).map(|it| it.0.clone()).collect();
        for (target, codes, is_note, place) in self.codes.into_iter().filter(|it| it.0.starts_with('T')) {
            let missing = || {
                place.error(
                    "the line refers to a span that is not in the file",
                    "restore the span, or remove the line",
                )
            };
            let entity = self.entities.get_mut(&target).ok_or_else(missing)?;
            if !(is_note && normalised.contains(&target)) {
                entity.codes.extend(codes);
            }
        }
        Ok(self.entities.into_values().collect())
    }
}

/// Every note in and below `folder`. The .ann files are read only if `needs_spans`.
pub fn read(
    folder: &Path,
    encoding: &Option<String>,
    needs_spans: bool,
    observer: &dyn Observer,
) -> Result<Vec<AnnotatedNote>> {
    // A note's text and its annotations, by its path less the extension.
    let mut pairs = BTreeMap::<PathBuf, [Option<PathBuf>; 2]>::new();
    for entry in entries(folder) {
        let file = entry.reading(folder)?.into_path();
        if let Some(kind) = ["txt", "ann"].iter().position(|extension| has_extension(&file, extension)) {
            let slot = &mut pairs.entry(file.with_extension("")).or_default()[kind];
            *slot = Some(file);
        }
    }
    let encoding = encoding_named(encoding)?;
    let (mut notes, mut unused) = (Vec::new(), BadRows::default());
    for (stem, [text, ann]) in pairs {
        observer.check_interrupted()?;
        let lone = || {
            Place::file(ann.as_deref().unwrap_or(&stem).display())
                .error("there is no .txt file with the same name", "restore the note, or remove this file")
        };
        let file = text.ok_or_else(lone)?;
        let place = Place::file(file.display());
        let text = read_text(decoded(open_bytes(&file)?, encoding), &place)?;
        let mut lines = AnnFile::default();
        if needs_spans {
            let help = "add an empty .ann file if the note has no spans, or move the note away if it is not \
                annotated yet";
            let ann = ann.ok_or_else(|| place.error("the note has no .ann file", help))?;
            let checker = SpanChecker::new(&text, Quoting::Exact);
            for_each_line(
                decoded(open_bytes(&ann)?, encoding),
                &Place::file(ann.display()),
                |place, line| {
                    if !line.trim().is_empty() && !lines.add(line, place.clone(), &checker)? {
                        unused.add(&place, None);
                    }
                    Ok(())
                },
            )?;
        }
        let id = stem.strip_prefix(folder).unwrap_or(&stem).to_string_lossy().replace(MAIN_SEPARATOR, "/");
        notes.push(AnnotatedNote { id, entities: lines.finish()?, text, place });
    }
    if notes.is_empty() {
        return Err(Place::file(folder.display())
            .error("it is not a folder with .txt files", "name a folder of brat's .txt and .ann files"));
    }
    unused.warn("an attribute, a relation or an event is not used", observer);
    Ok(notes)
}
