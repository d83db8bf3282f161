//! `verify`, as a reviewer would use it.

use std::path::Path;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::{
    project::{Done, Project, fields, number},
    report::{PAPER, paper},
    stages::STAGED,
    sweeps::sweep,
};

/// Another project, which has the author's pack as `p`, and a copy of the notes.
fn reviewer() -> Project {
    let (author, reviewer) = (paper(), paper());
    author.clinlab("run paper.toml").lines();
    author.clinlab("pack paper.toml --output p").json();
    reviewer.write("p", author.read("p"));
    reviewer
}

#[track_caller]
fn rejected(done: Done) -> Value {
    done.says(1, &["not every claim holds"]);
    serde_json::from_str(&done.stdout).unwrap()
}

fn runs_in(verdicts: &Value) -> usize {
    let all = WalkDir::new(Path::new(verdicts["dir"].as_str().unwrap())).into_iter().flatten();
    all.filter(|entry| entry.file_name() == "manifest.json").count()
}

#[test]
fn a_pack_is_identical_elsewhere_even_if_its_files_are_saved_otherwise() {
    let project = reviewer();
    project.clinlab("verify p --data elsewhere").says(2, &["--data"]);
    let found = project.clinlab("verify p --data . --jobs 2").json();
    assert_eq!(
        (&found["counts"], &found["differences"], runs_in(&found)),
        (&json!({ "identical": 32, "reproduced": 2 }), &json!([]), 4)
    );

    project.write("notes/train.jsonl", project.read("notes/train.jsonl").replace('\n', "\r\n"));
    let planned = project.clinlab("verify p --data notes --variant caml --seed 1 --dry-run").json();
    assert_eq!((&planned["first_difference"], runs_in(&planned)), (&json!("source files"), 0));
    let found = project
        .clinlab(&format!(
            "verify p --data notes --variant caml --seed 1 --resume {}",
            planned["dir"].as_str().unwrap()
        ))
        .json();
    assert_eq!(
        (&found["counts"], &found["unchecked"], &found["dir"]),
        (&json!({ "identical": 8 }), &json!(2), &planned["dir"])
    );
    project.clinlab("verify p --data notes --resume runs").says(2, &["not the folder of a verification"]);
    project.clinlab("verify p --data notes --seed 7").says(2, &["no run with the seed 7"]);
}

#[test]
fn each_change_is_named_before_any_training() {
    let project = reviewer();
    let [train, test] = ["train", "test"].map(|split| project.read(format!("notes/{split}.jsonl")));
    let (first, rest) = train.split_at(train.find('\n').unwrap() + 1);
    for (changed, flags, expected) in [
        ([rest.into(), test.clone()], "", "source files | cohort"),
        ([train.replacen("Zqmarker", "Other", 1), test.clone()], "", "source files | cohort"),
        ([rest.into(), format!("{test}{first}")], "", "source files | source files | split"),
        (
            [train.clone(), test.replacen("\"labels\":[", "\"labels\":[\"X\",", 1)],
            "",
            "source files | label set",
        ),
        ([train.clone(), test.clone()], "--set caml:optimizer.lr=0.02", "settings"),
    ] {
        project.write("notes/train.jsonl", &changed[0]);
        project.write("notes/test.jsonl", &changed[1]);
        let found = rejected(project.clinlab(&format!("verify p --data notes {flags}")));
        assert_eq!(fields(found["differences"].as_array().unwrap(), "fingerprint"), expected);
        assert_eq!((found["first_difference"].as_str(), runs_in(&found)), (expected.rsplit(" | ").next(), 0));
        assert_eq!(found["counts"], json!({ "not comparable": 34 }));
    }
    let found =
        rejected(project.clinlab("verify p --data notes --set caml:optimizer.lr=0.02 --anyway --seed 0"));
    assert_eq!(found["counts"], json!({ "identical": 8, "not comparable": 8 }));

    project.write("p", project.read("p").replace("lr = 0.03", "lr = 0.02"));
    assert_eq!(rejected(project.clinlab("verify p --data notes"))["first_difference"], "settings");
}

#[test]
fn a_recorded_score_is_reproduced_within_the_tolerance_and_differs_beyond_it() {
    let project = reviewer();
    let mut pack: Value = serde_json::from_str(&project.read("p")).unwrap();
    let outcome = &mut pack["record"]["rows"][0]["runs"][0]["outcome"];
    outcome["results"]["test"]["micro_f1"] = (number(&outcome["results"]["test"]["micro_f1"]) + 0.004).into();
    outcome["provenance"]["devices"] = json!(["cuda:0 on x86_64"]);
    project.write("p", pack.to_string());
    let verify =
        |flags: &str| project.clinlab(&format!("verify p --data notes --variant svm --seed 0 {flags}"));
    assert_eq!(verify("").json()["counts"], json!({ "identical": 7, "reproduced": 1 }));
    let found = rejected(verify("--tolerance 0.001"));
    assert_eq!((&found["verdict"], &found["first_difference"]), (&json!("differs"), &json!("device")));

    std::fs::remove_dir_all(project.path("notes")).unwrap();
    assert_eq!(project.clinlab("verify p --recorded").json()["counts"], json!({ "reproduced": 2 }));
    project.write("p", project.read("p").replace("\"tolerance\":0.4", "\"tolerance\":0.0"));
    assert_eq!(
        rejected(project.clinlab("verify p --recorded"))["counts"],
        json!({ "reproduced": 1, "differs": 1 })
    );
}

#[test]
fn a_spec_is_held_to_its_claims_and_to_its_earlier_runs() {
    let project = paper();
    assert_eq!(project.clinlab("verify paper.toml").json()["counts"], json!({ "reproduced": 2 }));
    project.clinlab("verify small.toml").says(2, &["neither a claim nor a finished run"]);
    project.clinlab("run paper.toml --variant svm").lines();
    assert_eq!(
        project.clinlab("verify paper.toml --variant svm").json()["counts"],
        json!({ "identical": 16 })
    );
    project.write("paper.toml", PAPER.replace("\"models/svm\"", "'models/svm'\nlearner.c = 1.0"));
    assert_eq!(
        rejected(project.clinlab("verify paper.toml"))["differences"][0]["detail"],
        "learner.c is unset, then 1.0"
    );
}

#[test]
fn synthetic_notes_reproduce_only_a_claim_that_is_about_them() {
    let project = Project::new();
    let spec = |more: &str| {
        format!("extends = 'small.toml'\nclaims = [{{ metric = 'test.map', at_least = 0{more} }}]")
    };
    project.write("claim.toml", spec(""));
    let found = rejected(project.clinlab("verify claim.toml"));
    assert_eq!((&found["verdict"], runs_in(&found)), (&json!("not comparable"), 0));
    project.run("claim.toml");
    project.clinlab("pack claim.toml --output p").json();
    for arguments in ["claim.toml --anyway", "claim.toml --recorded", "p", "p --recorded"] {
        let found = rejected(project.clinlab(&format!("verify {arguments}")));
        assert!(found["counts"]["reproduced"].is_null() && found["counts"]["not comparable"] == 1, "{found}");
    }
    project.write("claim.toml", spec(", synthetic = true"));
    assert_eq!(project.clinlab("verify claim.toml --recorded").json()["verdict"], "reproduced");
}

#[test]
fn stages_folds_and_a_searchs_winner_travel_in_a_pack() {
    let search = "sweep = { seeds = 2, search = { type = 'grid', space.'optimizer.lr' = [0.01, 0.1] } }";
    for (spec, runs) in [(STAGED, 6), (search, 2)] {
        let project = sweep(spec);
        project.clinlab("run sweep.toml").lines();
        project.clinlab("pack sweep.toml --output p").json();
        assert!(!project.read("p").contains(project.path("").file_name().unwrap().to_str().unwrap()));
        let found = project.clinlab("verify p --data .").json();
        assert_eq!(
            (&found["verdict"], &found["differences"], runs_in(&found)),
            (&json!("identical"), &json!([]), runs)
        );
        assert_eq!(project.clinlab("verify sweep.toml").json()["verdict"], "identical");
    }
}

#[test]
fn a_wrong_figure_in_a_pack_does_not_pass() {
    let project = reviewer();
    let honest: Value = serde_json::from_str(&project.read("p")).unwrap();
    let verify = |place: &str, value: Value, flags: &str| {
        let mut pack = honest.clone();
        *pack.pointer_mut(&format!("/record/rows/0/{place}")).unwrap() = value;
        project.write("p", pack.to_string());
        project.clinlab(&format!("verify p --data notes --variant svm {flags}"))
    };
    for flags in ["", "--seed 0"] {
        assert_eq!(
            rejected(verify("runs/0/outcome/results/test/micro_f1", json!(0.01), flags))["counts"]["differs"],
            1
        );
    }
    let found = rejected(verify("summaries/test/intervals/micro_f1/0", json!(0.01), ""));
    assert_eq!(found["counts"], json!({ "identical": 16, "differs": 1 }));
    let found = rejected(verify("runs/0/outcome/synthetic", json!(true), ""));
    assert_eq!((&found["first_difference"], runs_in(&found)), (&json!("cohort"), 0));
    verify("runs/0/outcome", Value::Null, "--seed 0").says(2, &["no result for any of the chosen runs"]);
    verify("runs/0/outcome", Value::Null, "").says(0, &["no recorded result", ": 1"]);
}

#[test]
fn a_chosen_seed_cannot_bear_out_a_claim_about_the_mean() {
    let project = paper();
    project.clinlab("run paper.toml --seed 1").lines();
    assert_eq!(project.clinlab("pack paper.toml --seed 1 --output p").json()["partial"], true);
    for arguments in ["p", "paper.toml --seed 1"] {
        let found = rejected(project.clinlab(&format!("verify {arguments} --recorded")));
        assert_eq!(found["counts"], json!({ "not comparable": 2 }));
    }
    assert_eq!(
        project.clinlab("pack paper.toml --seed 1 --variant svm --output p").json()["omitted_claims"],
        2
    );
    project.clinlab("pack p --variant svm").says(2, &["listed or extracted as a whole"]);
}
