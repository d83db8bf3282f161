//! Examples from a hospital's tables of admissions, notes and codes, and simulated tables in MIMIC's form.

mod cohort;
mod hospital;
mod mimic;
mod mimic2;
pub mod synth;

use clinlab_data::Source;
use clinlab_spec::{Catalog, register};

/// Registers the sources that read a hospital's tables.
pub fn register(catalog: &mut Catalog) {
    register!(catalog, dyn Source: hospital::OwnTables, mimic2::Mimic2, mimic::Mimic3, mimic::Mimic4);
}
