//! An attention map as SVG.

use std::fmt::Write;

use clinlab_tasks::AttentionMap;
use quick_xml::escape::escape;

pub const CAVEAT: &str = "Attention shows where a head looks. It is not evidence of what drove a prediction.";

const CELL: usize = 14;
const LETTER: usize = 7;
const HEADING: usize = 64;
const LONGEST_LABEL: usize = 24;

fn label(token: &str) -> String {
    // XML can hold neither control characters nor these two.
    let shown = |letter: char| {
        if letter.is_control() || "\u{FFFE}\u{FFFF}".contains(letter) { '\u{FFFD}' } else { letter }
    };
    escape(token.chars().take(LONGEST_LABEL).map(shown).collect::<String>()).into()
}

/// Each row is a query and each column a key. The largest weight has the full colour.
pub fn draw(AttentionMap { tokens, weights, .. }: &AttentionMap, title: &str) -> String {
    let letters = tokens.iter().map(|token| token.chars().count().min(LONGEST_LABEL)).max().unwrap_or(0);
    let (left, side, largest) =
        (letters * LETTER + 16, tokens.len() * CELL, weights.values.iter().copied().fold(0.0, f32::max));
    let (top, width) = (left + HEADING, (left + side + 12).max(580));
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{}" font-family="monospace" font-size="11">
<rect width="100%" height="100%" fill="white"/>
<text x="8" y="20" font-size="14" font-weight="bold">{title}</text>
<text x="8" y="38">Each row shares its attention among the columns. The darkest cell is {largest:.3}.</text>
<text x="8" y="54">{CAVEAT}</text>
<g transform="translate({left} {top})">
<rect width="{side}" height="{side}" fill="none" stroke="#999"/>
"##,
        top + side + 12
    );
    for (query, token) in tokens.iter().enumerate() {
        let (y, token) = (query * CELL, label(token));
        _ = writeln!(svg, r#"<text x="-6" y="{}" text-anchor="end">{token}</text>"#, y + 11);
        _ = writeln!(svg, r#"<text transform="rotate(-90)" x="6" y="{}">{token}</text>"#, y + 11);
        for (key, weight) in
            weights.row(query).iter().enumerate().filter(|(_, weight)| **weight > 0.002 * largest)
        {
            let (x, opacity) = (key * CELL, weight / largest);
            _ = writeln!(
                svg,
                r##"<rect x="{x}" y="{y}" width="{CELL}" height="{CELL}" fill="#08519c" opacity="{opacity:.3}"><title>{weight:.3}</title></rect>"##
            );
        }
    }
    svg + "</g>\n</svg>\n"
}
