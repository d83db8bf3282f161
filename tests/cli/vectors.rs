//! Word vectors from files and from word2vec.

use clinlab_runs::Tensors;
use serde_json::Value;

use crate::project::Project;

/// The frozen vector of `word` after a run with these flags.
fn vector(project: &Project, flags: &str, word: &str) -> Vec<f32> {
    let (_, dir) = project.run(&format!("small.toml --set train.epochs=1 --set embedding.trainable=false --set embedding.normalize=false {flags}"));
    let tokenizer: Value =
        serde_json::from_str(&project.read(format!("{dir}/model/tokenizer.json"))).unwrap();
    let (weights, ()) = Tensors::load(&project.path(dir).join("model/weights.safetensors")).unwrap();
    weights.0["embedding.weight"].row(tokenizer["model"]["vocab"][word].as_u64().unwrap() as usize).into()
}

fn project_with_fever() -> Project {
    let project = Project::new();
    project.rewrite("data/train.jsonl", |row| row["text"] = format!("Fever {}", row["text"]).into());
    project
}

#[test]
fn glove_and_both_word2vec_formats_load() {
    let project = project_with_fever();
    let floats = |values: [f32; 2]| values.map(f32::to_le_bytes).concat();
    project.write("glove.txt", "cough 1 2\r\nfever 0.5 -2.5e-1\r\n");
    project.write("text.vec", "2 2\ncough 1 2 \nfever 0.5 -0.25 \n");
    project.write(
        "binary.bin",
        [&b"2 2\ncough "[..], &floats([1.0, 2.0]), b"\nfever ", &floats([0.5, -0.25]), b"\n"].concat(),
    );
    for name in ["glove.txt", "text.vec", "binary.bin"] {
        assert_eq!(
            vector(&project, &format!("--set embedding.type=file --set embedding.path={name}"), "fever"),
            [0.5, -0.25]
        );
    }
    project.write("ragged.txt", "cough 1 2\nfever 0.5\n");
    project
        .clinlab("run small.toml --set embedding.type=file --set embedding.path=ragged.txt")
        .says(2, &["ragged.txt, line 2"]);
}

#[test]
fn trained_vectors_are_repeatable_and_follow_the_seed_unless_they_have_their_own() {
    let project = project_with_fever();
    let trained = |flags: &str| vector(&project, &format!("--set embedding.type=word2vec {flags}"), "fever");
    let first = trained("--threads 1");
    assert_eq!(trained("--seed 1 --set embedding.seed=0"), first);
    assert_eq!(std::fs::read_dir(project.path("runs/.cache/vectors")).unwrap().count(), 1);
    assert_eq!(trained("--threads 2 --runs elsewhere"), first);
    assert_ne!(trained("--seed 1"), first);
    assert_ne!(trained("--set embedding.algorithm=skip-gram"), first);
}
