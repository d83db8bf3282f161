//! Every code that the lists of titles name, whether or not a training note has it.

use std::collections::{BTreeMap, BTreeSet};

use super::{CodeBooks, CodeSystem};

/// A label with what its lists say of it.
pub struct NamedCode {
    /// The label, spelt as the training labels are.
    pub label: String,
    /// The label's title and its synonyms. May be empty.
    pub names: Vec<String>,
    /// Whether a listed code stands under it.
    pub has_children: bool,
}

impl CodeBooks {
    /// Each of `labels`, and then each other listed code of their kind.
    pub fn named_codes(&self, labels: &[String], system: CodeSystem) -> Vec<NamedCode> {
        let kind = |code: &str| system.code_set(code).map(|set| set.procedures);
        let kinds: BTreeSet<_> = labels.iter().map(|label| kind(label)).collect();
        let key = |code: &str| system.canonical(code).to_uppercase();
        let mut listed = BTreeMap::<String, (String, Vec<String>)>::new();
        for (code, names) in self.titles.names.iter().filter(|(code, _)| kinds.contains(&kind(code))) {
            let (_, known) = listed.entry(key(code)).or_insert_with(|| (system.canonical(code), Vec::new()));
            for name in names {
                if !known.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                    known.push(name.clone());
                }
            }
        }
        let parents: BTreeSet<String> = listed
            .values()
            .flat_map(|(code, _)| system.ancestors(code))
            .map(|code| code.to_uppercase())
            .collect();
        let named = |label: String, names: Vec<String>| NamedCode {
            has_children: parents.contains(&key(&label)),
            label,
            names,
        };

        let own_names =
            |label: &String| listed.get(&key(label)).map(|(_, names)| names.clone()).unwrap_or_default();
        let mut all: Vec<_> = labels.iter().map(|label| named(label.clone(), own_names(label))).collect();
        // A list that names none of the labels is of some other code system.
        if all.iter().all(|code| code.names.is_empty()) {
            return all;
        }
        for label in labels {
            listed.remove(&key(label));
        }
        let is_lowercase = labels.iter().any(|it| it.contains(char::is_lowercase))
            && !labels.iter().any(|it| it.contains(char::is_uppercase));
        let lacks_dots = system.is_icd() && !labels.iter().any(|label| label.contains('.'));
        // A range such as A00-B99 is a heading, and no code.
        for (code, names) in
            listed.into_values().filter(|(code, _)| !(system.is_icd() && kind(code).is_none()))
        {
            let code = if is_lowercase { code.to_lowercase() } else { code };
            all.push(named(if lacks_dots { code.replace('.', "") } else { code }, names));
        }
        all
    }
}
