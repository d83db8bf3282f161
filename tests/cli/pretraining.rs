//! `masked-lm` and `language-model`, and what their stages may see.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use crate::project::{Project, number};

#[test]
fn pretraining_learns_and_a_second_stage_starts_where_the_first_ended() {
    let project = Project::new();
    let (first, run) = project.run("pretrain.toml --set train.steps=150");
    let [after, before] = ["mlm_loss", "mlm_loss_before"].map(|name| number(&first["metrics"]["test"][name]));
    assert!((before - 300f64.ln()).abs() < 0.05 && after < before - 0.5, "{first}");
    assert!(project.read(format!("{run}/manifest.json")).contains("\"steps\": 150"));

    let unset = "unset = ['tokenizer', 'encoder']";
    project.write(
        "next.toml",
        format!("extends = 'pretrain.toml'\n{unset}\nencoder = {{ type = 'bert', weights = '{run}/model' }}"),
    );
    let (second, _) = project.run("next.toml --seed 3");
    assert_eq!(second["metrics"]["test"]["mlm_loss_before"], after);
    project.clinlab("run next.toml --set task.length=65").says(2, &["reads at most 64 tokens at once"]);

    let filled = project.piped(&format!("predict {run} --top 3"), "Admitted with [MASK] today.").json();
    let mask = &filled["masks"][0];
    assert_eq!(filled["ids"][number(&mask["position"]) as usize], 4);
    assert_eq!(mask["scores"].as_object().unwrap().len(), 3);
}

#[test]
fn results_are_the_same_at_any_thread_count_and_after_any_stop() {
    let elmo = "encoder = { type = 'elmo', filters = [4, 4], hidden = 8, projection = 4 }";
    for (spec, file) in [("pretrain.toml", "model.safetensors"), ("elmo.toml", "elmo.safetensors")] {
        let project = Project::new();
        project.write("elmo.toml", format!("extends = 'pretrain.toml'\nunset = ['tokenizer', 'encoder']\ntask.type = 'language-model'\n{elmo}"));
        let (whole, run) = project.run(&format!("{spec} --threads 1 --runs one"));
        let again = format!("{spec} --threads 3 --runs two --checkpoint-every 0");
        let mut child = project.command(&format!("run {again}")).spawn().unwrap();
        let checkpoint = project.path(run.replacen("one", "two", 1)).join("checkpoint/state.safetensors");
        while !checkpoint.exists() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        _ = (child.kill(), child.wait());
        let (resumed, other) = project.run(&again);
        assert_eq!(whole["metrics"], resumed["metrics"]);
        let [one, two] =
            [run, other].map(|run| fs::read(project.path(format!("{run}/model/{file}"))).unwrap());
        assert!(one == two, "{spec}");
    }
}

/// Sixty patients with two notes each, in which a letter of the patient's own shows what a vocabulary was fitted on.
fn ward(project: &Project) {
    let own = |patient: u32| char::from_u32(0x4E00 + patient).unwrap();
    let note = |index: u32| {
        let text =
            format!("Note {index} is of patient {}. The wound is clean and dry today.", own(index / 2));
        format!("{}\n", json!({ "id": index, "patient": index / 2, "text": text, "label": index / 2 % 2 }))
    };
    project.write("ward.jsonl", (0..120).map(note).collect::<String>());
    let data = "data = { type = 'files', path = 'ward.jsonl' }";
    project
        .write("stage.toml", format!("extends = 'pretrain.toml'\nunset = 'data'\n{data}\ntrain.steps = 2"));
    let sweep = "split = { type = 'folds', folds = 3 }\nsweep = { folds = 3, seeds = 2 }";
    let weights = "encoder.weights = { from = 'stage.toml', inherit = ['data', 'split'] }";
    project.write(
        "ward.toml",
        format!("extends = 'fine-tune.toml'\nunset = ['data', 'task.has_label']\n{data}\n{sweep}\n{weights}"),
    );
}

#[test]
fn a_stage_runs_once_a_fold_and_sees_no_held_out_patient() {
    let project = Project::new();
    ward(&project);
    let lines = project.clinlab("run ward.toml").lines();
    let (stages, results): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line["role"] == "stage");
    assert_eq!((stages.len(), results.len()), (3, 6));
    for result in results {
        let dir = result["dir"].as_str().unwrap();
        let patient = |row: &Value| row["patient"].as_str().unwrap().parse::<u32>().unwrap();
        let held_out = ["valid", "test"].map(|set| project.rows(format!("{dir}/predictions/{set}.jsonl")));
        let (held_out, tokenizer) = (
            held_out.concat().iter().map(patient).collect::<BTreeSet<_>>(),
            project.read(format!("{dir}/model/tokenizer.json")),
        );
        assert!((0..60).all(|patient| tokenizer.contains(char::from_u32(0x4E00 + patient).unwrap())
            != held_out.contains(&patient)));
        assert!(!result["warnings"].to_string().contains("was trained on"));
    }
}

#[test]
fn weights_that_were_pretrained_on_held_out_patients_are_a_leak() {
    let project = Project::new();
    ward(&project);
    let (_, run) = project.run("stage.toml");
    let fine_tune = |from: &str| {
        project.run(&format!(
            "ward.toml --seed 0 --set split.fold=0 --set audit.leaks=allow --set encoder.weights={from}/model"
        ))
    };
    project
        .clinlab(&format!("run ward.toml --seed 0 --set split.fold=0 --set encoder.weights={run}/model"))
        .says(1, &["of a patient that `encoder.weights` was trained on"]);
    let (first, run) = fine_tune(&run);
    for result in [first, fine_tune(&run).0] {
        assert!(
            result["warnings"].to_string().contains("of a patient that `encoder.weights` was trained on")
        );
    }
}

#[test]
fn a_held_out_patients_training_note_reaches_no_tokenizer() {
    let project = Project::new();
    project.rewrite("data/valid.jsonl", |row| row["patient"] = "shared".into());
    let mut notes = project.rows("data/train.jsonl");
    (notes[0]["patient"], notes[0]["text"]) = ("shared".into(), "A note with 龘 in it.".into());
    project.write("data/train.jsonl", notes.iter().map(|row| format!("{row}\n")).collect::<String>());
    let (_, run) = project.run("pretrain.toml --set train.steps=1");
    assert!(!project.read(format!("{run}/model/tokenizer.json")).contains('龘'));
}

#[test]
fn settings_that_cannot_work_are_refused_before_any_stage_runs() {
    let project = Project::new();
    for (arguments, phrase) in [
        ("fine-tune.toml --set encoder.type=roberta", "in the stage that makes `encoder.weights`"),
        ("pretrain.toml --set tokenizer.max_tokens=3", "reads every note whole"),
        ("pretrain.toml --set encoder.frozen_layers=1", "randomly initialised weights"),
    ] {
        project.clinlab(&format!("run {arguments}")).says(2, &[phrase]);
    }
}

#[test]
fn inspect_counts_in_the_encoders_own_tokens_or_says_that_it_cannot() {
    let project = Project::new();
    project
        .clinlab("data inspect fine-tune.toml")
        .says(0, &["figures count plain words", "not audited here; only `clinlab run`"]);
    let (_, run) = project.run("pretrain.toml");
    let report =
        project.clinlab(&format!("data inspect fine-tune.toml --set encoder.weights={run}/model")).json();
    assert_eq!(report["vocabulary"], 300);
}

#[test]
fn attention_is_refused_clearly_where_there_is_none() {
    let project = Project::new();
    let (bert, caml) = (project.run("fine-tune.toml").1, project.run("small.toml").1);
    let map = project.piped(&format!("attention {bert} --head 1:1 --tokens 5"), "a b c d e f g").json();
    assert_eq!(map["tokens"].as_array().unwrap().len(), 7);
    assert!((map["weights"][2].as_array().unwrap().iter().map(number).sum::<f64>() - 1.0).abs() < 1e-5);
    for (arguments, phrase) in [
        (format!("{caml} -"), "has no self-attention"),
        (format!("{bert} --head 2:0"), "from 0 to 1"),
        (format!("{bert} data/test.jsonl"), "holds 60 notes"),
        (format!("{bert} data/test.jsonl --id none"), "no note with the id"),
        (format!("{bert} --output map.png"), "end the name in .svg"),
    ] {
        project.piped(&format!("attention {arguments}"), "fever").says(2, &[phrase]);
    }
}
