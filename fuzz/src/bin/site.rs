//! A site file, with its times and its options for sbatch.

#![no_main]

use clinlab_fuzz::write;
use clinlab_sweep::slurm::Site;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Site::load(&write("site.toml", bytes)).map(|site| site.has_gpus()).map_err(|error| error.to_string());
});
