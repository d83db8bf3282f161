//! PubTator's text format, as BC5CDR and BioRED use it.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_table::{BadRows, Place, read_file_lines};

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

impl Document {
    fn annotate(&mut self, cells: &[&str], place: Place) -> Result<()> {
        let is_offset = |cell: &str| cell.parse::<usize>().is_ok();
        match *cells {
            [start, end, text, _, ref rest @ ..] if is_offset(start) && is_offset(end) => {
                let ids: Vec<_> = rest.first().unwrap_or(&"").split(['|', ',', ';']).collect();
                GraphInput::validate_sizes([ids.len(), text.chars().count()], &place)?;
                // A mention of several concepts may spell each out in a last column.
                let parts = rest
                    .get(1)
                    .unwrap_or(&"")
                    .split('|')
                    .collect::<Vec<_>>()
                    .into_iter()
                    .chain(std::iter::repeat(""));
                for (id, part) in ids.iter().zip(parts) {
                    let name = if part.trim().is_empty() { text } else { part }.trim();
                    GraphInput::validate_sizes([name.chars().count()], &place)?;
                    let id = if ["", "-", "-1"].contains(&id.trim()) {
                        name.to_lowercase()
                    } else {
                        id.trim().into()
                    };
                    self.mentions.extend((!name.is_empty()).then(|| (id, name.into())));
                }
            }
            [label, first, second, ..] if !is_offset(label) => {
                let label =
                    if label == "CID" { "induces".into() } else { label.to_lowercase().replace('_', " ") };
                self.relations.push(([first.trim().into(), label, second.trim().into()], place));
            }
            _ => {
                return Err(place.error(
                    "it is no mention and no relation",
                    "give PubTator's text format, with its tabs",
                ));
            }
        }
        Ok(())
    }
}

fn read_documents(path: &Path) -> Result<Vec<Document>> {
    let mut documents = Vec::<Document>::new();
    read_file_lines(path, |place, line| {
        let (id, rest) = line.split_at(line.find(['|', '\t']).unwrap_or(0));
        match (rest.strip_prefix("|t|"), documents.last_mut().filter(|last| last.id == id)) {
            (Some(title), _) => documents.push(Document {
                id: id.into(),
                place,
                title: title.trim().into(),
                ..Document::default()
            }),
            (_, Some(last)) if rest.starts_with("|a|") => last.text = rest[3..].trim().into(),
            (_, Some(last)) => last.annotate(&rest.split('\t').skip(1).collect::<Vec<_>>(), place)?,
            (_, None) => {
                return Err(place
                    .error("it does not follow its document's `ID|t|` line", "give PubTator's text format"));
            }
        }
        Ok(())
    })?;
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
pub fn read(path: &Path, observer: &dyn Observer) -> Result<Vec<Example>> {
    let (mut examples, mut unnamed) = (Vec::new(), BadRows::default());
    for document in read_documents(path)? {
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
pub fn read_graph(paths: &[&Path], observer: &dyn Observer) -> Result<Vec<Triple>> {
    let documents = paths.iter().map(|path| read_documents(path)).collect::<Result<Vec<_>>>()?;
    let (names, mut unnamed) = (names(documents.iter().flatten()), BadRows::default());
    let graph =
        documents.iter().flatten().flat_map(|document| triples(document, &names, &mut unnamed)).collect();
    unnamed.warn(UNNAMED, observer);
    Ok(graph)
}
