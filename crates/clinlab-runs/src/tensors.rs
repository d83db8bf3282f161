//! Named matrices in a safetensors file, with a JSON record and a checksum in its header.

use std::{collections::BTreeMap, path::Path};

use clinlab_spec::{AtPath, Result};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};

use crate::{Digest, Stored, files::damaged, write_atomically};

/// One key, because safetensors writes several in a random order.
const HEADER_KEY: &str = "clinlab";

/// A row-major matrix in main memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
            sums.iter_mut().zip(self.row(row)).for_each(|(sum, value)| *sum += value);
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
struct Header {
    checksum: Digest,
    record: serde_json::Value,
}

impl Stored for Header {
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
        let record = record.to_string();
        let arrays =
            self.0.iter().flat_map(|(name, array)| [name.as_bytes(), bytemuck::cast_slice(&array.values)]);
        Digest::of_parts(arrays.chain([record.as_bytes()]))
    }

    /// Writes the matrices, and `record` with them, in one step.
    pub fn save(&self, path: &Path, record: &impl Serialize) -> Result<()> {
        let record = serde_json::to_value(record).writing(path)?;
        let header = Header { checksum: self.checksum(&record), record };
        let views = self.0.iter().map(|(name, array)| {
            let view = TensorView::new(Dtype::F32, array.shape.into(), bytemuck::cast_slice(&array.values));
            (name, view.expect("an array fills its shape"))
        });
        let metadata = [(HEADER_KEY.into(), header.to_json())].into();
        write_atomically(path, safetensors::serialize(views, Some(metadata)).writing(path)?)
    }

    /// Reads and verifies what [`Tensors::save`] wrote.
    pub fn load<Record: serde::de::DeserializeOwned>(path: &Path) -> Result<(Self, Record)> {
        let bytes = std::fs::read(path).reading(path)?;
        let (_, metadata) = SafeTensors::read_metadata(&bytes).map_err(|cause| damaged(path, cause))?;
        let header = metadata.metadata().as_ref().and_then(|metadata| metadata.get(HEADER_KEY));
        let header = Header::from_json(header.ok_or_else(|| damaged(path, "it has no checksum"))?, path)?;
        let mut tensors = Self::default();
        for (name, view) in SafeTensors::deserialize(&bytes).map_err(|cause| damaged(path, cause))?.iter() {
            let (Dtype::F32, &[rows, columns]) = (view.dtype(), view.shape()) else {
                return Err(damaged(path, format!("`{name}` is not a matrix of f32")));
            };
            let values = view.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
            tensors.0.insert(name.into(), Array { shape: [rows, columns], values });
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
}
