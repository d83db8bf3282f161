//! Word vectors, as text and in binary.

#![no_main]

use clinlab_fuzz::write;
use clinlab_runs::Silent;
use clinlab_text::vectors::read_vectors;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in ["vectors.txt", "vectors.bin"] {
        if let Ok(table) =
            read_vectors(&write(name, bytes), &["fever", "é", "a b"].map(String::from), &Silent)
        {
            assert!(table.values.iter().all(|value| value.is_finite()));
        }
    }
});
