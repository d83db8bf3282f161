//! PubTator's text format, as BC5CDR and BioRED use it.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_table::{BadRows, Place, decoded, encoding_named, open_bytes, read_lines};

use crate::{Example, GraphInput, Triple};

#[derive(Default)]
struct Document {
    id: String,
    place: Place,
    title: String,
    text: String,
    /// A concept's id, and how it is written.
    mentions: Vec<(String, String)>,
    /// With ids in place of names.
    relations: Vec<(Triple, Place)>,
}

/// One line of the format.
pub(crate) enum Line<'a> {
    Title {
        id: &'a str,
        title: &'a str,
    },
    Abstract(&'a str),
    Mention {
        offsets: [usize; 2],
        text: &'a str,
        kind: &'a str,
        concepts: &'a str,
        /// A mention of several concepts may spell each out.
        names: &'a str,
    },
    Relation([&'a str; 3]),
}

/// Reads a line that follows those of the document `current`.
pub(crate) fn parse_line<'a>(line: &'a str, current: Option<&str>, place: &Place) -> Result<Line<'a>> {
    let (id, rest) = line.split_at(line.find(['|', '\t']).unwrap_or(0));
    if let Some(title) = rest.strip_prefix("|t|") {
        return Ok(Line::Title { id, title });
    }
    if current != Some(id) {
        return Err(
            place.error("it does not follow its document's `ID|t|` line", "give PubTator's text format")
        );
    }
    if let Some(text) = rest.strip_prefix("|a|") {
        return Ok(Line::Abstract(text));
    }
    let cells: Vec<&str> = rest.split('\t').skip(1).collect();
    let [start, end] = [0, 1].map(|index| cells.get(index).and_then(|cell| cell.parse::<usize>().ok()));
    match (start.zip(end), &cells[..]) {
        (Some((start, end)), &[_, _, text, kind, ref rest @ ..]) => {
            let [concepts, names] = [0, 1].map(|index| rest.get(index).copied().unwrap_or_default());
            Ok(Line::Mention { offsets: [start, end], text, kind, concepts, names })
        }
        (_, &[label, first, second, ..]) if start.is_none() => Ok(Line::Relation([label, first, second])),
        _ => Err(place.error(
            "the line is neither a mention nor a relation",
            "give PubTator's text format, with its tabs",
        )),
    }
}

pub(crate) fn concept_ids(cell: &str) -> impl Iterator<Item = &str> {
    cell.split(['|', ',', ';'])
}

/// Whether `id` stands for no concept.
pub(crate) fn is_unlinked(id: &str) -> bool {
    ["", "-", "-1"].contains(&id.trim())
}

impl Document {
    fn add_mention(&mut self, text: &str, concepts: &str, names: &str, place: &Place) -> Result<()> {
        GraphInput::validate_sizes([concept_ids(concepts).count(), text.chars().count()], place)?;
        for (id, part) in concept_ids(concepts).zip(names.split('|').chain(std::iter::repeat(""))) {
            let name = if part.trim().is_empty() { text } else { part }.trim();
            GraphInput::validate_sizes([name.chars().count()], place)?;
            let id = if is_unlinked(id) { name.to_lowercase() } else { id.trim().into() };
            self.mentions.extend((!name.is_empty()).then(|| (id, name.into())));
        }
        Ok(())
    }
}

fn read_documents(path: &Path, encoding: &Option<String>) -> Result<Vec<Document>> {
    let mut documents = Vec::<Document>::new();
    read_lines(
        decoded(open_bytes(path)?, encoding_named(encoding)?),
        &Place::file(path.display()),
        |place, line| {
            let parsed = parse_line(line, documents.last().map(|last| last.id.as_str()), &place)?;
            match (parsed, documents.last_mut()) {
                (Line::Title { id, title }, _) => documents.push(Document {
                    id: id.into(),
                    place,
                    title: title.trim().into(),
                    ..Document::default()
                }),
                (Line::Abstract(text), Some(last)) => last.text = text.trim().into(),
                (Line::Mention { text, concepts, names, .. }, Some(last)) => {
                    last.add_mention(text, concepts, names, &place)?
                }
                (Line::Relation([label, first, second]), Some(last)) => {
                    let label = if label == "CID" {
                        "induces".into()
                    } else {
                        label.to_lowercase().replace('_', " ")
                    };
                    last.relations.push(([first.trim().into(), label, second.trim().into()], place));
                }
                (_, None) => unreachable!("only a title follows no document"),
            }
            Ok(())
        },
    )?;
    Ok(documents)
}

/// Each concept's commonest spelling, and of those the first.
fn names<'a>(documents: impl IntoIterator<Item = &'a Document>) -> BTreeMap<&'a str, &'a str> {
    let mut counts = BTreeMap::new();
    for (order, (id, name)) in documents.into_iter().flat_map(|document| &document.mentions).enumerate() {
        counts.entry((id.as_str(), name.as_str())).or_insert((0, Reverse(order))).0 += 1;
    }
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_by_key(|&(_, rank)| rank);
    let mut names = BTreeMap::new();
    for ((id, name), _) in ranked {
        names.insert(id, name);
    }
    names
}

fn triples(document: &Document, names: &BTreeMap<&str, &str>, unnamed: &mut BadRows) -> Vec<Triple> {
    let mut named = |([first, label, second], place): &(Triple, Place)| {
        let ends = names.get(first.as_str()).zip(names.get(second.as_str()));
        ends.map(|(first, second)| [*first, label, *second].map(String::from)).or_else(|| {
            unnamed.add(place, None);
            None
        })
    };
    document.relations.iter().filter_map(&mut named).collect()
}

const UNNAMED: &str = "a relation is left out, since nothing mentions one of its concepts,";

/// Each abstract, with its title as the keyword and its concepts as they are spelt in it.
pub fn read(path: &Path, encoding: &Option<String>, observer: &dyn Observer) -> Result<Vec<Example>> {
    let (mut examples, mut unnamed) = (Vec::new(), BadRows::default());
    for document in read_documents(path, encoding)? {
        let names = names([&document]);
        let facts = GraphInput {
            keywords: Some(document.title.clone())
                .filter(|title| !title.is_empty())
                .into_iter()
                .collect::<Vec<_>>(),
            entities: names.values().map(|&name| name.into()).collect(),
            triples: triples(&document, &names, &mut unnamed),
        };
        examples.push(Example::of_facts(document.id, facts, vec![document.text], document.place)?);
    }
    unnamed.warn(UNNAMED, observer);
    Ok(examples)
}

/// The relations of all the files as one graph, in which a concept has one name.
pub fn read_graph(
    paths: &[PathBuf],
    encoding: &Option<String>,
    observer: &dyn Observer,
) -> Result<Vec<Triple>> {
    let documents = paths.iter().map(|path| read_documents(path, encoding)).collect::<Result<Vec<_>>>()?;
    let (names, mut unnamed) = (names(documents.iter().flatten()), BadRows::default());
    let graph =
        documents.iter().flatten().flat_map(|document| triples(document, &names, &mut unnamed)).collect();
    unnamed.warn(UNNAMED, observer);
    Ok(graph)
}
