use clap::Args;
use clinlab_spec::{Catalog, Entries, Error, Result, suggestion};
use serde_json::json;

use crate::{console::Console, output::columns};

/// List the available components and registry entries, such as recipes and data cards
#[derive(Args)]
pub struct ListCommand {
    /// List only this kind, such as models, data, encoder or metric
    kind: Option<String>,
}

/// A component, or an entry such as `models/laat`.
pub(super) struct Item {
    pub kind: String,
    pub name: String,
    pub help: String,
    /// An entry's TOML.
    pub text: Option<String>,
}

/// Those of one kind, or else all.
pub(super) fn items(kind: Option<&str>, catalog: &Catalog, entries: &Entries) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for entry in entries.names() {
        let ((kind, name), text) =
            (entry.split_once('/').unwrap_or(("entries", entry)), entries.text(entry)?);
        let comments =
            text.lines().filter(|line| !line.starts_with("#:")).map_while(|line| line.strip_prefix('#'));
        let help = comments.map(str::trim).collect::<Vec<_>>().join(" ");
        items.push(Item { kind: kind.into(), name: name.into(), help, text: Some(text) });
    }
    for component in catalog.kinds().into_iter().flat_map(|kind| catalog.components(kind)) {
        items.push(Item {
            kind: component.kind.into(),
            name: component.name.into(),
            help: component.help.clone(),
            text: None,
        });
    }
    items.sort_by_key(|item| item.kind.clone());
    let Some(kind) = kind else { return Ok(items) };
    // `encoders` is as good as `encoder`, and `model` as `models`.
    let stem = |kind: &str| kind.trim_end_matches("es").trim_end_matches(['s', 'e']).to_owned();
    let (chosen, others): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| stem(&item.kind) == stem(kind));
    if chosen.is_empty() {
        let mut kinds: Vec<_> = others.iter().map(|item| item.kind.as_str()).collect();
        kinds.dedup();
        return Err(Error::input(format!("unknown kind `{kind}`")).help(suggestion(kind, kinds)));
    }
    Ok(chosen)
}

fn first_sentence(text: &str) -> &str {
    let mut stops = text.match_indices(". ").map(|(index, _)| index + 1);
    &text[..stops.find(|&end| text[end + 1..].starts_with(char::is_uppercase)).unwrap_or(text.len())]
}

impl ListCommand {
    pub(crate) fn execute(self, Console { registry, output, .. }: &Console) -> Result<()> {
        let items = items(self.kind.as_deref(), &registry.catalog, &registry.entries_here()?)?;
        let json = items.iter().map(|item| json!({ "kind": item.kind, "name": item.name, "entry": item.text.is_some(), "help": item.help }));
        let rows = items.iter().map(|Item { kind, name, help, text }| {
            let usage = if text.is_some() { format!("{kind}/{name}") } else { format!("{kind} {name}") };
            vec![usage, first_sentence(help).into()]
        });
        output.either(json.collect(), columns(rows))
    }
}
