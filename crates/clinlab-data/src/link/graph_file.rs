//! The files that hold a knowledge graph.

use std::{io::BufRead, path::Path};

use clinlab_runs::Observer;
use clinlab_spec::{AtPath, Result};
use clinlab_table::{
    Column, Format, Place, Table, decoded, encoding_named, open_bytes, plain_name, read_json, read_lines,
};
use serde::Deserialize;

use crate::{
    Triple,
    graphs::{pubtator, read_triple},
};

const COLUMNS: [Column; 3] = [
    Column::required(&["subject", "head", "source", "entity1", "s", "h", "主语", "头实体"]),
    Column::required(&["relation", "predicate", "rel", "p", "r", "关系"]),
    Column::required(&["object", "tail", "target", "entity2", "o", "t", "宾语", "尾实体"]),
];

#[derive(Deserialize)]
struct AnnotatedPassage {
    spo_list: Vec<Vec<String>>,
}

fn is_pubtator(path: &Path) -> bool {
    plain_name(path).to_string_lossy().to_lowercase().contains("pubtator")
}

pub fn read_triples(
    path: &Path,
    encoding: &Option<String>,
    observer: &dyn Observer,
    mut add: impl FnMut(Triple),
) -> Result<()> {
    let file = Place::file(path.display());
    let extension = clinlab_table::extension(path);
    if encoding.is_some() && (path.is_dir() || is_pubtator(path) || extension == "json") {
        return Err(file.error("a graph in this format is always UTF-8", "remove `data.graph_encoding`"));
    }
    if path.is_dir() || is_pubtator(path) {
        let files = if path.is_dir() { clinlab_runs::entries(path) } else { vec![path.into()] };
        let files: Vec<_> = files.iter().map(AsRef::as_ref).filter(|file| is_pubtator(file)).collect();
        pubtator::read_graph(&files, observer)?.into_iter().for_each(&mut add);
    } else if extension == "json" {
        let (passages, _): (Vec<AnnotatedPassage>, _) =
            read_json(path, "a list of CMeKG's passages, each with its `spo_list`")?;
        for (number, passage) in (1..).zip(passages) {
            for parts in passage.spo_list.iter() {
                read_triple(parts, &file.at(number, 0)).map(&mut add)?;
            }
        }
    } else if matches!(extension.parse(), Ok(Format::Tsv | Format::Text)) && !has_header(path, encoding)? {
        read_lines(decoded(open_bytes(path)?, encoding_named(encoding)?), &file, |place, line| {
            let between: &[char] = if line.contains('\t') { &['\t'] } else { &['|', '｜'] };
            read_triple(line.trim().split(between).map(unquoted), &place).map(&mut add)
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
                read_triple(parts, &place).map(&mut add)
            },
        )?;
    }
    Ok(())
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
