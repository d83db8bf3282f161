//! The order of a stay's notes in a timeline.

use std::{
    cmp::Ordering,
    path::{Path, PathBuf},
};

use chrono::NaiveTime;
use clinlab_runs::{Observer, Report};
use clinlab_spec::{Error, Result};
use clinlab_table::{BadRows, Cell, DateOrder, ExtraCells, Place, time::Clock};
use foldhash::HashMap;

use super::headings::{TimeKind, time_kind};
use crate::{Example, ExampleSchema};

const CHOOSE_TIME: &str = "name the column of times with `--column time=NAME`, or keep the order of the rows with `--column time=false`";

/// Compares paths as people count, so that `2.txt` comes before `10.txt`.
pub fn compare_naturally(first: &Path, second: &Path) -> Ordering {
    let [first, second] = [first, second].map(|path| path.to_string_lossy().to_lowercase());
    alphanumeric_sort::compare_str(first, second)
}

/// Reads the time of each row of one table.
pub(super) struct NoteTimes {
    clock: Clock,
    /// Whether the first time was a number, such as the hours since admission, and not a date.
    are_numbers: Option<bool>,
}

impl NoteTimes {
    pub fn new(order: Option<DateOrder>) -> Self {
        Self { clock: Clock::new(order), are_numbers: None }
    }

    /// A number that orders the row: from the `named` column, or else from the columns that plainly hold times.
    pub fn read(&mut self, named: &Cell, extra: &ExtraCells, place: &Place) -> Result<Option<f64>> {
        let found = match named {
            Cell::Absent => detected_time(extra, place)?,
            cell => cell.value("time", place)?.map(|text| ("time", text.to_owned())),
        };
        let Some((heading, text)) = found else { return Ok(None) };
        // Eight digits are a date, such as 20240110, and the clock refuses one that is in another order.
        let is_date = text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit());
        let number = text.parse::<f64>().ok().filter(|number| number.is_finite() && !is_date);
        if *self.are_numbers.get_or_insert(number.is_some()) != number.is_some() {
            return Err(place.error("some times are numbers, and others are not", CHOOSE_TIME));
        }
        if number.is_some() {
            return Ok(number);
        }
        let has_time_of_day = text.contains(':');
        let time = self.clock.read(&Cell::Text(text.into()), heading, place).map_err(|error| {
            let help = format!("{}; or {CHOOSE_TIME}", error.remedy());
            error.help(help)
        })?;
        self.clock.check()?;
        let time = time.map(|time| if has_time_of_day { time } else { time.latest() });
        Ok(time.map(|time| time.utc().and_utc().timestamp_micros() as f64))
    }
}

/// The heading and the text of the most telling time in a row.
fn detected_time<'a>(extra: &'a ExtraCells, place: &Place) -> Result<Option<(&'a str, String)>> {
    let mut found = Vec::new();
    for (heading, cell) in extra {
        if let Some(kind) = time_kind(heading)
            && let Some(text) = cell.value(heading, place)?
        {
            found.push((kind, *heading, text));
        }
    }
    found.sort_by_key(|(kind, ..)| *kind);
    let is_time_of_day = |text| NaiveTime::parse_and_remainder(text, "%H:%M").is_ok();
    match found[..] {
        [] => Ok(None),
        [(TimeKind::Time, heading, time), (TimeKind::Date, _, date), ..] if is_time_of_day(time) => {
            Ok(Some((heading, format!("{date} {time}"))))
        }
        // Beside a date, a number such as 830 may be a time of day.
        [(kind, first, text), (other_kind, second, other_text), ..]
            if text != other_text && (kind == other_kind || text.parse::<f64>().is_ok()) =>
        {
            Err(place.error(format!("both `{first}` and `{second}` may be the note's time"), CHOOSE_TIME))
        }
        [(_, heading, text), ..] => Ok(Some((heading, text.into()))),
    }
}

/// Puts the notes of each stay in the order of their times, in the positions that the stay's notes had. Notes with
/// equal times, and stays without times, keep their order.
fn sort_stays_by_time(notes: &mut [Example]) -> Result<()> {
    let mut stays: Vec<Vec<usize>> = Vec::new();
    let mut numbers = HashMap::default();
    for (position, note) in notes.iter().enumerate() {
        let number = *numbers.entry(note.id.clone()).or_insert(stays.len());
        stays.resize_with(stays.len().max(number + 1), Vec::new);
        stays[number].push(position);
    }
    let mut undated = BadRows::default();
    for positions in stays {
        let mut stay: Vec<_> =
            positions.iter().map(|&position| std::mem::take(&mut notes[position])).collect();
        if stay.iter().any(|note| note.metadata.time.is_some()) {
            for note in stay.iter().filter(|note| note.metadata.time.is_none()) {
                undated.add(&note.place, None);
            }
            stay.sort_by(|a, b| {
                a.metadata.time.unwrap_or_default().total_cmp(&b.metadata.time.unwrap_or_default())
            });
        }
        for (position, note) in positions.into_iter().zip(stay) {
            notes[position] = note;
        }
    }
    undated.refuse(
        "a note has no time, though other notes of its stay do,",
        &format!("fill it in, or {CHOOSE_TIME}"),
    )
}

/// The stages of a stay hold its text many times over, so only this many bytes of them exist at once.
const BATCH_BYTES: usize = 64 << 20;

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
pub fn arrange(notes: &mut [Example], observer: &dyn Observer) -> Result<()> {
    let mut patients = HashMap::default();
    for note in notes.iter().filter(|note| note.patient.is_some()) {
        if *patients.entry(&note.id).or_insert(&note.patient) != &note.patient {
            let help = "give each stay an id of its own; `--column id=NAME` names the column of stay ids";
            return Err(note.place.error("this note's stay already has a note of another patient", help));
        }
    }
    if let count @ 2.. = notes.iter().filter(|note| note.id.is_empty()).count() {
        let warning = format!("{count} notes have no id, and are read as one stay; see `--column id=NAME`");
        observer.report(Report::Warning(&warning));
    }
    sort_stays_by_time(notes)
}

/// Gives `visit` each note with those of its stay before it, and how many notes that makes, in batches.
pub fn for_each_stage(
    notes: &[Example],
    mut visit: impl FnMut(&[Example], &[usize]) -> Result<()>,
) -> Result<()> {
    let mut stays = HashMap::<&str, (String, usize)>::default();
    let (mut stages, mut numbers, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (index, note) in notes.iter().enumerate() {
        let (text, count) = stays.entry(&note.id).or_default();
        text.extend([if *count > 0 { "\n\n" } else { "" }, &note.text]);
        (*count, bytes) = (*count + 1, bytes + text.len());
        let mut stage = note.clone();
        stage.text = text.as_str().into();
        stages.push(stage);
        numbers.push(*count);
        if bytes >= BATCH_BYTES || index + 1 == notes.len() {
            visit(&stages, &numbers)?;
            (stages, numbers, bytes) = (Vec::new(), Vec::new(), 0);
        }
    }
    Ok(())
}

/// Refuses a model that reads no notes.
pub fn validate_schema(schema: ExampleSchema) -> Result<()> {
    if schema.generates_text() {
        return Err(
            Error::input("a generator has no scores, so it has no timeline").help("leave out `--timeline`")
        );
    }
    Ok(())
}
