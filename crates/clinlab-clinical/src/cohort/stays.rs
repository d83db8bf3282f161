//! The stays, which the other tables are joined to.

use chrono::{FixedOffset, TimeDelta};
use clinlab_data::{
    CandidateColumns, Metadata,
    headings::may_name_split,
    ids::{IdInterner, Spellings, plain},
    part_named,
};
use clinlab_mapped::Text;
use clinlab_runs::{FlowStep, Observer, Report};
use clinlab_spec::Result;
use clinlab_table::{
    BadRows, Cell, ExtraCells, Place,
    time::{Clock, Time, Timestamp},
};

use super::{
    study::{CohortTarget, Study, is_listed, warn_unmatched},
    tables::{Admissions, Hospital, RepeatedStays},
};

/// How hospitals begin the name of a planned type of admission.
const PLANNED_PREFIXES: [&str; 5] = ["plan", "elect", "schedul", "booked", "waiting list"];

#[derive(Default)]
pub(super) struct Stay {
    pub id: String,
    pub patient: Option<String>,
    pub place: Place,
    /// The time zone that the admission is written in. All the stay's times are on its clocks.
    pub zone: Option<FixedOffset>,
    /// Nothing if no table of admissions was read.
    pub admitted: Option<Time>,
    pub discharged: Option<Time>,
    pub died: bool,
    pub died_at: Option<Time>,
    /// When the next unplanned admission began, if readmission is predicted.
    pub readmitted: Option<Time>,
    pub admission_type: String,
    pub labels: Vec<String>,
    /// The length in days, if that is predicted as a number.
    pub days: Option<f64>,
    pub in_cohort: bool,
    pub metadata: Metadata,
    pub notes: Vec<Note>,
}

impl Stay {
    pub fn admission(&self) -> Option<Timestamp> {
        self.admitted.map(|local| Timestamp { local, zone: self.zone })
    }

    /// Whether the stay ends before it begins, or lasts over ten years.
    pub fn has_impossible_dates(&self) -> bool {
        // A date alone is read as the start of its day.
        self.admitted.zip(self.discharged).is_some_and(|(admitted, discharged)| {
            discharged.date() < admitted.date() || discharged - admitted > TimeDelta::days(3653)
        })
    }
}

/// A table's candidates for a split column, with the stay of each row.
#[derive(Default)]
pub(super) struct SplitRows {
    columns: CandidateColumns,
    stays: Vec<(usize, Place)>,
}

impl SplitRows {
    pub fn add(&mut self, stay: usize, extra: &ExtraCells, place: &Place) -> Result<()> {
        if extra.is_empty() {
            return Ok(());
        }
        self.stays.push((stay, place.clone()));
        self.columns.add_row(extra, place)
    }

    /// Gives the stays their splits, if the table has a split column.
    pub fn assign(self, stays: &mut [Stay]) -> Result<()> {
        let mut clashes = BadRows::default();
        for ((stay, place), split) in self.stays.iter().zip(self.columns.splits()?.unwrap_or_default()) {
            let Some(split) = split else { continue };
            let known = stays[*stay].metadata.split.get_or_insert_with(|| split.to_string());
            if part_named(Some(known)) != part_named(Some(&split)) {
                clashes.add(place, None);
            }
        }
        clashes.refuse("the split column puts one stay in two splits", "give all rows of a stay one split")
    }
}

pub(super) struct Stays {
    /// In the order of their numbers in `ids`.
    pub list: Vec<Stay>,
    ids: IdInterner,
    patients: IdInterner,
}

/// The id in a cell.
pub(super) fn id_in<'a>(cell: &'a Cell, column: &str, place: &Place) -> Result<Option<&'a str>> {
    Ok(cell.value(column, place)?.map(plain))
}

/// Yes or no, also as a database writes it.
pub(super) fn flag(text: &str) -> Option<bool> {
    clinlab_data::outcome(text)
        .or(["f", "t"].iter().position(|letter| text.eq_ignore_ascii_case(letter)).map(|at| at == 1))
}

impl Stays {
    pub fn new(spellings: Spellings) -> Self {
        Self { list: Vec::new(), ids: IdInterner::new(spellings), patients: IdInterner::new(spellings) }
    }

    pub fn find(&mut self, id: &str, place: &Place) -> Option<usize> {
        self.ids.find(id, place)
    }

    /// The number of a stay, which is added if it is new.
    pub fn add(&mut self, id: &str, place: &Place) -> usize {
        let number = self.ids.add(id, place);
        if number == self.list.len() {
            self.list.push(Stay { id: id.into(), place: place.clone(), ..Stay::default() });
        }
        number
    }

    /// Whether a row's patient may be that of the stay, who is so named if unknown until now.
    pub fn belongs(&mut self, stay: usize, patient: &Cell, place: &Place) -> Result<bool> {
        let known = &mut self.list[stay].patient;
        let Some(patient) = id_in(patient, "patient", place)?.filter(|&id| known.as_deref() != Some(id))
        else {
            return Ok(true);
        };
        let number = self.patients.add(patient, place);
        let patient = self.patients.spelling(number);
        Ok(known.get_or_insert_with(|| patient.into()) == patient)
    }

    pub fn check(&self) -> Result<()> {
        self.ids.check("stay").and_then(|()| self.patients.check("patient"))
    }

    pub fn read(
        &mut self,
        table: &Admissions,
        hospital: &Hospital,
        study: &Study,
        clock: &mut Clock,
        observer: &dyn Observer,
    ) -> Result<FlowStep> {
        let (mut stage, mut repeats, mut blanks) =
            (FlowStep::of_rows(&table.file.path.name(), 0), BadRows::default(), BadRows::default());
        let (mut has_deaths, mut has_types) = (false, false);
        let died_column = table.died.as_ref().map_or("died".into(), ToString::to_string);
        let (rows, mut splits) = (hospital.open("admissions", &table.file)?, SplitRows::default());
        rows.read_with_extra(table.columns(), &may_name_split, observer, |place, cells, extra| {
            let [id, patient, admitted, discharged, died, admission_type, expired] = cells;
            stage.count += 1;
            let admitted = clock.read(&admitted, "admitted", &place)?;
            let whole = admitted.is_some() && id_in(&patient, "patient", &place)?.is_some();
            let Some(id) = id_in(&id, "stay", &place)?.filter(|_| whole) else {
                blanks.add(&place, None);
                return Ok(());
            };
            let number = self.add(id, &place);
            if self.list[number].admitted.is_some() {
                repeats.add(&place, Some(&self.list[number].place));
                return Ok(());
            }
            self.belongs(number, &patient, &place)?;
            splits.add(number, extra, &place)?;
            has_deaths |= died != Cell::Absent || expired != Cell::Absent;
            has_types |= admission_type != Cell::Absent;
            let (stay, zone) = (&mut self.list[number], admitted.and_then(|time| time.zone));
            let mut read_time = |cell, column| -> Result<_> {
                Ok(clock.read(cell, column, &place)?.map(|time| time.in_zone(zone)))
            };
            (stay.zone, stay.admitted) = (zone, admitted.map(|time| time.local));
            stay.discharged = read_time(&discharged, "discharged")?;
            let died_text = died.value(&died_column, &place)?;
            let died_flag = died_text.and_then(flag);
            if died_flag.is_none() && died_text.is_some_and(|text| !text.contains(char::is_numeric)) {
                return Err(place.error(
                    format!("column `{died_column}` is neither a time of death nor yes or no"),
                    "write a time, yes or no, or 1 or 0; a column of discharge dispositions must be recoded as one of these",
                ));
            }
            stay.died_at = if died_flag.is_some() { None } else { read_time(&died, &died_column)? };
            // Some of MIMIC-IV's deaths have the flag and no time.
            let expired = expired.value("hospital_expire_flag", &place)?.and_then(flag);
            stay.died = died_flag == Some(true) || expired == Some(true) || stay.died_at.is_some();
            stay.admission_type = admission_type.value("admission_type", &place)?.unwrap_or_default().into();
            Ok(())
        })?;
        blanks.refuse(
            "the stay, the patient or the time of admission is blank",
            "fill it in, or remove the row",
        )?;
        self.check()?;
        if hospital.reading.repeated_ids == RepeatedStays::Refuse {
            let help = "give each stay one row, or set `data.repeated_ids` to \"first\"";
            repeats.refuse("the stay's id repeats an earlier one", help)?;
        }
        stage.exclude("the id repeats", repeats.count());
        splits.assign(&mut self.list)?;

        let file = Place::file(table.file.path.name().display());
        if !has_deaths && study.target == CohortTarget::Mortality {
            return Err(file.error("no column shows deaths", "give its name as `data.admissions.died`"));
        }
        let lists_planned =
            !study.planned_types.is_empty() && study.planned_types != Study::default().planned_types;
        if !has_types && lists_planned && study.target == CohortTarget::Readmission {
            return Err(file.error(
                "`data.planned_types` is set, but no column shows the type of admission",
                "give its name as `data.admissions.admission_type`, or remove `data.planned_types`",
            ));
        }
        let lacks = [
            (has_deaths, "died", "no stay is left out for a death"),
            (has_types, "admission_type", "no admission counts as planned, and no newborn is left out"),
        ];
        for (_, column, effect) in
            lacks.into_iter().filter(|(has, ..)| !has && study.target == CohortTarget::Readmission)
        {
            observer.report(Report::Warning(&format!("{file} has no column `{column}`, so {effect}; if another column holds that, give its name as data.admissions.{column}")));
        }
        self.check_times(hospital, observer)?;
        if has_types {
            self.check_types(study, observer)?;
        }
        Ok(stage)
    }

    fn check_times(&mut self, hospital: &Hospital, observer: &dyn Observer) -> Result<()> {
        let grace = TimeDelta::days(1);
        let [mut impossible, mut before, mut after] = [(); 3].map(|()| BadRows::default());
        for stay in &mut self.list {
            stay.discharged = stay.discharged.or(stay.died_at);
            let Some((admitted, discharged)) = stay.admitted.zip(stay.discharged) else { continue };
            if stay.has_impossible_dates() {
                impossible.add(&stay.place, None);
            }
            match stay.died_at.filter(|_| !hospital.is_mimic) {
                Some(died) if died < admitted - grace => before.add(&stay.place, None),
                Some(died) if died > discharged + grace => {
                    after.add(&stay.place, None);
                    (stay.died, stay.died_at) = (false, None);
                }
                _ => {}
            }
        }
        impossible.warn("a stay ends before it begins or lasts over ten years", observer);
        after.warn("a death over a day after discharge is not counted as an in-hospital death", observer);
        before.refuse(
            "the patient died before the admission",
            "correct the date, or leave it blank for no death",
        )
    }

    fn check_types(&self, study: &Study, observer: &dyn Observer) -> Result<()> {
        let occurs = |name: &str| self.list.iter().any(|stay| is_listed(&stay.admission_type, &[name]));
        warn_unmatched("excluded_types", study.excluded_types.iter().flatten(), occurs, observer);
        if study.observation_types != Study::default().observation_types {
            warn_unmatched("observation_types", &study.observation_types, occurs, observer);
        }
        // No table has both of the usual planned types.
        let is_usual = study.planned_types == Study::default().planned_types;
        if study.target == CohortTarget::Readmission && is_usual {
            let seems_planned = |stay: &&Stay| {
                let name = stay.admission_type.trim().to_lowercase();
                study.counts_as_readmission(&name)
                    && PLANNED_PREFIXES.iter().any(|start| name.starts_with(start))
            };
            self.list.iter().filter(seems_planned).map(|stay| &stay.place).collect::<BadRows>().refuse(
                "the type of admission seems to be a planned one, and would count as a readmission,",
                "list the planned types as `data.planned_types`, or write `[]` if there are none",
            )?;
        }
        if study.target == CohortTarget::Readmission
            && !(is_usual && study.planned_types.iter().any(|name| occurs(name)))
        {
            warn_unmatched("planned_types", &study.planned_types, occurs, observer);
        }
        Ok(())
    }
}

pub(super) struct Note {
    /// The time that orders the stay's notes, and that the cut-off is compared with.
    pub time: Option<Time>,
    /// `Report` or `Addendum`, or in MIMIC-IV `DS` or `AD`. Either way the report sorts last.
    pub description: String,
    pub text: Text,
    pub place: Place,
}
