//! Reads the keywords, triples and references in a cell.

use std::str::Chars;

use clinlab_spec::Result;
use clinlab_table::{Cell, Place, is_missing};
use clinlab_text::is_unspaced;
use serde_json::Value;

use crate::Triple;

/// Beside line breaks, the first kind that a list holds is what divides it, so that the others can be part of a name.
const SEPARATORS: [&[char]; 4] = [&[';', '；', '\t'], &['|', '｜'], &['、', '，'], &['\u{3000}']];

/// The character that Python writes as a backslash and then these `letters`.
fn escaped(letters: &mut Chars) -> Option<char> {
    let digits = match letters.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        other => return "'\"\\".contains(other).then_some(other),
    };
    char::from_u32(u32::from_str_radix(&letters.take(digits).collect::<String>(), 16).ok()?)
}

/// Whether a whole cell says that it has no value. Sodium and the nucleic acid test are names.
pub(crate) fn is_blank(text: &str) -> bool {
    is_missing(text.trim()) && !["Na", "NAT"].contains(&text.trim())
}

/// The quoted strings of a list as Python or NumPy prints it, each with how many inner lists have opened before it.
fn quoted(text: &str) -> Option<Vec<(usize, String)>> {
    let mut letters = text.trim().strip_prefix('[')?.strip_suffix(']')?.chars();
    let (mut strings, mut lists) = (Vec::new(), 0);
    while let Some(letter) = letters.next() {
        match letter {
            '[' | '(' => lists += 1,
            '\'' | '"' => {
                let mut string = String::new();
                loop {
                    match letters.next()? {
                        '\\' => string.push(escaped(&mut letters)?),
                        end if end == letter => break strings.push((lists, string)),
                        other => string.push(other),
                    }
                }
            }
            _ if "]),".contains(letter) || letter.is_whitespace() => {}
            _ => return None,
        }
    }
    Some(strings)
}

/// The strings of a list that was printed into one cell.
pub(crate) fn printed_list(text: &str, place: &Place) -> Result<Option<Vec<String>>> {
    let flat = |strings: Vec<(usize, String)>| {
        strings.into_iter().map(|(lists, string)| (lists == 0).then_some(string)).collect()
    };
    let list = serde_json::from_str(text).ok().or_else(|| quoted(text).and_then(flat));
    if list.is_none()
        && ["['", "[\""].iter().any(|start| text.trim().starts_with(start))
        && text.trim().ends_with(']')
    {
        return Err(
            place.error("a cell looks like a printed list, but is not a list of strings", "write it as JSON")
        );
    }
    Ok(list)
}

/// Divides a cell whose separator was not named.
fn divide(text: &str, column: &str, place: &Place) -> Result<Vec<String>> {
    let kind = SEPARATORS.into_iter().find(|kind| text.trim().contains(*kind));
    let letters: Vec<_> = text.trim().chars().collect();
    let parts_chinese =
        |&[before, mark, after]: &[char; 3]| " ,".contains(mark) && is_unspaced(before) && is_unspaced(after);
    let has_bare_comma = kind.is_none() && letters.contains(&',') && !letters.contains(&'\n');
    if has_bare_comma || (kind != Some(SEPARATORS[0]) && letters.array_windows().any(parts_chinese)) {
        let help = "separate them with `;`, or set `keyword_separator`: to that character if it is the \
            separator, or to \";\" if it is not";
        return Err(place.error(
            format!("the {column} contain a comma or a space, which may or may not be a separator"),
            help,
        ));
    }
    Ok(text.lines().flat_map(|line| line.split(kind.unwrap_or_default())).map(String::from).collect())
}

pub(crate) fn read_names(
    cell: Cell,
    column: &str,
    separator: Option<&str>,
    place: &Place,
) -> Result<Vec<String>> {
    let names = match cell {
        Cell::Absent => Vec::new(),
        Cell::List(names) | Cell::Numbers(names) => names,
        Cell::Nested(_) => {
            return Err(place.error(format!("`{column}` is nested"), "write a list of strings"));
        }
        Cell::Text(text) if is_blank(&text) => Vec::new(),
        Cell::Text(text) => match (printed_list(&text, place)?, separator) {
            (Some(names), _) => names,
            (_, Some(separator)) => text.split(separator).map(String::from).collect(),
            _ => divide(&text, column, place)?,
        },
    };
    Ok(names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect())
}

/// Three parts, trimmed.
pub(crate) fn read_triple(parts: impl IntoIterator<Item = impl AsRef<str>>, place: &Place) -> Result<Triple> {
    let parts: Vec<_> = parts.into_iter().map(|part| part.as_ref().trim().to_owned()).collect();
    let help = "write a subject, a relation and an object: [[\"a\", \"treats\", \"b\"]], or a | treats | b";
    match Triple::try_from(parts) {
        Ok(triple) if triple.iter().any(String::is_empty) => {
            Err(place.error("a triple has a blank part", help))
        }
        Ok(triple) => Ok(triple),
        Err(parts) => Err(place.error(format!("a triple has {} parts, not 3", parts.len()), help)),
    }
}

pub(crate) fn read_triples(cell: Cell, place: &Place) -> Result<Vec<Triple>> {
    let barred = |text: &str| read_triple(text.split(['|', '｜']), place);
    let text = match &cell {
        Cell::Absent => return Ok(Vec::new()),
        Cell::List(triples) | Cell::Numbers(triples) => {
            return triples.iter().map(|triple| barred(triple)).collect();
        }
        Cell::Nested(text) => text.trim(),
        Cell::Text(text) => text.trim(),
    };
    if let Ok(lists) = serde_json::from_str::<Vec<Vec<Value>>>(text) {
        let part = |part: &Value| {
            part.as_str().map(String::from).or(part.as_number().map(ToString::to_string)).unwrap_or_default()
        };
        return lists.iter().map(|parts| read_triple(parts.iter().map(part), place)).collect();
    }
    match (quoted(text), cell.clone()) {
        (Some(strings), _) if strings.iter().all(|(lists, _)| *lists == 0) => {
            strings.iter().map(|(_, it)| barred(it)).collect()
        }
        (Some(strings), _) => strings
            .chunk_by(|a, b| a.0 == b.0)
            .map(|parts| read_triple(parts.iter().map(|it| &it.1), place))
            .collect(),
        (_, Cell::Nested(_)) => {
            Err(place.error("`triples` is not a list of lists", "write it like [[\"a\", \"treats\", \"b\"]]"))
        }
        _ if is_missing(text) => Ok(Vec::new()),
        _ => text.split([';', '；', '\n']).filter(|triple| !triple.trim().is_empty()).map(barred).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keywords_are_divided_in_either_width() {
        let names = |text: &str| {
            read_names(Cell::Text(text.into()), "keywords", None, &Place::default())
                .ok()
                .map(|it| it.join("/"))
        };
        for list in ["a b；c，d；", "a b | c，d", "['a b', \"c，d\"]", "[\"a b\",\"c，d\"]", "['a b' 'c，d']"]
        {
            assert_eq!(names(list).unwrap(), "a b/c，d", "{list}");
        }
        assert_eq!(names("甲、乙\n丙，丁").unwrap(), "甲/乙/丙/丁");
        assert_eq!(names(r"['a\xa0b\u3000', 'Na']").unwrap(), "a\u{a0}b/Na");
        assert_eq!(["Na", "NA"].map(|cell| names(cell).unwrap()), ["Na", ""]);
        assert!(["甲,乙，丙", "甲 乙", "['a', b]"].map(names).iter().all(Option::is_none));
        assert_eq!(names("[3H]-dopa [x]").unwrap(), "[3H]-dopa [x]");
        assert_eq!(names("Aged, 80 and over"), None);
    }

    #[test]
    fn triples_are_read_as_they_are_printed() {
        let triples = |text: &str| read_triples(Cell::Text(text.into()), &Place::default()).ok();
        let expected = Some(vec![["a's", "r", "b"].map(String::from), ["b", "s", "2.5"].map(String::from)]);
        for list in [
            r#"[["a's","r","b"],["b","s",2.5]]"#,
            r"[('a\'s', 'r', 'b'), ('b', 's', '2.5')]",
            "a's | r | b； b｜s｜2.5;",
        ] {
            assert_eq!(triples(list), expected, "{list}");
        }
        assert_eq!(
            [triples("a | r"), triples(r#"[["a","r",null]]"#), triples("[]")],
            [None, None, Some(Vec::new())]
        );
    }
}
