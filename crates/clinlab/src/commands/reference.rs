use clap::Args;
use clinlab_report::markdown_text;
use clinlab_spec::{Field, Registration, Result, Shape};

use super::{describe::unfolded, list::items};
use crate::console::Console;

/// Print a Markdown reference of every spec table, component and registry entry
#[derive(Args)]
pub struct ReferenceCommand {}

/// Markdown for a doc comment, which keeps its code spans.
fn prose(help: &str) -> String {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => markdown_text(part),
        _ => format!("`{}`", part.replace('|', "\\|")),
    };
    help.split('`').enumerate().map(part).collect()
}

fn option_row(Field { name, help, shape, default, required, .. }: &Field) -> String {
    let unset = if *required { "required" } else { "" };
    let default = default.as_ref().map_or(unset.into(), |value| format!("`{value}`"));
    let first = if let Shape::Either(shapes) = shape { &shapes[0] } else { shape };
    let words = if let Shape::Word(words) = first { &words[..] } else { &[] };
    let meanings =
        words.iter().filter(|(_, help)| !help.is_empty()).map(|(word, help)| format!(" `{word}`: {help}"));
    let cells = [default, shape.to_string(), help.clone() + &String::from_iter(meanings)];
    format!("| `{name}` | {} |\n", cells.map(|cell| prose(&cell)).join(" | "))
}

fn section(heading: &str, help: &str, options: &[Field]) -> String {
    let rows: String = unfolded(options, "").iter().map(option_row).collect();
    let table = format!("\n| Key | Default | Accepts | Meaning |\n|---|---|---|---|\n{rows}");
    format!("\n{heading}\n\n{}\n{}", prose(help), if rows.is_empty() { "" } else { &table })
}

fn component(Registration { kind, name, version, source, help, options, .. }: &Registration) -> String {
    let source = if source.is_empty() { String::new() } else { format!(" Source: {source}.") };
    section(&format!("### {kind} `{name}`"), &format!("{help}{source} Version {version}."), options)
}

impl ReferenceCommand {
    pub(crate) fn execute(self, Console { registry, output, .. }: &Console) -> Result<()> {
        let (catalog, mut kinds) = (&registry.catalog, registry.catalog.kinds());
        let mut page = String::from("# Reference\n\nThis page is the output of `clinlab reference`.\n");
        for Field { name, help, shape, .. } in catalog.keys() {
            let item = if let Shape::List { item, .. } = shape { item } else { shape };
            page +=
                &section(&format!("## {name}"), help, if let Shape::Table(keys) = item { keys } else { &[] });
            page.extend(catalog.components(name).into_iter().map(component));
            kinds.retain(|kind| kind != name);
        }
        for kind in kinds {
            page += &format!("\n## {kind}\n");
            page.extend(catalog.components(kind).into_iter().map(component));
        }
        page += "\n## Entries\n\n| `extends` | Gives |\n|---|---|";
        for entry in items(None, catalog, &registry.entries)?.iter().filter(|item| item.text.is_some()) {
            page += &format!("\n| `{}/{}` | {} |", entry.kind, entry.name, prose(&entry.help));
        }
        output.line(page)
    }
}
