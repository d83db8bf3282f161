//! Training generators, and writing with them.

use serde_json::{Value, json};

use crate::project::{Done, Project, number};

const TINY: &str = r#"
extends = ["models/medwriter", "protocols/small-generator"]
data = { type = "synthetic", train_notes = 300, valid_notes = 20, test_notes = 20 }
embedding = { dimensions = 24, dropout = 0.0 }
encoder.topic.hidden = 12
encoder.graph = { layers = 2, feed_forward = 24, dropout = 0.0 }
decoder = { hidden = 32, attention = 24, dropout = 0.0 }
optimizer.lr = 0.01
train = { epochs = 8, batch_size = 8 }
decode.max_tokens = 40
"#;

pub fn project() -> Project {
    let project = Project::new();
    project.write("tiny.toml", TINY);
    project
}

fn typed(project: &Project, run: &str, keywords: &str, triples: &[&str]) -> Value {
    let mut command = project.command(&format!("predict {run}"));
    command.args(["--keywords", keywords]).args(triples.iter().flat_map(|triple| ["--triple", triple]));
    Done::of(&mut command, "").json()
}

#[test]
fn medwriter_states_its_graph_in_any_order_and_copies_new_names_whole() {
    let project = project();
    let (result, run) = project.run("tiny.toml");
    assert!(number(&result["metrics"]["test"]["bleu4"]) > 0.9, "{result}");
    assert_eq!(result["signatures"]["test"]["bleu4"], "tokenize:13a|case:mixed");

    let (keywords, dose, treats) =
        ("Zyx; Quux's ague", "Zyx | dose | 987.5 mg", "Zyx | treats | Quux's ague");
    let written = typed(&project, &run, keywords, &[dose, treats]);
    assert_eq!(written["prediction"], "The dose of Zyx is 987.5 mg. It treats Quux's ague.");
    assert_eq!(typed(&project, &run, keywords, &[treats, dose, treats]), written);
    let swapped = typed(&project, &run, keywords, &[dose, "Quux's ague | treats | Zyx"]);
    assert_ne!(swapped["log_probability"], written["log_probability"]);
    let piped = project.piped(&format!("predict {run}"), &format!("{keywords}\n{dose}\n{treats}\n")).json();
    assert_eq!(piped["prediction"], written["prediction"]);

    let predictions = format!("{run}/predictions/test.jsonl");
    let scored =
        project.clinlab(&format!("score {predictions} --metrics bleu4,rouge_l,entity_coverage")).json();
    for (name, value) in scored.as_object().unwrap().iter() {
        assert_eq!(*value, result["metrics"]["test"][name]);
    }
    assert_eq!(project.clinlab(&format!("evaluate {run} {predictions}")).json(), result["metrics"]["test"]);
    let (greedy, _) = project.run("tiny.toml --set decode.beam=1");
    assert_eq!((&greedy["id"], &greedy["reused"]), (&result["id"], &json!(true)));
    project.clinlab(&format!("predict {run} --set decoder.hidden=3")).says(2, &["only the keys of [decode]"]);
    project.clinlab(&format!("predict {run} --keywords Zyx")).says(0, &["no example has one"]);
    project.clinlab(&format!("predict {run} --triple a|b")).says(2, &["2 parts, not 3"]);
}

#[test]
fn symmetric_edges_cannot_tell_a_triple_from_its_converse() {
    let project = project();
    let (_, run) = project.run("tiny.toml --set encoder.graph.edges=symmetric --set train.epochs=1");
    let [first, second] =
        ["a | causes | b", "b | causes | a"].map(|triple| typed(&project, &run, "a", &[triple]));
    assert!((number(&first["log_probability"]) - number(&second["log_probability"])).abs() < 1e-4);
}

#[test]
fn repeats_and_invented_numbers_can_be_forbidden() {
    let project = project();
    let row = |id| {
        json!({ "id": id, "keywords": ["take 3", "5"], "text": "take 3.5 now and take 3.5 now and 12" })
            .to_string()
            + "\n"
    };
    project.write("loop.jsonl", (0..40).map(row).collect::<String>());
    let data = "--set data.type=files --set data.train=loop.jsonl --set data.valid=loop.jsonl --set audit.leaks=allow";
    let generate = |more: &str| {
        let (result, run) = project.run(&format!("tiny.toml {data} {more}"));
        let text = project.rows(format!("{run}/predictions/valid.jsonl"))[0]["prediction"]
            .as_str()
            .unwrap()
            .to_owned();
        (result["metrics"]["valid"].clone(), text)
    };
    let (free, text) = generate("");
    assert_eq!(text, "take 3.5 now and take 3.5 now and 12");
    assert!(number(&free["repetition"]) > 0.0 && number(&free["unsupported_numbers"]) == 1.0);

    let (blocked, text) = generate("--set decode.block_ngrams=3");
    assert_eq!(number(&blocked["repetition"]), 0.0, "{text}");

    let (_, text) = generate("--set decode.only_input_numbers=true");
    let is_allowed = |word: &str| ["3", "5"].contains(&word) || !word.contains(|c: char| c.is_ascii_digit());
    assert!(text.starts_with("take") && text.split(' ').all(is_allowed), "{text}");
}

#[test]
fn chinese_is_written_from_characters_and_from_words() {
    let project = project();
    let rows = (0..120).map(|index| {
        let name = |first: u32, length: u32| {
            (0..length).flat_map(|at| char::from_u32(first + 4 * index + at)).collect::<String>()
        };
        let (drug, illness, relation) = (
            name(0x9000, 1 + index % 3),
            name(0x8200, 1 + index / 2 % 4),
            ["治疗", "引起"][index as usize % 2],
        );
        format!("{drug}；{illness},{drug}｜{relation}｜{illness},研究表明，{drug}可以{relation}{illness}。\n")
    });
    project.write("zh.csv", "keywords,triples,text\n".to_owned() + &String::from_iter(rows));
    project.write("words.txt", "研究表明 1000 n\n");
    for tokenizer in ["characters", "jieba --set tokenizer.dictionary=words.txt"] {
        let (result, run) = project.run(&format!(
            "tiny.toml --set data.type=files --set data.path=zh.csv --set tokenizer.type={tokenizer}"
        ));
        assert_eq!(result["signatures"]["test"]["bleu1"], "tokenize:zh|case:mixed");
        let written = typed(&project, &run, "阿莫西林、肺炎", &["阿莫西林｜治疗｜肺炎"]);
        assert_eq!(written["prediction"], "研究表明，阿莫西林可以治疗肺炎。");
        assert_eq!(
            project.read(format!("{run}/model/vocabulary.json")).contains("研究表明"),
            tokenizer != "characters"
        );
    }
}

#[test]
fn only_the_order_of_the_reference_is_a_leak() {
    let project = project();
    let leaks = |order: &str| {
        let flags = format!("--set encoder.graph.type=linearised --set encoder.graph.order={order}");
        let (result, _) = project.run(&format!("tiny.toml {flags} --set train.epochs=1"));
        let audit = project.clinlab(&format!("data inspect tiny.toml {flags}")).json();
        [&result["warnings"], &audit["leaks"]].map(|found| found.to_string().contains("reference"))
    };
    assert_eq!([leaks("keywords"), leaks("reference")], [[false; 2], [true; 2]]);
}

#[test]
fn a_generator_is_the_same_at_any_number_of_threads() {
    let project = project();
    let weights = |threads: usize| {
        let flags = "--set train.epochs=1 --set decoder.dropout=0.2 --set train.batch_size=32 --force";
        let (_, run) = project.run(&format!("tiny.toml {flags} --threads {threads}"));
        std::fs::read(project.path(run).join("model/weights.safetensors")).unwrap()
    };
    assert!(weights(1) == weights(3));
}

#[test]
fn parts_that_cannot_generate_are_refused() {
    let project = project();
    for (flag, phrase) in [
        ("tokenizer.type=words", "cannot be rebuilt"),
        ("encoder.topic.type=cnn", "topic encoder must be recurrent"),
        ("encoder.graph.heads=5", "do not divide"),
        ("eval.metrics=['auroc']", "not defined for a generation task"),
        ("eval.metrics=['bleu1','bleu1']", "listed twice"),
        ("eval.threshold=0.5", "has no labels"),
        ("task.type=binary --set encoder.type=named", "this encoder is only for text generation"),
    ] {
        project.clinlab(&format!("run tiny.toml --set {flag}")).says(2, &[phrase]);
    }
}

#[test]
fn one_input_stays_in_one_split_or_is_reported() {
    let project = project();
    let row = |index: usize| format!("drug{} | treats | ague,wording {index}\n", index / 3);
    project.write("rows.csv", "triples,text\n".to_owned() + &(0..90).map(row).collect::<String>());
    let leaks = |flags: &str| {
        let audit = project.clinlab(&format!(
            "data inspect tiny.toml --set data.type=files --set data.path=rows.csv --set audit.leaks=allow {flags}"
        ));
        audit.json()["leaks"].to_string()
    };
    assert!(leaks("") == "[]" && leaks("--set split.group_by=row").contains(r#""kind":"input""#));
}
