//! Pretrained generators, on graphs and on notes.

use serde_json::{Value, json};

use crate::project::{Project, filler, number};

const NOTES: &str = r#"
extends = "t5.toml"
task.type = "text-to-text"
data = { type = "files", train = "notes.jsonl", valid = "notes.jsonl" }
audit.leaks = "allow"
"#;
const SUMMARIES: [(&str, &str); 4] = [
    ("fever since day 31", "Fever, 31."),
    ("a cough, and no fever", "Cough."),
    ("pain in <b>both</b> knees", "Pain, 7 of 9."),
    ("well", "[**Name**] is well."),
];

fn project() -> Project {
    let project = Project::new();
    project.write_t5();
    project.write("notes.toml", NOTES);
    let rows = SUMMARIES.map(|(text, summary)| format!("{}\n", json!({ "text": text, "summary": summary })));
    project.write("notes.jsonl", rows.concat());
    project
}

fn texts(rows: &[Value]) -> Vec<&str> {
    rows.iter().map(|row| row["prediction"].as_str().unwrap()).collect()
}

#[test]
fn summaries_are_learnt_scored_guarded_and_explained() {
    let project = project();
    let (result, run) = project.run("notes.toml --set train.steps=300 --set encoder.dropout=0");
    let metrics = &result["metrics"]["valid"];
    assert_eq!(
        ["rouge_1", "chrf++", "unsupported_numbers"].map(|name| number(&metrics[name])),
        [1.0, 1.0, 2.0 / 3.0]
    );
    let scored =
        project.clinlab(&format!("score {run}/predictions/valid.jsonl --metrics rouge_2,chrf++")).json();
    assert!(["rouge_2", "chrf++"].iter().all(|&name| scored[name] == metrics[name]), "{scored}");
    assert!(!project.read(format!("{run}/predictions/valid.jsonl")).contains("knees"));
    project.write("theirs.csv", "input,prediction,reference\ntake 2 mg,2 mg or 20,2 mg\n");
    assert_eq!(
        project.clinlab("score theirs.csv --metrics unsupported_numbers").json()["unsupported_numbers"],
        0.5
    );

    let predict = |flags: &str| project.clinlab(&format!("predict {run} notes.jsonl {flags}")).lines();
    for flags in ["", "--set decode.beam=1"] {
        assert_eq!(texts(&predict(flags)), SUMMARIES.map(|(_, summary)| summary));
    }
    let guarded = predict("--set decode.only_input_numbers=true");
    assert!(
        texts(&guarded)[0] == "Fever, 31." && !texts(&guarded)[2].contains(char::is_numeric),
        "{guarded:?}"
    );
    // The cut falls between the two digits.
    let cut = predict("--set decode.only_input_numbers=true --set decode.max_tokens=9 --set decode.beam=1");
    assert_eq!(texts(&cut)[0], "Fever,");

    let cases = project.clinlab(&format!("explain {run} notes.jsonl -o page.html")).lines();
    let marked =
        cases[2]["unsupported"].as_array().unwrap().iter().map(|it| json!([it["text"], it["is_number"]]));
    assert_eq!(Value::from_iter(marked), json!([["7", true], ["of", false], ["9", true]]));
    assert_eq!(cases[2]["references"], json!(["Pain, 7 of 9."]));
    let page = project.read("page.html");
    assert!(
        page.contains("pain in &lt;b&gt;both") && page.contains("Reference") && page.contains(">7</mark>")
    );

    project.write("blank.jsonl", "{\"text\": \" \", \"id\": 1}");
    let blank = project.clinlab(&format!("predict {run} blank.jsonl"));
    blank.says(0, &["no word is found in 1 of 1 notes"]);
    assert_eq!(texts(&blank.lines()), [""]);
}

#[test]
fn a_text_depends_on_neither_its_batch_nor_the_order_of_its_triples() {
    let project = project();
    let run = project.run("t5.toml --set lora.rank=2").1;
    let [first, second] = [["b", "treats", "c"], ["a", "dose", "5 mg"]];
    let rows = [json!([first, second]), json!([first]), json!([second, first])]
        .map(|it| format!("{}\n", json!({ "triples": it })));
    project.write("all.jsonl", rows.concat());
    project.write("one.jsonl", &rows[1]);
    let [all, one] =
        ["all", "one"].map(|name| project.clinlab(&format!("predict {run} {name}.jsonl")).lines());
    for (ours, theirs) in [(&all[0], &all[2]), (&all[1], &one[0])] {
        assert_eq!(ours["prediction"], theirs["prediction"]);
        assert!((number(&ours["log_probability"]) - number(&theirs["log_probability"])).abs() < 1e-3);
    }
    assert_ne!(all[0]["log_probability"], all[1]["log_probability"]);
}

#[test]
fn what_the_model_does_not_read_is_counted() {
    let project = project();
    project.clinlab("run notes.toml --set encoder.length=20 --set encoder.reference_length=15").says(
        0,
        &[
            "train: `encoder.length` cuts 2 of 4 inputs to 20 tokens",
            "valid: `encoder.reference_length` cuts a reference in 1 of 4 examples to 15 tokens",
            "1 of 4 examples hold characters that the tokenizer lacks",
        ],
    );
}

#[test]
fn a_table_of_summaries_is_recognised_and_inspected_without_its_models_tokenizer() {
    let project = project();
    let row = |index| format!("{index},{},{},Summary {index}.\n", ["F", "M"][index % 2], filler(index, 12));
    project
        .write("table.csv", (0..40).map(row).fold("id,sex,text,summary\n".to_owned(), |all, row| all + &row));
    let spec = project.clinlab("init guessed --from table.csv").json()["spec"].as_str().unwrap().to_owned();
    assert!(project.read(&spec).contains("text-to-text") && project.read(&spec).contains("models/t5"));
    let inspected = project.clinlab("data inspect notes.toml");
    inspected.says(0, &["only `clinlab run` counts the truncated and unknown tokens"]);
    assert!(inspected.json()["sets"]["train"].get("truncated").is_none());
}

#[test]
fn references_may_be_in_columns_rows_or_a_file_of_their_own() {
    let project = project();
    let exported = |name: &str, data: &str| {
        let data = format!(
            "task.type = 'text-to-text'\naudit.leaks = 'allow'\n[data]\ntype = 'files'\ntrain = '{name}'\nvalid = '{name}'\n{data}"
        );
        project.write("data.toml", data);
        project.clinlab(&format!("data export data.toml --output out-{name}")).json();
        project.rows(format!("out-{name}/train.jsonl"))
    };
    let expected = [
        json!({ "id": "a", "text": "x y", "references": ["p, q", "r"] }),
        json!({ "id": "b", "text": "z", "references": ["12"] }),
    ];
    project.write("list.jsonl", expected.each_ref().map(|row| format!("{row}\n")).concat());
    project.write("columns.csv", "id,text,one,two\na,x y,\"p, q\",r\nb,z,12,\n");
    project.write("rows.csv", "id,text,target\na,x y,\"p, q\"\na,x y,r\nb,z,12\n");
    project.write("named.csv", project.read("rows.csv").replace("target", "gist"));
    project.write("folder/a.txt", "x y");
    project.write("folder/b.txt", "z");
    for (name, data) in [
        ("list.jsonl", ""),
        ("columns.csv", "columns.references = ['one', 'two']"),
        ("rows.csv", "repeated_ids = 'merge'"),
        ("named.csv", "repeated_ids = 'merge'\ncolumns.target = 'gist'"),
        ("folder", "train_label_file = 'rows.csv'\nvalid_label_file = 'rows.csv'"),
    ] {
        assert_eq!(exported(name, data), expected, "{name}");
    }
}

#[test]
fn mistakes_are_refused_with_their_remedy() {
    let project = project();
    project.write_modernbert();
    let refuses = |arguments: &str, phrases: &[&str]| {
        let done = project.clinlab(arguments);
        assert_ne!(done.status, 0, "{arguments}");
        done.says(done.status, phrases);
    };
    refuses(
        "check notes.toml --set encoder.weights=modern",
        &["`modernbert`, which is not a supported encoder-decoder"],
    );
    refuses(
        "check modern.toml --set encoder.weights=t5",
        &["`t5`, which generates text", "extend models/t5"],
    );
    refuses("run t5.toml --set encoder.length=5 --set encoder.prefix=say:", &["leaves no room"]);
    refuses("check t5.toml --set task.type=binary", &["this encoder is only for text generation"]);
    refuses("check small.toml --set task.type=text-to-text", &["needs a pretrained encoder-decoder"]);

    project
        .write("notes.jsonl", "{\"text\": \"a\", \"summary\": \"b\"}\n{\"text\": \"c\", \"summary\": \" \"}");
    refuses("run notes.toml", &["the reference is blank", "line 2", "blank_labels"]);
    project.write("notes.jsonl", "{\"text\": \"发 热\", \"summary\": \"热\"}");
    refuses("run notes.toml", &["tokens are unknown to the model's tokenizer", "mT5"]);
    std::fs::remove_file(project.path("t5/tokenizer.json")).unwrap();
    refuses("run t5.toml", &["there is no tokenizer.json", "save_pretrained"]);
}
