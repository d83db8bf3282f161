//! The crates depend on one another as `docs/architecture.md` says.

use std::{collections::BTreeSet, fs, path::Path};

fn read(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

#[test]
fn each_crate_uses_what_the_map_says_and_only_those_below_it() {
    let page = read("docs/architecture.md");
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `clinlab-")?.split_once('`'));
    let mut below = BTreeSet::from(["burn"]);
    for (name, row) in rows.rev() {
        let said = row.rsplit('|').nth(1).unwrap().split([',', ' ']).filter(|name| !name.is_empty());
        let manifest: toml::Table = read(&format!("crates/clinlab-{name}/Cargo.toml")).parse().unwrap();
        let used = manifest["dependencies"].as_table().unwrap().keys();
        let used =
            used.filter_map(|key| key.strip_prefix("clinlab-").or(key.starts_with("burn").then_some("burn")));
        let used = BTreeSet::from_iter(used);
        assert_eq!(used, said.collect(), "{name}");
        assert!(used.is_subset(&below), "{name}");
        below.insert(name);
    }
    let members = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("crates")).unwrap().flatten();
    assert_eq!(
        members.filter(|it| it.file_name().to_string_lossy().starts_with("clinlab-")).count(),
        below.len() - 1
    );
}
