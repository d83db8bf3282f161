//! Checks values against their shapes, fills in defaults and anchors paths.
//!
//! A bad value is reported and then left out, so that the checks after it can still run.

use std::{collections::HashSet, ops::RangeBounds, path::Path};

use serde_json::{Map, Value};

use crate::{
    Catalog, Error, Field, HubModel, Shape, Stage,
    diagnostic::Diagnostic,
    layer::child,
    merge::Merged,
    one_of,
    paths::{expand_glob, expand_path},
    suggestion, unknown_key,
};

/// Whether `key` names the spec of a stage.
fn is_from(key: &[String]) -> bool {
    key.last().is_some_and(|name| name == "from")
}

pub(crate) struct ShapeValidator<'a> {
    pub catalog: &'a Catalog,
    pub merged: &'a Merged,
    pub diagnostics: &'a mut Vec<Diagnostic>,
    /// The paths that were given as another spec's output.
    pub stages: &'a mut Vec<Stage>,
}

impl ShapeValidator<'_> {
    pub fn value(&mut self, key: &[String], value: &Value, shape: &Shape) -> Option<Value> {
        match (shape, value) {
            (_, Value::Null) => None,
            (Shape::Any, _) | (Shape::Bool, Value::Bool(_)) | (Shape::Text, Value::String(_)) => {
                Some(value.clone())
            }
            (Shape::Number { whole, range }, Value::Number(number))
                if range.contains(&number.as_f64()?) && !(*whole && number.is_f64()) =>
            {
                Some(if *whole { value.clone() } else { number.as_f64().into() })
            }
            (Shape::Path, Value::String(entry)) if is_from(key) && !entry.ends_with(".toml") => {
                Some(value.clone())
            }
            (Shape::Path, Value::String(path)) if !path.is_empty() => self.path(key, path),
            (Shape::Paths, Value::String(written)) if !written.is_empty() => {
                let mut paths = self.matches(key, written)?;
                Some(if paths.len() == 1 { paths.remove(0) } else { paths.into() })
            }
            (Shape::Paths, Value::Array(items)) if !items.is_empty() => self.paths(key, items),
            (Shape::List { .. }, Value::Array(items)) if shape.lists_paths() && !items.is_empty() => {
                self.paths(key, items)
            }
            (Shape::Model, Value::String(written)) if !written.is_empty() => self.model(key, written),
            (Shape::Path | Shape::Paths | Shape::Model, Value::Object(_))
                if !is_from(key) && !self.is_in_list(key) =>
            {
                self.stage(key, value)
            }
            (Shape::Word(words), Value::String(given)) if words.iter().any(|(word, _)| word == given) => {
                Some(value.clone())
            }
            (Shape::List { item, length }, Value::Array(items))
                if (length.0..=length.1).contains(&items.len()) =>
            {
                // A bad component keeps its place, so that its neighbours can still be built and judged.
                let kept = |value: &Value| matches!(**item, Shape::Component(_)).then(|| value.clone());
                let check =
                    |(index, value)| self.value(&child(key, index), value, item).or_else(|| kept(value));
                let checked = items.iter().enumerate().map(check);
                checked.collect::<Vec<_>>().into_iter().collect()
            }
            (Shape::Map(item), Value::Object(table)) => {
                let checked = |(name, value): (&String, _)| {
                    Some((name.clone(), self.value(&child(key, name), value, item)?))
                };
                Some(Value::Object(table.iter().filter_map(checked).collect()))
            }
            (Shape::Table(fields), Value::Object(table)) => {
                self.table(key, table, fields, &format!("[{}]", key.join("."))).map(Value::Object)
            }
            (Shape::Either(options), _) => {
                let fits = |shape: &&Shape| {
                    let (catalog, merged) = (self.catalog, self.merged);
                    ShapeValidator { catalog, merged, diagnostics: &mut Vec::new(), stages: &mut Vec::new() }
                        .value(key, value, shape)
                        .is_some()
                };
                match options.iter().find(fits) {
                    Some(option) => self.value(key, value, option),
                    None => self.mismatch(key, value, shape),
                }
            }
            (Shape::Component(kind), Value::Object(_)) => self.component(key, value, kind),
            // A bare name would not merge with a lower layer's table, so only options may hold one.
            (Shape::Component(kind), Value::String(_)) if key.len() > 1 => {
                self.component(key, value, kind).map(|_| value.clone())
            }
            _ => self.mismatch(key, value, shape),
        }
    }

    fn report(&mut self, key: &[String], message: String, help: impl Into<String>) -> Option<Value> {
        let location = self.merged.nearest_origin(key).map(|origin| origin.value.clone());
        self.diagnostics.push(Diagnostic::error(location, message, help));
        None
    }

    fn mismatch(&mut self, key: &[String], value: &Value, shape: &Shape) -> Option<Value> {
        let dotted = key.join(".");
        let words = match shape {
            Shape::Either(options) => options.iter().find(|option| matches!(option, Shape::Word(_))),
            shape => Some(shape),
        };
        let help = match (words, value) {
            (Some(Shape::Word(words)), Value::String(given)) => {
                suggestion(given, words.iter().map(|(word, _)| word))
            }
            (Some(Shape::Component(_)), _) if key.len() == 1 => format!("write `{dotted}.type = {value}`"),
            (Some(Shape::Number { .. } | Shape::Bool), Value::String(given))
                if given.parse::<toml::Value>().is_ok() =>
            {
                "remove the quotes".into()
            }
            (
                Some(Shape::Text | Shape::Path | Shape::Paths | Shape::Model),
                Value::Number(_) | Value::Bool(_),
            ) => "put it in quotes".into(),
            (Some(Shape::List { .. }), Value::String(_) | Value::Number(_)) => format!("write `[{value}]`"),
            _ => format!("write {shape}"),
        };
        let found = match value {
            Value::Object(_) => "a table".into(),
            Value::Array(items) => format!("a list of {}", items.len()),
            value => value.to_string(),
        };
        self.report(key, format!("`{dotted}` must be {shape}, not {found}"), help)
    }

    fn path(&mut self, key: &[String], written: &str) -> Option<Value> {
        let folder = self.merged.origin(key).map_or(Path::new("."), |origin| &origin.value.source.folder);
        let absolute = |path| std::path::absolute(path).map_err(Error::input);
        match expand_path(written, folder).and_then(absolute) {
            Ok(path) => Some(path.to_string_lossy().into()),
            Err(error) => self.report(key, error.message().into(), error.remedy()),
        }
    }

    /// The paths that `written` stands for, which are several only if it is a glob.
    fn matches(&mut self, key: &[String], written: &str) -> Option<Vec<Value>> {
        let path = self.path(key, written)?;
        match expand_glob(Path::new(path.as_str()?)) {
            Ok(paths) => Some(paths.iter().map(|path| path.to_string_lossy().into()).collect()),
            Err(error) => self.report(key, error.message().into(), error.remedy()).map(|_| Vec::new()),
        }
    }

    /// A list of paths, with each glob in it replaced by what it matches.
    fn paths(&mut self, key: &[String], items: &[Value]) -> Option<Value> {
        let expand = |(index, item): (usize, &Value)| match item.as_str().filter(|text| !text.is_empty()) {
            Some(written) => self.matches(&child(key, index), written),
            None => self.mismatch(&child(key, index), item, &Shape::Path).map(|_| Vec::new()),
        };
        let expanded: Vec<_> = items.iter().enumerate().map(expand).collect();
        let paths = expanded.into_iter().collect::<Option<Vec<_>>>()?.concat();
        let mut seen = HashSet::new();
        if let Some(repeated) = paths.iter().filter_map(Value::as_str).find(|path| !seen.insert(*path)) {
            return self.report(key, format!("`{}` names {repeated} twice", key.join(".")), "name it once");
        }
        Some(paths.into())
    }

    /// As in transformers, a folder of that name comes before the Hub's model.
    fn model(&mut self, key: &[String], written: &str) -> Option<Value> {
        let path = self.path(key, written)?;
        let model =
            HubModel::parse(written).filter(|_| !path.as_str().is_some_and(|path| Path::new(path).exists()));
        Some(model.map_or(path, |model| model.pinned().folder().to_string_lossy().into()))
    }

    fn is_in_list(&self, key: &[String]) -> bool {
        key.iter().try_fold(&self.merged.values, |value, step| value.get(step)).is_none()
    }

    /// Gives the path that `{ from = ... }` stands for.
    fn stage(&mut self, key: &[String], value: &Value) -> Option<Value> {
        let stage = Stage::read(key, self.value(key, value, Stage::shape())?);
        if !stage.stays_in_model() {
            let message = format!("`{}.file` points outside the stage's model folder", key.join("."));
            return self.report(&child(key, "file"), message, "name a file in its `model` folder");
        }
        let path = stage.output().to_string_lossy().into();
        self.stages.push(stage);
        Some(path)
    }

    fn component(&mut self, key: &[String], value: &Value, kind: &str) -> Option<Value> {
        let Some((component, options)) = self.catalog.chosen(kind, value) else {
            let names: Vec<_> =
                self.catalog.components(kind).iter().map(|component| component.name).collect();
            return match value.get("type").unwrap_or(value) {
                Value::Null => None,
                // Whoever takes a top-level table may have a default for it.
                Value::Object(_) if key.len() == 1 => None,
                Value::Object(_) => {
                    let help = format!("set `type` to {}", one_of(names));
                    self.report(key, format!("[{}] has no `type`", key.join(".")), help)
                }
                name => {
                    let name = name.as_str().map_or_else(|| name.to_string(), String::from);
                    self.report(
                        &child(key, "type"),
                        format!("unknown {kind} `{name}`"),
                        suggestion(&name, names),
                    )
                }
            };
        };
        let options =
            self.table(key, &options, &component.options, &format!("{kind} `{}`", component.name))?;
        Some(Value::Object([("type".into(), component.name.into())].into_iter().chain(options).collect()))
    }

    /// Gives nothing if a required key is missing or bad.
    pub fn table(
        &mut self,
        key: &[String],
        table: &Map<String, Value>,
        fields: &[Field],
        owner: &str,
    ) -> Option<Map<String, Value>> {
        for (name, value) in table {
            if !value.is_null() && fields.iter().all(|field| field.name != *name) {
                let location =
                    self.merged.nearest_origin(&child(key, name)).map(|origin| origin.name.clone());
                let message = format!("unknown key `{name}` in {owner}");
                self.diagnostics.push(Diagnostic::error(
                    location,
                    message,
                    unknown_key::advise(self.catalog, self.merged, &child(key, name), fields),
                ));
            }
        }
        let (mut checked, mut complete) = (Map::with_capacity(fields.len()), true);
        for field in fields {
            let given = table.get(&field.name);
            if given.is_none() && field.required && self.merged.whole() {
                let help = format!("set it to {}. {}", field.shape, field.help);
                self.report(key, format!("{owner} needs `{}`", field.name), help);
            }
            let value = given.and_then(|value| self.value(&child(key, &field.name), value, &field.shape));
            match value.or_else(|| field.default.clone()) {
                Some(value) => drop(checked.insert(field.name.clone(), value)),
                None => complete &= !field.required,
            }
        }
        complete.then_some(checked)
    }
}
