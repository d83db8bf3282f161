//! No two modules of a crate depend on each other, however indirectly. A module and those inside it count as one
//! towards its siblings, and may use each other: a parent declares a trait, and registers the children that implement it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Attribute, ItemMod, ItemUse, UseTree, visit::Visit};
use walkdir::WalkDir;

/// A module's path from its crate's root, or a path as the code writes it.
type Segments = Vec<String>;

/// The paths that one file names.
#[derive(Default)]
struct Module {
    /// By the name that each gets.
    imports: BTreeMap<String, Segments>,
    paths: Vec<Segments>,
}

impl Module {
    fn parse(source: &str) -> Self {
        let mut module = Self::default();
        module.visit_file(&syn::parse_file(source).unwrap());
        module
    }

    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_use(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Glob(_) => self.paths.push(prefix.to_vec()),
            UseTree::Name(syn::UseName { ident: name @ ident })
            | UseTree::Rename(syn::UseRename { ident, rename: name, .. }) => {
                self.imports.insert(name.to_string(), with(ident));
                self.paths.push(with(ident));
            }
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        let is_for_tests =
            |attribute: &Attribute| attribute.parse_args::<syn::Ident>().is_ok_and(|it| it == "test");
        if !item.attrs.iter().any(is_for_tests) {
            syn::visit::visit_item_mod(self, item);
        }
    }
}

struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(source: &Path) -> Self {
        let mut modules = BTreeMap::new();
        for file in WalkDir::new(source).into_iter().flatten().filter(|it| it.file_type().is_file()) {
            let path = file.path().strip_prefix(source).unwrap().with_extension("");
            let names = path.iter().map(|name| name.to_str().unwrap().to_owned());
            let names: Segments = names.filter(|name| name != "mod" && name != "lib").collect();
            if file.path().extension().is_some_and(|it| it == "rs") && !names.contains(&"tests".into()) {
                modules.insert(names, Module::parse(&fs::read_to_string(file.path()).unwrap()));
            }
        }
        Self(modules)
    }

    /// The module that defines what `path` names in the module `from`, through any re-exports.
    fn resolve(&self, from: &[String], path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return from.to_vec() };
        let child = [from, &path[..1]].concat();
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "self" => self.resolve(from, rest),
            "super" => self.resolve(&from[..from.len().saturating_sub(1)], rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ => match self.0[from].imports.get(first).filter(|import| import[0] != *first) {
                Some(import) => self.resolve(from, &[import, rest].concat()),
                None => from.to_vec(),
            },
        }
    }

    /// Each dependency between siblings that lies on a cycle.
    fn cycles(&self) -> Vec<String> {
        let mut edges = BTreeSet::new();
        for (name, module) in &self.0 {
            for target in module.paths.iter().map(|path| self.resolve(name, path)) {
                if let Some(fork) = name.iter().zip(&target).position(|(a, b)| a != b) {
                    edges.insert((name[..=fork].join("::"), target[..=fork].join("::")));
                }
            }
        }
        let leads_back = |(from, to): &&(String, String)| {
            let (mut seen, mut open) = (BTreeSet::new(), vec![to]);
            while let Some(module) = open.pop() {
                open.extend(edges.iter().filter(|(a, b)| a == module && seen.insert(b)).map(|(_, b)| b));
            }
            seen.contains(from)
        };
        edges.iter().filter(leads_back).map(|(from, to)| format!("{from} uses {to}")).collect()
    }
}

#[test]
fn no_crate_has_a_cycle_of_modules() {
    let mut cycles = BTreeMap::new();
    for folder in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("crates")).unwrap().flatten() {
        let modules = Crate::read(&folder.path().join("src"));
        assert!(!modules.0.is_empty());
        cycles.insert(folder.file_name(), modules.cycles());
    }
    cycles.retain(|_, found| !found.is_empty());
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn a_cycle_is_found_through_a_re_export_and_a_nested_module() {
    let cycles = |last: &str| {
        let files = [
            ("", "pub use a::A;"),
            ("a", "use crate::b::B;"),
            ("b", ""),
            ("b inner", "fn f() { super::super::c::g() }"),
            ("c", last),
        ];
        let module = |(name, source): (&str, _)| {
            (name.split_whitespace().map(String::from).collect(), Module::parse(source))
        };
        Crate(files.into_iter().map(module).collect()).cycles()
    };
    assert_eq!(cycles("use crate::{A as Renamed};"), ["a uses b", "b uses c", "c uses a"]);
    assert!(cycles("#[cfg(test)] mod tests { use crate::A; }").is_empty());
}
