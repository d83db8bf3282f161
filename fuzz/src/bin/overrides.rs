//! `--set` flags, one on each line, on a sweep.

#![no_main]

use std::{path::PathBuf, sync::LazyLock};

use clinlab_data::Source;
use clinlab_fuzz::{CATALOG, finish, write};
use clinlab_spec::{Entries, Selection, Sweep};

static SPEC: LazyLock<PathBuf> = LazyLock::new(|| {
    write("spec.toml", "data.type = 'synthetic'\n[sweep.variants]\na.grid.data.labels = [2, 3]\nb = {}")
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let selection = Selection { flags: text.lines().map(String::from).collect(), ..Selection::default() };
    if let Ok(sweep) = Sweep::load(&SPEC, &selection, &CATALOG, &Entries::default()) {
        for variant in &sweep.variants {
            for point in variant.points().iter().take(2) {
                finish::<dyn Source>(variant.spec(point));
            }
        }
    }
});
