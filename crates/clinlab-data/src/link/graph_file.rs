//! The files that hold a knowledge graph.

use std::{
    io::BufRead,
    path::{Path, PathBuf},
};

use clinlab_runs::Observer;
use clinlab_spec::{AtPath, Result};
use clinlab_table::{
    Cell, Column, ColumnName, Format, Place, Table, TableOptions, decoded, encoding_named, open_bytes,
    read_lines, visible_files,
};

use crate::{
    Triple,
    annotated::is_pubtator,
    graphs::{cells, pubtator, read_triple},
    plain_columns::PlainColumns,
};

const COLUMNS: [Column; 3] = [
    Column::required(&["subject", "head", "source", "entity1", "s", "h", "主语", "头实体"]),
    Column::required(&["relation", "predicate", "rel", "p", "r", "关系"]),
    Column::required(&["object", "tail", "target", "entity2", "o", "t", "宾语", "尾实体"]),
];

pub fn read_triples(
    paths: &[PathBuf],
    layout: &PlainColumns,
    observer: &dyn Observer,
    mut add: impl FnMut(Triple),
) -> Result<()> {
    let (options, mut abstracts) = (&layout.table, Vec::new());
    for path in paths {
        let files = if path.is_dir() { visible_files(path)? } else { vec![path.clone()] };
        let is_abstracts =
            |file: &PathBuf| options.format.map_or(is_pubtator(file), |it| it == Format::Pubtator);
        if files.iter().any(is_abstracts) {
            abstracts.extend(files.into_iter().filter(is_abstracts));
            continue;
        }
        let format = options.format.or(Format::of_path(path));
        let is_as_usual = layout.columns.is_none() && options.header.is_none() && options.delimiter.is_none();
        if matches!(format, Some(Format::Tsv | Format::Text))
            && is_as_usual
            && !has_header(path, &options.encoding)?
        {
            let text = decoded(open_bytes(path)?, encoding_named(&options.encoding)?);
            read_lines(text, &Place::file(path.display()), |place, line| {
                let between: &[char] = if line.contains('\t') { &['\t'] } else { &['|', '｜'] };
                read_triple(line.trim().split(between).map(unquoted), &place).map(&mut add)
            })?;
        } else {
            let format = if format == Some(Format::Text) { Some(Format::Tsv) } else { options.format };
            let table = Table::open_with(path, &TableOptions { format, ..options.clone() })?;
            read_table(table, layout, observer, &mut add)?;
        }
    }
    // All at once, so that a concept has one name.
    pubtator::read_graph(&abstracts, &options.encoding, observer)?.into_iter().for_each(add);
    Ok(())
}

/// A table with a triple in each row or, as CMeKG's JSON has, with a list of them.
fn read_table(
    table: Table,
    layout: &PlainColumns,
    observer: &dyn Observer,
    add: &mut dyn FnMut(Triple),
) -> Result<()> {
    let (numbers, is_json) = ([1, 2, 3].map(ColumnName::Number), table.format == Format::Json);
    let [subject, relation, object] = std::array::from_fn(|index| {
        // Beside a `subject`, a `source` is where the triple was found.
        let column =
            COLUMNS[index].listed_in("columns").preferring_heading(["subject", "relation", "object"][index]);
        let column = if is_json { column.or_absent() } else { column };
        let numbered = Some(&numbers[index]).filter(|_| !layout.table.has_header());
        column.mapped(layout.column(index)).preferring(numbered)
    });
    let columns = [subject, relation, object, Column::optional(&["spo_list"])];
    table.read_watched(columns, observer, |place, [subject, relation, object, listed]| {
        if listed != Cell::Absent {
            cells::read_triples(listed, &place)?.into_iter().for_each(&mut *add);
            return Ok(());
        }
        let lacking = || {
            place.error(
                "the row has no subject, relation and object columns",
                "name them in `data.graph_layout.columns`",
            )
        };
        let cells = [subject, relation, object];
        let parts = cells.iter().map(|cell| cell.text("a triple", &place)?.ok_or_else(lacking));
        read_triple(parts.collect::<Result<Vec<_>>>()?, &place).map(&mut *add)
    })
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
