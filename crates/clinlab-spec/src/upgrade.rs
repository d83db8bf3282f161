//! Reads the resolved specs that earlier versions stored, whose options and defaults may not be today's.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Resolved, flag};

/// An option whose default is not what earlier versions did without it.
pub struct AddedOption {
    /// The top-level table that a spec must have for the option to apply.
    pub table: &'static str,
    /// The `type` that this table must have, unless any will do.
    pub component: Option<&'static str>,
    /// The dotted key.
    pub key: &'static str,
    /// The value, in TOML, that does what they did.
    pub former: &'static str,
    /// A key that came with it and is never unset. A stored spec that has this key left the option unset on purpose.
    pub added_with: &'static str,
}

/// A value whose meaning has changed, and whose former meaning has another name. Values are in TOML.
pub struct RedefinedValue {
    /// The dotted key.
    pub key: &'static str,
    /// The value.
    pub value: &'static str,
    /// The value that means today what it meant.
    pub former: &'static str,
    /// A key that came with the change, so that a stored spec without it has the former meaning.
    pub added_with: &'static str,
    /// The types of task that read the key.
    pub tasks: &'static [&'static str],
}

/// A default, or a value in a built-in entry, that an earlier version had otherwise. Values are in TOML.
pub struct ChangedValue {
    /// The dotted key.
    pub key: &'static str,
    /// The earlier value, or nothing if the key was unset.
    pub before: Option<&'static str>,
    /// Today's value, or nothing if the key is unset.
    pub after: Option<&'static str>,
    /// A key that came with the change. In a stored spec that has it, the earlier value was the user's own choice.
    pub added_with: &'static str,
    /// For a change in a built-in entry: a key and a value by which a stored spec shows that it extends that entry.
    pub marker: Option<(&'static str, &'static str)>,
}

/// How today's options and defaults differ from those of earlier releases.
#[derive(Clone, Copy, Default)]
pub struct Upgrades {
    /// The options that earlier releases lack.
    pub added: &'static [AddedOption],
    /// The values that meant something else there.
    pub redefined: &'static [RedefinedValue],
    /// The values that they had otherwise.
    pub changed: &'static [ChangedValue],
    /// The top-level tables that they ignored for some models, and so did not store.
    pub ignored_tables: &'static [&'static str],
}

/// One key that a stored spec and today's spec give different values, though the user's files say the same.
pub struct Upgrade {
    key: String,
    stored: Option<Value>,
    current: Option<Value>,
}

impl Upgrade {
    /// The flag that restores the stored value.
    pub fn flag(&self) -> String {
        match &self.stored {
            Some(value) => flag(&self.key, value),
            None => flag("unset", &self.key.as_str().into()),
        }
    }

    /// The change in words.
    pub fn describe(&self) -> String {
        let show = |value: &Option<Value>| value.as_ref().map_or("unset".into(), Value::to_string);
        format!("`{}` is {} and was {}", self.key, show(&self.current), show(&self.stored))
    }
}

/// The values of a stored `spec.toml`, by dotted key.
pub struct StoredSpec {
    values: BTreeMap<String, Value>,
    /// The keys that were given their former values, which the text does not spell out.
    implied: Vec<&'static str>,
    /// The changes that came after it was stored.
    changed: Vec<&'static ChangedValue>,
    /// The tables that it would lack even if the user's spec had them.
    ignored_tables: Vec<&'static str>,
}

fn literal(toml: &str) -> Value {
    serde_json::json!(toml.parse::<toml::Value>().expect("a TOML value"))
}

fn flatten(prefix: &str, table: &serde_json::Map<String, Value>, values: &mut BTreeMap<String, Value>) {
    for (name, value) in table {
        let key = format!("{prefix}{name}");
        match value {
            Value::Object(inner) => flatten(&format!("{key}."), inner, values),
            _ => _ = values.insert(key, value.clone()),
        }
    }
}

/// Whether the dotted `key` is `outer`, or lies inside it.
fn is_within(key: &str, outer: &str) -> bool {
    key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl StoredSpec {
    /// Reads `text`. Text that is no TOML holds no value, and is left for the loader to report.
    pub fn parse(text: &str, upgrades: Upgrades) -> Self {
        let tables: serde_json::Map<String, Value> = toml::from_str(text).unwrap_or_default();
        let (mut values, mut implied) = (BTreeMap::new(), Vec::new());
        flatten("", &tables, &mut values);
        let came_later = |change: &&ChangedValue| {
            !values.contains_key(change.added_with)
                && change.marker.is_none_or(|(key, value)| values.get(key) == Some(&literal(value)))
        };
        let changed = upgrades.changed.iter().filter(came_later).collect();
        for RedefinedValue { key, value, former, added_with, tasks } in upgrades.redefined {
            let is_read = values.get("task.type").is_some_and(|task| tasks.iter().any(|name| task == name));
            if is_read && !values.contains_key(*added_with) && values.get(*key) == Some(&literal(value)) {
                values.insert(key.to_string(), literal(former));
                implied.push(*key);
            }
        }
        let added: Vec<_> =
            upgrades.added.iter().filter(|option| !values.contains_key(option.added_with)).collect();
        for option in added {
            let table = tables.get(option.table);
            let applies =
                table.is_some_and(|table| option.component.is_none_or(|name| table["type"] == name));
            if applies && !values.contains_key(option.key) {
                values.insert(option.key.into(), literal(option.former));
                implied.push(option.key);
            }
        }
        let is_earlier = !implied.is_empty();
        let ignored_tables = upgrades
            .ignored_tables
            .iter()
            .copied()
            .filter(|&name| is_earlier && !tables.contains_key(name))
            .collect();
        Self { values, implied, changed, ignored_tables }
    }

    /// The flags that make the stored text mean today what it meant when it was written.
    pub fn flags(&self) -> Vec<String> {
        self.implied.iter().map(|&key| flag(key, &self.values[key])).collect()
    }

    /// How `resolved` differs from the stored spec, if new options and changed defaults explain every difference.
    /// Paths are not compared, since their content counts instead.
    pub fn upgrades_to(&self, resolved: &Resolved) -> Option<Vec<Upgrade>> {
        let has_table = |table: &String| self.values.keys().any(|key| is_within(key, table));
        if !resolved.optional_tables.iter().all(has_table) {
            return None;
        }
        let mut current = BTreeMap::new();
        flatten("", &resolved.written, &mut current);
        let paths: Vec<_> = resolved.settings.iter().filter(|setting| setting.is_path).collect();
        let is_compared = |key: &str| {
            !is_within(key, "card")
                && !paths.iter().any(|path| is_within(key, &path.key) || is_within(&path.key, key))
        };
        let only_stored = self.values.keys().filter(|key| !current.contains_key(*key));
        let mut upgrades = Vec::new();
        for key in current.keys().chain(only_stored) {
            let (stored, now) = (self.values.get(key), current.get(key));
            if stored == now || !is_compared(key) {
                continue;
            }
            if self.ignored_tables.iter().any(|table| is_within(key, table)) {
                upgrades.push(Upgrade { key: key.clone(), stored: None, current: now.cloned() });
                continue;
            }
            let is_default = resolved.settings.iter().any(|it| it.is_default && is_within(key, &it.key));
            if is_default && stored.is_none() {
                continue;
            }
            let is_listed = |change: &&ChangedValue| {
                change.key == key
                    && change.before.map(literal).as_ref() == stored
                    && change.after.map(literal).as_ref() == now
            };
            if !(is_default && self.implied.contains(&key.as_str()) || self.changed.iter().any(is_listed)) {
                return None;
            }
            upgrades.push(Upgrade { key: key.clone(), stored: stored.cloned(), current: now.cloned() });
        }
        Some(upgrades)
    }
}
