//! A workbook's cell, and what Excel may have done to it.

use std::borrow::Cow;

use calamine::{CellErrorType, DataRef};
use chrono::NaiveTime;
use clinlab_spec::Result;

use crate::{Cell, Column, Place};

/// Excel keeps 15 digits of a number, and makes the others 0.
const ROUNDED_FROM: f64 = 1e15;

#[derive(Clone, PartialEq)]
pub(super) enum Value {
    Blank,
    Text(String),
    Number(f64),
    /// A date or a time, in ISO 8601.
    Date(String),
    /// Why the cell has no value.
    Broken(&'static str),
}

impl Value {
    pub fn of(value: DataRef, has_formula: bool) -> Self {
        match value {
            DataRef::Empty if has_formula => Self::Broken("a formula that was never calculated"),
            DataRef::Empty | DataRef::SharedString("") => Self::Blank,
            DataRef::String(text) if text.is_empty() => Self::Blank,
            DataRef::String(text) => Self::Text(text),
            DataRef::SharedString(text) => Self::Text(text.into()),
            DataRef::Bool(truth) => Self::Text(truth.to_string()),
            DataRef::Int(number) => Self::Number(number as f64),
            DataRef::Float(number) => Self::Number(number),
            DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => Self::Date(text),
            DataRef::DateTime(duration) if duration.is_duration() => {
                Self::Broken("a duration, whose unit is unclear")
            }
            DataRef::DateTime(date) => match date.as_datetime() {
                None => Self::Broken("a date outside the calendar"),
                Some(time) if date.as_f64() < 1.0 => Self::Date(time.time().to_string()),
                Some(time) if time.time() == NaiveTime::MIN => Self::Date(time.date().to_string()),
                Some(time) => Self::Date(time.to_string()),
            },
            DataRef::Error(CellErrorType::NA) => Self::Text("#N/A".into()),
            DataRef::Error(_) => {
                Self::Broken("an error, as when text that begins with = or - is taken for a formula")
            }
        }
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Blank | Self::Broken(_) => "".into(),
            Self::Text(text) | Self::Date(text) => text.into(),
            Self::Number(number) => number.to_string().into(),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) | Self::Date(text) => text.len(),
            _ => 8,
        }
    }

    /// The cell as `column`, whose heading this is, reads it.
    pub fn cell(&self, column: &Column, heading: &str, place: &Place) -> Result<Cell<'_>> {
        let converted = |into: &str| {
            let help = "format the column as text, and import it again from its source, since the original is lost here";
            Err(place.error(format!("Excel has turned the cell of column `{heading}` into {into}"), help))
        };
        match self {
            Self::Broken(cause) => {
                let help = "correct the cell, and save the workbook from Excel";
                Err(place.error(format!("the cell of column `{heading}` holds {cause}"), help))
            }
            Self::Number(number) if number.abs() >= ROUNDED_FROM => {
                converted("a number, of which it keeps 15 digits")
            }
            Self::Number(number) if column.holds_labels && number.fract() != 0.0 => {
                converted("a number, which cannot tell the codes 038.90 and 38.9 apart")
            }
            Self::Date(_) if column.holds_labels => converted("a date"),
            Self::Number(_) if column.holds_labels => Ok(Cell::Text(self.text()).into_numbers()),
            _ => Ok(Cell::Text(self.text())),
        }
    }
}
