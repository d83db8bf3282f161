//! Searches and pruning.

use serde_json::{Value, json};

use crate::{
    project::{Project, fields, number},
    sweeps::{manifest, results, sweep},
};

pub const SEARCH: &str = r#"
train.epochs = 6

[sweep]
seeds = 3

[sweep.search]
trials = 12
random_trials = 4
prune = { first_epoch = 1, reduction = 2 }

[sweep.search.space]
"optimizer.lr" = { low = 1e-4, high = 0.3, log = true }
encoder.filters = { low = 4, high = 16, step = 4 }
head.type = ["caml", "pooled"]
"#;

fn record(project: &Project, runs: &str, trials: usize) -> Value {
    let is_ours = |path: &_| format!("{path:?}").contains(&format!("/search-{trials}-"));
    serde_json::from_str(&project.read(project.below(runs).into_iter().find(is_ours).unwrap())).unwrap()
}

#[test]
fn a_search_is_the_same_with_any_number_of_workers_and_repeats_its_winner() {
    let project = sweep(SEARCH);
    let lines = project.clinlab("run sweep.toml --jobs 4").lines();
    assert_eq!(results(&lines), results(&project.clinlab("run sweep.toml --runs one").lines()));
    let search = record(&project, "runs", 12);
    assert_eq!(search, record(&project, "one", 12));

    let (pruned, finished): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line["status"] == "pruned");
    assert!(pruned.len() >= 4);
    for line in pruned {
        assert_eq!(
            (&line["metrics"], &manifest(line)["status"]),
            (&json!({ "valid": {}, "test": {} }), &json!("pruned"))
        );
        assert_eq!(
            manifest(line)["merits"].as_array().unwrap().len(),
            search["trials"][number(&line["trial"]) as usize]["epoch"]
        );
    }
    let score = |line: &&&Value| (number(&line["metrics"]["valid"]["micro_f1"]) * 1e9) as u64;
    let best = finished.iter().filter(|line| line["seed"] == 0).max_by_key(score).unwrap();
    assert_eq!(fields(&lines[11..], "role seed"), "result 0 | result 1 | result 2");
    assert!(
        lines[11..].iter().all(|line| line["point"] == best["point"] && line["trial"] == search["winner"])
    );
    project.clinlab("run sweep.toml --seed 1").lines();
    let counts = &project.clinlab("status sweep.toml").json()["counts"];
    assert_eq!(
        (&counts["finished"], &counts["pruned"]),
        (&json!(finished.len()), &json!(14 - finished.len()))
    );

    let more = project.clinlab("run sweep.toml --set sweep.search.trials=14");
    assert_eq!(
        record(&project, "runs", 14)["trials"].as_array().unwrap()[..12],
        search["trials"].as_array().unwrap()[..]
    );
    assert!(
        more.lines()
            .iter()
            .filter(|line| line["role"] == "trial" && number(&line["trial"]) < 12.0)
            .all(|line| line["reused"] == true)
    );
}

#[test]
fn the_test_split_decides_nothing() {
    let project = sweep(SEARCH);
    project.clinlab("run sweep.toml").lines();
    project.rewrite("data/test.jsonl", |row| row["labels"] = json!(["none"]));
    project.clinlab("run sweep.toml --runs other").lines();
    assert_eq!(record(&project, "runs", 12), record(&project, "other", 12));
}

#[test]
fn a_pruned_run_resumes_into_the_run_that_was_never_stopped() {
    let project = sweep(
        "train.epochs = 4\n[sweep.search]\ntype = 'grid'\nprune = {}\nspace.optimizer.lr = [1e-5, 1e-4, 1e-3, 0.03]",
    );
    let searched = project.clinlab("run sweep.toml").lines();
    assert!(searched.iter().any(|line| line["status"] == "pruned"));
    let grid = "--set unset=sweep.search --set sweep.grid.optimizer.lr=[1e-5,1e-4,1e-3,0.03]";
    let resumed = project.clinlab(&format!("run sweep.toml {grid}")).lines();
    assert_eq!(
        results(&resumed),
        results(&project.clinlab(&format!("run sweep.toml {grid} --runs whole")).lines())
    );
    // That the runs are whole now changes no verdict.
    assert_eq!(results(&project.clinlab("run sweep.toml").lines()), results(&searched));
    assert_eq!(results(&project.clinlab("run sweep.toml --force").lines()), results(&searched));
}

#[test]
fn a_divergence_is_a_result_and_any_other_failure_holds_the_search() {
    let wild = "optimizer = { type = 'sgd', lr = 1 }\n[sweep.search]\ntype = 'grid'\nmetric = 'log_loss'\n";
    let project =
        sweep(&format!("eval.metrics = ['log_loss']\n{wild}space.optimizer.weight_decay = [0, 1e30, 1]"));
    let done = project.clinlab("run sweep.toml");
    done.says(1, &["is not finite", "the best validation log_loss is that of optimizer.weight_decay = 0"]);
    assert_eq!(done.all_lines().pop().unwrap()["role"], "result");

    project.edit(&format!(
        "eval.metrics = ['log_loss']\n{wild}space.data.train = ['few.jsonl', 'broken.jsonl']"
    ));
    project.write("broken.jsonl", "{");
    let done = project.clinlab("run sweep.toml");
    done.says(1, &["waits for trial", "which failed"]);
    assert_eq!(fields(&done.all_lines(), "role"), "trial | trial");
}

#[test]
fn mistakes_in_a_search_are_found_by_check() {
    let project = sweep(SEARCH);
    let cases: &[(&str, &str)] = &[
        ("sweep.search.metric=test.micro_f1", "cannot select trials on the test split"),
        ("sweep.search.metric=recall", "not among `eval.metrics`"),
        ("sweep.search.metric=map", "train.select_by"),
        ("sweep.search.type=grid", "a grid search cannot take a range"),
        ("unset=sweep.search.trials", "needs `trials`"),
        ("sweep.search.space.optimizer.lr.low=0", "must start above 0"),
        ("sweep.search.space.optimizer.lr.low=1", "`low` is not below `high`"),
        ("sweep.search.space.embedding.dropout={low=0,high=1}", "and below 1"),
        ("sweep.search.space.encoder.filters.step=1.5", "takes whole numbers"),
        ("sweep.search.space.head.type=['caml','lat']", "did you mean `laat`?"),
        ("learner.type=logistic", "does not train in epochs"),
    ];
    for (flag, phrase) in cases.iter() {
        project.clinlab(&format!("check sweep.toml --set {flag}")).says(2, &[phrase])
    }
}
