//! Entities in notes: their formats, the tagger, and its offsets.

use serde_json::{Value, json};

use crate::{
    project::{Project, fields, filler, number},
    registry::{GENERATORS_ENCODERS, from_scratch, small_encoder},
};

const DATA: &str = "data = { type = 'files', train = 'notes/train.jsonl', valid = 'notes/valid.jsonl', test = 'notes/test.jsonl' }";
const TAGGER: &str = "task.type = 'spans'
embedding = { type = 'random', dimensions = 16 }
encoder.type = 'cnn'
optimizer.lr = 0.02
train = { epochs = 12, batch_size = 8 }";

const ENTITIES: [(&str, &str); 4] =
    [("gout", "Disease"), ("renal failure", "Disease"), ("aspirin", "Drug"), ("folic acid", "Drug")];

/// A note of `parts`, each of which is a span if it has a label.
fn note(parts: &[(&str, &str)]) -> Value {
    let (mut text, mut spans) = (String::new(), Vec::new());
    for (part, label) in parts {
        let start = text.chars().count();
        text += part;
        if !label.is_empty() {
            spans.push(json!({ "start": start, "end": start + part.chars().count(), "label": label }));
        }
    }
    json!({ "text": text, "spans": spans })
}

fn project() -> Project {
    let project = Project::new();
    project.write_splits("notes", [64, 16, 16], |index| {
        let [before, between] = [index, index + 500].map(|seed| format!(" {} ", filler(seed, 3)));
        let (first, second) = (ENTITIES[index % 4], ENTITIES[index / 4 % 4]);
        note(&[
            ("😀 Año", ""),
            (&before, ""),
            first,
            (",\r\n", ""),
            (&between, ""),
            second,
            (".\r\n😀 Año", ""),
        ])
    });
    project.write("tagger.toml", format!("{DATA}\n{TAGGER}"));
    project
}

fn test_f1(result: &Value) -> f64 {
    number(&result["metrics"]["test"]["span_f1"])
}

/// The spans that `run` finds in `text`, after checking that their offsets hold what they quote.
#[track_caller]
fn found(project: &Project, run: &str, text: &str) -> Vec<Value> {
    project.write("new.jsonl", json!({ "text": text }).to_string());
    let spans = project.clinlab(&format!("predict {run} new.jsonl")).json()["spans"].clone();
    let letters: Vec<char> = text.chars().collect();
    for span in spans.as_array().unwrap() {
        let [start, end] = ["start", "end"].map(|name| number(&span[name]) as usize);
        assert_eq!(String::from_iter(&letters[start..end]), span["text"]);
    }
    spans.as_array().unwrap().clone()
}

#[test]
fn every_encoder_of_words_learns_spans_under_both_heads() {
    let project = project();
    project.write_modernbert();
    let catalog = clinlab_experiment::catalog();
    for encoder in catalog
        .components("encoder")
        .into_iter()
        .filter(|encoder| !GENERATORS_ENCODERS.contains(&encoder.name))
    {
        let sizes = small_encoder(encoder.name);
        for head in ["head.type=token-classifier", "head.type=crf"] {
            let kind = format!("encoder.type={}", encoder.name);
            let arguments = [&["run tagger.toml", &kind, head], sizes].concat().join(" --set ");
            let done = project.clinlab(&arguments);
            if !done.stderr.contains("gives a hidden state for each sentence") {
                assert!(test_f1(&done.json()) > 0.9, "{arguments}: {}", done.stdout);
            }
        }
    }
}

#[test]
fn offsets_are_those_of_the_given_text_in_a_note_of_many_segments() {
    let project = project();
    let bert = [&["tagger.toml", "encoder.type=bert"], from_scratch("bert")].concat().join(" --set ");
    let line =
        |seed| format!("😀 Año {} renal failure,\r\n {} aspirin.\r\n", filler(seed, 3), filler(seed + 1, 3));
    let text: String = (0..150).map(line).collect();
    for arguments in ["tagger.toml", &bert] {
        let spans = found(&project, &project.run(arguments).1, &text);
        let right = spans
            .iter()
            .filter(|span| ["renal failure", "aspirin"].contains(&span["text"].as_str().unwrap()));
        assert!(right.count() >= 290, "{arguments}: {}", fields(&spans, "text"));
    }
}

#[test]
fn offsets_survive_cleaning() {
    let project = project();
    let (_, run) = project
        .run("tagger.toml --set encoder.type=bigru --set encoder.hidden=16 --set data.cleaning=clinicalbert");
    let spans = found(
        &project,
        &run,
        "[**Name 12**]  😀 Año -- bababa dedede kikiki GOUT,\r\n [**2101-1-1**] momomo sususu bababa Folic Acid.",
    );
    assert_eq!(fields(&spans, "text label"), "GOUT Disease | Folic Acid Drug");
}

#[test]
fn brat_and_conll_hold_the_spans_that_were_exported() {
    let project = project();
    let quoted = |rows: Vec<Value>| {
        let mut all = Vec::new();
        for row in rows {
            let letters: Vec<char> = row["text"].as_str().unwrap().chars().collect();
            for span in row["spans"].as_array().unwrap() {
                let text = String::from_iter(
                    &letters[number(&span["start"]) as usize..number(&span["end"]) as usize],
                );
                all.push(format!("{} {text} {}", row["split"], span["label"]));
            }
        }
        all.sort();
        all
    };
    let expected = quoted(project.export("tagger.toml"));
    assert_eq!(expected.len(), 192);
    for format in ["brat", "conll"] {
        let written =
            project.clinlab(&format!("data export tagger.toml --format {format} --output {format}")).json();
        assert_eq!(quoted(project.export(written["spec"].as_str().unwrap())), expected, "{format}");
    }
}

#[test]
fn brat_gives_the_codes_of_normalisations_and_of_notes() {
    let project = Project::new();
    let ann = "T1\tDisease 0 4\tgout\r\nN1\tReference T1 ICD10:M10.9\tGout\r\n#1\tAnnotatorNotes T1\tM10.0\r\n\
        T2\tDisease 9 14;19 23\trenal pain\r\n#2\tAnnotatorNotes T2\tN23; R52\r\n\
        T3\tDisease 15 18\tand\r\n#3\tAnnotatorNotes T3\tunsure\r\nA1\tNegated T3\r\n";
    for split in ["train", "valid"] {
        project.write(format!("{split}/{split}.txt"), format!("gout and renal and pain {split}"));
        project.write(format!("{split}/{split}.ann"), ann);
    }
    project.write("brat.toml", "task.type = 'multilabel'\ndata = { type = 'brat', train = 'train', valid = 'valid' }\naudit.leaks = 'allow'");
    project
        .clinlab("data inspect brat.toml")
        .says(0, &["an entity has no code", "an attribute, a relation or an event is not used"]);
    let inspected = project.clinlab("data inspect brat.toml").json();
    assert_eq!(inspected["sets"]["train"]["spans"], json!({ "M10.9": 1, "N23": 1, "R52": 1 }));
    let rows = project.export("brat.toml");
    assert_eq!(rows[0]["labels"], json!(["M10.9", "N23", "R52"]));
    assert_eq!(rows[0]["spans"][1]["fragments"], json!([[9, 14], [19, 23]]));
}

#[test]
fn a_span_that_does_not_match_its_quotation_is_refused_with_its_place() {
    let project = project();
    let wrong = json!({ "id": "x", "patient": "x", "text": "a\r\ngout here", "spans": [{ "start": 2, "end": 6, "label": "Disease", "text": "gout" }] });
    project.write("notes/valid.jsonl", format!("{}{wrong}\n", project.read("notes/valid.jsonl")));
    project
        .clinlab("run tagger.toml")
        .says(2, &["valid.jsonl, line 17", "span 1 quotes a text that differs", "CRLF"]);

    project.write("abstracts.pubtator", "7|t|Gout\n7|a|It hurts.\n7\t0\t4\tPain\tDisease\tD1\n");
    project.write(
        "pubtator.toml",
        "task.type = 'spans'\ndata = { type = 'pubtator', path = 'abstracts.pubtator' }",
    );
    project
        .clinlab("data inspect pubtator.toml")
        .says(2, &["abstracts.pubtator, line 3", "quotes a text that differs"]);
}

#[test]
fn spans_that_tags_cannot_hold_are_counted() {
    let project = project();
    let spans = json!([[0, 13, "Disease"], [6, 13, "Disease"], [15, 18, "Drug"], { "label": "Drug", "fragments": [[22, 27], [32, 36]] }]);
    let odd =
        json!({ "id": "x", "patient": "x", "text": "renal failure aspirin folic and acid", "spans": spans });
    project.write("notes/train.jsonl", format!("{}{odd}\n", project.read("notes/train.jsonl")));
    project.clinlab("run tagger.toml").says(
        0,
        &[
            "1 of 132 spans overlap a longer span",
            "1 of 132 spans are discontinuous",
            "1 of 132 spans do not start and end where the tokenizer's words do",
            "train.jsonl, line 65",
        ],
    );
}

#[test]
fn a_tagger_is_reported_packed_explained_scored_and_combined() {
    let project = project();
    project.write(
        "seeds.toml",
        "extends = 'tagger.toml'\ntrain.epochs = 2\nsweep = { seeds = 2, ensemble = true }",
    );
    project.clinlab("run seeds.toml").lines();
    let report = project.clinlab("report seeds.toml").stdout;
    assert!(report.contains("span_f1/Drug") && report.contains("ensemble"), "{report}");
    project.clinlab("pack seeds.toml").lines();
    project.clinlab("verify seeds.pack.json --data notes").lines();

    let (result, run) = project.run("tagger.toml --set train.epochs=1");
    let stored = project.clinlab(&format!("score {run}/predictions/test.jsonl --metrics span_f1")).json();
    assert_eq!(number(&stored["span_f1"]), test_f1(&result));
    project.write("predicted.jsonl", project.clinlab(&format!("predict {run} notes/test.jsonl")).stdout);
    assert_eq!(
        project.clinlab("score predicted.jsonl --truth notes/test.jsonl --metrics span_f1").json(),
        stored
    );

    let (_, run) = project.run("tagger.toml");
    let explained = project.clinlab(&format!("explain {run} notes/test.jsonl")).stdout;
    assert!(explained.contains("renal failure"), "{explained}");
    project.clinlab(&format!("predict {run} notes/test.jsonl --output-format brat --output found")).lines();
    assert_eq!(project.clinlab(&format!("evaluate {run} found")).status, 0);
}

#[test]
fn a_tagger_that_learnt_from_conll_reads_raw_notes() {
    let project = project();
    let written = project.clinlab("data export tagger.toml --format conll --output conll").json();
    project.write("conll.toml", format!("extends = {}\n{TAGGER}", written["spec"]));
    let (_, run) = project.run("conll.toml");
    let vocabulary = project.read_json(format!("{run}/model/vocabulary.json"));
    assert!(vocabulary["tokens"].as_array().unwrap().contains(&json!(",")));
    project.write("predicted.jsonl", project.clinlab(&format!("predict {run} notes/test.jsonl")).stdout);
    let scores = project.clinlab("score predicted.jsonl --truth notes/test.jsonl --metrics span_f1").json();
    assert!(number(&scores["span_f1"]) > 0.9, "{scores}");
}
