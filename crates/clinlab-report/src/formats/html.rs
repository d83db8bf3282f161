use maud::{Markup, html};

use crate::{ResultsTable, forest::MOST_VARIANTS, layout::Grid, page, plots};

fn grid(Grid { caption, worded, header, rows }: &Grid) -> Markup {
    html! {
        p.caption { (caption) }
        div.wide { table {
            thead { tr { @for (column, name) in header.iter().enumerate() { th.number[column >= *worded] { (name) } } } }
            tbody { @for row in rows { tr.aside[row[0].text.starts_with("  ")].open[header[0] == "item" && row[2].text != "filled in"] {
                @for (column, cell) in row.iter().enumerate() {
                    td.number[column >= *worded] { @if cell.is_best { strong { (cell.text) } } @else { (cell.text) } }
                }
            } } }
        } }
    }
}

pub fn write(table: &ResultsTable) -> String {
    let (grids, (sections, left_out)) = (table.grids(), plots::sections(table));
    let (forests, checklist) = (table.forest_plots(), table.checklist());
    let body = html! {
        @for first in grids.iter().take(1) { (grid(first)) }
        @if !table.notes.is_empty() { ul.notice { @for note in &table.notes { li { (note) } } } }
        @for other in grids.iter().skip(1) { (grid(other)) }
        @if !forests.is_empty() {
            h2 { "Subgroups" }
            p.caption { "Means with 95% confidence intervals, for at most " (MOST_VARIANTS) " variants. A dashed line \
                is the mean of all examples." }
            div.charts { @for plot in forests { (plot) } }
        }
        @if left_out > 0 { p.notice { "The curves leave out " (left_out) " rows; choose others with --variant." } }
        @for (heading, charts) in sections.iter().filter(|(_, charts)| !charts.is_empty()) {
            h2 { (heading) }
            div.charts { @for chart in charts { (chart) } }
        }
        @if table.cohort.is_some() { h2 { "The cohort" } (table.flow_figure()) (grid(&table.characteristics())) }
        @if !checklist.rows.is_empty() { h2 { "Reporting checklist" } div.checklist { (grid(&checklist)) } }
    };
    page(table.name, include_str!("report.css"), body)
}
