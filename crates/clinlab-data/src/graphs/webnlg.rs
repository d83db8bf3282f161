//! WebNLG's XML.

use std::path::Path;

use clinlab_spec::{AtPath, Result};
use clinlab_table::{Place, extension, plain_name, read_whole};
use roxmltree::{Document, Node, ParsingOptions};
use walkdir::WalkDir;

use super::read_triple;
use crate::{Example, GraphInput};

const DEEPEST: usize = 64;

/// Whether `path` is an XML file, or a folder with one.
pub fn holds_xml(path: &Path) -> bool {
    is_xml(path)
        || (path.is_dir()
            && clinlab_table::visible_files(path).is_ok_and(|files| files.iter().any(|file| is_xml(file))))
}

pub fn is_xml(path: &Path) -> bool {
    extension(path) == "xml"
}

/// Without DBpedia's underscores, and without the quotes around a literal.
fn entity(name: &str) -> String {
    let name = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name);
    name.replace('_', " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `cityServed` as `city served`.
fn relation(name: &str) -> String {
    let mut words = String::new();
    for letter in entity(name).chars() {
        words.extend((letter.is_uppercase() && words.ends_with(char::is_lowercase)).then_some(' '));
        words.push(letter);
    }
    words.to_lowercase()
}

/// Whether the document's elements nest so deeply that parsing might overflow the stack.
fn is_too_deep(text: &str) -> bool {
    let mut depth = 0usize;
    text.split('<').skip(1).any(|tag| {
        let is_empty =
            tag.starts_with(['?', '!']) || tag.split('>').next().is_some_and(|tag| tag.ends_with('/'));
        depth = if tag.starts_with('/') { depth.saturating_sub(1) } else { depth + usize::from(!is_empty) };
        depth > DEEPEST
    })
}

fn read_file(path: &Path, prefix: &str, entries: &mut Vec<(String, Example)>) -> Result<()> {
    let (text, file) = (read_whole(path)?, Place::file(path.display()));
    let help = "name a file of WebNLG's XML, whose entries each hold triples and texts";
    // A few of these can stand for gigabytes.
    if text.contains("<!ENTITY") {
        return Err(file.error("it declares an XML entity", help));
    }
    if is_too_deep(&text) {
        return Err(file.error(format!("its elements nest over {DEEPEST} deep"), help));
    }
    let line = |number: u32| file.at(number as usize, number as usize);
    let document =
        Document::parse_with_options(&text, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() })
            .map_err(|cause| line(cause.pos().row).error("not well-formed XML", help))?;
    let (mut number, mut counted) = (1, 0);
    for (index, entry) in document.descendants().filter(|node| node.has_tag_name("entry")).enumerate() {
        number += text[std::mem::replace(&mut counted, entry.range().start)..entry.range().start]
            .matches('\n')
            .count();
        let (place, inside) = (line(number as u32), |tag: &'static str| {
            entry.descendants().filter(move |node| node.has_tag_name(tag))
        });
        if inside("entry").nth(1).is_some() {
            return Err(place.error("an entry is nested inside another entry", help));
        }
        let triple = |node: Node| {
            let [subject, predicate, object] =
                read_triple(node.text().unwrap_or_default().splitn(3, '|'), &place)?;
            Ok([entity(&subject), relation(&predicate), entity(&object)])
        };
        // The enriched release puts each text in an element of its own.
        let reference = |lex: Node| {
            let own = lex.children().find(|it| it.has_tag_name("text")).unwrap_or(lex);
            own.children()
                .filter(Node::is_text)
                .filter_map(|part| part.text())
                .collect::<String>()
                .trim()
                .into()
        };
        let facts = GraphInput {
            triples: inside("mtriple").map(triple).collect::<Result<_>>()?,
            ..GraphInput::default()
        };
        let id = entry.attribute("eid").map_or_else(|| (index + 1).to_string(), String::from);
        let example = Example::of_facts(
            format!("{prefix}{id}"),
            facts,
            inside("lex").map(reference).collect(),
            place.clone(),
        )?;
        entries.push((entry.attribute("category").unwrap_or_default().into(), example));
    }
    Ok(())
}

/// Each entry with its category, from a file or from every XML file in and below a folder.
pub fn read(path: &Path) -> Result<Vec<(String, Example)>> {
    let mut entries = Vec::new();
    let files = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for found in
        files.filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let file = found.reading(path)?.into_path();
        if !file.is_dir() && (file == path || is_xml(&file)) {
            let name = plain_name(&file).with_extension("");
            let folder = file.parent().and_then(|it| it.strip_prefix(path).ok()).unwrap_or(Path::new(""));
            read_file(&file, &format!("{}/", folder.join(name).display()), &mut entries)?;
        }
    }
    let none = || {
        Place::file(path.display())
            .error("it holds no WebNLG entry", "name a table, an XML file, or a folder of XML files")
    };
    Some(entries).filter(|entries| !entries.is_empty()).ok_or_else(none)
}
