//! Named matrices in a safetensors file, with a JSON record and a checksum in its header.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use clinlab_spec::{AtPath, Result};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};
use serde::{Deserialize, Serialize};

use crate::{Digest, Stored, stored::damaged, write_with};

/// One key, because safetensors writes several in a random order.
const HEADER_KEY: &str = "clinlab";
/// The format's own limit, in bytes.
const LONGEST_HEADER: u64 = 100_000_000;

/// A row-major matrix in main memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Array {
    /// Rows and columns.
    pub shape: [usize; 2],
    /// `rows * columns` values.
    pub values: Vec<f32>,
}

impl Array {
    /// A matrix of zeros.
    pub fn zeros(shape: [usize; 2]) -> Self {
        Self { shape, values: vec![0.0; shape[0] * shape[1]] }
    }

    /// One row.
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.shape[1]..][..self.shape[1]]
    }

    /// The mean of these rows, or zeros if there are none.
    pub fn mean_of(&self, rows: impl Iterator<Item = usize>) -> Vec<f32> {
        let (mut sums, mut count) = (vec![0.0; self.shape[1]], 0.0f32);
        for row in rows {
            for (sum, value) in sums.iter_mut().zip(self.row(row)) {
                *sum += value;
            }
            count += 1.0;
        }
        sums.into_iter().map(|sum| sum / count.max(1.0)).collect()
    }

    /// One row, to change.
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.shape[1]..][..self.shape[1]]
    }
}

/// Matrices by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tensors(pub BTreeMap<String, Array>);

#[derive(Serialize, Deserialize)]
struct TensorsHeader {
    checksum: Digest,
    record: serde_json::Value,
}

impl Stored for TensorsHeader {
    /// The format covers every kind of record: a checkpoint's position, ELMo's sizes and fastText's n-grams.
    const FORMAT: u32 = 1;
}

impl Tensors {
    /// Adds `others`, each under `prefix` followed by its name.
    pub fn nest(&mut self, prefix: &str, others: Self) {
        self.0.extend(others.0.into_iter().map(|(name, array)| (format!("{prefix}{name}"), array)));
    }

    /// Takes out what [`Tensors::nest`] added under `prefix`.
    pub fn unnest(&mut self, prefix: &str) -> Self {
        let nested = self.0.extract_if(.., |name, _| name.starts_with(prefix));
        Self(nested.map(|(name, array)| (name[prefix.len()..].into(), array)).collect())
    }

    fn checksum(&self, record: &serde_json::Value) -> Digest {
        let shapes: Vec<_> = self.0.values().map(|array| array.shape).collect();
        let record = serde_json::json!([record, shapes]).to_string();
        let arrays =
            self.0.iter().flat_map(|(name, array)| [name.as_bytes(), bytemuck::cast_slice(&array.values)]);
        Digest::of_parts(arrays.chain([record.as_bytes()]))
    }

    /// Writes the matrices, and `record` with them, in one step. No copy of them is made, since they may fill
    /// the memory.
    pub fn save(&self, path: &Path, record: &impl Serialize) -> Result<()> {
        let record = serde_json::to_value(record).writing(path)?;
        let header = TensorsHeader { checksum: self.checksum(&record), record };
        let places = self.0.iter().scan(0, |end, (name, array)| {
            let start = std::mem::replace(end, *end + size_of_val(&array.values[..]));
            Some((
                name.clone(),
                TensorInfo { dtype: Dtype::F32, shape: array.shape.into(), data_offsets: (start, *end) },
            ))
        });
        let index = Metadata::new(Some([(HEADER_KEY.into(), header.to_json())].into()), places.collect());
        let mut index = serde_json::to_vec(&index.writing(path)?).writing(path)?;
        index.resize(index.len().next_multiple_of(8), b' ');
        write_with(path, |file| {
            let arrays = self.0.values().map(|array| bytemuck::cast_slice(&array.values));
            [&(index.len() as u64).to_le_bytes()[..], &index]
                .into_iter()
                .chain(arrays)
                .try_for_each(|bytes| file.write_all(bytes))
        })
    }

    /// The checksum that the file at `path` records of its content. Only the header is read.
    pub fn stored_checksum(path: &Path) -> Result<Digest> {
        Ok(Self::open(path)?.2.checksum)
    }

    /// Reads a file up to its first matrix.
    fn open(path: &Path) -> Result<(BufReader<File>, Metadata, TensorsHeader)> {
        let mut file = BufReader::new(File::open(path).reading(path)?);
        let (size, mut length) = (file.get_ref().metadata().reading(path)?.len(), [0; 8]);
        file.read_exact(&mut length).map_err(|cause| damaged(path, cause))?;
        let length = u64::from_le_bytes(length).min(LONGEST_HEADER);
        let index: Metadata =
            serde_json::from_reader((&mut file).take(length)).map_err(|cause| damaged(path, cause))?;
        if size.checked_sub(8 + length) != Some(index.data_len() as u64) {
            return Err(damaged(path, "it is not as long as its header says"));
        }
        let header = index.metadata().as_ref().and_then(|metadata| metadata.get(HEADER_KEY));
        let header =
            TensorsHeader::from_json(header.ok_or_else(|| damaged(path, "it has no checksum"))?, path)?;
        Ok((file, index, header))
    }

    /// Reads and verifies what [`Tensors::save`] wrote.
    pub fn load<Record: serde::de::DeserializeOwned>(path: &Path) -> Result<(Self, Record)> {
        let (mut file, index, header) = Self::open(path)?;
        let mut tensors = Self::default();
        for name in index.offset_keys() {
            let Some((Dtype::F32, &[rows, columns])) = index.info(&name).map(|it| (it.dtype, &it.shape[..]))
            else {
                return Err(damaged(path, format!("`{name}` is not a matrix of f32")));
            };
            let mut array = Array::zeros([rows, columns]);
            file.read_exact(bytemuck::cast_slice_mut(&mut array.values)).reading(path)?;
            tensors.0.insert(name, array);
        }
        if tensors.checksum(&header.record) != header.checksum {
            return Err(damaged(path, "its checksum does not match"));
        }
        Ok((tensors, serde_json::from_value(header.record).map_err(|cause| damaged(path, cause))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_loads_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("weights.safetensors");
        let tensors = Tensors([("w".into(), Array { shape: [1, 3], values: vec![0.1, -2.0, 3e-20] })].into());
        tensors.save(&path, &(7, 0.1 + 0.2)).unwrap();
        assert_eq!(Tensors::load(&path).unwrap(), (tensors, (7, 0.1 + 0.2)));

        let mut bytes = std::fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        for broken in [&bytes[..], &bytes[..bytes.len() - 1], &[]] {
            std::fs::write(&path, broken).unwrap();
            assert!(Tensors::load::<(i32, f64)>(&path).unwrap_err().message().contains("is damaged"));
        }
    }

    #[test]
    fn any_inverted_byte_is_reported_as_damage() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.safetensors");
        let tensors = Tensors([("w".into(), Array { shape: [2, 2], values: vec![1.0; 4] })].into());
        tensors.save(&path, &7).unwrap();
        let sound = std::fs::read(&path).unwrap();
        for (place, mask) in (0..sound.len()).flat_map(|place| [(place, 0xff), (place, 0x01)]) {
            let mut bytes = sound.clone();
            bytes[place] ^= mask;
            std::fs::write(&path, bytes).unwrap();
            assert!(Tensors::load::<i32>(&path).unwrap_err().is_damage(), "byte {place}");
        }
    }
}
