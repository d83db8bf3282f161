//! From a hospital's tables to one example for each stay.
//!
//! The stays are read first, and each gets its answer. The notes, which are far larger, then stream past
//! once, and only those that an example needs are kept.

mod coding;
mod demographics;
mod notes;
mod outcomes;
mod stays;
mod study;
pub(crate) mod tables;

use std::path::PathBuf;

use clinlab_data::{CodeSystem, Corpus, ExampleSchema, SpillingExamples};
use clinlab_runs::{FlowStep, Observer};
use clinlab_spec::Result;
use study::CohortTarget;
pub(crate) use study::Study;
use tables::Hospital;

/// A source that is a study of a hospital's tables.
pub(crate) trait Cohort: Send + Sync {
    fn study(&self) -> &Study;

    fn hospital(&self) -> Hospital;

    fn title_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// Implements `Source` for a [`Cohort`]. The orphan rule forbids one implementation for them all.
macro_rules! impl_source {
    ($cohort:ty) => {
        impl clinlab_data::Source for $cohort {
            fn load(
                &self,
                schema: clinlab_data::ExampleSchema,
                observer: &dyn clinlab_runs::Observer,
            ) -> clinlab_spec::Result<clinlab_data::Corpus> {
                $crate::cohort::load(&self.hospital(), self.study(), schema, observer)
            }

            fn load_with_attributes(
                &self,
                schema: clinlab_data::ExampleSchema,
                attributes: &[String],
                observer: &dyn clinlab_runs::Observer,
            ) -> clinlab_spec::Result<clinlab_data::Corpus> {
                let mut corpus = self.load(schema, observer)?;
                self.hospital().add_attributes(&mut corpus.train, attributes, observer).map(|()| corpus)
            }

            fn attribute_inputs(&self, attributes: &[String]) -> Vec<clinlab_spec::Input> {
                self.hospital().attribute_inputs(attributes)
            }

            fn gives(&self, schema: clinlab_data::ExampleSchema) -> bool {
                self.study().gives(schema)
            }

            fn layout(&self) -> clinlab_data::Layout {
                let mut layout = clinlab_data::Layout::default();
                layout.cleaning = Some(self.study().cleaning);
                if let Some(features) = &self.study().columns {
                    layout.columns.get_or_insert_default().features = features.clone();
                }
                layout
            }

            fn default_split(&self) -> Option<&'static str> {
                Some("auto")
            }

            fn title_files(&self) -> Vec<std::path::PathBuf> {
                Cohort::title_files(self)
            }

            fn icd_version(&self) -> Option<u8> {
                self.hospital().icd_version
            }
        }
    };
}
pub(crate) use impl_source;

pub(crate) fn load(
    hospital: &Hospital,
    study: &Study,
    schema: ExampleSchema,
    observer: &dyn Observer,
) -> Result<Corpus> {
    let (mut stays, mut clock) = (stays::Stays::new(hospital.reading.id_spellings), hospital.clock());
    let mut flow: Vec<FlowStep> = Vec::new();
    if let Some(admissions) = &hospital.admissions {
        flow.push(stays.read(admissions, hospital, study, &mut clock, observer)?);
    }
    if study.target == CohortTarget::Codes {
        flow.extend(coding::assign(&mut stays, hospital, study, observer)?);
    }
    flow.push(outcomes::assign(&mut stays.list, hospital, study, schema)?);
    for table in &hospital.notes {
        flow.push(notes::collect(table, &mut stays, hospital, study, &mut clock, observer)?);
    }
    stays.check()?;
    clock.check()?;

    let members = stays.list.into_iter().filter(|stay| stay.in_cohort);
    let mut examples = SpillingExamples::default();
    members.map(|stay| notes::example(stay, study)).try_for_each(|example| examples.push(example))?;
    let mut train = examples.finish();
    study.cleaning.apply(&mut train)?;
    let mut corpus = Corpus::undivided(train);
    corpus.flow = flow;
    corpus.code_system = hospital.icd_version.map(CodeSystem::of_icd_version);
    Ok(corpus)
}
