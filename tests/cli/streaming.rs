//! `predict` answers rows as they come, and goes on past bad ones.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::project::{Done, Project, fields};

fn trained() -> (Project, String) {
    let project = Project::new();
    let (_, run) = project.run("small.toml --set train.epochs=1 --set tokenizer.max_tokens=50");
    (project, run)
}

fn answered_ids(done: &Done) -> String {
    fields(&Vec::from_iter(done.stdout.lines().map(|line| serde_json::from_str(line).unwrap())), "id")
}

#[test]
fn each_line_of_an_open_pipe_is_answered_before_the_next_is_written() {
    let (project, run) = trained();
    let json =
        ["", r#"{"id": "a", "text": "fever"}"#, r#"{"id": "b", "text": "#, r#"{"id": "c", "text": "cough"}"#];
    let csv = ["id,text\r\n", "a,\"fever,\nhigh\"\r", "b,one,two\r", "c,cough\r"];
    for (flags, [header, lines @ ..]) in [("", json), ("--format csv", csv)] {
        let mut child = project.plain_command(&format!("predict {run} {flags}")).spawn().unwrap();
        let (mut input, mut output) =
            (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
        input.write_all(header.as_bytes()).unwrap();
        let [first, bad, last] = lines.map(|line| {
            input.write_all(format!("{line}\n").as_bytes()).unwrap();
            serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()
        });
        assert_eq!([&first["id"], &last["id"]], ["a", "c"]);
        assert!(bad["error"].as_str().unwrap().starts_with("stdin, ") && last["scores"].is_object(), "{bad}");
        drop(input);
        assert!(output.next().is_none());
        assert_eq!(child.wait().unwrap().code(), Some(2));
    }
}

#[test]
fn the_bad_rows_of_a_file_are_named_and_the_others_keep_their_numbers() {
    let (project, run) = trained();
    let lines: [&[u8]; 6] = [
        br#"{"text": "a"}"#,
        b"{\"text\": \"SECRET \xff\"}",
        br#"{"text": "b"}"#,
        br#"{"note": "SECRET"}"#,
        b"SECRET",
        br#"{"text": "c"}"#,
    ];
    project.write("notes.jsonl", lines.join(&b'\n'));
    let done = project.clinlab(&format!("predict {run} notes.jsonl"));
    done.says(2, &["notes.jsonl, line 2", "line 4", "line 5", "3 of 6 rows"]);
    assert_eq!(answered_ids(&done), "1 | 3 | 6");
    assert!(!done.stderr.contains("SECRET"));

    project.write("notes.csv", "id,text\na,one\nb,two\na,three\nc,four\n");
    let done = project.clinlab(&format!("predict {run} notes.csv"));
    done.says(2, &["the id repeats", "line 4 and line 2"]);
    assert_eq!(answered_ids(&done), "a | b | c");
    project.clinlab(&format!("predict {run} notes.csv --repeated-ids first")).says(0, &["kept 3 of 4 rows"]);

    project.write("notes.jsonl", "{\"id\": \"2\", \"text\": \"a\"}\n{\"text\": \"b\"}\n");
    project.clinlab(&format!("predict {run} notes.jsonl")).says(2, &["the id repeats"]);

    project.write("wrong.jsonl", "{\"note\": \"a\"}\n".repeat(5000));
    let done = project.clinlab(&format!("predict {run} wrong.jsonl"));
    done.says(2, &["are all bad"]);
    assert!(done.stderr.lines().count() < 500);
}

#[test]
fn a_warning_is_said_once_with_the_counts_of_all_batches() {
    let (project, run) = trained();
    let row = |note: usize| {
        format!("{}\n", json!({ "text": "fever ".repeat(if note % 700 == 699 { 60 } else { 5 }) }))
    };
    project.write("notes.jsonl", String::from_iter((0..3000).map(row)));
    let done = project.clinlab(&format!("predict {run} notes.jsonl"));
    done.says(0, &["cuts 4 of 3000 notes to 50 tokens, first at notes.jsonl, line 700"]);
    assert_eq!((done.stderr.matches(" cuts ").count(), done.lines().len()), (1, 3000));
}
