use crate::{ResultsTable, layout::Grid, printable};

/// Markdown that shows `text` as it is.
pub fn markdown_text(text: &str) -> String {
    let escape = |letter: char| match letter {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => format!("\\{letter}"),
        _ => letter.to_string(),
    };
    printable(text).chars().map(escape).collect()
}

fn escape(text: &str) -> String {
    markdown_text(text).trim().into()
}

fn grid(Grid { caption, worded, header, rows }: &Grid) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let rule = (0..header.len()).map(|column| if column < *worded { "---" } else { "--:" }.into()).collect();
    let body = rows.iter().map(|row| {
        row.iter()
            .map(|cell| if cell.is_best { format!("**{}**", escape(&cell.text)) } else { escape(&cell.text) })
            .collect::<Vec<_>>()
    });
    let lines = [header.iter().map(|name| escape(name)).collect(), rule].into_iter().chain(body);
    format!("{}\n\n{}", escape(caption), lines.map(line).collect::<Vec<_>>().join("\n"))
}

pub fn write(table: &ResultsTable) -> String {
    let notes = table.notes.iter().map(|note| format!("- {}", escape(note))).collect::<Vec<_>>().join("\n");
    table
        .grids()
        .iter()
        .map(grid)
        .chain((!notes.is_empty()).then_some(notes))
        .collect::<Vec<_>>()
        .join("\n\n")
}
