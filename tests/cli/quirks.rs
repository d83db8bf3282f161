//! The options that imitate published code.

use serde_json::json;

use crate::project::Project;

#[test]
fn fitting_on_held_out_texts_is_a_leak_and_makes_them_part_of_the_runs_id() {
    let project = Project::new();
    let flags = "small.toml --set train.epochs=1 --set tokenizer.min_documents=1 --set tokenizer.fit_on=['train','test']";
    let (before, _) = project.run(flags);
    assert!(
        before["warnings"]
            .to_string()
            .contains("leak: `tokenizer.fit_on` reads the texts of the `test` split")
    );
    project.rewrite("data/test.jsonl", |row| {
        row["text"] = json!(format!("{} zebra", row["text"].as_str().unwrap()))
    });
    let (after, dir) = project.run(flags);
    assert_ne!(before["id"], after["id"]);
    assert!(project.read(format!("{dir}/model/tokenizer.json")).contains("zebra"));
}

#[test]
fn only_padding_in_evaluation_makes_a_score_depend_on_the_batch() {
    let project = Project::new();
    let [short, long] = [1, 40].map(|count| json!({ "id": count, "text": "baric balitis ".repeat(count) }));
    project.write("alone.jsonl", format!("{short}\n"));
    project.write("both.jsonl", format!("{short}\n{long}\n"));
    let shift = |flags: &str| {
        let (_, dir) = project
            .run(&format!("small.toml --set train.epochs=1 --set learner.unmasked_padding=states {flags}"));
        let score = |file| {
            project.clinlab(&format!("predict {dir} {file}.jsonl --all")).lines()[0]["scores"]["SYN00.0"]
                .as_f64()
                .unwrap()
        };
        (score("alone") - score("both")).abs()
    };
    assert!(shift("") < 1e-6 && shift("--set learner.pad_in_evaluation=true") > 1e-3);
}

#[test]
fn padding_that_a_model_cannot_see_is_refused() {
    let project = Project::new();
    let last = "--set encoder.type=bigru --set head.type=pooled --set head.pooling=last";
    project
        .clinlab(&format!("run small.toml {last} --set learner.unmasked_padding=states"))
        .says(2, &["final hidden states"]);
    project.clinlab("run pretrain.toml --set task.type=multilabel --set head.type=laat --set learner.unmasked_padding=tokens").says(2, &["always masks"]);
    project
        .clinlab("run small.toml --set learner.pad_in_evaluation=true")
        .says(2, &["padding in evaluation would have no effect"]);
}

#[test]
fn the_last_epoch_can_be_kept_though_it_is_not_the_best() {
    let project = Project::new();
    // No epoch predicts anything, so all tie, and the first is taken for the best.
    let kept = |flags: &str| {
        let (result, _) = project
            .run(&format!("small.toml --set train.select_threshold=1 --set train.tied_epochs=first {flags}"));
        (
            crate::sweeps::manifest(&result)["counts"]["best_epoch"].clone(),
            result["metrics"]["test"]["map"].as_f64(),
        )
    };
    let (best, last) = (kept(""), kept("--set train.keep_last=true"));
    assert!(best.0 == 1 && last.0 == 3 && last.1 > best.1);
}
