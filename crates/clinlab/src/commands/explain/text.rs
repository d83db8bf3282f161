//! A generator's part of the page: its input, its text and the references, side by side.

use std::{f64::consts::TAU, ops::Range};

use clinlab_data::GraphInput;
use clinlab_metrics::Unsupported;
use clinlab_report::colour;
use clinlab_tasks::Piece;
use maud::{Markup, html};

use super::case::Case;

pub const CAVEAT: &str = "A generated text can state things that its input does not. Numbers that are not \
    in the input are marked in red, and other words that are not in the input are marked in yellow. A text \
    with no marks can still be wrong, for example by giving a dose to the wrong drug.";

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

/// The `bytes` of `text`, with what is among `marks` highlighted.
fn marked(text: &str, bytes: Range<usize>, marks: &[Unsupported]) -> Markup {
    let (mut parts, mut shown) = (Vec::new(), bytes.start);
    for mark in marks.iter().filter(|mark| mark.bytes.start < bytes.end && bytes.start < mark.bytes.end) {
        let (start, end) = (mark.bytes.start.max(bytes.start), mark.bytes.end.min(bytes.end));
        parts.push(html! { (text[shown..start]) mark.unsupported.number[mark.is_number] title="not in the input" { (text[start..end]) } });
        shown = end;
    }
    html! { @for part in parts { (part) } (text[shown..bytes.end]) }
}

/// The generated text, with each copied word in its source's colour.
fn output(case: &Case, pieces: &[Piece], ink: &dyn Fn(&str) -> String) -> Markup {
    let written: String = pieces.iter().map(|piece| piece.text.as_str()).collect();
    let (marks, mut end, mut parts) = (case.unsupported(&written), 0, Vec::new());
    for Piece { text, source } in pieces {
        end += text.len();
        let word_start = end - text.trim_start().len();
        let word = marked(&written, word_start..end, &marks);
        parts.push(html! {
            (written[end - text.len()..word_start])
            @if let Some(source) = source {
                @let origin = format!("copied from \"{}\" in the {}, with probability {:.2}", source.name, source.from, source.probability);
                span.copied.keyword[source.from == "keywords"] style={ "color:" (ink(&source.name)) } title=(origin) { (word) }
            } @else { (word) }
        });
    }
    html! { div.note { @for part in parts { (part) } } }
}

pub fn section(case: &Case, pieces: &[Piece]) -> Markup {
    let (facts, mut copied) = (&case.note.facts, Vec::new());
    for source in pieces.iter().flat_map(|piece| &piece.source) {
        copied.extend((!copied.contains(&source.name.as_str())).then_some(source.name.as_str()));
    }
    let ink = |name: &str| copied.iter().position(|&other| other == name).map_or("#667085".into(), colour);
    let named = |name: &str| html! { span style={ "color:" (ink(name)) } { (name) } };
    html! {
        div.columns {
            div {
                h3 { "Input" }
                @if facts.is_empty() { div.note { (case.note.text) } }
                @for (heading, names) in [("Keywords: ", &facts.keywords), ("Entities: ", &facts.entities)] {
                    @if !names.is_empty() { p { (heading) @for (at, name) in names.iter().enumerate() { @if at > 0 { "; " } (named(name)) } } }
                }
                @if !facts.triples.is_empty() { table {
                    thead { tr { th { "subject" } th { "relation" } th { "object" } } }
                    tbody { @for triple in &facts.triples { tr { @for name in triple { td { (named(name)) } } } } }
                } }
            }
            div {
                h3 { "Output" }
                (output(case, pieces, &ink))
                @if !copied.is_empty() {
                    p.caption { "Coloured words were copied: from the graph if they are underlined, and from the keywords if the line is dotted." }
                }
            }
            @if !case.references.is_empty() { div {
                h3 { @if case.references.len() == 1 { "Reference" } @else { "References" } }
                @for reference in &case.references { div.note { (reference) } }
            } }
        }
        @if (1..=MOST_DRAWN).contains(&facts.vertices().len()) { div.charts { figure { (graph(facts, &ink)) } } }
    }
}
