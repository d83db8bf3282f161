//! The mentions of PubTator's text format. Their offsets count in the title and the abstract, joined by a space.

use std::io::Read;

use clinlab_spec::Result;
use clinlab_table::Place;

use super::{AnnotatedNote, Entity, for_each_line};
use crate::{
    graphs::pubtator::{Line, concept_ids, is_unlinked, parse_line},
    span::{Quoting, SpanChecker},
};

/// A mention whose document is not yet whole.
struct Mention {
    part: [usize; 2],
    quoted: String,
    kind: String,
    codes: Vec<String>,
    place: Place,
}

/// Each document. Relations belong to no span, and are passed over.
pub fn read(text: impl Read, file: &Place) -> Result<Vec<AnnotatedNote>> {
    let mut documents = Vec::<(AnnotatedNote, Vec<Mention>)>::new();
    for_each_line(text, file, |place, line| {
        if line.trim().is_empty() {
            return Ok(());
        }
        let parsed = parse_line(line, documents.last().map(|(note, _)| note.id.as_str()), &place)?;
        match (parsed, documents.last_mut()) {
            (Line::Title { id, title }, _) => documents.push((
                AnnotatedNote { id: id.into(), text: title.into(), entities: Vec::new(), place },
                Vec::new(),
            )),
            (Line::Abstract(text), Some((note, _))) => note.text.extend([" ", text]),
            (Line::Mention { offsets, text, kind, concepts, .. }, Some((_, mentions))) => {
                let codes =
                    concept_ids(concepts).filter(|id| !is_unlinked(id)).map(|id| id.trim().into()).collect();
                mentions.push(Mention {
                    part: offsets,
                    quoted: text.into(),
                    kind: kind.into(),
                    codes,
                    place,
                });
            }
            _ => {}
        }
        Ok(())
    })?;
    let finish = |(mut note, mentions): (AnnotatedNote, Vec<Mention>)| {
        let checker = SpanChecker::new(&note.text, Quoting::Exact);
        for Mention { part, quoted, kind, codes, place } in mentions {
            note.entities.push(Entity {
                span: checker.span(vec![part], &kind, Some(&quoted), "the mention", &place)?,
                codes,
                place,
            });
        }
        Ok(note)
    };
    documents.into_iter().map(finish).collect()
}
