//! What is printed of a data set's graphs.

use clinlab_data::{GraphSummary, Links};

use crate::output::columns;

pub fn graph_table(graphs: &GraphSummary) -> String {
    let rows = [
        ("mean per example: references", format!("{:.2}", graphs.references)),
        ("  keywords", format!("{:.2}", graphs.keywords)),
        ("  entities", format!("{:.2}", graphs.entities)),
        ("  triples", format!("{:.2}", graphs.triples)),
        ("most triples in an example", graphs.most_triples.to_string()),
        ("examples with no triple", graphs.without_triples.to_string()),
        ("distinct relations", graphs.relations.to_string()),
    ];
    columns(rows.map(|(name, value)| vec![name.into(), value]))
}

pub fn link_table(links: &Links) -> String {
    let share =
        |count: usize| format!("{count} ({:.1}%)", 100.0 * count as f64 / links.keywords.max(1) as f64);
    let rows = [
        ("the graph's triples", links.graph_triples.to_string()),
        ("  entities", links.graph_entities.to_string()),
        ("keywords", links.keywords.to_string()),
        ("  linked exactly", share(links.exact)),
        ("  linked fuzzily", share(links.fuzzy)),
        ("  not linked", share(links.keywords - links.exact - links.fuzzy)),
    ];
    columns(rows.map(|(name, value)| vec![name.into(), value]))
}
