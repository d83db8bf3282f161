//! Reads the keywords, triples and references in a cell.

use clinlab_spec::Result;
use serde_json::Value;

use super::Triple;
use crate::table::{Cell, Place, is_missing};

/// The first kind that a list holds is what divides it, so that the others can be part of a name.
const SEPARATORS: [&[char]; 4] = [&[';', '；', '\n', '\t'], &['|', '｜'], &['、', '，'], &['\u{3000}']];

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
                        '\\' => string.push(
                            letters
                                .next()
                                .filter(|next| "'\"\\n".contains(*next))
                                .map(|it| if it == 'n' { '\n' } else { it })?,
                        ),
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
pub(super) fn printed_list(text: &str) -> Option<Vec<String>> {
    let flat = |strings: Vec<(usize, String)>| {
        strings.into_iter().map(|(lists, string)| (lists == 0).then_some(string)).collect()
    };
    serde_json::from_str(text).ok().or_else(|| quoted(text).and_then(flat))
}

pub(super) fn read_names(
    cell: Cell,
    column: &str,
    separator: Option<&str>,
    place: &Place,
) -> Result<Vec<String>> {
    let names = match cell {
        Cell::Absent => Vec::new(),
        Cell::List(names) => names,
        Cell::Nested(_) => {
            return Err(place.error(format!("`{column}` is nested"), "write a list of strings"));
        }
        Cell::Text(text) if is_missing(text.trim()) => Vec::new(),
        Cell::Text(text) => match (
            printed_list(&text),
            separator,
            SEPARATORS.iter().find(|kind| text.trim().contains(**kind)),
        ) {
            (Some(names), ..) => names,
            (_, Some(separator), _) => text.split(separator).map(String::from).collect(),
            (_, _, Some(kind)) => text.split(*kind).map(String::from).collect(),
            _ if text.contains(',') => {
                let help = "divide them with `;`, or set `keyword_separator` to \",\" if it divides them and to \";\" if not";
                return Err(
                    place.error(format!("the {column} hold a comma, which may or may not divide them"), help)
                );
            }
            _ => vec![text.into()],
        },
    };
    Ok(names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect())
}

/// Three parts, trimmed.
pub(crate) fn read_triple(parts: impl IntoIterator<Item = impl AsRef<str>>, place: &Place) -> Result<Triple> {
    let parts = Vec::from_iter(parts.into_iter().map(|part| part.as_ref().trim().to_owned()));
    let help = "write a subject, a relation and an object: [[\"a\", \"treats\", \"b\"]], or a | treats | b";
    match Triple::try_from(parts) {
        Ok(triple) if triple.iter().any(String::is_empty) => {
            Err(place.error("a triple has a blank part", help))
        }
        Ok(triple) => Ok(triple),
        Err(parts) => Err(place.error(format!("a triple has {} parts, not 3", parts.len()), help)),
    }
}

pub(super) fn read_triples(cell: Cell, place: &Place) -> Result<Vec<Triple>> {
    let barred = |text: &str| read_triple(text.split(['|', '｜']), place);
    let text = match &cell {
        Cell::Absent => return Ok(Vec::new()),
        Cell::List(triples) => return triples.iter().map(|triple| barred(triple)).collect(),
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
            Err(place.error("`triples` is no list of lists", "write it like [[\"a\", \"treats\", \"b\"]]"))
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
        assert_eq!(names("甲、乙，丙").unwrap(), "甲/乙/丙");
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
