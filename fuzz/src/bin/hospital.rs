//! A hospital's tables of admissions, notes and diagnoses, with their dates and times.

#![no_main]

use clinlab_data::ExampleSchema;
use clinlab_fuzz::{parts, source, write};
use clinlab_runs::Silent;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [admissions, notes, diagnoses] = parts(bytes);
    let tables = format!(
        "type = 'hospital', admissions.path = {:?}, notes.path = {:?}",
        write("admissions.csv", admissions),
        write("notes.csv", notes)
    );
    let codes = format!(
        "target = 'diagnoses', icd_version = 10, diagnoses.path = {:?}",
        write("diagnoses.csv", diagnoses)
    );
    for (options, schema) in [
        ("target = 'readmission', planned_types = ['Elective']", ExampleSchema::BINARY),
        ("target = 'mortality', date_order = 'dmy'", ExampleSchema::BINARY),
        (&codes, ExampleSchema::LABELS),
    ] {
        _ = source(format!("{tables}, {options}")).load(schema, &Silent);
    }
});
