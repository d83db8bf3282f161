//! A generator's part of the page: its graph, and its text with each copied word in its source's colour.

use std::f64::consts::TAU;

use clinlab_data::GraphInput;
use clinlab_report::colour;
use clinlab_tasks::Piece;
use maud::{Markup, html};

/// More entities than this on a ring cannot be read.
const MOST_DRAWN: usize = 20;
const SIZE: [f64; 2] = [720.0, 340.0];

/// The entities on a ring, with an arrow for each triple.
fn graph(facts: &GraphInput, ink: &dyn Fn(&str) -> String) -> Markup {
    let (entities, [width, height]) = (facts.vertices(), SIZE);
    let place = |name: &str| {
        let angle = TAU * entities.partition_point(|&other| other < name) as f64 / entities.len() as f64;
        [width / 2.0 - 0.34 * width * angle.cos(), height / 2.0 - 0.4 * height * angle.sin()]
    };
    let short =
        |name: &str| name.chars().take(30).chain(name.chars().nth(30).map(|_| '…')).collect::<String>();
    html! { svg.graph width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } {
        @for (at, [subject, relation, object]) in facts.triples.iter().enumerate() {
            // Each arrow bows to its own left, and further than any earlier one between the same two.
            @let ([x0, y0], [x1, y1]) = (place(subject), place(object));
            @let earlier = facts.triples[..at].iter().filter(|[from, _, to]| from == subject && to == object).count();
            @let (angle, bow) = ((y1 - y0).atan2(x1 - x0), 14.0 + 26.0 * earlier as f64);
            @let aside = |far: f64| [x0.midpoint(x1) + far * angle.sin(), y0.midpoint(y1) - far * angle.cos()];
            @let ([x, y], [pull_x, pull_y]) = (aside(bow), aside(2.0 * bow));
            path.edge d=(format!("M{x0:.0} {y0:.0}Q{pull_x:.0} {pull_y:.0} {x1:.0} {y1:.0}")) {}
            path.arrow d="M6 0L-6 4V-4Z" transform=(format!("translate({x:.0} {y:.0}) rotate({:.0})", angle.to_degrees())) {}
            text.relation x=(x.round()) y=(y.round() - 8.0) fill=(ink(relation)) { (short(relation)) }
        }
        @for name in &entities {
            @let [x, y] = place(name).map(f64::round);
            circle cx=(x) cy=(y) r="6" fill=(ink(name)) {}
            text x=(x) y=(y + if y < height / 2.0 { -11.0 } else { 22.0 }) fill=(ink(name)) { (short(name)) }
        }
    } }
}

pub fn section(facts: &GraphInput, pieces: &[Piece]) -> Markup {
    let mut copied = Vec::new();
    for source in pieces.iter().flat_map(|piece| &piece.source) {
        copied.extend((!copied.contains(&source.name.as_str())).then_some(source.name.as_str()));
    }
    let ink = |name: &str| copied.iter().position(|&other| other == name).map_or("#667085".into(), colour);
    let named = |name: &str| html! { span style={ "color:" (ink(name)) } { (name) } };
    html! {
        div.note { @for Piece { text, source } in pieces {
            @let word = text.trim_start();
            (text[..text.len() - word.len()])
            @if let Some(source) = source {
                @let origin = format!("copied from \"{}\" in the {}, with probability {:.2}", source.name, source.from, source.probability);
                span.copied.keyword[source.from == "keywords"] style={ "color:" (ink(&source.name)) } title=(origin) { (word) }
            } @else { (word) }
        } }
        p.caption { "Coloured words were copied: from the graph if they are underlined, and from the keywords if the line is dotted." }
        @if !facts.keywords.is_empty() { p { "Keywords: " @for (at, name) in facts.keywords.iter().enumerate() { @if at > 0 { "; " } (named(name)) } } }
        div.charts {
            @if (1..=MOST_DRAWN).contains(&facts.vertices().len()) { figure { (graph(facts, &ink)) } }
            @if !facts.triples.is_empty() { div { table {
                thead { tr { th { "subject" } th { "relation" } th { "object" } } }
                tbody { @for triple in &facts.triples { tr { @for name in triple { td { (named(name)) } } } } }
            } } }
        }
    }
}
