//! Each file of a stored run, with a manifest that vouches for it.

#![no_main]

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use clinlab_fuzz::{SCRATCH, review, write};
use clinlab_report::{Resampling, Row, Run, RunResults, SweepRecord};
use clinlab_runs::{Digest, RunFolder, Tensors, entries};
use clinlab_spec::Result;

const FILES: [&str; 5] =
    ["manifest.json", "metrics.json", "history.json", "statistics/test.json", "labels/test.jsonl"];

static STORED: LazyLock<PathBuf> = LazyLock::new(|| {
    let runs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stored/1/finished/multilabel/default");
    entries(&runs).remove(0)
});

fn report() -> Result<()> {
    let mut manifest = RunFolder::manifest_at(&SCRATCH)?.unwrap();
    manifest.files = FILES.map(|name| (name.into(), Digest::of_file(&SCRATCH.join(name)).unwrap())).into();
    let row = |name: &str| {
        let run = Run { outcome: Some(RunResults::read(&SCRATCH, &manifest)?), ..Run::default() };
        Ok(Row { name: name.into(), runs: vec![run], ..Row::default() })
    };
    let mut record = SweepRecord {
        rows: ["a", "b"].into_iter().map(row).collect::<Result<_>>()?,
        ..SweepRecord::default()
    };
    record.resample(&["test".into()], &[], Resampling { resamples: 3, baseline: Some("a".into()) })?;
    review(&record);
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Each file is known by a key that the others lack.
    let keys = ["\"attempts\"", "\"baseline\"", "\"merit\"", "\"patients\"", "\"train_count\""];
    let text = String::from_utf8_lossy(bytes);
    let Some(chosen) = keys.iter().position(|key| text.contains(key)) else {
        _ = Tensors::load::<()>(&write("weights.safetensors", bytes));
        return;
    };
    for name in FILES.iter() {
        _ = write(name, fs::read(STORED.join(name)).unwrap());
    }
    write(FILES[chosen], bytes);
    _ = report();
});
