//! Tells a spec from a file that was named by mistake. A diagnostic quotes its file, which must never be notes.

use crate::{Catalog, Error, Result, diagnostic::SourceFile};

/// How alike a key and a known one must be for the key to count as a misspelling.
const TYPO_LIKENESS: f64 = 0.75;

/// An error that quotes nothing, unless `source` is plainly meant as a spec of `catalog`, mistakes and all.
pub(crate) fn require_spec(source: &SourceFile, catalog: &Catalog) -> Result<()> {
    let text = source.text.trim_start_matches('\u{FEFF}');
    let keys = || catalog.keys().iter().map(|field| field.name.as_str());
    let is_known = |key: &str| {
        let mut known = keys().chain(["extends", "unset"]);
        known.any(|name| strsim::normalized_damerau_levenshtein(key, name) >= TYPO_LIKENESS)
    };
    let is_spec = match text.parse::<toml::Table>() {
        // A file of numbers and single words has no note to give away.
        Ok(table) => table.keys().any(|key| is_known(key)) || !table.values().any(holds_a_sentence),
        Err(_) => {
            let lines: Vec<_> = text
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
                .collect();
            let foreign =
                lines.iter().filter(|line| first_key(line).is_none() && !continues_a_value(line)).count();
            2 * foreign <= lines.len() && lines.iter().filter_map(|line| first_key(line)).any(is_known)
        }
    };
    if is_spec {
        return Ok(());
    }
    let example = keys().take(4).map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", ");
    let message = format!("{} is not a spec: it is not TOML with any of the expected keys", source.name);
    Err(Error::input(message).help(format!(
        "name a TOML file with keys such as {example}. A file of notes is named inside a spec, under [data]"
    )))
}

fn holds_a_sentence(value: &toml::Value) -> bool {
    match value {
        toml::Value::String(text) => text.contains(char::is_whitespace) || !text.is_ascii(),
        toml::Value::Array(items) => items.iter().any(holds_a_sentence),
        toml::Value::Table(table) => table.values().any(holds_a_sentence),
        _ => false,
    }
}

/// The first part of the key, if `line` begins as `key =`, `[table]` or `[[table]]` does.
fn first_key(line: &str) -> Option<&str> {
    let key = match line.strip_prefix('[') {
        Some(header) => header.trim_start_matches('[').split(']').next()?,
        None => line.split_once('=')?.0,
    };
    let first = key.split('.').next()?.trim().trim_matches(['"', '\'']);
    let is_bare = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    (!first.is_empty() && first.chars().all(is_bare)).then_some(first)
}

/// Whether `line` could be part of an array or an inline table that takes several lines.
fn continues_a_value(line: &str) -> bool {
    let is_number = |item: &str| item.trim().is_empty() || item.trim().parse::<f64>().is_ok();
    line.starts_with([']', '}'])
        || (line.starts_with(['"', '\'', '{', '[']) && line.ends_with(','))
        || line.split(',').all(is_number)
}
