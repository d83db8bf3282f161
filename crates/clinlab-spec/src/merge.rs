//! Merges layers with figment, after taking out what a higher layer unsets or makes meaningless.

use std::sync::Arc;

use figment::{Figment, providers::Serialized};
use serde_json::Value;

use crate::{
    Catalog, Shape,
    diagnostic::Diagnostic,
    layer::{Key, Layer, Origin, Rank, absorb, child, descend, split_key},
    suggestion,
};

/// The layers that remain, and their sum.
#[derive(Clone)]
pub(crate) struct Merged {
    pub layers: Vec<Arc<Layer>>,
    pub values: Value,
}

impl Merged {
    pub fn new(mut layers: Vec<Layer>, catalog: &Catalog, diagnostics: &mut Vec<Diagnostic>) -> Self {
        layers.sort_by_key(|layer| layer.rank);
        for index in 0..layers.len() {
            let (lower, rest) = layers.split_at_mut(index);
            unset(lower, &mut rest[0], catalog, diagnostics);
            drop_options_of_former_types(lower, &rest[0], catalog, diagnostics);
        }
        let figment =
            layers.iter().fold(Figment::new(), |all, layer| all.merge(Serialized::defaults(&layer.values)));
        let values = figment.extract().expect("tables merge into a table");
        let merged = Self { values, layers: layers.into_iter().map(Arc::new).collect() };
        merged.note_overrides(&[], &merged.values, diagnostics);
        merged
    }

    /// Adds a top layer that unsets nothing and changes no `type`.
    pub fn cover(&mut self, layer: &Arc<Layer>) {
        absorb(&mut self.values, layer.values.clone());
        self.layers.push(layer.clone());
    }

    pub fn get(&self, key: &[String]) -> Option<&Value> {
        descend(&self.values, key)
    }

    /// The highest layer that sets `key`.
    pub fn setter(&self, key: &[String]) -> Option<&Layer> {
        self.layers.iter().rev().map(Arc::as_ref).find(|layer| layer.get(key).is_some())
    }

    /// Whether a flag sets the dotted `key`.
    pub fn is_pinned(&self, key: &str) -> bool {
        self.setter(&split_key(key)).is_some_and(|layer| layer.rank == Rank::Flag)
    }

    /// Whether every layer could be read. If not, a missing key may be in what could not.
    pub fn whole(&self) -> bool {
        self.layers.iter().all(|layer| layer.whole)
    }

    /// Where the value in force was written.
    pub fn origin(&self, key: &[String]) -> Option<&Origin> {
        self.layers.iter().rev().find_map(|layer| layer.origin(key))
    }

    /// The origin of `key`, or else of the nearest table around it.
    pub fn nearest_origin(&self, key: &[String]) -> Option<&Origin> {
        (1..=key.len()).rev().find_map(|length| self.origin(&key[..length]))
    }

    fn note_overrides(&self, key: &[String], value: &Value, diagnostics: &mut Vec<Diagnostic>) {
        if let Value::Object(table) = value {
            return table
                .iter()
                .for_each(|(name, value)| self.note_overrides(&child(key, name), value, diagnostics));
        }
        let mut entries = self.layers.iter().rev().filter(|layer| layer.rank == Rank::Entry);
        if let Some((entry, old)) = entries.find_map(|layer| Some((layer, layer.get(key)?)))
            && old != value
            && self.setter(key).is_some_and(|layer| layer.rank != Rank::Point)
        {
            let message = format!("`{} = {value}` overrides {old} from {}", key.join("."), entry.source.name);
            diagnostics.push(Diagnostic::note(self.origin(key).map(|origin| origin.name.clone()), message));
        }
    }
}

fn remove_from_all(layers: &mut [Layer], key: &[String]) -> bool {
    layers.iter_mut().filter_map(|layer| layer.remove(key)).count() > 0
}

fn unset(lower: &mut [Layer], layer: &mut Layer, catalog: &Catalog, diagnostics: &mut Vec<Diagnostic>) {
    for (dotted, location) in layer.take_strings("unset", diagnostics) {
        let key = split_key(&dotted);
        if remove_from_all(lower, &key) || !lower.iter().all(|layer| layer.whole) {
            continue;
        }
        let known: Vec<&str> = match (&key[..], catalog.shape_of(&key[0])) {
            ([_, _, ..], Some(Shape::Table(fields))) => fields.iter().map(|field| &*field.name).collect(),
            ([_, _, ..], Some(Shape::Component(kind))) => catalog
                .components(kind)
                .into_iter()
                .flat_map(|one| &one.options)
                .map(|field| &*field.name)
                .collect(),
            _ => catalog.keys().iter().map(|field| &*field.name).collect(),
        };
        let step = if key.len() > 1 && catalog.shape_of(&key[0]).is_some() { &key[1] } else { &key[0] };
        let message = format!("`unset` names `{dotted}`, which no lower layer sets");
        diagnostics.push(if known.contains(&step.as_str()) {
            Diagnostic::note(Some(location), message)
        } else {
            Diagnostic::error(Some(location), message, suggestion(step, known))
        });
    }
}

fn drop_options_of_former_types(
    lower: &mut [Layer],
    layer: &Layer,
    catalog: &Catalog,
    diagnostics: &mut Vec<Diagnostic>,
) {
    let mut tables: Vec<_> =
        catalog.keys().iter().map(|table| (vec![table.name.clone()], &table.shape)).collect();
    while let Some((table, shape)) = tables.pop() {
        let (Shape::Component(kind), Some(_)) = (shape, layer.get(&table)) else { continue };
        let options = catalog.components(kind).into_iter().flat_map(|component| &component.options);
        let inner = options.filter(|option| matches!(option.shape, Shape::Component(_)));
        tables.extend(inner.map(|option| (child(&table, &option.name), &option.shape)));
        let type_key: Key = child(&table, "type");
        let chosen = |layer: &Layer| catalog.find(kind, layer.get(&type_key)?.as_str()?);
        let (Some(new), Some(old)) = (chosen(layer), lower.iter().rev().find_map(chosen)) else { continue };
        // A key that neither type knows stays, to be reported.
        for option in
            old.options.iter().filter(|option| new.options.iter().all(|kept| kept.name != option.name))
        {
            let key = child(&table, &option.name);
            if remove_from_all(lower, &key) {
                let message =
                    format!("`{}` is dropped, since `{}` has no such option", key.join("."), new.name);
                diagnostics.push(Diagnostic::note(
                    layer.origin(&type_key).map(|origin| origin.name.clone()),
                    message,
                ));
            }
        }
    }
}
