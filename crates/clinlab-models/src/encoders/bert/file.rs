//! A transformer's tensors, under the names that transformers gives them.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use clinlab_runs::{Array, Tensors, write_atomically};
use clinlab_spec::{AtPath, Error, Result};
use half::{bf16, f16};
use pytorch_reader::{DType, PytorchReader};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use crate::{
    WeightSource,
    weights::{STACKED, STACKED_PARTS, is_bias_or_gain},
};

const FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];

pub fn first_file(folder: &Path, names: [&str; 2]) -> Result<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.is_file()).ok_or_else(|| {
        Error::input(format!("{} is no folder with a {} or a {}", folder.display(), names[0], names[1]))
            .help("name the folder of a pretrained model as `encoder.weights`")
    })
}

/// The one spelling of a name that checkpoints of any age and class share.
fn plain(name: &str) -> String {
    let name =
        ["module.", "bert.", "roberta."].iter().fold(name, |name, it| name.strip_prefix(it).unwrap_or(name));
    name.replace(".gamma", ".weight").replace(".beta", ".bias").replace(".decoder.bias", ".bias")
}

fn floats(dtype: Dtype, bytes: &[u8]) -> Option<Vec<f32>> {
    fn each<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> f32) -> Option<Vec<f32>> {
        Some(bytes.as_chunks().0.iter().copied().map(read).collect())
    }
    match dtype {
        Dtype::F32 => each(bytes, f32::from_le_bytes),
        Dtype::F16 => each(bytes, |bytes| f16::from_le_bytes(bytes).into()),
        Dtype::BF16 => each(bytes, |bytes| bf16::from_le_bytes(bytes).into()),
        Dtype::F64 => each(bytes, |bytes| f64::from_le_bytes(bytes) as f32),
        _ => None,
    }
}

/// A shape with its values, if those are floating-point numbers.
type Tensor = (Vec<usize>, Option<Vec<f32>>);

fn read_safetensors(path: &Path) -> Result<BTreeMap<String, Tensor>, String> {
    let bytes = std::fs::read(path).map_err(|cause| cause.to_string())?;
    let file = SafeTensors::deserialize(&bytes).map_err(|cause| cause.to_string())?;
    Ok(file
        .iter()
        .map(|(name, view)| (name.into(), (view.shape().into(), floats(view.dtype(), view.data()))))
        .collect())
}

fn read_pytorch(path: &Path) -> Result<BTreeMap<String, Tensor>, String> {
    let read = |(name, tensor): (String, pytorch_reader::Tensor)| {
        let dtype = match tensor.dtype() {
            DType::F32 => Dtype::F32,
            DType::F16 => Dtype::F16,
            DType::BF16 => Dtype::BF16,
            DType::F64 => Dtype::F64,
            _ => Dtype::U8,
        };
        let bytes = tensor.read().map_err(|cause| cause.to_string())?;
        Ok((name, (tensor.shape().into(), floats(dtype, &bytes))))
    };
    PytorchReader::new(path)
        .map_err(|cause| cause.to_string())?
        .into_tensors()
        .into_iter()
        .map(read)
        .collect()
}

pub struct WeightsFile {
    path: PathBuf,
    tensors: BTreeMap<String, Tensor>,
    allows_new_heads: bool,
}

impl WeightsFile {
    pub fn open(folder: &Path, layers: usize, allows_new_heads: bool) -> Result<Self> {
        let path = first_file(folder, FILES)?;
        let read = if path.ends_with(FILES[0]) { read_safetensors } else { read_pytorch };
        let tensors = read(&path).map_err(|cause| {
            Error::input(format!("cannot read {}: {cause}", path.display()))
                .help("fetch it again; a clone made without Git LFS holds only a pointer to it")
        })?;
        let tensors = tensors.into_iter().map(|(name, tensor)| (plain(&name), tensor)).collect();
        let (file, next) = (Self { path, tensors, allows_new_heads }, format!("encoder.layer.{layers}"));
        if file.has(&next) {
            return Err(
                file.mismatch(format!("has `{next}`, and its configuration has only {layers} layers"))
            );
        }
        Ok(file)
    }

    /// Whether it has any tensor of this part.
    pub fn has(&self, part: &str) -> bool {
        self.tensors.keys().any(|name| name.starts_with(&format!("{}.", plain(part))))
    }

    fn mismatch(&self, cause: String) -> Error {
        Error::input(format!("{} {cause}", self.path.display()))
            .help("give it the configuration that it was saved with, and check `encoder.type`")
    }

    fn tensor(&mut self, name: &str, shape: [usize; 2]) -> Result<Option<Vec<f32>>> {
        let expected = &shape[usize::from(is_bias_or_gain(name))..];
        let is_head = ["pooler.", "cls.", "lm_head."].iter().any(|head| plain(name).starts_with(head));
        match self.tensors.remove(&plain(name)) {
            None if is_head && self.allows_new_heads => Ok(None),
            None if is_head => Err(self.mismatch(format!("lacks the tensor `{name}`")).help(
                "name weights that have this head, or start it at random with `encoder.allow_new_heads`",
            )),
            None => Err(self.mismatch(format!("lacks the tensor `{name}`"))),
            Some((found, _)) if found != expected => {
                Err(self
                    .mismatch(format!("has `{name}` as {found:?}, and its configuration says {expected:?}")))
            }
            Some((_, Some(values))) if values.iter().all(|value| value.is_finite()) => Ok(Some(values)),
            Some(_) => Err(self
                .mismatch(format!("has values in `{name}` that are not finite floating-point numbers"))
                .help("name weights that are neither quantised nor diverged")),
        }
    }
}

impl WeightSource for WeightsFile {
    fn take(&mut self, name: &str, shape @ [rows, columns]: [usize; 2]) -> Result<Option<Array>> {
        if !name.contains(STACKED) {
            return Ok(self.tensor(name, shape)?.map(|values| Array { shape, values }));
        }
        let third = if is_bias_or_gain(name) { [rows, columns / 3] } else { [rows / 3, columns] };
        let mut values = Vec::new();
        for part in STACKED_PARTS {
            values.extend(self.tensor(&name.replace(STACKED, part), third)?.unwrap_or_default());
        }
        Ok(Some(Array { shape, values }))
    }
}

pub fn save(matrices: &Tensors, folder: &Path) -> Result<()> {
    let (path, mut views) = (folder.join(FILES[0]), Vec::new());
    for (name, Array { shape, values }) in &matrices.0 {
        let parts = if name.contains(STACKED) { &STACKED_PARTS[..] } else { &[""] };
        let mut shape = shape[usize::from(is_bias_or_gain(name))..].to_vec();
        shape[0] /= parts.len();
        for (part, values) in parts.iter().zip(values.chunks(values.len() / parts.len())) {
            let view = TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values));
            views.push((name.replace(STACKED, part), view.writing(&path)?));
        }
    }
    let metadata = HashMap::from([("format".into(), "pt".into())]);
    write_atomically(&path, safetensors::serialize(views, Some(metadata)).writing(&path)?)
}
