//! One file or flag, parsed into values that remember where they were written.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use serde_json::{Map, Value, json};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::{
    Override,
    diagnostic::{Diagnostic, Location, SourceFile},
    keys::holds_dotted_keys,
};

/// The steps from the root to a value. An array's items are numbered from 0.
pub(crate) type Key = Vec<String>;

pub(crate) fn split_key(dotted: &str) -> Key {
    dotted.split('.').map(String::from).collect()
}

pub(crate) fn child(key: &[String], step: impl ToString) -> Key {
    key.iter().cloned().chain([step.to_string()]).collect()
}

const DEEPEST_KEY: usize = 16;

pub(crate) fn descend<'v>(values: &'v Value, key: &[String]) -> Option<&'v Value> {
    key.iter().try_fold(values, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        value => value.get(step),
    })
}

fn nest(key: &[String], value: Value) -> Value {
    key.iter().rev().fold(value, |value, step| Value::Object(Map::from_iter([(step.clone(), value)])))
}

/// Merges `new` into `values`, and says whether that replaced nothing.
pub(crate) fn absorb(values: &mut Value, new: Value) -> bool {
    match (values, new) {
        (Value::Object(table), Value::Object(new)) => {
            let absorbed = |(name, value)| absorb(table.entry::<String>(name).or_insert(Value::Null), value);
            new.into_iter().map(absorbed).filter(|clean| !clean).count() == 0
        }
        (old, new) => std::mem::replace(old, new).is_null(),
    }
}

/// Where a key's name and its value were written.
#[derive(Clone)]
pub(crate) struct Origin {
    pub name: Location,
    pub value: Location,
}

/// Layers apply in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Entry,
    File,
    /// The values of one point of a sweep.
    Point,
    Flag,
}

#[derive(Clone)]
pub(crate) struct Layer {
    pub rank: Rank,
    pub source: Arc<SourceFile>,
    /// A table. A value that could not be read is null, and has been reported.
    pub values: Value,
    origins: BTreeMap<Key, Origin>,
    /// False after a syntax error, when some of the text may be missing from `values`.
    pub whole: bool,
}

impl Layer {
    pub fn parse(source: SourceFile, rank: Rank, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let source = Arc::new(source);
        let (table, errors) = DeTable::parse_recoverable(&source.text);
        let (origins, whole) = (BTreeMap::new(), errors.is_empty());
        let mut layer = Self { rank, source: source.clone(), values: Value::Null, origins, whole };
        for error in errors {
            let location = layer.locate(error.span().unwrap_or(0..0));
            let help =
                "a spec is TOML: strings need quotes, and a key or table may be set only once in a file";
            diagnostics.push(Diagnostic::error(Some(location), error.message(), help));
        }
        layer.values = layer.read_table(table.get_ref(), &[], diagnostics);
        layer
    }

    /// A layer that was never text, so that messages give its `name` and no excerpt.
    pub fn of_values(name: &str, values: Value, rank: Rank) -> Self {
        let source = Arc::new(SourceFile { name: name.into(), text: String::new(), folder: ".".into() });
        let location = Location { source: source.clone(), span: 0..0 };
        let origin = Origin { name: location.clone(), value: location };
        let mut origins = BTreeMap::new();
        let mut open = vec![(Key::new(), &values)];
        while let Some((key, value)) = open.pop() {
            match value {
                Value::Object(table) => open.extend(table.iter().map(|(name, it)| (child(&key, name), it))),
                Value::Array(items) => {
                    open.extend(items.iter().enumerate().map(|(at, it)| (child(&key, at), it)))
                }
                _ => {}
            }
            origins.insert(key, origin.clone());
        }
        Self { rank, source, values, origins, whole: true }
    }

    pub fn of_override(change: &Override) -> Self {
        let values = match change {
            Override::Set(key, value) => nest(&split_key(key), value.clone()),
            Override::Unset(key) => json!({ "unset": key }),
        };
        Self::of_values("--set", values, Rank::Flag)
    }

    fn locate(&self, span: Range<usize>) -> Location {
        Location { source: self.source.clone(), span }
    }

    fn read_table(&mut self, table: &DeTable, key: &[String], diagnostics: &mut Vec<Diagnostic>) -> Value {
        let mut values = Value::Object(Map::new());
        for (name, value) in table {
            // A sweep's `"optimizer.lr"` and `optimizer.lr` are one key.
            let steps = if holds_dotted_keys(key) {
                split_key(name.get_ref())
            } else {
                vec![name.get_ref().to_string()]
            };
            if steps.len() > DEEPEST_KEY {
                let message = format!("a key has more than {DEEPEST_KEY} parts");
                diagnostics.push(Diagnostic::error(
                    Some(self.locate(name.span())),
                    message,
                    "name a key of the spec",
                ));
                continue;
            }
            let whole_key = [key, &steps].concat();
            let value = self.read(name.span(), value, whole_key.clone(), diagnostics);
            self.place_parents(&whole_key, key.len());
            if !absorb(&mut values, nest(&steps, value)) {
                let message = format!("`{}` is set twice", steps.join("."));
                diagnostics.push(Diagnostic::error(Some(self.locate(name.span())), message, "remove one"));
            }
        }
        values
    }

    /// Gives the tables around `key`, past its first `skipped` steps, its origin if they have none.
    fn place_parents(&mut self, key: &[String], skipped: usize) {
        for length in skipped + 1..key.len() {
            let origin = self.origins[key].clone();
            self.origins.entry(key[..length].into()).or_insert(origin);
        }
    }

    /// A layer that holds, at `to`, only what this one holds at `from`.
    pub fn part(&self, from: &[String], to: &[String], rank: Rank) -> Option<Self> {
        let values = nest(to, self.get(from)?.clone());
        let inside = self.origins.range(from.to_vec()..).take_while(|(key, _)| key.starts_with(from));
        let origins =
            inside.map(|(key, origin)| ([to, &key[from.len()..]].concat(), origin.clone())).collect();
        let mut part = Self { rank, source: self.source.clone(), values, origins, whole: self.whole };
        part.place_parents(to, 0);
        Some(part)
    }

    fn read(
        &mut self,
        name: Range<usize>,
        value: &Spanned<DeValue>,
        key: Key,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Value {
        let origin = Origin { name: self.locate(name), value: self.locate(value.span()) };
        let read = match value.get_ref() {
            DeValue::String(text) => Some(text.as_ref().into()),
            DeValue::Boolean(truth) => Some((*truth).into()),
            DeValue::Datetime(date) => Some(date.to_string().into()),
            DeValue::Integer(number) => {
                i64::from_str_radix(number.as_str(), number.radix()).ok().map(Value::from)
            }
            DeValue::Float(number) => {
                number.as_str().parse().ok().filter(|x: &f64| x.is_finite()).map(Value::from)
            }
            DeValue::Table(table) => Some(self.read_table(table, &key, diagnostics)),
            DeValue::Array(items) => {
                let items = items.iter().enumerate();
                Some(
                    items
                        .map(|(index, item)| self.read(item.span(), item, child(&key, index), diagnostics))
                        .collect(),
                )
            }
        };
        if read.is_none() && self.whole {
            let message = format!("`{}` is infinite, undefined or too large", key.join("."));
            diagnostics.push(Diagnostic::error(Some(origin.value.clone()), message, "write a finite number"));
        }
        // What the parser made of a broken line would only cause a second error.
        let line_of = |at: usize| self.source.text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        let broken = !self.whole
            && !value.get_ref().is_table()
            && diagnostics.iter().filter_map(|diagnostic| diagnostic.location.as_ref()).any(|at| {
                Arc::ptr_eq(&at.source, &self.source)
                    && line_of(at.span.start) == line_of(origin.name.span.start)
            });
        self.origins.insert(key, origin);
        read.filter(|_| !broken).unwrap_or(Value::Null)
    }

    pub fn get(&self, key: &[String]) -> Option<&Value> {
        descend(&self.values, key)
    }

    pub fn replace(&mut self, key: &[String], value: Value) {
        self.values = nest(key, value);
    }

    pub fn origin(&self, key: &[String]) -> Option<&Origin> {
        self.get(key).and(self.origins.get(key))
    }

    pub fn remove(&mut self, key: &[String]) -> Option<Value> {
        let (last, parents) = key.split_last()?;
        let parent = parents.iter().try_fold(&mut self.values, |value, step| value.get_mut(step))?;
        parent.as_object_mut()?.shift_remove(last)
    }

    /// Takes out a top-level directive that holds a string or a list of them.
    pub fn take_strings(&mut self, name: &str, diagnostics: &mut Vec<Diagnostic>) -> Vec<(String, Location)> {
        let key = split_key(name);
        let items = match self.remove(&key) {
            None => Vec::new(),
            Some(Value::Array(items)) => (0..).map(|index: usize| child(&key, index)).zip(items).collect(),
            Some(item) => vec![(key, item)],
        };
        let mut strings = Vec::new();
        for (key, item) in items {
            let location = self.origins[&key].value.clone();
            match item {
                Value::String(text) => strings.push((text, location)),
                Value::Null => self.whole = false,
                _ => {
                    let message = format!("`{name}` must be a string or a list of strings");
                    diagnostics.push(Diagnostic::error(Some(location), message, "put each item in quotes"));
                    self.whole = false;
                }
            }
        }
        strings
    }
}
