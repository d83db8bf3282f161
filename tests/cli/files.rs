//! Tables as people save them.

use std::io::Write;

use clinlab_data::{ExampleSchema, Layout};
use clinlab_spec::Result;
use flate2::{Compression, write::GzEncoder};

use crate::project::Project;

const CLEAN: &str = "id,text,labels\n007,\"Fiebre, \"\"alta\"\"\nsin daño\",038.9;250.0\n8,tos,\n";

type Row = (String, String, Vec<String>);

fn read(name: &str, bytes: impl AsRef<[u8]>, layout: &Layout) -> Result<Vec<Row>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    let examples = layout.read_paths(
        &folder.path().join(name).into(),
        None,
        ExampleSchema::LABELS,
        &clinlab_runs::Silent,
    )?;
    Ok(examples
        .into_iter()
        .map(|example| (example.id.into(), example.text.replace('\r', ""), example.labels))
        .collect())
}

#[test]
fn every_form_gives_the_same_examples() {
    let expected = vec![
        ("007".into(), "Fiebre, \"alta\"\nsin daño".into(), vec!["038.9".into(), "250.0".into()]),
        ("8".into(), "tos".into(), vec![]),
    ];
    let mut gzipped = GzEncoder::new(Vec::new(), Compression::fast());
    gzipped.write_all(CLEAN.as_bytes()).unwrap();
    let json = "{\"id\": \"007\", \"text\": \"Fiebre, \\\"alta\\\"\\nsin daño\", \"labels\": [\"038.9\", 250.0]}\n\n{\"id\": 8, \"text\": \"tos\", \"labels\": []}";
    let forms: [(&str, Vec<u8>); 11] = [
        ("a.csv", CLEAN.into()),
        ("a.CSV.gz", gzipped.finish().unwrap()),
        ("a.csv", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("a.csv", format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        (
            "a.csv",
            format!("Ward export\n\n{}\n,,\n", CLEAN.replace("id,text,labels", "ID, Text ,Label")).into(),
        ),
        ("a.csv", "id;text;labels\n007;\"Fiebre, \"\"alta\"\"\nsin daño\";\"038.9;250.0\"\n8;tos;\n".into()),
        ("a.csv", CLEAN.replace("038.9;250.0", "\"['038.9', '250.0']\"").into()),
        (
            "a.tsv",
            "id\ttext\tlabels\n007\t\"Fiebre, \"\"alta\"\"\nsin daño\"\t250.0; 038.9\n8\ttos\t\n".into(),
        ),
        ("a.jsonl", json.into()),
        ("a.csv", format!("Text,exported today\n{CLEAN}").into()),
        ("a.csv", CLEAN.replace("038.9;250.0", "\"{038.9,250.0}\"").into()),
    ];
    for (index, (name, bytes)) in forms.into_iter().enumerate() {
        assert_eq!(read(name, bytes, &Layout::default()).unwrap(), expected, "form {index}");
    }

    let latin: Vec<u8> = CLEAN.replace(';', "|").chars().map(|c| c as u8).collect();
    let mut layout = Layout::default();
    (layout.table.encoding, layout.label_separator) = (Some("latin1".into()), Some("|".into()));
    assert_eq!(read("a.csv", latin, &layout).unwrap(), expected);
}

#[test]
fn a_fault_is_placed_without_quoting_the_note() {
    let faults: [(&str, &[u8], &[&str]); 9] = [
        ("a.jsonl", b"{\"text\": \"secret\", \"labels\": [0, 1, 0]}", &["line 1", "ones and zeros"]),
        ("a.csv", b"id,note,labels\n1,secret,A\n", &["`text`"]),
        ("a.csv", b"id,text,labels\n1,secret,A\n1,secret,B\n", &["line 3", "repeats", "line 2"]),
        ("a.csv", b"id,text,labels\n1,secret,\"A1,B2\"\n", &["line 2", "may or may not be a separator"]),
        ("a.csv", b"id,text,labels\n1,secret, and more,A\n", &["line 2"]),
        ("a.csv", b"id,labels,text\n1,A,\"secret\n2,B,secret\n", &["line 2", "quote"]),
        ("a.csv", b"id,text,labels\n1,secret \xf1,A\n", &["line 2", "encoding"]),
        ("a.jsonl", b"{\"text\": \"secret\", \"labels\": []}\n{\"text\": \"secret", &["line 2"]),
        ("a.parquet", b"secret", &["a.parquet"]),
    ];
    for (name, bytes, phrases) in faults {
        let error = read(name, bytes, &Layout::default()).unwrap_err().to_string();
        assert!(phrases.iter().all(|phrase| error.contains(phrase)) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn bad_data_is_refused_before_a_run_begins() {
    let project = Project::new();
    project.write("data/test.jsonl", "{\"text\": \"no labels\"}\n");
    project.clinlab("run small.toml").says(2, &["test.jsonl, line 1", "`labels`"]);
    project.clinlab("run small.toml --set data.test=absent.csv").says(2, &["absent.csv"]);
    assert!(!project.path("runs/small/default").exists());
}
