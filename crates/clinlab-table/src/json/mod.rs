//! JSON Lines, and JSON documents that hold rows.

mod document;
mod object;

use std::io::Read;

use clinlab_spec::Result;
pub(crate) use document::read_document;
use object::Members;

use crate::{
    Place,
    request::{Request, Visit},
    text::for_each_line,
};

pub(crate) fn read_lines(text: impl Read, request: &Request, visit: Visit) -> Result<()> {
    let mut read_line = |(place, line): (Place, &str)| {
        if line.trim().is_empty() {
            return Ok(());
        }
        // serde's own message may quote the line.
        let members: Members = serde_json::from_str(line).map_err(|cause| {
            let remedy = "write one whole object on each line, with no NaN";
            let help =
                request.options.set_in.or_set(remedy, "if the file is one JSON array", "format", "\"json\"");
            place.error(format!("not a JSON object, from character {}", cause.column().max(1)), help)
        })?;
        members.visit(request, place, visit)
    };
    for_each_line(text, request.file, |line| request.recover(line.and_then(&mut read_line)))
}
