//! Each format of graphs with texts, and of a knowledge graph.

#![no_main]

use clinlab_data::ExampleSchema;
use clinlab_fuzz::{SCRATCH, source, write};
use clinlab_runs::{Runs, Silent};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for (kind, name) in [
        ("webnlg", "a.xml"),
        ("agenda", "a.tsv"),
        ("agenda", "a.json"),
        ("pubtator", "pubtator.txt"),
        ("files", "a.csv"),
        ("files", "a.jsonl"),
    ] {
        _ = source(format!("type = '{kind}', path = {:?}", write(name, bytes)))
            .load(ExampleSchema::GRAPH_TO_TEXT, &Silent);
    }
    let notes = write("notes.jsonl", r#"{"text": "aspirin eases fever", "keywords": ["aspirin", "fevers"]}"#);
    let cache = Runs::at(&SCRATCH).unwrap().without_caching().cache();
    for name in ["a.tsv", "a.json", "a.csv", "pubtator.txt"] {
        let files = format!("path = {notes:?}, graph = {:?}", SCRATCH.join(name));
        let linked = source(format!("type = 'linked', {files}, vectors = {{ dimensions = 1, epochs = 1 }}"));
        _ = linked.link(
            &mut linked.load(ExampleSchema::GRAPH_TO_TEXT, &Silent).unwrap(),
            &mut [],
            &cache,
            &Silent,
        );
    }
});
