use std::slice;

use clap::Args;
use clinlab_spec::{Error, Field, Result, Shape, suggestion};
use serde_json::{Value, json};

use super::list::{Item, items};
use crate::console::Console;

/// Show the options of a component or a spec table, or the TOML of a registry entry
#[derive(Args)]
pub struct DescribeCommand {
    /// A kind that `clinlab list` shows, such as encoder or models, or a spec table with no type, such as train or
    /// labels
    kind: String,
    /// The component or registry entry, as in `encoder bilstm` or `models laat` [default: all of that kind]
    name: Option<String>,
}

/// The options with the keys of any tables among them, by their dotted names.
pub(super) fn unfolded(options: &[Field], prefix: &str) -> Vec<Field> {
    let mut all = Vec::new();
    for mut option in options.iter().cloned() {
        option.name.insert_str(0, prefix);
        let inner = match &option.shape {
            Shape::List { item, .. } | Shape::Map(item) => item,
            shape => shape,
        };
        let keys = if let Shape::Table(keys) = inner {
            unfolded(keys, &format!("{}.", option.name))
        } else {
            Vec::new()
        };
        all.push(option);
        all.extend(keys);
    }
    all
}

fn option_json(Field { name, help, shape, default, required, .. }: &Field) -> Value {
    json!({ "name": name, "accepts": shape.to_string(), "default": default, "required": required, "help": help })
}

fn option_text(Field { name, help, shape, default, required, .. }: &Field) -> String {
    let setting = match default.as_ref().filter(|default| !default.is_null()) {
        Some(default) => format!("{name} = {default}"),
        None => format!("{name} ({})", if *required { "required" } else { "unset" }),
    };
    let mut text = format!("\n\n  {setting}\n      {help}\n      Accepts {shape}.");
    let first = if let Shape::Either(shapes) = shape { &shapes[0] } else { shape };
    if let Shape::Word(words) = first {
        text.extend(
            words
                .iter()
                .filter(|(_, help)| !help.is_empty())
                .map(|(word, help)| format!("\n        {word}: {help}")),
        );
    }
    text
}

impl DescribeCommand {
    pub(crate) fn execute(self, Console { registry, output, .. }: &Console) -> Result<()> {
        let (kind, name) = match (self.kind.split_once('/'), &self.name) {
            (Some((kind, name)), None) => (kind, Some(name)),
            _ => (self.kind.as_str(), self.name.as_deref()),
        };
        let show = |mut json: Value, heading: String, options: &[Field]| {
            let options = unfolded(options, "");
            json["options"] = options.iter().map(option_json).collect();
            output.either(json, heading + &options.iter().map(option_text).collect::<String>() + "\n")
        };
        let catalog = &registry.catalog;
        if let Some(key @ Field { help, shape, .. }) =
            catalog.keys().iter().find(|key| key.name == kind && name.is_none())
        {
            let json = json!({ "kind": kind, "help": help });
            match shape {
                Shape::Component(_) => {}
                Shape::Table(options) => return show(json, format!("[{kind}]\n{help}"), options),
                _ => return show(json, format!("{kind}, a key at the top of a spec"), slice::from_ref(key)),
            }
        }
        let all = items(Some(kind), catalog, &registry.entries_here()?)?;
        let is_named = |item: &&Item| {
            name.is_none_or(|name| {
                name == item.name
                    || name.split_once('@').is_some_and(|(stem, _)| item.name == format!("{stem}@K"))
            })
        };
        if let Some(name) = name.filter(|_| !all.iter().any(|item| is_named(&item))) {
            let help = suggestion(name, all.iter().map(|item| item.name.as_str()));
            return Err(Error::input(format!("nothing of kind `{kind}` is named `{name}`")).help(help));
        }
        all.iter().filter(is_named).try_for_each(|Item { kind, name, help, text }| {
            let mut json = json!({ "kind": kind, "name": name, "help": help });
            let Some(component) = catalog.find(kind, name).filter(|_| text.is_none()) else {
                json["spec"] = json!(text);
                return output.either(
                    json,
                    format!("# extends = \"{kind}/{name}\"\n{}", text.as_deref().unwrap_or_default()),
                );
            };
            (json["version"], json["source"]) = (component.version.into(), component.source.into());
            let source = if component.source.is_empty() {
                String::new()
            } else {
                format!("\nSource: {}", component.source)
            };
            show(
                json,
                format!("{kind} {name}, version {}\n{help}{source}", component.version),
                &component.options,
            )
        })
    }
}
