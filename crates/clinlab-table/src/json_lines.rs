//! JSON Lines.

use std::{borrow::Cow, fmt, io::Read};

use clinlab_spec::Result;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::{Cell, ColumnRequest, Visit, find_all, find_extra, read_lines};

/// An object's members, repeated names included.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> de::Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

fn scalar(json: &str) -> Option<Cow<'_, str>> {
    match json.as_bytes()[0] {
        b'"' => serde_json::from_str::<String>(json).ok().map(Cow::Owned),
        b'[' | b'{' => None,
        b'n' => Some("".into()),
        _ => Some(json.into()),
    }
}

fn cell(json: &str) -> Cell<'_> {
    let list = || {
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        items.into_iter().map(|item| Some(scalar(item.get())?.into_owned())).collect::<Option<Vec<String>>>()
    };
    scalar(json).map(Cell::Text).or_else(|| list().map(Cell::List)).unwrap_or(Cell::Nested(json))
}

/// Whether `json` is a number, or a list with a number in it.
fn has_number(json: &str) -> bool {
    let is_number = |json: &str| json.starts_with(|first: char| first.is_ascii_digit() || first == '-');
    is_number(json)
        || serde_json::from_str::<Vec<&RawValue>>(json)
            .is_ok_and(|items| items.iter().any(|item| is_number(item.get())))
}

pub(crate) fn read<const N: usize>(
    text: impl Read,
    request: ColumnRequest<N>,
    visit: Visit<N>,
) -> Result<()> {
    let ColumnRequest { file, columns, is_extra, .. } = request;
    read_lines(text, file, |place, line| {
        // serde's own message may quote the line.
        let Members(members) = serde_json::from_str(line).map_err(|cause| {
            let help = "write one whole object on each line, with no list around them and no NaN";
            place.error(format!("not a JSON object, from character {}", cause.column().max(1)), help)
        })?;
        let names: Vec<&str> = members.iter().map(|(name, _)| name.as_str()).collect();
        let found = find_all(columns, &names, &place)?;
        let cells = std::array::from_fn(|column| match found[column].map(|index| members[index].1.get()) {
            None => Cell::Absent,
            Some(json) if columns[column].holds_labels && has_number(json) => cell(json).into_numbers(),
            Some(json) => cell(json),
        });
        let extra = find_extra(is_extra, &names).into_iter();
        let extra: Vec<_> = extra.map(|index| (names[index], cell(members[index].1.get()))).collect();
        visit(place, cells, &extra)
    })
}
