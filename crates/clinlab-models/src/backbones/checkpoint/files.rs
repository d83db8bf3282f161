//! The files of a checkpoint: safetensors or PyTorch's own format, whole or in shards.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

use clinlab_spec::{AtPath, Error, Result};
use clinlab_table::read_whole;
use half::{bf16, f16};
use memmap2::Mmap;
use pytorch_reader::{DType, PytorchReader};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

pub const SAFETENSORS: &str = "model.safetensors";
/// In the order that transformers prefers them.
const FILES: [&str; 4] =
    [SAFETENSORS, "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"];

pub fn first_file(folder: &Path, names: &[&str]) -> Result<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.is_file()).ok_or_else(|| {
        let whole: Vec<_> = names.iter().copied().filter(|name| !name.ends_with(".index.json")).collect();
        Error::input(format!("{} is not a folder with a {}", folder.display(), whole.join(" or a ")))
            .help("name the folder of a pretrained model as `encoder.weights`")
    })
}

pub fn unreadable(path: &Path, cause: &str) -> Error {
    Error::input(format!("cannot read {}: {cause}", path.display()))
        .help("fetch it again; a clone made without Git LFS holds only a pointer to it")
}

/// A tensor that has not been read yet.
pub enum StoredTensor {
    Mapped { file: Rc<Mmap>, bytes: Range<usize>, dtype: Dtype, shape: Vec<usize> },
    Pickled(pytorch_reader::Tensor),
}

impl StoredTensor {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Mapped { shape, .. } => shape,
            Self::Pickled(tensor) => tensor.shape(),
        }
    }

    /// Appends the values, unless they are no floating-point numbers. Says whether it has.
    pub fn read_into(&self, values: &mut Vec<f32>) -> Result<bool, String> {
        match self {
            Self::Mapped { file, bytes, dtype, .. } => {
                Ok(append_floats(values, *dtype, &file[bytes.clone()]))
            }
            Self::Pickled(tensor) => {
                let dtype = match tensor.dtype() {
                    DType::F32 => Dtype::F32,
                    DType::F16 => Dtype::F16,
                    DType::BF16 => Dtype::BF16,
                    DType::F64 => Dtype::F64,
                    _ => return Ok(false),
                };
                Ok(append_floats(values, dtype, &tensor.read().map_err(|cause| cause.to_string())?))
            }
        }
    }
}

fn append_floats(values: &mut Vec<f32>, dtype: Dtype, bytes: &[u8]) -> bool {
    fn append<const N: usize>(values: &mut Vec<f32>, bytes: &[u8], read: impl Fn([u8; N]) -> f32) {
        values.reserve_exact(bytes.len() / N);
        values.extend(bytes.as_chunks().0.iter().copied().map(read));
    }
    match dtype {
        Dtype::F32 => append(values, bytes, f32::from_le_bytes),
        Dtype::F16 => append(values, bytes, |bytes| f16::from_le_bytes(bytes).into()),
        Dtype::BF16 => append(values, bytes, |bytes| bf16::from_le_bytes(bytes).into()),
        Dtype::F64 => append(values, bytes, |bytes| f64::from_le_bytes(bytes) as f32),
        _ => return false,
    }
    true
}

type NamedTensors = Vec<(String, StoredTensor)>;

fn map_safetensors(path: &Path) -> Result<NamedTensors, String> {
    let file = File::open(path).map_err(|cause| cause.to_string())?;
    #[expect(unsafe_code)]
    // SAFETY: the file must not change while the model is built. clinlab and the Hub's client replace a file by
    // renaming another over it, which leaves the mapped one as it is.
    let file = Rc::new(unsafe { Mmap::map(&file) }.map_err(|cause| cause.to_string())?);
    // This checks that every tensor lies within the file.
    let (header, metadata) = SafeTensors::read_metadata(&file).map_err(|cause| cause.to_string())?;
    let start = size_of::<u64>() + header;
    let tensor = |name: String| {
        let info = metadata.info(&name)?;
        let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
        Some((
            name,
            StoredTensor::Mapped { file: file.clone(), bytes, dtype: info.dtype, shape: info.shape.clone() },
        ))
    };
    Ok(metadata.offset_keys().into_iter().filter_map(tensor).collect())
}

fn open_file(path: &Path) -> Result<NamedTensors> {
    let tensors = if path.extension().is_some_and(|extension| extension == "safetensors") {
        map_safetensors(path)
    } else {
        let pickled = |(name, tensor)| (name, StoredTensor::Pickled(tensor));
        let reader = PytorchReader::new(path).map_err(|cause| cause.to_string());
        reader.map(|reader| reader.into_tensors().into_iter().map(pickled).collect())
    };
    tensors.map_err(|cause| unreadable(path, &cause))
}

#[derive(Deserialize)]
struct ShardIndex {
    /// The file of each tensor.
    weight_map: BTreeMap<String, PathBuf>,
}

/// The checkpoint's file, or the index of its shards, and every tensor.
pub fn open(folder: &Path) -> Result<(PathBuf, NamedTensors)> {
    let path = first_file(folder, &FILES)?;
    if path.extension().is_some_and(|extension| extension != "json") {
        return open_file(&path).map(|tensors| (path, tensors));
    }
    let ShardIndex { weight_map } = serde_json::from_str(&read_whole(&path)?).reading(&path)?;
    let mut tensors = Vec::new();
    for shard in weight_map.values().collect::<BTreeSet<_>>() {
        if shard.file_name() != Some(shard.as_os_str()) || !folder.join(shard).is_file() {
            let message =
                format!("{} lists the shard {}, which is not beside it", path.display(), shard.display());
            return Err(Error::input(message).help("fetch the whole model again"));
        }
        let listed = |(name, _): &(String, StoredTensor)| weight_map.get(name) == Some(shard);
        tensors.extend(open_file(&folder.join(shard))?.into_iter().filter(listed));
    }
    Ok((path, tensors))
}
