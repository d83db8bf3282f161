//! ICD-10-CM's tabular list, as the NCHS publishes it in XML.

use std::io::{BufReader, Read};

use clinlab_spec::Result;
use clinlab_table::Place;
use quick_xml::{Reader, escape::unescape, events::Event};

use super::CodeBook;

const DEEPEST: usize = 64;
const LARGEST: u64 = 256 << 20;

/// An open element, with the code that it stands for if it is a chapter, a section or a diagnosis.
struct Open {
    tag: String,
    code: Option<String>,
}

pub(super) fn read(text: impl Read, file: &Place, book: &mut CodeBook) -> Result<()> {
    let mut reader = Reader::from_reader(BufReader::new(text.take(LARGEST)));
    let (mut buffer, mut content, mut open) = (Vec::new(), String::new(), Vec::<Open>::new());
    let help = "name ICD-10-CM's tabular list (the only XML file that titles are read from), or a table of \
        codes and titles";
    loop {
        buffer.clear();
        let broken = format!(
            "not XML of at most {DEEPEST} levels and 256 MiB, from byte {}",
            reader.buffer_position()
        );
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(start)) if open.len() < DEEPEST => {
                open.push(Open { tag: start.name().as_ref().into(), code: None });
                content.clear();
            }
            Ok(Event::Text(text)) => content += &text,
            Ok(Event::GeneralRef(name)) => content.extend(["&", &name, ";"]),
            Ok(Event::End(_)) => {
                let text = unescape(content.trim()).map_err(|_| file.error(&broken, help))?;
                open.pop().inspect(|closed| close(&closed.tag, &text, &mut open, book));
                content.clear();
            }
            Ok(Event::Eof) if open.is_empty() => break,
            Ok(Event::Start(_) | Event::Eof) | Err(_) => return Err(file.error(broken, help)),
            Ok(_) => {}
        }
    }
    if book.is_empty() { Err(file.error("it holds no `diag` element", help)) } else { Ok(()) }
}

fn close(tag: &str, text: &str, open: &mut [Open], book: &mut CodeBook) {
    let Some((parent, outer)) = open.split_last_mut() else { return };
    match (&parent.tag[..], tag) {
        ("diag", "name") => {
            parent.code = Some(text.into());
            if outer.last().is_some_and(|outer| outer.tag == "section") {
                book.above
                    .insert(text.into(), outer.iter().rev().filter_map(|open| open.code.clone()).collect());
            }
        }
        ("diag", "desc") => parent.code.iter().for_each(|code| book.add(code, text)),
        ("inclusionTerm" | "includes", "note") => {
            if let Some(Open { code: Some(code), .. }) = outer.last().filter(|outer| outer.tag == "diag") {
                book.add_synonym(code, text);
            }
        }
        // The title ends in its range, such as "(A00-B99)". That of one category is "(B20)".
        ("chapter" | "section", "desc") => {
            if let Some((title, range)) = text.strip_suffix(')').and_then(|text| text.rsplit_once('(')) {
                let range = if range.contains('-') { range.into() } else { format!("{range}-{range}") };
                book.add(&range, title);
                parent.code = Some(range);
            }
        }
        _ => {}
    }
}
