//! A spec that is being guessed. Its comments give counts and headings, and never a cell.

use std::fmt::{Display, Write};

use clinlab_data::ExampleSchema;
use serde::Serialize;

/// A tagger that learns from scratch, so that the spec runs with no download.
const SMALL_TAGGER: &str = r#"
# The tables below make a BiLSTM with a CRF, which learns from these notes alone. A pretrained encoder is much better: to
# use one, remove them, extend "models/tagger", and set `encoder.weights`, for example to "google-bert/bert-base-cased".
[tokenizer]
type = "wordpunct"
min_documents = 2

[embedding]
type = "fasttext"
trainable = true

[encoder]
type = "bilstm"
hidden = 100
dropout = 0.3

[head]
type = "crf"

[optimizer]
type = "adam"
lr = 5e-3

[train]
epochs = 30
batch_size = 8
patience = 5
"#;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Task {
    Binary,
    #[default]
    Multiclass,
    Multilabel,
    /// Multilabel, with labels that look like codes.
    Coding,
    Regression,
    Spans,
    TextToText,
}

#[derive(Default)]
pub struct Draft {
    task: Task,
    task_reason: String,
    /// Each key of `[data]` with its value and the reason for it, or a remark with no key.
    data: Vec<(Option<String>, String)>,
}

impl Draft {
    pub fn set_task(&mut self, task: Task, reason: impl Display) {
        (self.task, self.task_reason) = (task, reason.to_string());
    }

    /// Sets a key of `[data]`.
    pub fn set(&mut self, key: &str, value: impl Serialize, reason: impl Display) {
        let value = toml::Value::try_from(value).expect("a value that TOML has");
        self.data.push((Some(format!("{key} = {value}")), reason.to_string()));
    }

    pub fn remark(&mut self, remark: impl Display) {
        self.data.push((None, remark.to_string()));
    }

    pub fn schema(&self) -> ExampleSchema {
        match self.task {
            Task::Binary => ExampleSchema::BINARY,
            Task::Multiclass => ExampleSchema::CLASS,
            Task::Multilabel | Task::Coding => ExampleSchema::LABELS,
            Task::Regression => ExampleSchema::NUMBER,
            Task::Spans => ExampleSchema::SPANS,
            Task::TextToText => ExampleSchema::TEXT_TO_TEXT,
        }
    }

    pub fn to_toml(&self) -> String {
        let topics = (
            "models/tfidf-lr",
            "Logistic regression on tf-idf is a strong baseline, and trains quickly on a CPU.",
        );
        let (task, (recipe, recipe_reason)) = match self.task {
            Task::Binary => ("binary", topics),
            Task::Multiclass => ("multiclass", topics),
            Task::Multilabel => ("multilabel", topics),
            Task::Coding => (
                "multilabel",
                ("models/coder", "The labels look like codes, which this recipe finds by their phrases."),
            ),
            Task::Regression => (
                "regression",
                ("models/ridge", "Ridge regression on words is a baseline that trains quickly on a CPU."),
            ),
            Task::TextToText => {
                ("text-to-text", ("models/t5", "This fine-tunes T5-small, which the first run downloads."))
            }
            Task::Spans => ("spans", ("", "The model is at the end of this file, and needs no download.")),
        };
        // A heading may hold a line break, which would end the comment.
        let comment = |text: &str| format!("# {}\n", text.replace(char::is_control, " "));
        let extends = if recipe.is_empty() { String::new() } else { format!("extends = \"{recipe}\"\n") };
        let mut text = format!(
            "#:schema ../registry/schema.json\n# Guessed by `clinlab init --from`. `clinlab data inspect` shows what this spec reads.\n\n\
             {}{extends}\n[task]\n{}type = \"{task}\"\n\n[data]\n",
            comment(recipe_reason),
            comment(&self.task_reason),
        );
        for (line, reason) in &self.data {
            text += &comment(reason);
            line.iter().for_each(|line| writeln!(text, "{line}").expect("a string grows"));
        }
        text + if self.task == Task::Spans { SMALL_TAGGER } else { "" }
    }
}
