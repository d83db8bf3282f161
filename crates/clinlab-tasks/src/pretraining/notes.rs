//! Notes to pretrain or to score on, with the place where what is made of them is kept.

use clinlab_data::Example;
use clinlab_mapped::{ArrayWriter, MappedVec};
use clinlab_runs::{Cache, Digest, Observer, uncached_arrays};
use clinlab_spec::Result;
use serde::{Serialize, de::DeserializeOwned};

pub struct LmNotes<'a> {
    pub examples: Vec<&'a Example>,
    /// The cache, with a digest of these notes' texts.
    pub cached: Option<(&'a Cache, Digest)>,
}

impl<'a> LmNotes<'a> {
    /// Notes that are read only once.
    pub fn uncached(examples: impl IntoIterator<Item = &'a Example>) -> Self {
        Self { examples: examples.into_iter().collect(), cached: None }
    }

    /// [`Cache::arrays`], for what `make` makes of these notes and of `settings`.
    pub fn arrays<T: Serialize + DeserializeOwned, const N: usize>(
        &self,
        kind: &str,
        settings: impl Serialize,
        observer: &dyn Observer,
        make: impl FnOnce(&mut [ArrayWriter; N], &dyn Observer) -> Result<T>,
    ) -> Result<(T, [MappedVec<u8>; N])> {
        match &self.cached {
            Some((cache, digest)) => cache.arrays(kind, &(digest, settings), observer, make),
            None => uncached_arrays(|arrays| make(arrays, observer)),
        }
    }
}
