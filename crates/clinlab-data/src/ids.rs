//! Ids of stays and patients, which spreadsheets and pandas respell.

use clinlab_spec::Result;
use clinlab_table::{BadRows, Place};
use compact_str::CompactString;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An id without the `.0` that pandas gives every whole number in a column with a gap.
pub fn plain(id: &str) -> &str {
    id.strip_suffix(".0")
        .filter(|whole| !whole.is_empty() && whole.bytes().all(|b| b.is_ascii_digit()))
        .unwrap_or(id)
}

/// What two spellings of one id have in common.
pub fn loose(id: &str) -> String {
    let letters = plain(id).trim_start_matches('0').chars().filter(|c| !c.is_whitespace());
    letters.flat_map(char::to_lowercase).collect()
}

/// What becomes of ids that differ only in case, spaces or leading zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Spellings {
    /// Ids that differ only in spelling are an error.
    #[default]
    Refuse,
    /// Ids that differ only in spelling are treated as the same id.
    Merge,
    /// Ids that differ only in spelling are different ids.
    Distinct,
}

/// Numbers ids as they are met, and notices one that is spelt two ways.
pub struct IdInterner {
    rule: Spellings,
    exact: HashMap<CompactString, usize>,
    loose: HashMap<CompactString, usize>,
    /// The first spelling of each, and where it was.
    first: Vec<(CompactString, Place)>,
    respelt: BadRows,
    rounded: BadRows,
}

impl IdInterner {
    /// An interner that knows no id yet.
    pub fn new(rule: Spellings) -> Self {
        Self {
            rule,
            exact: HashMap::default(),
            loose: HashMap::default(),
            first: Vec::new(),
            respelt: BadRows::default(),
            rounded: BadRows::default(),
        }
    }

    /// The number of an id that has been added.
    pub fn find(&mut self, id: &str, place: &Place) -> Option<usize> {
        self.exact.get(id).copied().or_else(|| {
            let number = *self.loose.get(loose(id).as_str()).filter(|_| self.rule != Spellings::Distinct)?;
            self.respelt.add(place, Some(&self.first[number].1));
            Some(number)
        })
    }

    /// The number of an id, which is the next one if it is new.
    pub fn add(&mut self, id: &str, place: &Place) -> usize {
        self.find(id, place).unwrap_or_else(|| {
            if id.to_uppercase().contains("E+") && id.parse::<f64>().is_ok() {
                self.rounded.add(place, None);
            }
            let number = self.first.len();
            self.exact.insert(id.into(), number);
            self.loose.entry(loose(id).as_str().into()).or_insert(number);
            self.first.push((id.into(), place.clone()));
            number
        })
    }

    /// The first spelling of the id with this `number`.
    pub fn spelling(&self, number: usize) -> &str {
        &self.first[number].0
    }

    /// Refuses the second spellings that were met, unless the rule allows them. `what` is whose ids they are.
    pub fn check(&self, what: &str) -> Result<()> {
        let cause = format!("a spreadsheet has rounded a {what}'s id to a number such as 1.2E+11");
        self.rounded.refuse(&cause, "export the column again, as text")?;
        if self.rule != Spellings::Refuse {
            return Ok(());
        }
        self.respelt.refuse(
            &format!("one {what} seems to be spelt two ways (by case, spaces or leading zeros)"),
            "use one spelling for each id, or set `data.id_spellings` to \"merge\" or \"distinct\"",
        )
    }
}
