//! A pack, through every table, plot and verdict.

#![no_main]

use clinlab_fuzz::{review, write};
use clinlab_report::Pack;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(Some(pack)) = Pack::open(&write("a.pack.json", bytes)) {
        review(&pack.record);
    }
});
