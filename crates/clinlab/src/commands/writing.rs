//! The flags that only a generator takes.

use std::io::Cursor;

use clap::Args;
use clinlab_data::{Example, ExampleSchema, Layout};
use clinlab_experiment::Model;
use clinlab_spec::{Error, Result};
use clinlab_table::Format;
use serde_json::json;

use crate::terminal::Terminal;

#[derive(Args)]
pub struct DecodeFlags {
    /// For a text generator, override a decoding option, such as decode.beam=1; may be repeated
    #[arg(long = "set", value_name = "decode.KEY=VALUE", value_parser = of_decode)]
    pub flags: Vec<String>,
}

fn of_decode(flag: &str) -> Result<String, &'static str> {
    let is_allowed = flag.starts_with("decode.") || flag.starts_with("unset=decode.");
    is_allowed.then(|| flag.into()).ok_or("only the keys of [decode] can change once a model is trained")
}

fn for_generators(flags: &str, are_given: bool, model: &Model) -> Result<()> {
    match are_given && !model.schema().generates_text() {
        true => Err(Error::input("this model does not generate text").help(format!("leave out {flags}"))),
        false => Ok(()),
    }
}

impl DecodeFlags {
    pub fn validate(&self, model: &Model) -> Result<()> {
        for_generators("`--set`", !self.flags.is_empty(), model)
    }
}

#[derive(Args)]
pub struct PromptFlags {
    /// For a text generator, generate from these keywords instead of from files, such as "aspirin; headache"
    #[arg(long, value_name = "A;B", conflicts_with = "files", allow_hyphen_values = true)]
    keywords: Option<String>,
    /// For a text generator, generate from this triple, such as "aspirin | treats | headache"; may be repeated
    #[arg(long = "triple", value_name = "S|R|O", conflicts_with = "files", allow_hyphen_values = true)]
    triples: Vec<String>,
}

impl PromptFlags {
    /// The example that the flags make, if there are any.
    pub fn read(&self, model: &Model, layout: Layout, terminal: &Terminal) -> Result<Option<Vec<Example>>> {
        let are_given = self.keywords.is_some() || !self.triples.is_empty();
        for_generators("`--keywords` and `--triple`", are_given, model)?;
        if are_given && !model.schema().has_graph() {
            return Err(Error::input(
                "this model generates text from a note, and not from keywords or triples",
            )
            .help("name a file, or pipe a note in"));
        }
        let line = json!({ "keywords": self.keywords, "triples": self.triples }).to_string();
        are_given
            .then(|| {
                layout.read_stream(
                    "the command line",
                    Cursor::new(line),
                    Format::JsonLines,
                    ExampleSchema::GRAPH,
                    terminal,
                )
            })
            .transpose()
    }
}
