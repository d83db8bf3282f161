//! Codes, cells of labels, and each format of a list of titles.

#![no_main]

use clinlab_data::{CodeBook, CodeSystem, CodeTree, ExampleSchema, Layout};
use clinlab_fuzz::write;
use clinlab_table::{Cell, Place};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let codes: Vec<_> = text.split([' ', '\n', '\t', ',']).take(20).map(String::from).collect();
    let system = CodeSystem::infer(&codes).unwrap_or(CodeSystem::Prefix);
    let tree = CodeTree::of(&codes, system);
    assert!((0..codes.len()).all(|label| tree.path(label).nth(100).is_none()));
    _ = Layout::default().labels(Cell::Text(text), ExampleSchema::LABELS, &Place::default());
    for name in ["titles.txt", "titles.xml", "titles.jsonl", "d_icd_diagnoses.csv"] {
        if let Ok(book) = CodeBook::read(&[write(name, bytes)], None) {
            for code in codes.iter() {
                _ = (book.title(code), book.ancestors(code, system), book.sections(code, system))
            }
        }
    }
});
