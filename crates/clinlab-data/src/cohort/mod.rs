//! From a hospital's tables to one example for each stay.
//!
//! The stays are read first, and each gets its answer. The notes, which are far larger, then stream past
//! once, and only those that an example needs are kept.

mod coding;
mod notes;
mod outcomes;
mod stays;
mod study;
pub(crate) mod tables;

use std::path::PathBuf;

use clinlab_runs::{Observer, Stage};
use clinlab_spec::Result;
pub(crate) use study::Study;
use study::Target;
use tables::Hospital;

use crate::{Answer, CodeSystem, Corpus, Layout, Source};

/// A source that is a study of a hospital's tables.
pub(crate) trait Cohort: Send + Sync {
    fn study(&self) -> &Study;

    fn hospital(&self) -> Hospital;

    fn title_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

impl<C: Cohort> Source for C {
    fn load(&self, _: Answer, observer: &dyn Observer) -> Result<Corpus> {
        load(&self.hospital(), self.study(), observer)
    }

    fn gives(&self, answer: Answer) -> bool {
        self.study().gives(answer)
    }

    fn layout(&self) -> Layout {
        Layout { cleaning: Some(self.study().cleaning), ..Layout::default() }
    }

    fn title_files(&self) -> Vec<PathBuf> {
        Cohort::title_files(self)
    }

    fn icd_version(&self) -> Option<u8> {
        self.hospital().icd_version
    }
}

fn load(hospital: &Hospital, study: &Study, observer: &dyn Observer) -> Result<Corpus> {
    let (mut stays, mut clock) = (stays::Stays::new(hospital.reading.id_spellings), hospital.clock());
    let mut flow: Vec<Stage> = Vec::new();
    if let Some(admissions) = &hospital.admissions {
        flow.push(stays.read(admissions, hospital, study, &mut clock, observer)?);
    }
    if study.target == Target::Codes {
        flow.extend(coding::assign(&mut stays, hospital, study, observer)?);
    }
    flow.push(outcomes::assign(&mut stays.list, hospital, study)?);
    for table in &hospital.notes {
        flow.push(notes::collect(table, &mut stays, hospital, study, &mut clock, observer)?);
    }
    stays.check()?;
    clock.check()?;

    let members = stays.list.into_iter().filter(|stay| stay.in_cohort);
    let mut train: Vec<_> = members.map(|stay| notes::example(stay, study)).collect();
    study.cleaning.apply(&mut train);
    let code_system = hospital.icd_version.map(CodeSystem::of_icd_version);
    Ok(Corpus { train, flow, code_system, ..Corpus::default() })
}
