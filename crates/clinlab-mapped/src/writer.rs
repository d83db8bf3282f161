//! Writes an array from its start to its end.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use bytemuck::Pod;
use clinlab_spec::{AtPath, Result};

use crate::{MOST_BYTES_IN_MEMORY, MappedVec, ScratchFile};

const BUFFER_BYTES: usize = 1 << 20;

/// Collects values in memory, and moves them to a scratch file once they are many.
#[derive(Default)]
pub struct ArrayWriter {
    buffer: Vec<u8>,
    /// The file, with the path that errors name.
    file: Option<(File, PathBuf)>,
    bytes: usize,
}

impl ArrayWriter {
    /// A writer to a new private file at `path`, however few the values.
    pub fn create(path: &Path) -> Result<Self> {
        let file =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(path).writing(path)?;
        Ok(Self { file: Some((file, path.into())), ..Self::default() })
    }

    /// The number of bytes so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds one value.
    pub fn push<T: Pod>(&mut self, value: T) -> Result<()> {
        self.extend(&[value])
    }

    /// Adds `values`.
    pub fn extend<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        self.buffer.extend_from_slice(bytemuck::cast_slice(values));
        self.bytes += size_of_val(values);
        if self.file.is_none() && self.bytes > MOST_BYTES_IN_MEMORY {
            let ScratchFile { file, folder } = ScratchFile::new()?;
            self.file = Some((file, folder));
        }
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if let Some((file, path)) = &mut self.file {
            file.write_all(&self.buffer).writing(path)?;
            self.buffer.clear();
            self.buffer.shrink_to(2 * BUFFER_BYTES);
        }
        Ok(())
    }

    /// All that was written.
    pub fn finish(mut self) -> Result<MappedVec<u8>> {
        self.flush()?;
        match self.file {
            Some((file, path)) => MappedVec::map(&file).writing(&path),
            None => Ok(self.buffer.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_whether_or_not_they_were_spilled() {
        for count in [0, 5, MOST_BYTES_IN_MEMORY as u64 / 8 + 1001] {
            let (values, mut writer) = (Vec::from_iter(0..count), ArrayWriter::default());
            values.chunks(1000).try_for_each(|some| writer.extend(some)).unwrap();
            assert_eq!(writer.file.is_some(), count > 5);
            assert!(writer.finish().unwrap().cast::<u64>()[..] == values);
        }
    }
}
