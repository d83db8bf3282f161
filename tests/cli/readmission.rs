//! Chunks, and the risk after each note.

use serde_json::{Value, json};

use crate::project::{Project, fields, number};

const SPEC: &str = r#"
extends = "models/bow-lr"
task = { type = "binary", has_label = "SYN00.0" }
data = { type = "files", train = "data/train.jsonl", valid = "data/valid.jsonl" }
chunks = { words = 4, min_words = 2 }
"#;

fn predict(project: &Project, arguments: &str, notes: &[(&str, &str)]) -> Vec<Value> {
    let lines = notes.iter().map(|(id, text)| format!("{}\n", json!({ "id": id, "text": text })));
    project.piped(&format!("predict {arguments}"), &String::from_iter(lines)).lines()
}

#[test]
fn a_notes_score_is_pooled_from_its_chunks() {
    let project = Project::new();
    project.write("chunks.toml", SPEC);
    let chunks = ["Treated for baric balitis.", "bax dax fax gax", "Denies daric"];
    let (whole, longer) = (chunks.join("\n"), format!("{} {} baric", chunks[0], chunks[1]));
    for (pooling, pool) in [
        (
            "clinicalbert",
            (|largest, sum, count| (largest + sum / 2.0) / (1.0 + count / 2.0)) as fn(f64, f64, f64) -> f64,
        ),
        ("mean", |_, sum, count| sum / count),
        ("max", |largest, _, _| largest),
    ] {
        let (_, run) = project.run(&format!("chunks.toml --set chunks.pooling={pooling}"));
        let notes =
            [("a", chunks[0]), ("b", chunks[1]), ("c", chunks[2]), ("whole", &whole), ("longer", &longer)];
        let scores: Vec<_> =
            predict(&project, &run, &notes).iter().map(|row| number(&row["score"])).collect();
        assert!(scores[0] > scores[1] + 0.1);
        for (found, own) in [(scores[3], &scores[..3]), (scores[4], &scores[..2])] {
            let expected = pool(own.iter().copied().fold(0.0, f64::max), own.iter().sum(), own.len() as f64);
            assert!((found - expected).abs() < 1e-12, "{pooling}");
        }
        project
            .piped(&format!("predict {run}"), &longer)
            .says(0, &["`chunks.min_words` leaves out the end of 1 of 1"]);
    }
}

#[test]
fn a_timeline_gives_the_risk_after_each_note_of_each_stay() {
    let project = Project::new();
    project.write("chunks.toml", SPEC);
    let (_, run) = project.run("chunks.toml");
    let texts = ["bax dax fax", "Treated for baric balitis.", "gax dax"];
    let notes = [("7", texts[0]), ("8", texts[2]), ("7", texts[1]), ("7", texts[2])];
    let stages = predict(&project, &format!("{run} --timeline"), &notes);
    assert_eq!(fields(&stages, "id notes"), "7 1 | 8 1 | 7 2 | 7 3");
    let joined = [("a", texts[0]), ("b", texts[2]), ("c", &texts[..2].join(" ")), ("d", &texts.join(" "))];
    assert_eq!(fields(&stages, "score"), fields(&predict(&project, &run, &joined), "score"));

    let timeline = |table| project.piped(&format!("predict {run} --timeline --format csv"), table);
    timeline("patient,text\nA,bax\nB,dax").says(2, &["line 3", "a note of another patient"]);
    timeline("ward,text\n1,bax\n2,dax").says(0, &["2 notes have no id"]);

    for (day, text) in (1..).zip(texts) {
        project.write(format!("stays/7/day-{day}.txt"), text);
    }
    let own = [&stages[..1], &stages[2..]].concat();
    for files in ["stays", "stays/7/day-1.txt stays/7/day-2.txt stays/7/day-3.txt"] {
        let from_files = project.clinlab(&format!("predict {run} --timeline {files}")).lines();
        assert_eq!(fields(&from_files, "notes score"), fields(&own, "notes score"));
        assert!(from_files[2]["latest"].as_str().unwrap().contains("day-3.txt"));
    }
}

#[test]
fn a_timeline_is_ordered_by_its_times_or_by_the_numbers_of_its_files() {
    let project = Project::new();
    project.write("chunks.toml", SPEC);
    let run = project.run("chunks.toml").1;
    let places = |arguments: &str| {
        fields(&project.clinlab(&format!("predict {run} --timeline {arguments}")).lines(), "latest")
    };
    for day in [9, 11, 100] {
        project.write(format!("stays/7/note{day}.txt"), "bax dax");
    }
    let expected = "stays/7/note9.txt | stays/7/note11.txt | stays/7/note100.txt";
    assert_eq!(places("stays"), expected);
    assert_eq!(places("stays/7/note100.txt stays/7/note11.txt stays/7/note9.txt"), expected);

    project.write("a.csv", "id,charttime,text\n7,2020-01-10 08:00,bax\n7,2020-01-02 21:00,dax\n");
    assert_eq!(places("a.csv"), "a.csv, line 3 | a.csv, line 2");
    assert_eq!(places("a.csv --column time=false"), "a.csv, line 2 | a.csv, line 3");
    project.write("digits.csv", "id,date,text\n7,01102024,bax\n7,12312023,dax\n");
    project.clinlab(&format!("predict {run} --timeline digits.csv")).says(2, &["digits.csv, line 2", "date"]);
    project.write("b.csv", "id,seen,text\n7,01/03/2020,bax\n7,02/02/2020,dax\n");
    project.clinlab(&format!("predict {run} --timeline b.csv --column time=seen")).says(2, &["--date-order"]);
    assert_eq!(places("b.csv --column time=seen --date-order dmy"), "b.csv, line 3 | b.csv, line 2");
}

#[test]
fn pooled_classes_still_sum_to_one() {
    let project = Project::new();
    project.write(
        "classes.toml",
        "extends = 'models/bow-lr'\ntask.type = 'multiclass'\ndata.type = 'synthetic'\nchunks.words = 9",
    );
    let (_, run) = project.run("classes.toml --set data.train_notes=100");
    for row in project.clinlab(&format!("predict {run} data/test.jsonl --all")).lines() {
        assert!((row["scores"].as_object().unwrap().values().map(number).sum::<f64>() - 1.0).abs() < 1e-9);
    }
}
