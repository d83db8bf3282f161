//! Three specs, divided by lines of dashes, which may extend one another as `a.toml`, `b.toml` and `models/c`.

#![no_main]

use clinlab_data::Source;
use clinlab_fuzz::{CATALOG, finish, write};
use clinlab_spec::{Entries, Selection, Sweep};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut parts = text.split("\n---\n");
    let [first, ..] =
        ["a.toml", "b.toml", "registry/models/c.toml"].map(|name| write(name, parts.next().unwrap_or("")));
    if let Ok(sweep) = Sweep::load(&first, &Selection::default(), &CATALOG, &Entries::default()) {
        for variant in &sweep.variants {
            for point in variant.points().iter().take(2) {
                finish::<dyn Source>(variant.spec(point));
            }
        }
    }
});
