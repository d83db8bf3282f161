//! Each reader of spans. The input is a note, and then its annotations.

#![no_main]

use clinlab_data::{ConllWriter, ExampleSchema};
use clinlab_fuzz::{SCRATCH, parts, source, write};
use clinlab_runs::Silent;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, bytes @ ..] = input else { return };
    let [note, annotations] = parts(bytes);
    let options = match kind % 4 {
        0 => {
            write("brat/a.txt", note);
            write("brat/a.ann", annotations);
            format!("type = 'brat', path = {:?}", SCRATCH.join("brat"))
        }
        1 => format!("type = 'conll', path = {:?}", write("a.conll", bytes)),
        2 => format!("type = 'pubtator', path = {:?}", write("pubtator.txt", bytes)),
        _ => {
            write("codiesp/background/text_files/b.txt", "fiebre");
            for split in ["train", "dev", "test"] {
                write(&format!("codiesp/{split}/text_files/a.txt"), note);
                write(&format!("codiesp/{split}/{split}D.tsv"), "a\tr50.9\n");
                write(&format!("codiesp/{split}/{split}X.tsv"), annotations);
            }
            format!("type = 'codiesp', root = {:?}", SCRATCH.join("codiesp"))
        }
    };
    let source = source(options);
    for schema in [ExampleSchema::SPANS, ExampleSchema::LABELS] {
        for example in source.load(schema, &Silent).iter().flat_map(|corpus| &corpus.train) {
            let length = example.text.chars().count();
            assert!(example.spans.iter().all(|span| span.start < span.end && span.end <= length));
            ConllWriter::default().document(example, &example.spans);
        }
    }
});
