//! Data as publishers ship it gives the examples of its clean JSON Lines twin, or is refused with the key that settles it.

use serde_json::{Value, json};

use crate::project::{Project, fields, filler};

const CLASSES: [&str; 3] = ["heart", "kidney", "lung"];

/// An id, a text and a class for each of 60 notes. The text gives the class away.
pub fn notes() -> Vec<[String; 3]> {
    let note = |number: usize| {
        let class = CLASSES[number % 3];
        [format!("n{number:02}"), format!("{class} {}", filler(number, 12)), class.into()]
    };
    (0..60).map(note).collect()
}

pub fn lines(notes: &[[String; 3]], line: impl Fn(&str, &str, &str) -> String) -> String {
    notes.iter().map(|[id, text, class]| line(id, text, class) + "\n").collect()
}

pub fn json_lines(notes: &[[String; 3]]) -> String {
    lines(notes, |id, text, class| json!({ "id": id, "text": text, "label": class }).to_string())
}

/// Writes `spec.toml` with these keys of `[data]`, and any tables after them.
pub fn write_spec(project: &Project, data: &str) {
    let head = "extends = 'models/tfidf-lr'\ntask.type = 'multiclass'\n[data]\ntype = 'files'";
    project.write("spec.toml", format!("{head}\n{data}"));
}

pub fn examples(project: &Project, data: &str) -> Vec<Value> {
    write_spec(project, data);
    project.export("spec.toml")
}

#[track_caller]
pub fn refuses(project: &Project, data: &str, phrases: &[&str]) {
    write_spec(project, data);
    project.clinlab("data inspect spec.toml").says(2, phrases);
}

/// A project whose twin has 48 training notes and 12 test notes, with the twin's examples.
pub fn with_twin() -> (Project, Vec<Value>) {
    let (project, notes) = (Project::new(), notes());
    project.write("train.jsonl", json_lines(&notes[..48]));
    project.write("test.jsonl", json_lines(&notes[48..]));
    let twin = examples(&project, "train = 'train.jsonl'\ntest = 'test.jsonl'");
    (project, twin)
}

fn count(examples: &[Value], split: &str) -> usize {
    examples.iter().filter(|example| example["split"] == split).count()
}

#[test]
fn a_missing_validation_split_is_drawn_from_the_training_split_by_patient() {
    let (project, twin) = with_twin();
    assert_eq!([count(&twin, "train") + count(&twin, "valid"), count(&twin, "test")], [48, 12]);
    assert!((4..=6).contains(&count(&twin, "valid")));
    project.rewrite("train.jsonl", |row| row["patient"] = row["id"].as_str().unwrap()[..2].into());
    let both = "train = 'train.jsonl'\ntest = 'test.jsonl'\n[split]";
    let drawn = examples(&project, &format!("{both}\nvalid_share = 0.4"));
    let patients = |split: &str| -> Vec<_> {
        drawn.iter().filter(|it| it["split"] == split).map(|it| &it["patient"]).collect()
    };
    assert!(
        patients("valid").len() >= 18 && patients("valid").iter().all(|it| !patients("train").contains(it))
    );
    refuses(
        &project,
        &format!("{both}\ntype = 'ratio'"),
        &["may only sample the validation split", "`data.path`"],
    );
    project.rewrite("train.jsonl", |row| row["patient"] = "p".into());
    refuses(&project, both, &["too few patients", "48 examples come from only 1"]);
}

#[test]
fn a_published_split_draws_no_advice_about_grouping() {
    let (project, _) = with_twin();
    let done = project.clinlab("run spec.toml");
    assert!(done.status == 0 && !done.stderr.contains("group_by"), "{}", done.stderr);
}

#[test]
fn lists_and_globs_are_read_in_a_fixed_order_as_one_file() {
    let (project, twin) = with_twin();
    for (number, part) in notes()[..48].chunks(16).enumerate() {
        project.write(format!("parts [v1]/{number}.jsonl"), json_lines(part));
        project.write(
            format!("bare/{number}.csv"),
            format!("text,label\n{}", lines(part, |_, text, class| format!("{text},{class}"))),
        );
    }
    for train in ["'parts [v1]/*.jsonl'", "['parts [v1]/0.jsonl', 'parts [v1]/[12].jsonl']", "'parts [v1]'"] {
        assert_eq!(examples(&project, &format!("train = {train}\ntest = ['test.jsonl']")), twin, "{train}");
    }
    let numbered = examples(&project, "path = 'bare/*.csv'");
    assert_eq!(numbered.iter().find(|it| it["id"] == "48").unwrap()["text"], notes()[47][1]);
    refuses(&project, "path = 'bare/*.tsv'", &["no file matches", "`data.path`"]);
    refuses(&project, "path = ['bare/*.csv', 'bare/1.csv']", &["1.csv twice"]);

    write_spec(&project, "train = 'parts [v1]/*.jsonl'\ntest = 'test.jsonl'");
    let (result, run) = project.run("spec.toml");
    project.clinlab("pack spec.toml --output pack.json").json();
    project.clinlab("verify pack.json --data .").json();
    assert_eq!(project.clinlab(&format!("predict {run} bare/*.csv")).lines().len(), 48);
    project.write("parts [v1]/2.jsonl", json_lines(&notes()[32..47]));
    assert_ne!(project.run("spec.toml").0["id"], result["id"]);
}

#[test]
fn a_table_with_no_header_and_no_quoting_is_read_by_number_wherever_it_is_given() {
    let (project, mut notes) = (Project::new(), notes());
    notes[50][1] = format!("\"Pain,\" she said. {}", notes[50][1]);
    for (name, part) in [("train", &notes[..48]), ("test", &notes[48..])] {
        project.write(format!("{name}.jsonl"), json_lines(part));
        project.write(format!("{name}.txt"), lines(part, |id, text, class| format!("{class}\t{id}\t{text}")));
    }
    let twin = examples(&project, "train = 'train.jsonl'\ntest = 'test.jsonl'");
    let files = "train = 'train.txt'\ntest = 'test.txt'";
    let numbered = format!("{files}\nformat = 'tsv'\ncolumns = {{ labels = 1, id = 2, text = 3 }}");
    refuses(&project, files, &["`data.format = \"tsv\"`"]);
    refuses(&project, &format!("{files}\nformat = 'tsv'"), &["`data.columns.text", "`data.header = false`"]);
    refuses(&project, &numbered, &["first row may be a header", "`header`"]);
    refuses(
        &project,
        &format!("{numbered}\nheader = false"),
        &["test.txt, line 3", "`data.quotes = \"literal\"`"],
    );
    let sets = "[eval.sets]\nalike.path = 'test.txt'\nclean.path = 'test.jsonl'";
    let data = format!("{numbered}\nheader = false\nquotes = 'literal'");
    assert_eq!(examples(&project, &data), twin);

    write_spec(&project, &format!("{data}\n{sets}"));
    let (result, run) = project.run("spec.toml");
    let metrics = &result["metrics"];
    assert!(metrics["alike"] == metrics["test"] && metrics["clean"] == metrics["test"]);
    assert_eq!(project.clinlab(&format!("evaluate {run} test.txt")).json(), metrics["test"]);
    let predict = |arguments: &str| project.clinlab(&format!("predict {run} {arguments}"));
    assert_eq!(predict("test.txt").lines(), predict("test.jsonl").lines());
    project.write("headed.tsv", format!("label\tid\ttext\n{}", project.read("test.txt")));
    predict("headed.tsv").says(2, &["line 1", "`--header true`"]);
    assert_eq!(predict("headed.tsv --header true").lines(), predict("test.jsonl").lines());
}

#[test]
fn json_documents_and_compressed_files_are_their_twins() {
    let (project, twin) = with_twin();
    let rows = project.rows("train.jsonl");
    let by_id: serde_json::Map<_, _> = rows
        .iter()
        .map(|row| {
            (row["id"].as_str().unwrap().into(), json!({ "text": row["text"], "label": row["label"] }))
        })
        .collect();
    project.write("array.json", format!("\u{feff}{:#}\n", json!(rows)));
    project.write("keyed.json", json!(by_id).to_string());
    project.write("lines.json", project.read("train.jsonl"));
    project.write("train.jsonl.zst", zstd::encode_all(project.read("train.jsonl").as_bytes(), 3).unwrap());
    for train in ["array.json", "keyed.json", "lines.json", "train.jsonl.zst"] {
        assert_eq!(examples(&project, &format!("train = '{train}'\ntest = 'test.jsonl'")), twin, "{train}");
    }
    let (whole, deep) = (json!(rows).to_string(), format!("{}{}", "[".repeat(200), "]".repeat(200)));
    for (text, phrase) in [
        (whole[..whole.len() - 1].to_owned(), "ends early"),
        (r#"{"text": {"0": "a"}, "label": {"0": "b"}}"#.into(), "orient"),
        ("[\n{\"text\": \"a\", \"label\": \"b\"},\n\"SECRET\"]".into(), "row 2 (line 3)"),
        (format!(r#"[{{"text": "a", "label": "b", "other": {deep}}}]"#), "128 levels"),
        (format!(r#"[{{"text": "{}"}}]"#, "a".repeat(17 << 20)), "16 MiB"),
    ] {
        project.write("bad.json", text);
        refuses(&project, "path = 'bad.json'", &["bad.json", phrase]);
    }
    project.write("array.jsonl", whole);
    refuses(&project, "path = 'array.jsonl'", &["`data.format = \"json\"`"]);
}

#[test]
fn text_and_labels_may_each_be_in_several_columns() {
    let (project, twin) = with_twin();
    let table = |notes: &[[String; 3]]| {
        let row = |id: &str, text: &str, class: &str| {
            let flags = CLASSES.map(|it| if it == class { "1" } else { "0" }).join(",");
            format!("{id},{},,{flags}", text.replacen(' ', ",", 1))
        };
        format!("id,Title,Body,Addendum,heart,kidney,lung\n{}", lines(notes, row))
    };
    project.write("train.csv", table(&notes()[..48]));
    project.write("test.csv", table(&notes()[48..]));
    let columns = "columns = { text = ['title', 'body', 'addendum'], labels = ['heart', 'kidney', 'lung'] }";
    let data = format!("train = 'train.csv'\ntest = 'test.csv'\ntext_separator = ' '\n{columns}");
    assert_eq!(examples(&project, &data), twin);
    let (result, run) = project.run("spec.toml");
    for file in ["test.csv", "test.jsonl"] {
        assert_eq!(project.clinlab(&format!("evaluate {run} {file}")).json(), result["metrics"]["test"]);
    }
    project.write("short.csv", "Title,Body\na,b\n");
    project.clinlab(&format!("predict {run} short.csv")).says(2, &["no column `addendum`"]);
    assert_eq!(
        project
            .clinlab(&format!("predict {run} short.csv --column text=Title --column text=Body"))
            .lines()
            .len(),
        1
    );

    project.write(
        "test.csv",
        "id,title,body,addendum,heart,kidney,lung\na,b,c,,1,,1\nb,d,e,,0,0,0\nc,f,g,,0,1,0\n",
    );
    refuses(&project, &data, &["line 2", "`kidney` is blank", "`data.blank_labels = \"keep\"`"]);
    let multilabel = |rule: &str| {
        let all =
            project.export(&format!("spec.toml --set task.type=multilabel --set data.blank_labels={rule}"));
        json!(all.iter().filter(|it| it["split"] == "test").map(|it| &it["labels"]).collect::<Vec<_>>())
    };
    assert_eq!(
        [multilabel("keep"), multilabel("drop")],
        [json!([["heart", "lung"], [], ["kidney"]]), json!([[], ["kidney"]])]
    );
    project.write("test.csv", "id,title,body,addendum,heart,kidney,lung\na,b,c,,1,-1,0\n");
    refuses(&project, &data, &["`kidney` says neither yes nor no"]);
}

#[test]
fn folders_of_notes_take_any_extension_and_a_label_file_for_each_split() {
    let (project, twin) = with_twin();
    for (split, part) in [("train", &notes()[..48]), ("test", &notes()[48..])] {
        for (number, [id, text, class]) in part.iter().enumerate() {
            project.write(format!("{split}/{id}{}", if number % 2 == 0 { "" } else { ".rpt" }), text);
            project.write(format!("classes/{class}/{id}.1"), text);
        }
        project.write(format!("{split}.tsv"), lines(part, |id, _, class| format!("{id}.rpt\t{class}")));
    }
    project.write("classes/README", "Invented notes.");
    let files =
        "train = 'train'\ntest = 'test'\ntrain_label_file = 'train.tsv'\ntest_label_file = 'test.tsv'";
    refuses(&project, files, &["`data.format = \"txt\"`"]);
    refuses(&project, &format!("{files}\nformat = 'txt'"), &["train.tsv", "`data.header = false`"]);
    let data = format!("{files}\nformat = 'txt'\nheader = false");
    assert_eq!(examples(&project, &data), twin);
    write_spec(
        &project,
        &format!("{data}\n[eval.sets]\nagain = {{ path = 'test', label_file = 'test.tsv' }}"),
    );
    let (result, run) = project.run("spec.toml");
    assert_eq!(result["metrics"]["again"], result["metrics"]["test"]);
    assert_eq!(
        project.clinlab(&format!("evaluate {run} test --label-file test.tsv")).json(),
        result["metrics"]["test"]
    );
    assert_eq!(project.clinlab(&format!("predict {run} test")).lines().len(), 12);
    project
        .clinlab(&format!("evaluate {run} test --label-file train.tsv"))
        .says(2, &["no label can be matched"]);

    for path in ["'classes'", "['classes/heart', 'classes/kidney', 'classes/lung']", "'classes/*/n*'"] {
        let found = examples(&project, &format!("path = {path}\nformat = 'txt'"));
        assert_eq!(
            (found.len(), &found[0]["id"], &found[0]["text"]),
            (60, &json!("heart/n00.1"), &twin[0]["text"]),
            "{path}"
        );
    }
    refuses(&project, "path = '.'\nformat = 'tsv'", &["named after different splits"]);
}

#[test]
fn numbered_classes_take_their_names_wherever_a_label_is_shown() {
    let (project, _) = with_twin();
    for name in ["train.jsonl", "test.jsonl"] {
        project.rewrite(name, |row| {
            row["label"] = (1 + CLASSES.iter().position(|it| row["label"] == *it).unwrap()).into()
        });
    }
    project.write("two.csv", "Classes of 2020\ncondition_name,condition_label\nheart,1\nkidney,2\nlung,3\n");
    project.write("bare.tsv", "1\theart\n2\tkidney\n3\tlung\n");
    project.write("three.csv", "n,count,title\n1,20,heart\n2,20,kidney\n3,20,lung\n");
    project.write("from-0.csv", "0,heart\n1,kidney\n2,lung\n");
    let data = |names: &str| format!("train = 'train.jsonl'\ntest = 'test.jsonl'\n[labels]\nnames = {names}");
    refuses(&project, &data("'three.csv'"), &["3 cells", "`labels.names_layout.columns`"]);
    refuses(&project, &data("'from-0.csv'"), &["has no name", "0 or 1"]);
    let expected: Vec<_> =
        notes().into_iter().map(|[id, _, class]| json!({ "id": id, "label": class })).collect();
    for names in ["'three.csv'\nnames_layout.columns = ['n', 'title']", "'bare.tsv'", "'two.csv'"] {
        assert_eq!(
            fields(&examples(&project, &data(names)), "id label"),
            fields(&expected, "id label"),
            "{names}"
        );
    }
    let (result, run) = project.run("spec.toml");
    assert_eq!(project.clinlab(&format!("predict {run} test.jsonl")).lines()[0]["predicted"], "heart");
    assert_eq!(project.clinlab(&format!("evaluate {run} test.jsonl")).json(), result["metrics"]["test"]);
    assert_eq!(result["metrics"]["test"]["accuracy"], 1.0);
}

#[test]
fn triples_in_plain_columns_are_gathered_by_their_id() {
    let project = Project::new();
    let graph = |number: usize| {
        [
            [format!("drug{number}"), "treats".into(), "pain".into()],
            [format!("drug{number}"), "causes".into(), "rash".into()],
        ]
    };
    let text = |number: usize| format!("drug{number} {}", filler(number, 8));
    let twin: String = (0..20)
        .map(|it| format!("{}\n", json!({ "id": it, "triples": graph(it), "text": text(it) })))
        .collect();
    let rows: String = (0..20)
        .flat_map(|it| graph(it).map(|triple| format!("{it},{},{}\n", triple.join(","), text(it))))
        .collect();
    project.write("twin.jsonl", twin);
    project.write("headed.csv", format!("id,subject,predicate,object,text\n{rows}"));
    project.write("bare.csv", rows);
    let export = |data: &str| {
        project.write(
            "graphs.toml",
            format!("task.type = 'generation'\n[data]\ntype = 'files'\nrepeated_ids = 'merge'\n{data}"),
        );
        project.export("graphs.toml")
    };
    let twin = export("path = 'twin.jsonl'");
    assert_eq!(export("path = 'headed.csv'"), twin);
    assert_eq!(
        export("path = 'bare.csv'\nheader = false\ncolumns = { id = 1, triples = [2, 3, 4], text = 5 }"),
        twin
    );
}
