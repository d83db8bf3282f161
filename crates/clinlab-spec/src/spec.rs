//! A spec being checked: callers take the parts they need, and every mistake is collected.

use std::{collections::BTreeMap, path::Path};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::{
    Catalog, Choice, Entries, Error, Input, Kind, Override, Problem, Registration, Resolved, Result, Shape,
    Stage, StoredSpec,
    catalog::Parsed,
    diagnostic::{Diagnostic, Severity, SourceFile},
    entries::read_source,
    extends::Stack,
    keys::{CLAIMS, SWEEP},
    layer::{Layer, Rank, split_key},
    merge::Merged,
    one_of,
    resolved::{KeyRole, SettingsRecorder},
    validate::ShapeValidator,
};

/// A merged spec. A method that returns `None` has recorded why.
#[derive(Clone)]
pub struct Spec<'a> {
    pub(crate) name: String,
    pub(crate) catalog: &'a Catalog,
    pub(crate) merged: Merged,
    /// The top-level values that passed their checks.
    pub(crate) checked: Map<String, Value>,
    /// The top-level keys in use, each with the inputs that its component declared, if any.
    taken: BTreeMap<String, Option<Vec<Input>>>,
    /// The tables among those taken that take effect by being there.
    switches: Vec<String>,
    stages: Vec<Stage>,
    agreements: Vec<(String, String)>,
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// Whether only the spec's mistakes are wanted, and not every value with its origin.
    brief: bool,
}

impl<'a> Spec<'a> {
    /// Reads the file at `path` with all that it extends, and applies `flags` of the form `KEY=VALUE`.
    /// A `[sweep]` in it has no effect; see [`Sweep`](crate::Sweep).
    #[doc(hidden)]
    pub fn load(path: &Path, flags: &[String], catalog: &'a Catalog, entries: &Entries) -> Result<Self> {
        let entries = entries.around(path)?;
        let mut stack = Stack::new(&entries, catalog);
        stack.push_file(path)?;
        for flag in flags.iter() {
            stack.push_flag(flag)?;
        }
        Ok(Self::new(path.display().to_string(), stack, catalog))
    }

    /// Like [`Spec::load`], for the `spec.toml` of a run or a model, which an earlier release may have written.
    #[doc(hidden)]
    pub fn load_stored(
        path: &Path,
        flags: &[String],
        catalog: &'a Catalog,
        entries: &Entries,
    ) -> Result<Self> {
        let stored = StoredSpec::parse(&read_source(path)?.text, catalog.upgrades);
        Self::load(path, &[&stored.flags(), flags].concat(), catalog, entries)
    }

    /// Like [`Spec::load`], for a spec in memory that messages call `name`.
    #[doc(hidden)]
    pub fn parse(
        name: &str,
        text: &str,
        flags: &[String],
        catalog: &'a Catalog,
        entries: &Entries,
    ) -> Result<Self> {
        let mut stack = Stack::new(entries, catalog);
        stack.push(SourceFile { name: name.into(), text: text.into(), folder: ".".into() }, Rank::File);
        for flag in flags.iter() {
            stack.push_flag(flag)?;
        }
        Ok(Self::new(name.into(), stack, catalog))
    }

    /// A resolved spec's `tables` with `overrides` on top. No file is read, and no text is parsed.
    #[doc(hidden)]
    pub fn of_tables(
        name: &str,
        tables: &Map<String, Value>,
        overrides: &[Override],
        catalog: &'a Catalog,
    ) -> Self {
        let mut layers = vec![Layer::of_values(name, tables.clone().into(), Rank::File)];
        layers.extend(overrides.iter().map(Layer::of_override));
        let mut spec = Self::unchecked(name.into(), layers, Vec::new(), catalog);
        spec.validate(|_| true);
        spec
    }

    fn new(name: String, Stack { layers, diagnostics, .. }: Stack, catalog: &'a Catalog) -> Self {
        let mut spec = Self::unchecked(name, layers, diagnostics, catalog);
        spec.validate(|_| true);
        spec
    }

    pub(crate) fn unchecked(
        name: String,
        layers: Vec<Layer>,
        mut diagnostics: Vec<Diagnostic>,
        catalog: &'a Catalog,
    ) -> Self {
        let merged = Merged::new(layers, catalog, &mut diagnostics);
        let (checked, taken, switches, stages, agreements) = Default::default();
        Self {
            name,
            catalog,
            merged,
            checked,
            taken,
            switches,
            stages,
            agreements,
            diagnostics,
            brief: false,
        }
    }

    /// Checks the top-level keys that are `chosen`. Each must be chosen once.
    pub(crate) fn validate(&mut self, chosen: impl Fn(&str) -> bool) {
        let root = self.merged.values.as_object().into_iter().flatten();
        let root =
            root.filter(|(key, _)| chosen(key)).map(|(key, value)| (key.clone(), value.clone())).collect();
        let keys = self.catalog.keys();
        let checked = self.validator().table(&[], &root, keys, "the spec");
        self.checked.extend(checked.into_iter().flatten());
    }

    pub(crate) fn validator(&mut self) -> ShapeValidator<'_> {
        let Self { catalog, merged, diagnostics, stages, .. } = self;
        ShapeValidator { catalog, merged, diagnostics, stages }
    }

    /// Makes [`Spec::finish`] quick: of a spec with no stage, it then resolves only the warnings and notes.
    #[must_use]
    #[doc(hidden)]
    pub fn brief(self) -> Self {
        Self { brief: true, ..self }
    }

    /// Everything that the spec may say.
    #[doc(hidden)]
    pub fn catalog(&self) -> &'a Catalog {
        self.catalog
    }

    /// Whether any layer sets the dotted `key`.
    pub fn sets(&self, key: &str) -> bool {
        self.merged.origin(&split_key(key)).is_some()
    }

    /// The `type` of the table for kind `K`, for messages.
    #[doc(hidden)]
    pub fn type_of<K: Kind + ?Sized>(&self) -> &str {
        self.type_in(K::NAME)
    }

    /// The `type` of the top-level `table`, for messages.
    #[doc(hidden)]
    pub fn type_in(&self, table: &str) -> &str {
        self.checked.get(table).and_then(|table| table["type"].as_str()).unwrap_or_default()
    }

    /// Takes the component that the table for kind `K` chooses.
    #[doc(hidden)]
    pub fn component<K: Kind + ?Sized>(&mut self) -> Option<Box<K>> {
        if self.untyped::<K>().is_some() {
            let names = one_of(self.catalog.names::<K>());
            let help = format!(
                "set `{}.type` to {names}, or extend an entry that does (see `clinlab list`)",
                K::NAME
            );
            self.report(Problem::new(K::NAME, format!("{} chooses no {}", self.name, K::NAME), help));
        }
        self.take_component()
    }

    /// Like [`Spec::component`], but a table that is missing or has no `type` chooses `default`.
    #[doc(hidden)]
    pub fn component_or<K: Kind + ?Sized>(&mut self, default: &str) -> Option<Box<K>> {
        if let Some(mut table) = self.untyped::<K>() {
            table.insert("type".into(), default.into());
            let checked = self.check(K::NAME, &table.into(), &Shape::Component(K::NAME.into()))?;
            self.checked.insert(K::NAME.into(), checked);
        }
        self.take_component()
    }

    /// The table for kind `K`, or an empty one, if it is certain that no layer gives it a `type`.
    fn untyped<K: Kind + ?Sized>(&self) -> Option<Map<String, Value>> {
        let table = self.merged.values.get(K::NAME).map(Value::as_object);
        let lacks_type = table.is_none_or(|table| table.is_some_and(|table| !table.contains_key("type")));
        (lacks_type && self.merged.whole()).then(|| table.flatten().cloned().unwrap_or_default())
    }

    fn take_component<K: Kind + ?Sized>(&mut self) -> Option<Box<K>> {
        self.taken.insert(K::NAME.into(), None);
        let chosen = self.catalog.chosen(K::NAME, self.checked.get(K::NAME)?)?;
        let (component, inputs) = self.build(K::NAME, chosen)?;
        self.taken.insert(K::NAME.into(), inputs);
        Some(component)
    }

    /// Builds the component that the option at the dotted `key` holds.
    #[doc(hidden)]
    pub fn choice<K: Kind + ?Sized>(&mut self, key: &str, choice: &Choice<K>) -> Option<Box<K>> {
        let checked = self.check(key, &choice.value, &Shape::Component(K::NAME.into()))?;
        Some(self.build(key, self.catalog.chosen(K::NAME, &checked)?)?.0)
    }

    /// Takes a top-level value or plain table. What is missing or bad is at its default.
    #[doc(hidden)]
    pub fn settings<T: DeserializeOwned + Serialize + Default>(&mut self, key: &str) -> T {
        self.taken.insert(key.into(), None);
        let value = self.checked.entry(key).or_insert_with(|| json!(T::default()));
        T::deserialize(&*value).unwrap_or_else(|cause| {
            self.report(Problem::new(key, format!("`{key}` cannot be read: {cause}"), ""));
            T::default()
        })
    }

    /// Takes a plain table that switches something on, if any layer sets it.
    #[doc(hidden)]
    pub fn optional<T: DeserializeOwned + Serialize + Default>(&mut self, key: &str) -> Option<T> {
        self.sets(key).then(|| {
            self.switches.push(key.into());
            self.settings(key)
        })
    }

    /// If a stage makes the input at `stage`, demands that `key` have the same value there as here.
    #[doc(hidden)]
    pub fn agree(&mut self, stage: &str, key: &str) {
        self.agreements.push((stage.into(), key.into()));
    }

    fn check(&mut self, key: &str, value: &Value, shape: &Shape) -> Option<Value> {
        self.validator().value(&split_key(key), value, shape)
    }

    fn build<K: Kind + ?Sized>(
        &mut self,
        key: &str,
        (component, options): (&Registration, Map<String, Value>),
    ) -> Option<(Box<K>, Option<Vec<Input>>)> {
        let Some(parse) = component.parser::<K>() else {
            let message = format!("the {} `{}` does not suit this task", K::NAME, component.name);
            let help = format!("choose {}", one_of(self.catalog.names::<K>()));
            self.report(Problem::new(format!("{key}.type"), message, help));
            return None;
        };
        let parsed = parse(options.into());
        let unreadable =
            |cause| self.report(Problem::new(key, format!("`{key}` cannot be read: {cause}"), ""));
        let Parsed { boxed, problems, inputs } = parsed.map_err(unreadable).ok()?;
        for problem in problems {
            self.report(problem.within(key));
        }
        Some((*boxed.downcast().expect("the parser was found by this trait"), inputs))
    }

    /// Records a mistake that only the caller can see, such as parts that do not fit together.
    pub fn report(&mut self, problem: Problem) {
        self.report_at(&split_key(&problem.key), problem.message, &problem.help);
    }

    pub(crate) fn report_at(&mut self, key: &[String], message: String, help: &str) {
        let location = self.merged.nearest_origin(key).map(|origin| origin.value.clone());
        self.diagnostics.push(Diagnostic::error(location, message, help));
    }

    /// Gives every mistake, or else the resolved spec and what was `built` from it.
    ///
    /// # Panics
    /// If nothing was built, yet no mistake was recorded.
    #[doc(hidden)]
    pub fn finish<T>(mut self, built: Option<T>) -> Result<(T, Resolved)> {
        self.verdict()?;
        let keys = self.merged.values.as_object().into_iter().flat_map(Map::keys);
        for key in
            keys.filter(|key| !self.taken.contains_key(*key) && ![SWEEP, CLAIMS].contains(&key.as_str()))
        {
            let location = self.merged.origin(&split_key(key)).map(|origin| origin.name.clone());
            let help = format!("remove it, or write `unset = \"{key}\"`");
            self.diagnostics.push(Diagnostic::warning(
                location,
                format!("[{key}] is not used by this model"),
                help,
            ));
        }
        Ok((built.expect("a part is missing only after a mistake"), self.resolve()))
    }

    /// Every mistake so far.
    pub(crate) fn verdict(&mut self) -> Result<()> {
        let place = |diagnostic: &Diagnostic| {
            diagnostic.location.as_ref().map(|at| (at.source.name.clone(), at.span.start))
        };
        self.diagnostics.sort_by_key(place);
        self.diagnostics.dedup_by(|a, b| a.message == b.message && place(a) == place(b));
        let errors =
            self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
        if errors == 0 {
            Ok(())
        } else {
            Err(Error::mistakes(&self.name, errors, self.rendered(Severity::Error)))
        }
    }

    fn rendered(&self, severity: Severity) -> impl Iterator<Item = String> {
        self.diagnostics
            .iter()
            .filter(move |diagnostic| diagnostic.severity == severity)
            .map(Diagnostic::render)
    }

    fn resolve(&self) -> Resolved {
        let (warnings, notes) =
            (self.rendered(Severity::Warning).collect(), self.rendered(Severity::Note).collect());
        let in_use = |stage: &&Stage| self.taken.contains_key(&split_key(&stage.key)[0]);
        let stages: Vec<_> = self.stages.iter().filter(in_use).cloned().collect();
        let mut resolved =
            Resolved { warnings, notes, stages, agreements: self.agreements.clone(), ..Resolved::default() };
        if self.brief && resolved.stages.is_empty() {
            return resolved;
        }
        let origin =
            |key: &[String]| self.merged.origin(key).map_or("default".into(), |origin| origin.name.brief());
        for field in self.catalog.keys() {
            let (key, Some(declared)) = (&field.name, self.taken.get(&field.name)) else {
                resolved.unused.push(field.name.clone());
                continue;
            };
            let mut recorder = SettingsRecorder {
                catalog: self.catalog,
                resolved: &mut resolved,
                origin: &origin,
                paths: Vec::new(),
            };
            let role = KeyRole { trains: true, at_default: false };
            let written = recorder.record(&split_key(key), &self.checked[key], &field.shape, role);
            if self.switches.contains(key) {
                recorder.note_presence(&split_key(key), role);
            }
            let named = |input: &Input| Input { name: format!("{key}.{}", input.name), ..input.clone() };
            let inputs =
                declared.as_ref().map_or(recorder.paths, |inputs| inputs.iter().map(named).collect());
            resolved.inputs.extend(inputs);
            resolved.written.insert(key.clone(), written);
        }
        for input in &mut resolved.inputs {
            input.made_by = resolved.stages.iter().find_map(|stage| stage.mark(&input.path));
        }
        resolved
    }
}
