//! A classifier's part of the page. Choosing a label shows its highlights, by CSS alone.

use std::{collections::BTreeSet, ops::Range};

use clinlab_report::{Chart, Series};
use clinlab_tasks::{AttributionMethod, Evidence};
use maud::{Markup, PreEscaped, html};

use super::case::Case;
use crate::commands::attention::picture;

/// The characters on each side of a label's heaviest passage, and the most in it, that its row quotes.
const QUOTED: [usize; 2] = [24, 120];
const MOST_CURVES: usize = 8;

/// The rules by which each of so many labels has its own highlights.
pub fn style(labels: usize) -> String {
    (0..labels)
        .map(|at| format!("section:has(.pick{at}:checked) .note mark {{ --weight: var(--label{at}, 0); }}\n"))
        .collect()
}

/// The note, cut wherever a passage begins or ends. Each part holds its weight for each label, as a share of the heaviest.
fn highlighted(text: &str, evidence: &[Evidence]) -> Markup {
    let passages = evidence.iter().flat_map(|it| &it.passages);
    let cuts = Vec::from_iter(
        passages.flat_map(|(it, _)| [it.start, it.end]).chain([0, text.len()]).collect::<BTreeSet<_>>(),
    );
    let weights = |start: usize| {
        evidence
            .iter()
            .enumerate()
            .filter_map(|(at, Evidence { passages, .. })| {
                let (_, weight) = passages.iter().find(|(bytes, _)| bytes.contains(&start))?;
                Some(format!("--label{at}:{:.2};", weight / passages[0].1))
            })
            .collect::<String>()
    };
    html! { div.note { @for &[start, end] in cuts.array_windows() {
        @let weights = weights(start);
        @if weights.is_empty() { (text[start..end]) } @else { mark style=(weights) { (text[start..end]) } }
    } } }
}

fn quote(text: &str, bytes: &Range<usize>) -> Markup {
    let ([around, most], before) = (QUOTED, &text[..bytes.start]);
    let before = &before[before.char_indices().nth_back(around).map_or(0, |(at, _)| at)..];
    let passage: String = text[bytes.clone()].chars().take(most).collect();
    let after = text[bytes.end..].chars().take(if passage.len() == bytes.len() { around } else { 0 });
    html! { "…" (before) mark { (passage) } (String::from_iter(after)) "…" }
}

fn timeline(case: &Case, evidence: &[Evidence]) -> Chart {
    let series =
        evidence.iter().zip(&case.timelines).take(MOST_CURVES).enumerate().map(|(colour, (it, scores))| {
            let dots: Vec<_> = (1..).map(f64::from).zip(scores.iter().copied()).collect();
            Series { name: it.label.clone(), colour, lines: vec![dots.clone()], dots }
        });
    let axes = ["notes so far", "probability"].map(String::from);
    Chart {
        title: "Over the stay".into(),
        axes,
        are_fractions: [false, true],
        series: series.collect(),
        ..Chart::default()
    }
}

pub fn section(index: usize, case: &Case, method: AttributionMethod, evidence: &[Evidence]) -> Markup {
    let meaning = match method {
        AttributionMethod::Attention => "gets more of the label's attention",
        AttributionMethod::Weights => "has a larger weight for the label",
        AttributionMethod::Omission => "lowers the label's score more when it is left out",
        AttributionMethod::Spans => "is a higher-scoring span of the label",
    };
    let (text, has_titles) = (&case.note.text, case.titles.iter().any(Option::is_some));
    html! {
        div.wide { table {
            thead { tr { th { "label" } @if has_titles { th { "title" } } th.number { "score" } th { "strongest \
                evidence" } } }
            tbody { @for (at, it) in evidence.iter().enumerate() { tr {
                td { label {
                    input class={ "pick" (at) } type="radio" name={ "note" (index) } checked[at == 0];
                    " " (it.label) @if !it.predicted { " " em { "(not predicted)" } }
                } }
                @if has_titles { td { (case.titles[at].as_deref().unwrap_or_default()) } }
                td.number { (format!("{:.3}", it.score)) }
                td.quote { @if let Some((bytes, _)) = it.passages.first() { (quote(text, bytes)) } }
            } } }
        } }
        p.caption { "Choose a label. Darker text " (meaning) "." }
        (highlighted(text, evidence))
        div.charts {
            @if !case.timelines.is_empty() { (timeline(case, evidence)) }
            @for ([layer, head], map) in &case.maps {
                figure { (PreEscaped(picture::draw(map, &format!("Layer {layer}, head {head}, starting at \
                    the strongest evidence")))) }
            }
        }
    }
}
