//! A scratch folder in which to run the program.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::Value;
use tempfile::TempDir;

/// A model that trains in a moment on the files that `init` writes.
pub const SMALL: &str = r#"
extends = "models/caml"
data = { type = "files", train = "data/train.jsonl", valid = "data/valid.jsonl", test = "data/test.jsonl" }
embedding = { type = "random", dimensions = 16 }
encoder = { filters = 16, window = 3 }
optimizer.lr = 0.03
train.epochs = 3
"#;

/// Pretrains a BERT from scratch in a moment, on the same files.
pub const PRETRAIN: &str = r#"
task = { type = "masked-lm", length = 32 }
data = { type = "files", train = "data/train.jsonl", valid = "data/valid.jsonl", test = "data/test.jsonl" }
tokenizer.max_vocabulary = 300
encoder = { type = "bert", hidden = 16, layers = 2, heads = 2, positions = 64 }
optimizer.lr = 0.01
train = { steps = 40, batch_size = 16 }
"#;

/// Fine-tunes what that makes.
pub const FINE_TUNE: &str = r#"
extends = "models/bert"
task.has_label = "SYN00.0"
data = { type = "files", train = "data/train.jsonl", valid = "data/valid.jsonl", test = "data/test.jsonl" }
encoder.weights = { from = "pretrain.toml" }
optimizer.lr = 0.01
train = { steps = 3, accumulate = 1 }
"#;

pub struct Project(TempDir);

pub struct Done {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command.spawn().unwrap();
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.lines().pop().unwrap()
    }

    #[track_caller]
    pub fn says(&self, status: i32, phrases: &[&str]) {
        assert_eq!(self.status, status, "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
    }
}

impl Project {
    /// What `init` writes, with [`SMALL`], [`PRETRAIN`] and [`FINE_TUNE`] as specs.
    pub fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        project.clinlab("init .").json();
        project.write("small.toml", SMALL);
        project.write("pretrain.toml", PRETRAIN);
        project.write("fine-tune.toml", FINE_TUNE);
        project
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn rows(&self, name: impl AsRef<Path>) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Writes `train.jsonl`, `valid.jsonl` and `test.jsonl` into `folder`, with so many rows each. The rows
    /// are numbered through all three, and each gets its number as its id and its patient.
    pub fn write_splits(&self, folder: &str, sizes: [usize; 3], row: impl Fn(usize) -> Value) {
        let mut numbers = 0..;
        for (split, size) in ["train", "valid", "test"].into_iter().zip(sizes) {
            let mut lines = String::new();
            for number in numbers.by_ref().take(size) {
                let mut row = row(number);
                (row["id"], row["patient"]) = (number.into(), number.into());
                lines += &format!("{row}\n");
            }
            self.write(format!("{folder}/{split}.jsonl"), lines);
        }
    }

    pub fn read_json(&self, name: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn rewrite(&self, name: &str, change: impl FnMut(&mut Value)) {
        let mut rows = self.rows(name);
        rows.iter_mut().for_each(change);
        self.write(name, rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    }

    /// [`Project::plain_command`] with `--json`.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.plain_command(arguments);
        command.arg("--json");
        command
    }

    /// The arguments are divided at spaces.
    pub fn plain_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_clinlab"));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .env_remove("CLINLAB_DATA")
            .env("CLINLAB_MODELS", self.path("models"))
            .env("HF_HOME", self.path("huggingface"))
            .env_remove("HF_HUB_CACHE")
            .env_remove("HF_TOKEN")
            .env("HF_HUB_OFFLINE", "1")
            .env("NO_PROXY", "*");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn piped(&self, arguments: &str, input: &str) -> Done {
        Done::of(&mut self.command(arguments), input)
    }

    pub fn clinlab(&self, arguments: &str) -> Done {
        self.piped(arguments, "")
    }

    /// The examples that `data export` writes, sorted by id, each with its `split`.
    #[track_caller]
    pub fn export(&self, arguments: &str) -> Vec<Value> {
        _ = fs::remove_dir_all(self.path("export"));
        let written = self.clinlab(&format!("data export {arguments} --output export")).json();
        let mut all = Vec::new();
        for split in written["examples"].as_object().unwrap().keys() {
            let mut rows = self.rows(format!("export/{split}.jsonl"));
            for row in rows.iter_mut() {
                row["split"] = split.as_str().into();
            }
            all.extend(rows);
        }
        all.sort_by_key(|row| row["id"].to_string());
        all
    }

    /// Runs a spec, and gives its last line of results and its folder.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> (Value, String) {
        let result = self.clinlab(&format!("run {arguments}")).json();
        let dir =
            Path::new(result["dir"].as_str().unwrap()).strip_prefix(self.0.path().canonicalize().unwrap());
        (result.clone(), dir.unwrap().to_str().unwrap().into())
    }
}

/// Invented words that differ for each `seed`, from a vocabulary of 125.
pub fn filler(seed: usize, words: usize) -> String {
    const SYLLABLES: [&str; 5] = ["ba", "de", "ki", "mo", "su"];
    let mut random = StdRng::seed_from_u64(seed as u64);
    let mut word = |_| (0..3).map(|_| SYLLABLES[random.random_range(0..5)]).collect::<String>();
    (0..words).map(&mut word).collect::<Vec<_>>().join(" ")
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// These fields of each row, as one line of text.
pub fn fields(rows: &[Value], names: &str) -> String {
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let row = |row: &Value| names.split(' ').map(|name| shown(&row[name])).collect::<Vec<_>>().join(" ");
    rows.iter().map(row).collect::<Vec<_>>().join(" | ")
}
