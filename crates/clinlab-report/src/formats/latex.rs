use crate::{
    ResultsTable,
    headings::heading,
    layout::{Grid, NOTHING},
    printable,
    table::{Score, TableRow},
};

/// With more metrics than this, and than rows, the paper's table has a line for each metric.
const MOST_COLUMNS: usize = 5;

fn escape(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\\' => r"\textbackslash{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '|' => r"\textbar{}".into(),
        '²' => "$^2$".into(),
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

fn line(cells: impl IntoIterator<Item = String>) -> String {
    format!("{} \\\\\n", Vec::from_iter(cells).join(" & "))
}

fn bold_if(is_best: bool, text: String) -> String {
    if is_best { format!(r"\textbf{{{text}}}") } else { text }
}

/// The header and the body of `grid`, with their rules.
fn ruled(Grid { header, rows, .. }: &Grid, after_header: &str) -> String {
    let body = rows.iter().map(|row| line(row.iter().map(|cell| bold_if(cell.is_best, escape(&cell.text)))));
    format!(
        "\\toprule\n{}\\midrule\n{after_header}{}\\bottomrule\n",
        line(header.iter().map(|name| escape(name))),
        String::from_iter(body)
    )
}

/// A float that shrinks to the page's width if the paper loads graphicx. The `notes` stand under it.
fn float(place: &str, caption: &str, columns: &str, body: &str, notes: &[String]) -> String {
    let notes: String = notes.iter().map(|note| format!("{note}\\par\n")).collect();
    let notes = if notes.is_empty() {
        notes
    } else {
        format!("\\par\\smallskip\n{{\\raggedright\\footnotesize\n{notes}}}\n")
    };
    format!(
        "\\begin{{table}}[{place}]\n\\centering\n\\caption{{{}}}\n\\providecommand{{\\resizebox}}[3]{{#3}}\n\
         \\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{\\begin{{tabular}}{{{columns}}}\n{body}\\end{{tabular}}}}\n\
         {notes}\\end{{table}}",
        escape(caption)
    )
}

/// What the paper's table says of one score: its mean, its interval and its published value. The last two may be blank.
fn paper_cell(table: &ResultsTable, score: &Score) -> [String; 3] {
    let signed = |text: String| text.replace('-', "$-$");
    let number = |value: f64| signed(table.number(&score.metric, value));
    let stars = score
        .margin
        .as_ref()
        .map_or(0, |it| [0.05, 0.01, 0.001].iter().filter(|&&level| it.p_holm < level).count());
    let marks = if stars > 0 { format!("$^{{{}}}$", "*".repeat(stars)) } else { String::new() };
    let spread = score.sd.map_or(String::new(), |sd| format!(r" $\pm$ {}", number(sd)));
    [
        score.mean.map_or(NOTHING.into(), |mean| bold_if(score.best, number(mean)) + &spread + &marks),
        score.interval.map_or(String::new(), |ends| {
            format!(r"{{\footnotesize {}}}", signed(table.range(&score.metric, ends)))
        }),
        score.published.map_or(String::new(), number),
    ]
}

/// The means, the intervals and the tests as one table.
fn paper_table(table: &ResultsTable, place: &str) -> String {
    let name = |line: &TableRow| {
        let finished = if line.finished < line.runs {
            format!(" ({} of {} runs)", line.finished, line.runs)
        } else {
            String::new()
        };
        escape(&(ResultsTable::label(line) + &finished))
    };
    let mut names: [Vec<String>; 2] = [
        table.rows.iter().map(name).collect(),
        table.metrics.iter().map(|it| escape(&heading(it))).collect(),
    ];
    let is_turned = names[1].len() > MOST_COLUMNS.max(names[0].len());
    if is_turned {
        names.reverse();
    }
    let [down, across] = names;
    let corner = if is_turned { "Metric" } else { "Model" };
    let mut body =
        format!("\\toprule\n{}\\midrule\n", line([corner.into()].into_iter().chain(across.iter().cloned())));
    for (first, name) in down.iter().enumerate() {
        let score = |second: usize| {
            if is_turned { &table.rows[second].scores[first] } else { &table.rows[first].scores[second] }
        };
        let cells: Vec<_> = (0..across.len()).map(|second| paper_cell(table, score(second))).collect();
        for (part, lead) in [name.as_str(), "", r"\quad published"].into_iter().enumerate() {
            if part == 0 || cells.iter().any(|cell| !cell[part].is_empty()) {
                body += &line([lead.into()].into_iter().chain(cells.iter().map(|cell| cell[part].clone())));
            }
        }
    }
    let has = |holds: fn(&Score) -> bool| table.rows.iter().flat_map(|line| &line.scores).any(holds);
    let key = [
        has(|it| it.sd.is_some()).then(|| r"Mean $\pm$ standard deviation over seeds and folds.".into()),
        has(|it| it.interval.is_some()).then(|| format!("In brackets, 95\\% confidence intervals \
            from {}.", table.resamples_in_words())),
        has(|it| it.best).then(|| "The best is in bold.".into()),
        has(|it| it.margin.is_some()).then(|| {
            let (baseline, test) = (escape(table.baseline.unwrap_or_default()), table.test_in_words());
            format!("$^{{*}}p<0.05$, $^{{**}}p<0.01$, $^{{***}}p<0.001$ against {baseline}, by {test}, with Holm's correction.")
        }),
    ];
    let key = key.into_iter().flatten().collect::<Vec<String>>().join(" ");
    let notes: Vec<_> = (!key.is_empty())
        .then_some(key)
        .into_iter()
        .chain(table.notes.iter().map(|note| escape(note)))
        .collect();
    float(
        place,
        &table.subject(),
        &format!("l{}", "c".repeat(across.len())),
        &(body + "\\bottomrule\n"),
        &notes,
    )
}

pub fn write(table: &ResultsTable) -> String {
    format!(
        "% Needs \\usepackage{{booktabs}}. With graphicx too, a wide table is scaled to fit.\n{}",
        paper_table(table, "htbp")
    )
}

/// The paper's table, and then every other part of the report but its plots.
pub fn document(table: &ResultsTable) -> String {
    /// So many lines fit on a page.
    const LINES: usize = 28;
    let mut parts = vec![paper_table(table, "!ht")];
    for mut grid in table.grids().into_iter().chain([table.flow_grid(), table.characteristics()]) {
        let (columns, mut rest) = (
            "l".repeat(grid.worded) + &"r".repeat(grid.header.len() - grid.worded),
            std::mem::take(&mut grid.rows),
        );
        while !rest.is_empty() {
            grid.rows = rest.drain(..rest.len().min(LINES)).collect();
            parts.push(float("!ht", &grid.caption, &columns, &ruled(&grid, ""), &[]));
            grid.caption = "Continued.".into();
            if parts.len() % 8 == 0 {
                parts.push("\\clearpage".into());
            }
        }
    }
    let checklist = table.checklist();
    if !checklist.rows.is_empty() {
        let (caption, body) = (escape(&checklist.caption), ruled(&checklist, "\\endhead\n"));
        parts.push(format!("\\clearpage\n\\noindent {caption}\n\\begin{{longtable}}{{lp{{8cm}}lp{{10cm}}}}\n{body}\\end{{longtable}}"));
    }
    let preamble = "\\documentclass{article}\n\\usepackage[landscape,margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx,longtable}";
    format!("{preamble}\n\\begin{{document}}\n{}\n\\end{{document}}", parts.join("\n\n"))
}
