use comfy_table::presets::NOTHING;

use crate::{ResultsTable, layout::Grid, printable};

/// Rows in aligned columns.
pub fn columns(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_preset(NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

fn grid(Grid { caption, header, rows, .. }: &Grid) -> String {
    let body = rows.iter().map(|row| {
        row.iter()
            .map(|cell| printable(&cell.text) + if cell.is_best { " *" } else { "" })
            .collect::<Vec<_>>()
    });
    let key = if rows.iter().flatten().any(|cell| cell.is_best) { " * marks the best." } else { "" };
    let header = header.iter().map(|name| printable(name)).collect();
    format!("{}{key}\n\n{}", printable(caption), columns([header].into_iter().chain(body)))
}

pub fn write(table: &ResultsTable) -> String {
    let notes = table.notes.iter().map(|note| printable(note)).collect::<Vec<_>>().join("\n");
    table
        .grids()
        .iter()
        .map(grid)
        .chain((!notes.is_empty()).then_some(notes))
        .collect::<Vec<_>>()
        .join("\n\n")
}
