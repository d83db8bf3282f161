//! One spec for each point of a `[sweep]`.
//!
//! Each variant is layered like a spec of its own, so `extends`, `unset` and `--set` work on the
//! `[sweep]` table too. Its axes are then read from the merged table.

mod axes;
mod claims;
mod space;
mod table;
mod variant;

use std::path::Path;

pub use axes::Assignment;
pub use claims::ClaimConfig;
use serde_json::Value;
pub use space::Dimension;
use table::SweepConfig;
pub use table::{Method, Pruning, Range, Search};
pub use variant::Variant;

use crate::{
    Catalog, Entries, Error, Result, Spec,
    extends::Stack,
    keys::{CLAIMS, SWEEP},
    layer::{Key, Rank, child, split_key},
    merge::Merged,
    suggestion,
};

/// The key that `sweep.folds` sets.
pub const FOLD: &str = "split.fold";
/// The variant of a spec that names none.
pub const DEFAULT_VARIANT: &str = "default";
const MOST_RUNS: usize = 100_000;
const MOST_VARIANTS: usize = 1000;

/// Allows `[sweep]` and `[[claims]]` in a spec.
pub fn register_sweep(catalog: &mut Catalog) {
    catalog.key::<SweepConfig>(SWEEP);
    catalog.key::<claims::Claims>(CLAIMS);
}

/// What the command line changes in a sweep.
#[derive(Clone, Default)]
pub struct Selection {
    /// Each is `[VARIANT:]KEY=VALUE`.
    pub flags: Vec<String>,
    /// The only variants wanted, if any are named.
    pub variants: Vec<String>,
    /// The seeds to use instead of the spec's, if any are named.
    pub seeds: Vec<u64>,
}

/// A spec with its variants. One with no `[sweep]` has one variant, of one point.
#[non_exhaustive]
pub struct Sweep<'a> {
    /// In the order written.
    pub variants: Vec<Variant<'a>>,
    /// Whether the spec has a `[sweep]`.
    pub is_declared: bool,
    /// The results that the spec claims.
    pub claims: Vec<ClaimConfig>,
}

impl<'a> Sweep<'a> {
    /// Reads the file at `path`. An error lists the mistakes in the `[sweep]` table; those of each
    /// point are in its [`Spec`].
    pub fn load(path: &Path, selection: &Selection, catalog: &'a Catalog, entries: &Entries) -> Result<Self> {
        let entries = entries.around(path)?;
        let mut files = Stack::new(&entries, catalog);
        files.push_file(path)?;
        Self::read(path.display().to_string(), files, selection, catalog)
    }

    /// Reads the registry's `entry`, in the project of the spec at `reader`.
    pub fn of_entry(
        entry: &str,
        reader: &Path,
        selection: &Selection,
        catalog: &'a Catalog,
        entries: &Entries,
    ) -> Result<Self> {
        let entries = entries.around(reader)?;
        let mut files = Stack::new(&entries, catalog);
        files.push(entries.source(entry)?, Rank::File);
        Self::read(entry.into(), files, selection, catalog)
    }

    fn read(name: String, files: Stack, selection: &Selection, catalog: &'a Catalog) -> Result<Self> {
        let merge = |stack: &Stack| Merged::new(stack.layers.clone(), catalog, &mut Vec::new());

        let in_files = variant_names(&merge(&files));
        let mut all = files.clone();
        let flags: Vec<_> = selection.flags.iter().map(|flag| scope(flag, &in_files)).collect();
        for (_, flag) in flags.iter().filter(|(variant, _)| variant.is_none()) {
            all.push_flag(flag)?;
        }
        let base = merge(&all);
        let declared = variant_names(&base);
        let names = if declared.is_empty() { vec![DEFAULT_VARIANT.into()] } else { declared.clone() };
        if names.len() > MOST_VARIANTS {
            return Err(too_large(&name, MOST_VARIANTS, "variants"));
        }
        let mut asked = flags
            .iter()
            .filter_map(|(variant, _)| *variant)
            .chain(selection.variants.iter().map(String::as_str));
        if let Some(unknown) = asked.find(|asked| names.iter().all(|name| name != asked)) {
            return Err(
                Error::input(format!("{name} has no variant `{unknown}`")).help(suggestion(unknown, &names))
            );
        }

        let (mut variants, mut tables) = (Vec::new(), Vec::new());
        for variant in &names {
            let mut stack = files.clone();
            push_variant(&mut stack, &base, variant);
            let ours = flags.iter().filter(|(scope, _)| scope.is_none_or(|scope| scope == variant));
            for (_, flag) in ours {
                stack.push_flag(flag)?;
            }
            let mut table =
                Spec::unchecked(name.clone(), stack.layers.clone(), stack.diagnostics.clone(), catalog);
            if let Some(inner) = variant_names(&table.merged).iter().find(|inner| !declared.contains(inner)) {
                let message = format!("the variant `{variant}` has variants of its own");
                table.report_at(&child(&variants_key(), inner), message, "extend a spec that has none");
            }
            variants.push(Variant::read(variant, &mut table, stack, &selection.seeds));
            tables.push(table);
        }
        for (variant, table) in variants.iter().zip(&mut tables) {
            variant.check_exclusions(table, &variants);
        }
        let mut mistakes: Vec<String> = Vec::new();
        for error in tables.iter_mut().filter_map(|table| table.verdict().err()) {
            mistakes.extend(
                error.diagnostics().iter().filter(|one| !mistakes.contains(one)).cloned().collect::<Vec<_>>(),
            );
        }
        let is_declared = tables.iter().any(|table| table.sets(SWEEP));
        // Without a sweep, a spec's mistakes are best told together with those that only its parts can find.
        if is_declared && !mistakes.is_empty() {
            return Err(Error::mistakes(&name, mistakes.len(), mistakes.into_iter()));
        }
        let is_chosen =
            |variant: &&Variant| selection.variants.is_empty() || selection.variants.contains(&variant.name);

        let mut whole = Spec::unchecked(name.clone(), all.layers, Vec::new(), catalog);
        // Checking a claim lists the points of its variant, chosen or not.
        let listed = variants.iter().filter(|variant| whole.sets(CLAIMS) || is_chosen(variant));
        if listed.map(Variant::most_runs).fold(0, usize::saturating_add) > MOST_RUNS {
            return Err(too_large(&name, MOST_RUNS, "runs"));
        }
        whole.diagnostics.clear();
        let claims = ClaimConfig::read_all(&mut whole, &variants);
        whole.verdict()?;
        variants.retain(|variant| is_chosen(&variant));
        Ok(Self { variants, is_declared, claims })
    }
}

fn too_large(name: &str, limit: usize, things: &str) -> Error {
    Error::input(format!("{name} has more than {limit} {things}, the limit for a sweep"))
        .help("list fewer values, divide it into several specs, or use [sweep.search]")
}

fn variants_key() -> Key {
    split_key("sweep.variants")
}

fn variant_names(merged: &Merged) -> Vec<String> {
    let tables = merged.layers.iter().filter_map(|layer| layer.get(&variants_key())?.as_object());
    let mut seen = std::collections::BTreeSet::new();
    tables.flat_map(|table| table.keys()).filter(|name| seen.insert(*name)).cloned().collect()
}

/// Divides `[VARIANT:]KEY=VALUE` after the variant, whose name may hold any character.
fn scope<'f>(flag: &'f str, variants: &[String]) -> (Option<&'f str>, &'f str) {
    let is_named = |name: &&String| flag.strip_prefix(*name).is_some_and(|rest| rest.starts_with(':'));
    let known = variants.iter().filter(is_named).map(String::len).max();
    let colon = known.or_else(|| flag.split('=').next()?.rfind(':'));
    colon.map_or((None, flag), |at| (Some(&flag[..at]), &flag[at + 1..]))
}

/// Adds what each layer of `base` says under `[sweep.variants.NAME]`.
fn push_variant(stack: &mut Stack, base: &Merged, name: &str) {
    let key = child(&variants_key(), name);
    stack.forget_entries();
    for layer in base.layers.iter().filter(|layer| layer.get(&key).is_some_and(Value::is_object)) {
        let rank = layer.rank.max(Rank::File);
        let Some(mut keys) = layer.part(&key, &[], rank) else { continue };
        // Exclusions add to the outer ones, so they are read where they stand.
        keys.remove(&["exclude".into()]);
        let mut shape = Vec::new();
        for name in SweepConfig::OF_VARIANTS {
            shape.extend(keys.part(&[name.into()], &[SWEEP.into(), name.into()], rank));
            keys.remove(&[name.into()]);
        }
        for layer in [keys].into_iter().chain(shape) {
            stack.push_layer(layer);
        }
    }
}
