//! A read-only array, in memory or in a file.

use std::{fs::File, io, ops::Deref, sync::Arc};

use bytemuck::Pod;
use memmap2::Mmap;

enum Storage<T> {
    Memory(Vec<T>),
    File(Arc<Mmap>),
}

/// A read-only array, in memory or in a mapped file. Its clones share the values.
#[derive(Clone)]
pub struct MappedVec<T>(Arc<Storage<T>>);

impl MappedVec<u8> {
    /// Maps a file that nothing will write to again.
    #[expect(unsafe_code, reason = "a file cannot be mapped without it")]
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: only scratch files and cache entries are mapped. Both are private, and are never changed in place.
        let map = unsafe { Mmap::map(file) }?;
        Ok(Self(Arc::new(Storage::File(Arc::new(map)))))
    }

    /// The values whose bytes these are.
    pub fn cast<T: Pod>(&self) -> MappedVec<T> {
        MappedVec(Arc::new(match &*self.0 {
            Storage::Memory(bytes) => Storage::Memory(bytemuck::pod_collect_to_vec(bytes)),
            Storage::File(map) => Storage::File(map.clone()),
        }))
    }
}

impl<T> MappedVec<T> {
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> From<Vec<T>> for MappedVec<T> {
    fn from(values: Vec<T>) -> Self {
        Self(Arc::new(Storage::Memory(values)))
    }
}

impl<T> Default for MappedVec<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T: Pod> Deref for MappedVec<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &*self.0 {
            Storage::Memory(values) => values,
            Storage::File(map) => bytemuck::cast_slice(map),
        }
    }
}
