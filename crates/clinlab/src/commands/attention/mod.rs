//! `clinlab attention`.

pub(super) mod picture;

use std::path::PathBuf;

use clap::{Args, value_parser};
use clinlab_data::{Example, ExampleSchema};
use clinlab_experiment::{Model, compute_on};
use clinlab_runs::write_atomically;
use clinlab_spec::{Error, Result};
use serde_json::json;

use super::notes::{ReadFlags, STDIN};
use crate::{console::Console, hardware::Hardware};

/// Plot the attention weights of one transformer head on a note
#[derive(Args)]
pub struct AttentionCommand {
    /// The trained model: a run's folder, or a copy of its model/ subfolder
    run: PathBuf,
    /// A .txt note, a folder of notes or a table of notes; `-` reads stdin
    #[arg(default_value = STDIN)]
    file: PathBuf,
    /// The id of the note to plot, if the input has several notes
    #[arg(long)]
    id: Option<String>,
    /// The layer and the attention head to plot, both counted from 0
    #[arg(long, value_name = "LAYER:HEAD", default_value = "0:0", value_parser = layer_and_head)]
    head: [usize; 2],
    /// Truncate the note to this many tokens
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u16).range(1..=512))]
    tokens: u16,
    /// The SVG file to write [default: attention.svg, or no file with --json]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadFlags,
    #[command(flatten)]
    hardware: Hardware,
}

pub(super) fn layer_and_head(text: &str) -> Result<[usize; 2], &'static str> {
    let numbers =
        text.split_once(':').and_then(|(layer, head)| Some([layer.parse().ok()?, head.parse().ok()?]));
    numbers.ok_or("write a layer and a head, as in 1:0")
}

impl AttentionCommand {
    fn choose(&self, mut notes: Vec<Example>) -> Result<Example> {
        notes.retain(|note| self.id.as_ref().is_none_or(|id| *id == note.id));
        let (count, file) = (notes.len(), self.file.display());
        notes.pop().filter(|_| count == 1).ok_or_else(|| match &self.id {
            Some(id) => Error::input(format!("{file} has no note with the id `{id}`")).help("correct `--id`"),
            None => Error::input(format!("{file} holds {count} notes")).help("choose one with `--id`"),
        })
    }

    pub(crate) fn execute(self, Console { registry, output, terminal }: &Console) -> Result<()> {
        let path = self.output.clone().or((!output.json).then(|| "attention.svg".into()));
        if let Some(path) =
            path.as_ref().filter(|path| path.extension().is_none_or(|it| !it.eq_ignore_ascii_case("svg")))
        {
            return Err(Error::input(format!(
                "the plot is written as SVG, but {} is not an .svg file",
                path.display()
            ))
            .help("end the name in .svg"));
        }
        let model = Model::find(&self.run, &[], &registry.catalog)?;
        let note = self.choose(self.reading.read(
            std::slice::from_ref(&self.file),
            &[],
            &model,
            ExampleSchema::TEXT,
            terminal,
        )?)?;
        let (compute, Self { head: [layer, head], tokens, .. }) = (self.hardware.open()?, self);
        let map = compute_on(&compute, || {
            model.open(compute.device())?.attention(&note, layer, head, tokens.into())
        })?;
        if map.unread > 0 {
            terminal.say(format_args!("the note's last {} tokens are truncated; see `--tokens`", map.unread));
        }
        let title = format!(
            "Layer {layer}, head {head}{}",
            if model.is_synthetic() { ", trained on synthetic notes" } else { "" }
        );
        path.as_ref().map(|path| write_atomically(path, picture::draw(&map, &title))).transpose()?;
        let (weights, path) = (
            map.weights.values.chunks(map.tokens.len()).collect::<Vec<_>>(),
            path.map(|it| it.display().to_string()),
        );
        let json = json!({ "id": note.id, "layer": layer, "head": head, "tokens": map.tokens, "weights": weights, "output": path });
        output.either(json, format_args!("wrote {}\n{}", path.unwrap_or_default(), picture::CAVEAT))
    }
}
