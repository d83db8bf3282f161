//! `models/fine-tune`, `[lora]` and `export`. `tests/oracles/test_families.py` checks their numbers.

use std::{fs, path::Path};

use crate::project::{Project, number};

fn project() -> Project {
    let project = Project::new();
    project.write_modernbert();
    project
}

#[test]
fn recomputing_activations_changes_no_bit_and_no_id() {
    let project = project();
    let with_dropout = "modern.toml --set encoder.dropout=0.2";
    for spec in [with_dropout, &format!("{with_dropout} --set lora.dropout=0.1"), "fine-tune.toml"] {
        let [kept, recomputed] = [false, true].map(|recomputes| {
            let run =
                project.run(&format!("{spec} --force --set train.recompute_activations={recomputes}")).1;
            (fs::read(project.path(&run).join("model/model.safetensors")).unwrap(), run)
        });
        assert!(kept == recomputed, "{spec}");
    }
}

#[test]
fn a_limit_on_a_batchs_tokens_leaves_the_step_as_it_is() {
    let project = project();
    let [whole, parts] = [100_000, 90].map(|tokens| {
        let run = project.run(&format!("modern.toml --set train.batch_tokens={tokens}")).1;
        number(&project.read_json(format!("{run}/history.json"))["epochs"][0]["loss"])
    });
    assert!((whole - parts).abs() < 1e-5, "{whole} and {parts}");
}

#[test]
fn the_end_of_a_note_that_is_longer_than_the_model_is_read() {
    let project = project();
    let (run, start) = (project.run("modern.toml").1, "the patient was admitted ".repeat(60));
    let [fever, pain] = ["with fever", "in pain"].map(|end| {
        project.piped(&format!("predict {run} --all"), &format!("{start}{end}")).json()["scores"].clone()
    });
    assert_ne!(fever, pain);
}

#[test]
fn adapters_and_the_head_are_all_that_lora_trains() {
    let project = project();
    let labels =
        project.read_json(format!("{}/model/config.json", project.run("modern.toml").1))["id2label"].clone();
    let head = 16 * 16 + 16 + labels.as_object().unwrap().len() * 17;
    for (targets, widths) in [("attention", 64 + 32), ("all", 64 + 32 + 64 + 40)] {
        let done =
            project.clinlab(&format!("run modern.toml --set lora.rank=2 --set lora.targets={targets}"));
        done.says(0, &[&format!("parameters to train: {}\n", 3 * 2 * widths + head)]);
    }
    project
        .clinlab("check small.toml --set lora.rank=2")
        .says(2, &["adapters need a pretrained transformer"]);
}

#[test]
fn any_family_is_pretrained_further_and_then_fine_tuned_as_a_stage() {
    let project = project();
    let data = "data = { type = 'files', train = 'data/train.jsonl', valid = 'data/valid.jsonl', test = 'data/test.jsonl' }";
    let encoder = "encoder = { type = 'transformer', weights = 'modern', allow_new_heads = true }";
    project.write(
        "further.toml",
        format!("task = {{ type = 'masked-lm', length = 32 }}\n{data}\n{encoder}\ntrain.steps = 2"),
    );
    for (stage, class) in [("further", "ModernBert"), ("pretrain", "Bert")] {
        project.write(
            "staged.toml",
            format!("extends = './modern.toml'\nencoder.weights = {{ from = '{stage}.toml' }}"),
        );
        let config = project.read_json(format!("{}/model/config.json", project.run("staged.toml").1));
        assert_eq!(config["architectures"][0], format!("{class}ForSequenceClassification"));
    }
}

#[test]
fn a_model_that_cannot_be_read_is_refused_with_its_cause() {
    let project = project();
    let (run, config) = (
        |flags: &str| project.clinlab(&format!("run modern.toml {flags}")),
        project.read("modern/config.json"),
    );
    run("--set head.pooling=pooler").says(2, &["ModernBert has no pooler"]);
    run("--set head.pooling=sentence").says(2, &["is not a sentence-transformers model"]);
    project
        .clinlab("check fine-tune.toml --set encoder.weights=modern")
        .says(2, &["encoder.type = \"transformer\""]);

    for (from, to, cause) in [
        ("\"modernbert\"", "\"deberta-v2\"", "`distilbert`, `modernbert`, `longformer` or `megatron-bert`"),
        ("\"local_attention\":8", "\"local_attention\":null", "`local_attention`: invalid type"),
        ("\"num_attention_heads\":2", "\"num_attention_heads\":0", "does not divide the hidden size"),
        ("\"local_attention\":8", "\"rope_scaling\":{\"rope_type\":\"yarn\"}", "scaled by `yarn`"),
    ] {
        project.write("modern/config.json", config.replace(from, to));
        project.clinlab("check modern.toml").says(2, &[cause]);
    }
    project.write("modern/config.json", config);

    project.write(
        "modern/modules.json",
        r#"[{ "path": "2_Dense", "type": "sentence_transformers.models.Dense" }]"#,
    );
    run("--set head.pooling=sentence").says(2, &["pools by [\"Dense\"]"]);
    fs::remove_file(project.path("modern/model-1.safetensors")).unwrap();
    run("").says(2, &["lists the shard model-1.safetensors, which is not beside it"]);
}

#[test]
fn export_says_what_transformers_would_do_otherwise_and_overwrites_nothing() {
    let project = project();
    let run = project.run("modern.toml --set data.cleaning=caml --set chunks.words=20").1;
    let done = project.clinlab(&format!("export {run} --output out"));
    done.says(
        0,
        &["over 48 tokens in windows", "each chunk", "when its score is above", "\"caml\" cleaning"],
    );
    assert_eq!(done.json()["class"], "AutoModelForSequenceClassification");
    assert_eq!(project.read_json("out/config.json")["problem_type"], "multi_label_classification");
    assert!(project.read("out/README.md").contains("when its score is above"));
    project.clinlab(&format!("export {run} --output out")).says(2, &["is not an empty folder"]);

    fs::create_dir(project.path("encoder")).unwrap();
    let pooled = project.clinlab("run modern.toml --set head.pooling=max");
    pooled.says(0, &["has a randomly initialised head"]);
    let done =
        project.clinlab(&format!("export {} --output encoder", pooled.json()["dir"].as_str().unwrap()));
    done.says(0, &["holds the encoder alone"]);
    assert_eq!(project.read_json("encoder/config.json")["architectures"][0], "ModernBertModel");

    let caml = project.run("small.toml").1;
    project.clinlab(&format!("export {caml} --output caml")).says(2, &["only a transformer can"]);
    assert!(!project.path("caml").exists());
}

#[test]
fn a_model_that_the_first_release_stored_exports() {
    let project = Project::new();
    let runs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1/finished/masked-lm/default");
    let run = fs::read_dir(runs).unwrap().next().unwrap().unwrap().path();
    assert_eq!(
        project.clinlab(&format!("export {} --output out", run.display())).json()["class"],
        "AutoModelForPreTraining"
    );
    assert_eq!(project.read_json("out/config.json")["architectures"][0], "BertForPreTraining");
}

#[test]
fn a_pretrained_encoder_is_scored_on_similarity_with_no_data() {
    let project = project();
    project.write("pairs.csv", "term1,term2,rating\nfever,cough,3\npain,fever,1\nrash,chest pain,2\n");
    let spec = "task.type = 'similarity'\nencoder = { type = 'transformer', weights = 'modern' }\neval.sets.own.path = 'pairs.csv'";
    project.write("similarity.toml", spec);
    assert_eq!(project.run("similarity.toml").0["metrics"]["own"]["pairs"], 3);
    project.clinlab("run small.toml --set unset=data --set data.type=none").says(2, &["no example is left"]);
}
