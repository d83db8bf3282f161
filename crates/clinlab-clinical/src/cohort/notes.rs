//! Picks each stay's notes out of the stream, and joins them.

use std::cmp::Reverse;

use chrono::FixedOffset;
use clinlab_data::{Example, headings::may_name_split};
use clinlab_mapped::{MOST_BYTES_IN_MEMORY, Text};
use clinlab_runs::{FlowStep, Observer, Report};
use clinlab_spec::Result;
use clinlab_table::{
    BadRows, Cell, ExtraCells, Place,
    time::{Clock, Time, Timestamp},
};
use foldhash::HashMap;

use super::{
    stays::{Note, SplitRows, Stay, Stays, flag, id_in},
    study::{CohortTarget, NoteTime, Study, Summaries, is_listed, warn_unmatched},
    tables::{Hospital, Notes},
};

const NO_NOTE: &str = "has no note in the window";

/// Why a note is passed over, in the order in which the rules apply.
#[derive(Clone, Copy)]
enum SkipReason {
    Category,
    NoStay,
    OutsideCohort,
    OtherPatient,
    Error,
    Blank,
    Undated,
    Late,
    AfterReadmission,
    Superseded,
    Repeated,
}

const REASONS: [&str; 11] = [
    "of another category",
    "belongs to no known stay",
    "its stay is left out",
    "its stay is another patient's",
    "marked as an error",
    "the text is blank",
    "has no date",
    "after the cut-off",
    "written after the readmission",
    "not the stay's last summary",
    "repeats another summary of its stay",
];

struct NoteCollector<'a> {
    table: &'a Notes,
    hospital: &'a Hospital,
    study: &'a Study,
    stays: &'a mut Stays,
    clock: &'a mut Clock,
    misplaced: BadRows,
    /// The notes without a time, of stays that have a later admission.
    undated: BadRows,
    splits: SplitRows,
    /// Whether each category that was met is wanted.
    categories: HashMap<String, bool>,
    /// The size of the notes that were read since the last ones were spilled.
    bytes_in_memory: usize,
}

impl NoteCollector<'_> {
    fn wants(&mut self, category: Option<&str>) -> bool {
        let Some(category) = category.or(self.table.sole_category) else { return true };
        self.categories.get(category).copied().unwrap_or_else(|| {
            let wanted =
                match (is_listed(category, &self.hospital.summary_categories), &self.study.categories) {
                    (true, _) => self.study.reads_summaries(),
                    (false, Some(categories)) => is_listed(category, categories),
                    (false, None) => self.study.is_early(),
                };
            *self.categories.entry(category.into()).or_insert(wanted)
        })
    }

    /// The time that the note is about, and the earliest and the latest at which it may have been written, in `zone`.
    fn times(
        &mut self,
        [time, date, stored]: [&Cell; 3],
        zone: Option<FixedOffset>,
        place: &Place,
    ) -> Result<[Option<Time>; 3]> {
        let (study, clock) = (self.study, &mut *self.clock);
        if study.is_early() && [time, date, stored].iter().all(|&cell| *cell == Cell::Absent) {
            return Err(
                place.error("no column says when the note was written", "give its name as `data.notes.time`")
            );
        }
        let mut first = |cells: [(&Cell, &str); 2]| match clock.read(cells[0].0, cells[0].1, place)? {
            None => clock.read(cells[1].0, cells[1].1, place),
            found => Ok(found),
        };
        let local = |time: Timestamp| {
            // Daylight saving may begin or end during a stay, and a calendar day then follows the clock.
            let shift =
                time.zone.zip(zone).map(|(own, stay)| (own.local_minus_utc() - stay.local_minus_utc()).abs());
            let keeps_its_clock = study.window.counts_days() && shift.is_some_and(|seconds| seconds <= 3600);
            if keeps_its_clock { time.local } else { time.in_zone(zone) }
        };
        if study.note_time == NoteTime::ChartDate {
            return Ok([first([(date, "date"), (time, "time")])?.map(|time| local(time).date().into()); 3]);
        }
        let charted = first([(time, "time"), (date, "date")])?;
        let needs_stored = study.is_early() || study.target == CohortTarget::Readmission;
        let stored = if needs_stored { clock.read(stored, "stored", place)? } else { None };
        let written = match stored {
            Some(stored) => Some(local(stored.latest())).max(charted.map(local)),
            None => charted.map(|time| local(time.latest())),
        };
        Ok([charted.map(local), stored.map(local).max(charted.map(local)), written])
    }

    /// Moves the stays' notes to a scratch file, if so many more `bytes` would be too many.
    fn make_room(&mut self, bytes: usize) -> Result<()> {
        self.bytes_in_memory += bytes;
        if self.bytes_in_memory > 4 * MOST_BYTES_IN_MEMORY {
            self.bytes_in_memory = bytes;
            Text::spill(
                self.stays.list.iter_mut().flat_map(|stay| &mut stay.notes).map(|note| &mut note.text),
            )?;
        }
        Ok(())
    }

    fn offer(&mut self, place: Place, cells: [Cell; 9], extra: &ExtraCells) -> Result<Option<SkipReason>> {
        let [text, id, patient, category, time, date, stored, is_error, description] = &cells;
        if !self.wants(category.text("category", &place)?) {
            return Ok(Some(SkipReason::Category));
        }
        let Some(number) = id_in(id, "stay", &place)?.and_then(|id| self.stays.find(id, &place)) else {
            return Ok(Some(SkipReason::NoStay));
        };
        if !self.stays.list[number].in_cohort || self.stays.list[number].metadata.excluded.is_some() {
            return Ok(Some(SkipReason::OutsideCohort));
        }
        if !self.stays.belongs(number, patient, &place)? {
            self.misplaced.add(&place, Some(&self.stays.list[number].place));
            return Ok(Some(SkipReason::OtherPatient));
        }
        let unclear =
            || place.error("column `is_error` is neither yes nor no", "write 1 or 0, or leave it blank");
        if !self.study.keep_errors
            && is_error.value("is_error", &place)?.map_or(Some(false), flag).ok_or_else(unclear)?
        {
            return Ok(Some(SkipReason::Error));
        }
        let text = text.text("text", &place)?.unwrap_or_default();
        if text.trim().is_empty() {
            return Ok(Some(SkipReason::Blank));
        }
        self.make_room(text.len())?;
        self.splits.add(number, extra, &place)?;
        let [charted, earliest, latest] =
            self.times([time, date, stored], self.stays.list[number].zone, &place)?;
        let time = if self.study.is_early() { latest } else { charted };
        let stay = &mut self.stays.list[number];
        // Dropping a note that only may be later would drop the summaries of the quickest readmissions alone.
        let is_after_readmission = stay
            .readmitted
            .is_some_and(|local| earliest > Some(Timestamp { local, zone: None }.latest().local));
        if stay.readmitted.is_some() && earliest.is_none() && !self.study.keep_notes_after_readmission {
            self.undated.add(&place, None);
        }
        let skip = match (stay.admitted.and_then(|admitted| self.study.window.cutoff(admitted)), time) {
            (Some(_), None) => return Ok(Some(SkipReason::Undated)),
            (Some(cutoff), Some(time)) if time >= cutoff => return Ok(Some(SkipReason::Late)),
            _ if is_after_readmission && !self.study.keep_notes_after_readmission => {
                return Ok(Some(SkipReason::AfterReadmission));
            }
            (Some(_), Some(_)) => None,
            (None, _) => match (self.study.summaries, stay.notes.last()) {
                (Summaries::Last, Some(last)) if time < last.time => return Ok(Some(SkipReason::Superseded)),
                (Summaries::Last, Some(_)) => stay.notes.pop().map(|_| SkipReason::Superseded),
                _ => None,
            },
        };
        let description = description.value("description", &place)?.filter(|_| !self.study.is_early());
        let note =
            Note { time, description: description.unwrap_or_default().into(), text: text.into(), place };
        let drops_repeats = !self.study.is_early() && self.study.summaries == Summaries::Distinct;
        match stay.notes.iter_mut().take_while(|_| drops_repeats).find(|kept| kept.text == note.text) {
            Some(kept) if note.order() < kept.order() => *kept = note,
            Some(_) => {}
            None => {
                stay.notes.push(note);
                return Ok(skip);
            }
        }
        Ok(Some(SkipReason::Repeated))
    }
}

impl Note {
    fn order(&self) -> (Option<Time>, Reverse<&str>) {
        (self.time, Reverse(&self.description))
    }
}

pub(super) fn collect(
    table: &Notes,
    stays: &mut Stays,
    hospital: &Hospital,
    study: &Study,
    clock: &mut Clock,
    observer: &dyn Observer,
) -> Result<FlowStep> {
    let mut collector = NoteCollector {
        table,
        hospital,
        study,
        stays,
        clock,
        misplaced: BadRows::default(),
        undated: BadRows::default(),
        splits: SplitRows::default(),
        categories: HashMap::default(),
        bytes_in_memory: 0,
    };
    let (mut stage, mut skipped) = (FlowStep::of_rows(&table.file.path.name(), 0), [0; REASONS.len()]);
    hospital.open("notes", &table.file)?.read_with_extra(
        table.columns(hospital, study),
        &may_name_split,
        observer,
        |place, cells, extra| {
            stage.count += 1;
            collector.offer(place, cells, extra)?.inspect(|&skip| skipped[skip as usize] += 1);
            Ok(())
        },
    )?;
    for (reason, count) in REASONS.iter().zip(skipped) {
        stage.exclude(reason, count);
    }
    collector.splits.assign(&mut collector.stays.list)?;
    if !study.is_early() {
        collector
            .undated
            .warn("a note has no time, so it may have been written after the readmission,", observer);
    }
    collector.misplaced.warn("a note is left out because its stay is another patient's", observer);
    let has_categories = table.sole_category.is_some() || !collector.categories.is_empty();
    if !has_categories && !study.is_early() && collector.stays.list.iter().any(|stay| stay.notes.len() > 1) {
        observer.report(Report::Warning(
            "the notes have no column `category`, so all of a stay's notes are read, and not only its discharge \
             summary; if another column holds the category, give its name as `data.notes.category`",
        ));
    }
    if table.sole_category.is_none() && !collector.categories.is_empty() {
        let occurs = |name: &str| collector.categories.keys().any(|category| is_listed(category, &[name]));
        warn_unmatched("summary_categories", &hospital.summary_categories, occurs, observer);
        warn_unmatched("categories", study.categories.iter().flatten(), occurs, observer);
    }
    Ok(stage)
}

fn joined(notes: &[Note]) -> String {
    notes.iter().map(|note| note.text.as_str()).collect::<Vec<_>>().join("\n\n")
}

pub(super) fn example(mut stay: Stay, study: &Study) -> Example {
    if study.is_early() || study.summaries == Summaries::Distinct {
        stay.notes.sort_by(|a, b| a.order().cmp(&b.order()));
    }
    let mut metadata = stay.metadata;
    if let Some(cutoff) =
        study.test_window.zip(stay.admitted).and_then(|(window, admitted)| window.cutoff(admitted))
    {
        match stay.notes.partition_point(|note| note.time < Some(cutoff)) {
            0 => metadata.excluded_from_test = metadata.excluded_from_test.or(Some(NO_NOTE.into())),
            count => metadata.test_text = Some(joined(&stay.notes[..count]).into()),
        }
    }
    let place = stay.notes.first().map_or(stay.place, |note| note.place.clone());
    if stay.notes.is_empty() {
        metadata.excluded.get_or_insert_with(|| NO_NOTE.into());
    }
    let mut example = Example::new(stay.id, joined(&stay.notes), stay.labels, place);
    example.number = stay.days;
    example.patient = stay.patient.map(Into::into);
    example.metadata = metadata;
    example
}
