//! What a model is told about its labels in words.

use std::collections::BTreeMap;

use clinlab_runs::Stored;
use serde::{Deserialize, Serialize};

use super::{CodeBook, CodeSystem};

/// The titles that `[labels]` names, and its longer texts.
#[derive(Debug, Default)]
pub struct CodeBooks {
    pub(crate) titles: CodeBook,
    pub(crate) knowledge: CodeBook,
}

impl CodeBooks {
    /// Whether no list of titles was given.
    pub fn has_no_titles(&self) -> bool {
        self.titles.is_empty()
    }

    /// What the code books say of these codes.
    pub fn label_titles(&self, codes: &[String], system: CodeSystem) -> LabelTitles {
        let part = |book: &CodeBook| {
            codes
                .iter()
                .filter_map(|code| Some((code.clone(), book.title_in(code, system)?.into())))
                .collect()
        };
        LabelTitles { titles: part(&self.titles), knowledge: part(&self.knowledge) }
    }
}

/// A model's `titles.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct LabelTitles {
    /// By code, for those that have one.
    pub titles: BTreeMap<String, String>,
    /// Further text about each label, by code, for those that have any.
    pub knowledge: BTreeMap<String, String>,
}

impl Stored for LabelTitles {
    const FORMAT: u32 = 1;
}

impl LabelTitles {
    /// The file's name in a model's folder.
    pub const FILE: &str = "titles.json";

    /// The title of `code`, or else the code itself.
    pub fn title<'a>(&'a self, code: &'a str) -> &'a str {
        self.titles.get(code).map_or(code, String::as_str)
    }

    /// The longer text about `code`, or else its title.
    pub fn text<'a>(&'a self, code: &'a str) -> &'a str {
        self.knowledge.get(code).map_or_else(|| self.title(code), String::as_str)
    }
}
