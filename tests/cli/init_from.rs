//! `init --from` writes a spec that runs.

use serde_json::Value;

use crate::{
    formats::{lines, notes},
    project::Project,
    workbooks::{save, sheet},
};

/// The spec that is guessed for `from`, and its run's test metrics.
#[track_caller]
fn guess_and_run(project: &Project, from: &str, expected: &[&str]) -> Value {
    let path =
        project.clinlab(&format!("init guessed --from {from}")).json()["spec"].as_str().unwrap().to_owned();
    let spec = project.read(&path);
    for line in expected {
        assert!(spec.lines().any(|it| it == *line), "no {line:?} in:\n{spec}");
    }
    let settings: Vec<_> = spec.lines().take_while(|line| *line != "[tokenizer]").collect();
    let has_comment =
        |pair: &[&str]| !pair[1].contains(" = ") || pair[1].starts_with('#') || pair[0].starts_with("# ");
    assert!(settings.windows(2).all(has_comment), "{spec}");
    assert!(notes().iter().all(|[_, text, _]| !spec.contains(text.as_str())));
    project.run(&path).0["metrics"]["test"].clone()
}

#[test]
fn tables_get_their_columns_and_their_task() {
    let project = Project::new();
    save(&project, [sheet("Notes", &notes())]);
    let expected = [
        "sheet = \"Notes\"",
        "columns.text = \"Report\"",
        "columns.labels = \"Class\"",
        "type = \"multiclass\"",
    ];
    assert_eq!(guess_and_run(&project, "book.xlsx", &expected)["accuracy"], 1.0);
    project.clinlab("init guessed --from book.xlsx").says(2, &["exists already"]);

    let flags = |id: &str, text: &str, class: &str| {
        format!("{id};{text};{};{};{}", u8::from(class == "heart"), u8::from(class == "lung"), &id[2..])
    };
    project.write("flags.csv", format!("note_id;note;heart;lung;MRN\n{}", lines(&notes(), flags)));
    guess_and_run(
        &project,
        "flags.csv",
        &["columns.labels = [\"heart\", \"lung\"]", "columns.patient = \"MRN\"", "type = \"multilabel\""],
    );

    for (split, part) in [("train", &notes()[..48]), ("test", &notes()[48..])] {
        project.write(
            format!("bare/{split}.tsv"),
            lines(part, |_, text, class| format!("{}\t\"{text}", u8::from(class == "lung"))),
        );
    }
    let expected = ["header = false", "quotes = \"literal\"", "columns.text = 2", "type = \"binary\""];
    assert_eq!(guess_and_run(&project, "bare", &expected)["auroc"], 1.0);

    project.write(
        "stays.csv",
        format!("text,days\n{}", lines(&notes(), |id, text, _| format!("{text},{}.5", &id[1..]))),
    );
    guess_and_run(&project, "stays.csv", &["type = \"regression\"", "extends = \"models/ridge\""]);
    project.write("texts.csv", format!("text\n{}", lines(&notes(), |_, text, _| text.into())));
    project.clinlab("init guessed --from texts.csv").says(2, &["no column looks like labels"]);
}

#[test]
fn folders_get_their_classes_their_label_file_or_their_spans() {
    let project = Project::new();
    for [id, text, class] in notes() {
        project.write(format!("classes/{class}/{id}"), &text);
        project.write(format!("flat/{id}.txt"), &text);
        project.write(format!("brat/{id}.txt"), &text);
        project.write(format!("brat/{id}.ann"), format!("T1\tOrgan 0 {}\t{class}\n", class.len()));
    }
    project.write(
        "flat/codes.csv",
        format!("file,code\n{}", lines(&notes(), |id, _, class| format!("{id}.txt,{class}"))),
    );
    assert_eq!(
        guess_and_run(&project, "classes", &["format = \"txt\"", "type = \"multiclass\""])["accuracy"],
        1.0
    );
    assert_eq!(
        guess_and_run(&project, "flat", &["label_file_layout.columns.id = \"file\""])["accuracy"],
        1.0
    );
    assert_eq!(guess_and_run(&project, "brat", &["type = \"brat\"", "type = \"spans\""])["span_f1"], 1.0);
}

#[test]
fn the_guessed_tagger_finds_entities_that_are_numbers() {
    let project = Project::new();
    for (note, [id, text, _]) in notes().into_iter().enumerate() {
        let dose = [20, 40, 80][note % 3];
        project.write(format!("brat/{id}.txt"), format!("Took {dose} mg. {text}"));
        project.write(format!("brat/{id}.ann"), format!("T1\tDose 5 10\t{dose} mg\n"));
    }
    assert_eq!(guess_and_run(&project, "brat", &["type = \"spans\""])["span_f1"], 1.0);
}

#[test]
fn the_first_row_of_ids_and_codes_is_not_taken_for_a_header() {
    let project = Project::new();
    let mut codes = String::new();
    for number in 10..40 {
        project.write(format!("raw/cases/case-{number}.txt"), format!("Fever on day {number}."));
        codes += &format!("case-{number}\tr5{}.9\n", number % 3);
    }
    project.write("raw/diagnoses.tsv", &codes);
    project.clinlab("init guessed --from raw").json();
    let spec = project.read("guessed/experiments/raw.toml");
    assert!(spec.contains("header = false") && !spec.contains("case-10"), "{spec}");

    project.write("raw/diagnoses.tsv", format!("case-00\ticd-10\n{codes}"));
    project.clinlab("init told --from raw --header true").json();
    assert!(project.read("told/experiments/raw.toml").contains("\"icd-10\""));
}

#[test]
fn a_hospitals_tables_are_pointed_to_their_own_source_and_a_lone_annotated_file_is_found() {
    let project = Project::new();
    assert_eq!(project.clinlab("data synth hospital --output raw --stays 20 --plain").status, 0);
    project.clinlab("init guessed --from raw/hospital").says(2, &["different columns", "\"hospital\""]);

    project.write(
        "entities/abstracts.PubTator.txt",
        "1|t|Aspirin\n1|a|It eases fever.\n1\t0\t7\tAspirin\tChemical\tD1\n",
    );
    project.clinlab("init guessed --from entities").json();
    assert!(project.read("guessed/experiments/entities.toml").contains("type = \"pubtator\""));
}
