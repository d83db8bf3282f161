//! Training on some of the labels, and in bf16.

use crate::project::{Project, number};

fn score(project: &Project, flags: &str) -> (f64, Vec<u8>) {
    let (result, dir) = project.run(&format!("small.toml {flags}"));
    let weights = std::fs::read(project.path(format!("{dir}/model/weights.safetensors"))).unwrap();
    (number(&result["metrics"]["test"]["micro_auc"]), weights)
}

#[test]
fn each_changes_the_weights_and_learns_nearly_as_well() {
    let project = Project::new();
    let (exact, weights) = score(&project, "");
    for flags in [
        "--set negatives.hard=1 --set negatives.sampled=1 --set train.batch_size=2",
        "--set train.precision=bf16",
    ] {
        let (found, other) = score(&project, &format!("{flags} --threads 1"));
        assert!(found > exact - 0.05 && other != weights, "{flags}: {found} against {exact}");
        assert!(other == score(&project, &format!("{flags} --threads 3 --force")).1, "{flags}");
    }
}

#[test]
fn negatives_need_a_loss_with_a_term_for_each_label() {
    let project = Project::new();
    for flag in ["task.type=multiclass", "head.type=joint-laat"] {
        let command = format!("check small.toml --set negatives.hard=1 --set {flag}");
        project.clinlab(&command).says(2, &["needs the score of every label", "remove [negatives]"]);
    }
}

#[test]
fn an_optional_table_at_its_defaults_makes_another_run() {
    let project = Project::new();
    let dir = |flags: &str| {
        project.clinlab(&format!("run small.toml --dry-run --set head.type={flags}")).json()["dir"]
            .to_string()
    };
    for (head, table) in [("caml", "negatives"), ("caml", "chunks"), ("joint-laat", "loss.asymmetric")] {
        assert_ne!(dir(head), dir(&format!("{head} --set {table}={{}}")), "{table}");
    }
}
