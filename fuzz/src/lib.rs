//! What the fuzz targets share. An error is a right answer; a panic, a hang or a huge allocation is a finding.

use std::{fs, path::PathBuf, sync::LazyLock};

use clinlab_data::Source;
use clinlab_report::{ReportFormat, ResultsTable, Settings, SweepRecord, TableOptions, Test};
use clinlab_spec::{Catalog, Entries, Kind, Spec};

/// The tables that need no tensors. They have options of every shape.
pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    clinlab_data::register(&mut catalog);
    clinlab_clinical::register(&mut catalog);
    clinlab_text::register(&mut catalog);
    clinlab_metrics::register(&mut catalog);
    clinlab_spec::register_sweep(&mut catalog);
    catalog.key::<u64>("seed");
    catalog
});

pub static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());

pub fn write(name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = SCRATCH.join(name);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
    path
}

/// Splits one input into the contents of `N` files, at its form feeds.
pub fn parts<const N: usize>(bytes: &[u8]) -> [&[u8]; N] {
    let mut parts = bytes.splitn(N, |&byte| byte == 0x0c);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// The `[data]` table with these `options`.
pub fn source(options: String) -> Box<dyn Source> {
    spec(&format!("data = {{ {options} }}")).component().unwrap()
}

pub fn spec(text: &str) -> Spec<'static> {
    Spec::parse("fuzz", text, &[], &CATALOG, &Entries::default()).unwrap()
}

/// Builds a component, and renders whatever there is to say.
pub fn finish<K: Kind + ?Sized>(mut spec: Spec) {
    let built = spec.component::<K>();
    _ = spec.finish(built).map(|(_, resolved)| resolved.to_toml(&[])).map_err(|error| error.to_string());
}

/// Does to `record` all that `report` and `verify` do.
pub fn review(record: &SweepRecord) {
    let Some(first) = record.rows.first() else { return };
    for test in [None, Some(Test::Bootstrap), Some(Test::T)] {
        let view =
            TableOptions { baseline: Some(first.name.clone()), test, digits: 3, ..TableOptions::default() };
        let Ok(table) = ResultsTable::new(record, &view) else { continue };
        for format in [
            ReportFormat::Text,
            ReportFormat::Markdown,
            ReportFormat::Latex,
            ReportFormat::Csv,
            ReportFormat::Json,
            ReportFormat::Html,
        ] {
            format.write(&table);
        }
    }
    for row in &record.rows {
        row.misstatements(first, true);
        for run in row.runs.iter() {
            _ = row.judge_again(run, Some(first), None, None);
        }
    }
    for (a, b) in record.outcomes().zip(record.outcomes().skip(1)) {
        a.provenance.differences(&b.provenance, [&Settings::default(); 2]);
    }
}
