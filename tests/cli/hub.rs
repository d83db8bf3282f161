//! Models by name, from a stand-in for the Hugging Face Hub.

use std::{
    fs,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    project::{Done, Project},
    server::{Reply, Request, serve, serve_requests},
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
            ("200 OK", fs::read(model.join(file)).unwrap(), usize::from(name == "torn"))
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
    online("absent").says(2, &["`lab/absent` is not a folder", "404"]);
    online("torn").says(1, &["cannot download lab/torn"]);
    assert!(!project.path(format!("models/lab--torn@{COMMIT}")).exists());

    let first = online("tiny");
    first.says(0, &[&format!("pinned to {COMMIT}")]);
    let dir = first.json()["dir"].as_str().unwrap().to_owned();
    assert!(project.read(format!("{dir}/spec.toml")).contains(&format!("weights = \"lab/tiny@{COMMIT}\"")));
    assert_eq!(project.clinlab(&format!("{} --force", run("tiny"))).json()["dir"], dir);

    fs::remove_dir_all(project.path("models")).unwrap();
    assert_eq!(project.clinlab(&format!("predict {dir} data/test.jsonl")).lines().len(), 60);
}

/// The files of [`Project::write_modernbert`].
const SHARDED: [&str; 6] = [
    "config.json",
    "model.safetensors.index.json",
    "model-0.safetensors",
    "model-1.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
];

/// Each request's path, with its `Authorization` and `Range` headers.
type Log = Arc<Mutex<Vec<[String; 3]>>>;

fn empty(head: impl Into<String>) -> Reply<String> {
    (head.into(), Vec::new(), 0)
}

/// Serves `modern/` under any name and revision, unless `interfere` answers first. That is given the usual reply.
fn mock_hub(
    project: &Project,
    mut interfere: impl FnMut(&str, Reply<String>) -> Reply<String> + Send + 'static,
) -> (String, Log) {
    let (folder, log) = (project.path("modern"), Log::default());
    let requests = log.clone();
    let answer = move |request: &Request| {
        let (path, header) = (request.path(), |name| request.header(name).unwrap_or_default());
        requests.lock().unwrap().push([path, header("authorization"), header("range")].map(String::from));
        if path.starts_with("/api/") {
            let listing =
                json!({ "sha": COMMIT, "siblings": SHARDED.map(|name| json!({ "rfilename": name })) });
            return interfere(path, ("200 OK".into(), listing.to_string().into(), 0));
        }
        let file = fs::read(folder.join(path.rsplit('/').next().unwrap())).unwrap();
        let usual = match header("range").strip_prefix("bytes=").and_then(|range| range.strip_suffix('-')) {
            Some(first) => {
                let head = format!(
                    "206 Partial Content\r\nContent-Range: bytes {first}-{}/{}",
                    file.len() - 1,
                    file.len()
                );
                (head, file[first.parse().unwrap()..].into(), 0)
            }
            None => ("200 OK".into(), file, 0),
        };
        interfere(path, usual)
    };
    (serve_requests(answer), log)
}

fn modern_project() -> Project {
    let project = Project::new();
    project.write_modernbert();
    project.write("modern/tokenizer_config.json", r#"{ "do_lower_case": false }"#);
    project
}

fn fine_tune(project: &Project, name: &str, variables: &[(&str, &str)]) -> Done {
    let mut command =
        project.command(&format!("run modern.toml --set train.steps=0 --set encoder.weights={name}"));
    Done::of(command.env_remove("HF_HUB_OFFLINE").envs(variables.iter().copied()), "")
}

#[test]
fn the_saved_token_follows_a_redirect_within_the_hub_and_goes_nowhere_else() {
    let project = modern_project();
    project.write("huggingface/token", "hf_secret\n");
    let (store, store_log) = mock_hub(&project, |_, usual| usual);
    let (hub, hub_log) = mock_hub(&project, move |path, usual| match path {
        _ if !path.contains("lab/new") => {
            empty(format!("307 Temporary Redirect\r\nLocation: {}", path.replace("old", "lab/new")))
        }
        _ if path.ends_with(".safetensors") => empty(format!("302 Found\r\nLocation: {store}{path}")),
        _ => usual,
    });
    let done = fine_tune(&project, "old@refs/pr/1", &[("HF_ENDPOINT", &hub)]);
    done.says(0, &[&format!("fetched old@{COMMIT}")]);
    assert!(!done.stderr.contains("hf_secret"));
    let (hub_log, store_log) = (hub_log.lock().unwrap(), store_log.lock().unwrap());
    assert_eq!(hub_log[1][0], "/api/models/lab/new/revision/refs%2Fpr%2F1");
    assert!(hub_log.iter().all(|[_, token, _]| token == "Bearer hf_secret"));
    assert!(store_log.len() == 2 && store_log.iter().all(|[_, token, _]| token.is_empty()));
}

#[test]
fn a_busy_hub_is_asked_again_after_the_time_that_it_names() {
    let project = modern_project();
    let mut refusals = vec!["", "503 Service Unavailable", "429 Too Many Requests\r\nRetry-After: 2"];
    let (hub, _) = mock_hub(&project, move |_, usual| refusals.pop().map_or(usual, empty));
    let started = Instant::now();
    fine_tune(&project, "lab/modern", &[("HF_ENDPOINT", &hub)])
        .says(0, &["429; trying again in 2 s", "answers 503", "the connection was dropped"]);
    assert!(started.elapsed() > Duration::from_secs(2));

    let (hub, log) = mock_hub(&project, |_, _| empty("429 Too Many Requests\r\nRetry-After: 0"));
    fine_tune(&project, "lab/other", &[("HF_ENDPOINT", &hub)]).says(1, &["cannot download lab/other", "429"]);
    assert_eq!(log.lock().unwrap().len(), 6);
}

#[test]
fn a_dropped_download_resumes_where_it_broke_off_even_in_the_next_command() {
    let (project, shard) = (modern_project(), "model-0.safetensors");
    let mut attempts = 0;
    let (hub, log) = mock_hub(&project, move |path, (head, body, _)| {
        attempts += usize::from(path.ends_with(shard));
        match attempts {
            1 | 2 if path.ends_with(shard) => (head, body[..1000].into(), body.len() - 1000),
            3 => empty("400 Bad Request"),
            _ => (head, body, 0),
        }
    });
    let pinned = format!("lab/modern@{COMMIT}");
    fine_tune(&project, &pinned, &[("HF_ENDPOINT", &hub)]).says(1, &["broke off", "answers 400"]);
    let ranges = |log: &Log| -> Vec<String> {
        log.lock().unwrap().iter().filter(|it| it[0].ends_with(shard)).map(|it| it[2].clone()).collect()
    };
    assert_eq!(ranges(&log), ["", "bytes=1000-", "bytes=2000-"]);

    let (hub, log) = mock_hub(&project, |_, usual| usual);
    fine_tune(&project, &pinned, &[("HF_ENDPOINT", &hub)]).json();
    assert_eq!(ranges(&log), ["bytes=2000-"]);
    let [fetched, served] = [format!("models/lab--modern@{COMMIT}"), "modern".into()];
    assert!(
        fs::read(project.path(fetched).join(shard)).unwrap()
            == fs::read(project.path(served).join(shard)).unwrap()
    );
}

#[test]
fn a_model_in_hugging_faces_cache_needs_no_network() {
    let project = modern_project();
    let cache = project.path("huggingface/hub/models--lab--modern");
    for name in SHARDED {
        project.write(cache.join("blobs").join(name), fs::read(project.path("modern").join(name)).unwrap());
        let link = cache.join("snapshots").join(COMMIT).join(name);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(format!("../../blobs/{name}"), link).unwrap();
    }
    project.write(cache.join("refs/main"), COMMIT);
    let (hub, log) = mock_hub(&project, |_, usual| usual);
    let (pinned, (unwilling, _)) = (format!("lab/modern@{COMMIT}"), mock_hub(&project, |_, _| empty("")));
    for (name, switch) in [
        ("lab/modern", ("HF_HUB_OFFLINE", "ON")),
        ("lab/modern", ("TRANSFORMERS_OFFLINE", "1")),
        (&pinned, ("HF_ENDPOINT", &unwilling)),
    ] {
        fine_tune(&project, name, &[("HF_ENDPOINT", &hub), switch]).says(0, &["from the Hugging Face cache"]);
        fs::remove_dir_all(project.path("models")).unwrap();
    }
    assert!(log.lock().unwrap().is_empty());

    // What the cache lacks is downloaded and added to it, even if the model would load without that.
    let settings = cache.join("snapshots").join(COMMIT).join("tokenizer_config.json");
    fs::remove_file(&settings).unwrap();
    let (failing, _) =
        mock_hub(
            &project,
            |path, usual| if path.starts_with("/api/") { usual } else { empty("400 Bad Request") },
        );
    fine_tune(&project, &pinned, &[("HF_ENDPOINT", &failing)]).says(1, &["answers 400"]);
    fine_tune(&project, &pinned, &[("HF_HUB_OFFLINE", "1")]).says(1, &["HF_HUB_OFFLINE is set"]);
    fine_tune(&project, &pinned, &[("HF_ENDPOINT", &hub)]).json();
    assert!(project.path(format!("models/lab--modern@{COMMIT}/tokenizer_config.json")).exists());
    assert_eq!(log.lock().unwrap().iter().filter(|it| it[0].contains("/resolve/")).count(), 1);
    assert!(settings.exists());
}

#[test]
fn an_unsupported_family_is_refused_before_its_weights_are_fetched() {
    let project = modern_project();
    project.write("modern/config.json", r#"{ "model_type": "gpt2" }"#);
    let (hub, log) = mock_hub(&project, |_, usual| usual);
    fine_tune(&project, "lab/modern", &[("HF_ENDPOINT", &hub)])
        .says(2, &["`gpt2`, which is not supported", "longformer"]);
    assert!(
        log.lock()
            .unwrap()
            .iter()
            .all(|[path, ..]| path.starts_with("/api/") || path.ends_with("config.json"))
    );
}
