//! Notes in CSV, TSV and JSON, with their labels, numbers and spans, read whole and as a stream.

#![no_main]

use std::io::Cursor;

use clinlab_data::{ExampleSchema, Layout, NoteInput};
use clinlab_fuzz::{source, write};
use clinlab_runs::Silent;
use clinlab_table::Format;

const FILES: [(&str, Format, &str); 6] = [
    ("a.csv", Format::Csv, ""),
    ("a.csv", Format::Csv, ", quotes = 'literal', repeated_ids = 'join'"),
    ("a.csv", Format::Csv, ", header = false, columns = { text = 1, labels = 2 }, encoding = 'windows-1252'"),
    ("a.tsv", Format::Tsv, ", repeated_ids = 'merge', repeated_texts = 'merge'"),
    ("a.json", Format::Json, ""),
    ("a.jsonl", Format::JsonLines, ""),
];
const SCHEMAS: [ExampleSchema; 6] = [
    ExampleSchema::LABELS,
    ExampleSchema::CLASS,
    ExampleSchema::BINARY,
    ExampleSchema::NUMBER,
    ExampleSchema::SPANS,
    ExampleSchema::TEXT_TO_TEXT,
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [file, schema, bytes @ ..] = input else { return };
    let (name, format, options) = FILES[usize::from(*file) % FILES.len()];
    let files = source(format!("type = 'files', path = {:?}{options}", write(name, bytes)));
    _ = files.load(SCHEMAS[usize::from(*schema) % SCHEMAS.len()], &Silent);

    let (layout, pipe) = (Layout::default(), || Cursor::new(bytes.to_vec()));
    let (input, mut streamed) =
        (NoteInput::Pipe { name: "stdin".into(), bytes: Box::new(pipe()), format }, Vec::new());
    let ended = layout.stream_examples(input, ExampleSchema::TEXT, &Silent, |row| {
        streamed.push(row.ok().map(|example| example.text));
        Ok(())
    });
    // If both ways accept all of the input, they must agree.
    let streamed = ended.ok().and(streamed.into_iter().collect::<Option<Vec<_>>>());
    if let (Some(streamed), Ok(whole)) =
        (streamed, layout.read_stream("stdin", pipe(), format, ExampleSchema::TEXT, &Silent))
    {
        assert_eq!(streamed, Vec::from_iter(whole.into_iter().map(|example| example.text)));
    }
});
