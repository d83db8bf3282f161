//! `explain`.

use serde_json::{Value, json};

use crate::project::{Project, fields};

const WORDS: [&str; 3] = ["NEUMONÍA", "accio\u{301}n", "痛"];

/// Each label is a word, which stands once in its notes, among others that are not ASCII.
fn project() -> Project {
    let project = Project::new();
    let notes = (0..120).map(|index: usize| {
        let filler =
            |shift: usize| ["İ 12 ñu", "😀 热，", "[**Ñ**] Dr. él", "ΟΔΟΣ\r\n"][(index / 3 + shift) % 4];
        let text =
            format!("{} {}. Y {} va. Y {}", filler(0), filler(index / 12), WORDS[index % 3], filler(2));
        format!("{}\n", json!({ "id": index, "text": text, "labels": [format!("L{}", index % 3)] }))
    });
    project.write("words.jsonl", String::from_iter(notes));
    let data = "data = { type = 'files', train = 'words.jsonl', valid = 'words.jsonl' }\naudit.leaks = 'allow'\ntask.type = 'multilabel'";
    project.write("bare.toml", data);
    let model = "embedding = { type = 'random', dimensions = 16 }\nencoder = { type = 'cnn', filters = 16, window = 1 }";
    project.write("words.toml", format!("{data}\n{model}\nhead.type = 'caml'\noptimizer.lr = 0.03\ntrain = {{ epochs = 12, keep_last = true }}"));
    project
}

#[test]
fn the_heaviest_evidence_is_the_labels_word_where_it_was_written() {
    let project = project();
    for (flags, method, is_exact) in [
        ("words.toml", "attention", true),
        (
            "words.toml --set tokenizer.type=text --set head.type=laat --set head.attention=16",
            "attention",
            true,
        ),
        (
            "words.toml --set tokenizer.type=jieba --set tokenizer.lowercase=true --set chunks.words=4",
            "attention",
            true,
        ),
        ("words.toml --set tokenizer.type=wordpiece --set data.cleaning=clinicalbert", "attention", true),
        (
            "words.toml --set encoder.type=hierarchical-gru --set encoder.hidden=8 --set head.type=pooled",
            "omission",
            false,
        ),
        ("words.toml --set head.type=pooled", "omission", false),
        ("bare.toml --set learner.type=logistic", "weights", true),
    ] {
        let (_, run) = project.run(flags);
        let (predicted, explained) = (
            project.clinlab(&format!("predict {run} words.jsonl")),
            project.clinlab(&format!("explain {run} words.jsonl --notes 12")),
        );
        for (index, ((case, note), predicted)) in
            explained.lines().iter().zip(project.rows("words.jsonl")).zip(predicted.lines()).enumerate()
        {
            let (label, word) = (&case["labels"][0], WORDS[index % 3]);
            let [start, end] =
                ["start", "end"].map(|key| label["evidence"][0][key].as_u64().unwrap() as usize);
            let found: String = note["text"].as_str().unwrap().chars().take(end).skip(start).collect();
            assert!(
                if is_exact { found == word } else { found.contains(word) },
                "{flags}: {found:?} for {word}"
            );
            assert_eq!((&case["method"], &label["evidence"][0]["text"]), (&json!(method), &json!(found)));
            assert!(
                (label["score"].as_f64().unwrap()
                    - predicted["scores"][format!("L{}", index % 3)].as_f64().unwrap())
                .abs()
                    < 1e-5
            );
        }
    }
}

#[test]
fn a_page_has_titles_and_the_caveat_and_keeps_text_as_text() {
    let project = project();
    let (_, run) = project.run("words.toml");
    project.write("titles.csv", "code,title\nL2,<b>Ache</b>\n");
    project.write(
        "odd.jsonl",
        json!({ "id": "<i>", "text": "<script>=1+1 _%& 痛" }).to_string() + "\n{\"id\": 2, \"text\": \"\"}",
    );
    project.clinlab(&format!("explain {run} odd.jsonl --titles titles.csv --output page.html")).lines();
    let page = project.read("page.html");
    for part in ["Attention is not proof", "&lt;b&gt;Ache", "<h2>&lt;i&gt;</h2>", "_%&amp;", ">痛</mark>"] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!page.contains("<script"));
    project.clinlab(&format!("explain {run} odd.jsonl --id 3")).says(2, &["no note with the id `3`"]);
    project
        .clinlab(&format!("explain {run} odd.jsonl --output odd.jsonl"))
        .says(2, &["end the name in .html"]);
}

#[test]
fn a_stay_has_its_risk_over_time_and_a_transformer_its_maps() {
    let project = Project::new();
    let (_, run) = project.run("fine-tune.toml");
    let notes = project
        .rows("data/test.jsonl")
        .into_iter()
        .take(3)
        .map(|note| format!("{}\n", json!({ "id": "stay", "text": note["text"] })));
    project.write("stay.jsonl", String::from_iter(notes));
    let risks = project.clinlab(&format!("predict {run} stay.jsonl --timeline")).lines();
    let case = project.clinlab(&format!("explain {run} stay.jsonl --timeline --output stay.html")).json();
    assert_eq!(
        case["labels"][0]["timeline"],
        Value::from_iter(risks.iter().map(|line| line["score"].clone()))
    );
    assert!(
        ["Over the stay", "Layer 0, head 0", "Layer 1, head 0"]
            .iter()
            .all(|part| project.read("stay.html").contains(part))
    );
    project
        .clinlab(&format!("explain {run} stay.jsonl --timeline --head 1:2 --output stay.html"))
        .says(2, &["no head 2"]);
}

#[test]
fn a_generated_text_says_which_words_were_copied_from_where() {
    let project = crate::generation::project();
    let (_, run) = project.run("tiny.toml");
    project.write("new.jsonl", json!({ "keywords": ["Zyx", "Quux's ague"], "triples": [["Zyx", "dose", "987.5 mg"], ["Zyx", "treats", "Quux's ague"]] }).to_string());
    let case = project.clinlab(&format!("explain {run} new.jsonl --output text.html")).json();
    assert_eq!(case["prediction"], project.clinlab(&format!("predict {run} new.jsonl")).json()["prediction"]);
    let source = |text: &str| {
        case["pieces"].as_array().unwrap().iter().find(|piece| piece["text"] == text).unwrap()["source"]
            .clone()
    };
    assert_eq!(fields(&[source(" 987.5 mg")], "name from probability"), "987.5 mg graph 1.0");
    assert_eq!((&source(" Quux's ague")["name"], source("The")), (&json!("Quux's ague"), Value::Null));
    assert_eq!(project.read("text.html").matches("class=\"edge\"").count(), 2);
}
