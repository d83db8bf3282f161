use crate::{ResultsTable, layout::Grid, printable};

fn escape(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\\' => r"\textbackslash{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '|' => r"\textbar{}".into(),
        '±' => r"$\pm$".into(),
        '{' | '}' | '$' | '&' | '#' | '_' | '%' => format!("\\{letter}"),
        // After `\\`, these would be its arguments.
        '[' | '*' => format!("{{{letter}}}"),
        _ => letter.to_string(),
    };
    let escaped: String = printable(text).chars().map(escape).collect();
    let indented = escaped.strip_prefix("  ").map_or(escaped.clone(), |rest| format!(r"\quad {rest}"));
    indented.replace("--", "-{}-{}")
}

fn tabular(Grid { worded, header, rows, .. }: &Grid) -> String {
    let line = |cells: Vec<String>| format!("{} \\\\\n", cells.join(" & "));
    let body =
        rows.iter().map(|row| {
            line(
                row.iter()
                    .map(|it| {
                        if it.is_best {
                            format!(r"\textbf{{{}}}", escape(&it.text))
                        } else {
                            escape(&it.text)
                        }
                    })
                    .collect(),
            )
        });
    format!(
        "\\begin{{tabular}}{{{}{}}}\n\\toprule\n{}\\midrule\n{}\\bottomrule\n\\end{{tabular}}",
        "l".repeat(*worded),
        "r".repeat(header.len() - worded),
        line(header.iter().map(|name| escape(name)).collect()),
        String::from_iter(body)
    )
}

/// A float for each grid. The notes stand under the first, so that they go wherever its numbers do.
fn floats(table: &ResultsTable, place: &str, fit: impl Fn(String) -> String) -> String {
    let notes = table.notes.iter().map(|note| escape(note)).collect::<Vec<_>>().join("\\par\n");
    let float = |(index, grid): (usize, &Grid)| {
        let notes = (index == 0 && !notes.is_empty())
            .then(|| format!("\\par\\smallskip\n{{\\raggedright\\footnotesize {notes}\\par}}\n"));
        let (caption, body) = (escape(&grid.caption), fit(tabular(grid)));
        format!(
            "\\begin{{table}}[{place}]\n\\centering\n\\caption{{{caption}}}\n{body}\n{}\\end{{table}}",
            notes.unwrap_or_default()
        )
    };
    table.grids().iter().enumerate().map(float).collect::<Vec<_>>().join("\n\n")
}

pub fn write(table: &ResultsTable) -> String {
    format!("% Needs \\usepackage{{booktabs}}.\n{}", floats(table, "htbp", |body| body))
}

pub fn document(table: &ResultsTable) -> String {
    let fit = |body| {
        format!("\\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{{body}}}")
    };
    let preamble = "\\documentclass{article}\n\\usepackage[landscape,margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx}";
    format!("{preamble}\n\\begin{{document}}\n{}\n\\end{{document}}", floats(table, "!ht", fit))
}
