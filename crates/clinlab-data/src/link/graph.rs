//! A knowledge graph, and the files that hold one.

use std::{io::BufRead, path::Path};

use clinlab_runs::Observer;
use clinlab_spec::{AtPath, Result};
use foldhash::HashMap;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use crate::{
    graphs::{Triple, pubtator, read_json, read_triple},
    table::{Column, Format, Place, Table, decoded, encoding_named, open_bytes, plain_name, read_lines},
};

const COLUMNS: [Column; 3] = [
    Column::required(&["subject", "head", "source", "entity1", "s", "h", "主语", "头实体"]),
    Column::required(&["relation", "predicate", "rel", "p", "r", "关系"]),
    Column::required(&["object", "tail", "target", "entity2", "o", "t", "宾语", "尾实体"]),
];

/// What the spellings of one name have in common: it ignores case, width and extra spaces.
pub fn fold(name: &str) -> String {
    let name = if name.is_ascii() {
        name.to_ascii_lowercase()
    } else {
        String::from_iter(name.nfkc()).to_lowercase()
    };
    Vec::from_iter(name.split_whitespace()).join(" ")
}

#[derive(Default)]
pub struct Graph {
    /// Each entity's folded name.
    pub keys: Vec<String>,
    /// Its name as first written.
    names: Vec<String>,
    numbers: HashMap<String, u32>,
    relations: Vec<String>,
    relation_numbers: HashMap<String, u32>,
    /// Subject, object and relation, sorted.
    edges: Vec<[u32; 3]>,
}

#[derive(Deserialize)]
struct Passage {
    spo_list: Vec<Vec<String>>,
}

fn is_pubtator(path: &Path) -> bool {
    plain_name(path).to_string_lossy().to_lowercase().contains("pubtator")
}

impl Graph {
    fn add(&mut self, [subject, relation, object]: Triple) {
        let [subject, object] = [subject, object].map(|name| {
            *self.numbers.entry(fold(&name)).or_insert_with_key(|key| {
                self.keys.push(key.clone());
                self.names.push(name);
                self.names.len() as u32 - 1
            })
        });
        let relation = *self.relation_numbers.entry(relation).or_insert_with_key(|name| {
            self.relations.push(name.clone());
            self.relations.len() as u32 - 1
        });
        self.edges.push([subject, object, relation]);
    }

    pub fn read(path: &Path, encoding: &Option<String>, observer: &dyn Observer) -> Result<Self> {
        let (mut graph, file) = (Self::default(), Place::file(path.display()));
        let extension = plain_name(path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if path.is_dir() || is_pubtator(path) {
            let files = if path.is_dir() { clinlab_runs::entries(path) } else { vec![path.into()] };
            let files = Vec::from_iter(files.iter().map(AsRef::as_ref).filter(|file| is_pubtator(file)));
            pubtator::read_graph(&files, observer)?.into_iter().for_each(|triple| graph.add(triple));
        } else if extension == "json" {
            let (passages, _): (Vec<Passage>, _) =
                read_json(path, "a list of CMeKG's passages, each with its `spo_list`")?;
            for (number, passage) in (1..).zip(passages) {
                passage
                    .spo_list
                    .iter()
                    .try_for_each(|parts| read_triple(parts, &file.at(number, 0)).map(|it| graph.add(it)))?;
            }
        } else if matches!(extension.parse(), Ok(Format::Tsv | Format::Text)) && !has_header(path, encoding)?
        {
            read_lines(decoded(open_bytes(path)?, encoding_named(encoding)?), &file, |place, line| {
                let between: &[char] = if line.contains('\t') { &['\t'] } else { &['|', '｜'] };
                read_triple(line.trim().split(between).map(unquoted), &place).map(|triple| graph.add(triple))
            })?;
        } else {
            // Beside a `subject`, a `source` is where the triple was found.
            let plainest = ["subject", "relation", "object"].map(|name| Some(name.to_owned()));
            Table::open(path, (extension == "txt").then_some(Format::Tsv))?.encoded(encoding)?.read_watched(
                std::array::from_fn::<_, 3, _>(|index| COLUMNS[index].preferring(&plainest[index])),
                observer,
                |place, cells| {
                    let parts = cells
                        .iter()
                        .map(|cell| Ok(cell.text("a triple", &place)?.unwrap_or_default()))
                        .collect::<Result<Vec<_>>>()?;
                    read_triple(parts, &place).map(|triple| graph.add(triple))
                },
            )?;
        }
        if graph.edges.is_empty() {
            return Err(file.error(
                "it holds no triple",
                "name a file of triples, or a folder of files with PubTator in their names",
            ));
        }
        graph.edges.sort_unstable();
        graph.edges.dedup();
        Ok(graph)
    }

    pub fn triples(&self) -> usize {
        self.edges.len()
    }

    /// The entity of a folded name.
    pub fn find(&self, key: &str) -> Option<u32> {
        self.numbers.get(key).copied()
    }

    pub fn name(&self, entity: u32) -> &str {
        &self.names[entity as usize]
    }

    /// The triples from each of `entities` to each other one.
    pub fn between(&self, entities: &[u32]) -> Vec<Triple> {
        let mut triples = Vec::new();
        for &subject in entities {
            let [start, end] =
                [subject, subject + 1].map(|bound| self.edges.partition_point(|edge| edge[0] < bound));
            let own = &self.edges[start..end];
            for &object in entities.iter().filter(|&&object| object != subject) {
                let found = own[own.partition_point(|edge| edge[1] < object)..]
                    .iter()
                    .take_while(|edge| edge[1] == object);
                triples.extend(found.map(|edge| {
                    [self.name(subject), &self.relations[edge[2] as usize], self.name(object)]
                        .map(String::from)
                }));
            }
        }
        triples
    }
}

/// A cell without the quotes that R and spreadsheets put around it.
fn unquoted(cell: &str) -> String {
    let inner = cell.trim().strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
    inner.map_or_else(|| cell.into(), |inner| inner.replace("\"\"", "\""))
}

/// Whether one of the first lines names two of the columns. Most published graphs have no such line.
fn has_header(path: &Path, encoding: &Option<String>) -> Result<bool> {
    let text = std::io::Read::take(decoded(open_bytes(path)?, encoding_named(encoding)?), 1 << 16);
    let lines = std::io::BufReader::new(text)
        .split(b'\n')
        .take(20)
        .collect::<std::io::Result<Vec<_>>>()
        .reading(path)?;
    let is_header = |line: &str| {
        let is_there =
            |column: &&Column| line.split(['\t', '\r', '|']).any(|cell| column.is_named(&unquoted(cell)));
        COLUMNS.iter().filter(is_there).count() >= 2
    };
    Ok(lines.iter().any(|line| is_header(&String::from_utf8_lossy(line))))
}
