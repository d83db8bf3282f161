//! Dates and times, as databases and spreadsheets write them.

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use clinlab_spec::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cell, Place};

/// A time on the clocks of one time zone.
pub type Time = NaiveDateTime;

/// A time as a cell gives it.
#[derive(Clone, Copy)]
pub struct Timestamp {
    /// The time as the clocks of its zone show it.
    pub local: Time,
    /// The offset from UTC, if the cell has one.
    pub zone: Option<FixedOffset>,
}

impl Timestamp {
    /// The same moment on the clocks of `zone`. Where either zone is unknown, the time stays as written.
    pub fn in_zone(self, zone: Option<FixedOffset>) -> Time {
        self.zone.zip(zone).map_or(self.local, |(own, other)| self.local - own + other)
    }

    /// The same moment in UTC, or as written if it has no zone.
    pub fn utc(self) -> Time {
        self.in_zone(FixedOffset::east_opt(0))
    }

    /// The last moment that the cell may mean. Midnight is how many exports write a date alone.
    pub fn latest(self) -> Self {
        if self.local.time() != NaiveTime::MIN {
            return self;
        }
        Self { local: self.local + TimeDelta::days(1) - TimeDelta::seconds(1), ..self }
    }
}

const CLEAR_DATES: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%B-%Y", "%d %B %Y", "%d%B%Y", "%B %d, %Y", "%Y%m%d"];
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// How to read a date such as 03/04/2020.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
}

impl DateOrder {
    fn formats(self) -> &'static [&'static str] {
        match self {
            Self::Dmy => &["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"],
            Self::Mdy => &["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"],
        }
    }
}

/// The time as it is written, and its offset from UTC if it has one.
fn parse(text: &str, dates: &[&str]) -> Option<(Time, Option<FixedOffset>)> {
    // A year of two digits would be taken as one in the first century.
    let date = |format: &&str| {
        NaiveDate::parse_and_remainder(text, format)
            .ok()
            .filter(|(date, _)| (1800..=2400).contains(&date.year()))
    };
    let (date, rest) = dates.iter().find_map(date)?;
    if rest.is_empty() {
        return Some((date.into(), None));
    }
    let rest = rest.strip_prefix([' ', 'T', ',', ':'])?.trim_start();
    let formats = &TIMES[if rest.ends_with(['M', 'm']) { 0 } else { 2 }..];
    let (time, zone) = formats.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?;
    let offset = match zone.trim() {
        "" => None,
        "Z" | "UTC" => FixedOffset::east_opt(0),
        hours if hours.len() == 3 => Some(format!("{hours}:00").parse().ok()?),
        offset => Some(offset.parse().ok()?),
    };
    Some((date.and_time(time), offset))
}

/// Reads times, and sees that they can be compared.
pub struct Clock {
    order: Option<DateOrder>,
    /// The first time of day with no zone.
    local: Option<Place>,
    /// The first with one.
    zoned: Option<Place>,
}

impl Clock {
    /// A clock that reads a date such as 03/04/2020 in `order`, or else refuses it.
    pub fn new(order: Option<DateOrder>) -> Self {
        Self { order, local: None, zoned: None }
    }

    /// Nothing for a missing value.
    pub fn read(&mut self, cell: &Cell, column: &str, place: &Place) -> Result<Option<Timestamp>> {
        let Some(text) = cell.value(column, place)? else { return Ok(None) };
        let Some((time, offset)) = parse(text, &CLEAR_DATES).or_else(|| parse(text, self.order?.formats()))
        else {
            let fits = |order: DateOrder| parse(text, order.formats()).is_some();
            return Err(match fits(DateOrder::Dmy) || fits(DateOrder::Mdy) {
                true => place.error(
                    format!("the date in column `{column}` may have its day or its month first"),
                    "set `data.date_order` to \"dmy\" or \"mdy\", as all the tables have it; for a timeline, \
                     pass `--date-order`",
                ),
                false => place.error(
                    format!("column `{column}` is not a date with a year of four digits"),
                    "write it like 2020-04-03 or 2020-04-03 17:30:00",
                ),
            });
        };
        match offset {
            Some(_) => _ = self.zoned.get_or_insert_with(|| place.clone()),
            None if time.time() != NaiveTime::MIN => _ = self.local.get_or_insert_with(|| place.clone()),
            _ => {}
        }
        Ok(Some(Timestamp { local: time, zone: offset }))
    }

    /// An error if some of the times had a zone and others had none.
    pub fn check(&self) -> Result<()> {
        let clash = |(zoned, local): (&Place, &Place)| {
            let cause = format!(
                "the time has a time zone, but the time at {local} has none, so they cannot be compared"
            );
            Err(zoned.error(cause, "give a time zone for every time, or for none"))
        };
        self.zoned.as_ref().zip(self.local.as_ref()).map_or(Ok(()), clash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, order: Option<DateOrder>) -> Result<String> {
        let time = Clock::new(order).read(&Cell::Text(text.into()), "admitted", &Place::file("a.csv"))?;
        Ok(time.unwrap().utc().to_string())
    }

    #[test]
    fn every_clear_spelling_is_one_time() {
        let spellings = "2164-04-03 17:30:00|2164-04-03T17:30|2164/4/3 5:30 PM|03-Apr-2164 17:30:00.000|\
            April 3, 2164 17:30|03APR2164:17:30:00|2164-04-03T17:30:00Z|2164-04-03 19:30:00+02|2164-04-03T12:30:00-05:00";
        for text in spellings.split('|') {
            assert_eq!(read(text, None).unwrap(), "2164-04-03 17:30:00", "{text}");
        }
        assert_eq!(read("21640403", None).unwrap(), "2164-04-03 00:00:00");
    }

    #[test]
    fn an_ambiguous_date_needs_its_order() {
        assert!(read("3/4/2164 17:30", None).unwrap_err().to_string().contains("date_order"));
        assert_eq!(read("3/4/2164", Some(DateOrder::Dmy)).unwrap(), "2164-04-03 00:00:00");
        assert_eq!(read("3.4.2164", Some(DateOrder::Mdy)).unwrap(), "2164-03-04 00:00:00");
        for text in ["10/11/12", "45123.5", "2164-02-30", "2164-04-03 17:30 EST"] {
            assert!(read(text, Some(DateOrder::Dmy)).is_err(), "{text}");
        }
    }
}
