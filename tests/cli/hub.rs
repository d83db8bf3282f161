//! Models by name, from a stand-in for the Hugging Face Hub.

use serde_json::json;

use crate::{
    project::{Done, Project},
    server::serve,
};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const FILES: [&str; 3] = ["config.json", "model.safetensors", "tokenizer.json"];

/// Serves what `pretrain.toml` makes as lab/tiny, and the same cut short as lab/torn.
fn hub(project: &Project) -> String {
    let model = project.path(project.run("pretrain.toml").1).join("model");
    serve(move |path| match path.split('/').collect::<Vec<_>>()[1..] {
        ["api", "models", "lab", "tiny" | "torn", "revision", "main" | COMMIT] => {
            let listing =
                json!({ "sha": COMMIT, "siblings": FILES.map(|name| json!({ "rfilename": name })) });
            ("200 OK", listing.to_string().into(), 0)
        }
        ["lab", name, "resolve", COMMIT, file] => {
            ("200 OK", std::fs::read(model.join(file)).unwrap(), usize::from(name == "torn"))
        }
        _ => ("404 Not Found", Vec::new(), 0),
    })
}

#[test]
fn a_name_is_pinned_fetched_once_and_then_needs_no_network() {
    let project = Project::new();
    let (address, run) =
        (hub(&project), |name| format!("run fine-tune.toml --set encoder.weights=lab/{name}"));
    let online = |name| {
        Done::of(project.command(&run(name)).env("HF_ENDPOINT", &address).env_remove("HF_HUB_OFFLINE"), "")
    };

    project.clinlab("check fine-tune.toml --set encoder.weights=lab/tiny").json();
    project.clinlab(&run("tiny")).says(1, &["HF_HUB_OFFLINE is set"]);
    project.clinlab(&format!("{} --dry-run", run("tiny"))).says(2, &["has not been downloaded"]);
    online("absent").says(2, &["`lab/absent` is no folder", "404"]);
    online("torn").says(1, &["cannot download lab/torn"]);
    assert!(!project.path(format!("models/lab--torn@{COMMIT}")).exists());

    let first = online("tiny");
    first.says(0, &[&format!("pinned to {COMMIT}")]);
    let dir = first.json()["dir"].as_str().unwrap().to_owned();
    assert!(project.read(format!("{dir}/spec.toml")).contains(&format!("weights = \"lab/tiny@{COMMIT}\"")));
    assert_eq!(project.clinlab(&format!("{} --force", run("tiny"))).json()["dir"], dir);

    std::fs::remove_dir_all(project.path("models")).unwrap();
    assert_eq!(project.clinlab(&format!("predict {dir} data/test.jsonl")).lines().len(), 60);
}
