//! A transformer's checkpoint, as the transformers library reads and writes it.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use clinlab_nn::{ParameterGroup, ParameterInfo, WeightSource, Weights};
use clinlab_runs::{Array, Tensors, write_atomically};
use clinlab_spec::{AtPath, Error, Result};
use half::{bf16, f16};
use pytorch_reader::{DType, PytorchReader};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

const FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];

pub fn first_file(folder: &Path, names: [&str; 2]) -> Result<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.is_file()).ok_or_else(|| {
        Error::input(format!("{} is no folder with a {} or a {}", folder.display(), names[0], names[1]))
            .help("name the folder of a pretrained model as `encoder.weights`")
    })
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

/// How one family of models names the tensors of its checkpoints.
pub struct TensorNames {
    /// The one spelling of a name that checkpoints of any age and class share.
    pub canonical: fn(&str) -> String,
    /// The canonical name of a layer, less its number.
    pub layer_prefix: &'static str,
    /// How the canonical names of the heads begin. A checkpoint may lack those.
    pub head_prefixes: &'static [&'static str],
    /// The step in a fused parameter's name, and the steps that replace it in the names of the stored parts.
    pub fused: (&'static str, &'static [&'static str]),
}

impl TensorNames {
    /// The name and the shape of each tensor that `parameter` is stored as.
    fn parts(&self, parameter: &ParameterInfo) -> Vec<(String, Vec<usize>)> {
        let name = parameter.name_in_group();
        let mut shape = parameter.shape[usize::from(parameter.kind.is_vector())..].to_vec();
        if parameter.fused_parts == 1 {
            return vec![(name.into(), shape)];
        }
        shape[0] /= parameter.fused_parts;
        let (fused, parts) = self.fused;
        parts.iter().map(|part| (name.replace(fused, part), shape.clone())).collect()
    }
}

/// The tensors of a checkpoint that no parameter has taken yet.
pub struct Checkpoint {
    path: PathBuf,
    names: &'static TensorNames,
    tensors: BTreeMap<String, Tensor>,
    allows_new_heads: bool,
}

impl Checkpoint {
    pub fn open(
        folder: &Path,
        names: &'static TensorNames,
        layers: usize,
        allows_new_heads: bool,
    ) -> Result<Self> {
        let path = first_file(folder, FILES)?;
        let read = if path.ends_with(FILES[0]) { read_safetensors } else { read_pytorch };
        let tensors = read(&path).map_err(|cause| {
            Error::input(format!("cannot read {}: {cause}", path.display()))
                .help("fetch it again; a clone made without Git LFS holds only a pointer to it")
        })?;
        let tensors = tensors.into_iter().map(|(name, tensor)| ((names.canonical)(&name), tensor)).collect();
        let (file, next) =
            (Self { path, names, tensors, allows_new_heads }, format!("{}{layers}", names.layer_prefix));
        if file.has(&next) {
            return Err(
                file.mismatch(format!("has `{next}`, and its configuration has only {layers} layers"))
            );
        }
        Ok(file)
    }

    /// Whether the model has any tensor of this part.
    pub fn has(&self, part: &str) -> bool {
        self.tensors.keys().any(|name| name.starts_with(&format!("{}.", (self.names.canonical)(part))))
    }

    fn mismatch(&self, cause: String) -> Error {
        Error::input(format!("{} {cause}", self.path.display()))
            .help("give it the configuration that it was saved with, and check `encoder.type`")
    }

    fn tensor(&mut self, name: &str, expected: &[usize]) -> Result<Option<Vec<f32>>> {
        let canonical = (self.names.canonical)(name);
        let is_head = self.names.head_prefixes.iter().any(|head| canonical.starts_with(head));
        match self.tensors.remove(&canonical) {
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

impl WeightSource for Checkpoint {
    fn take(&mut self, parameter: &ParameterInfo) -> Result<Option<Array>> {
        let mut values = Vec::new();
        for (name, shape) in self.names.parts(parameter) {
            let Some(part) = self.tensor(&name, &shape)? else { return Ok(None) };
            if values.is_empty() {
                values = part;
            } else {
                values.extend(part);
            }
        }
        Ok(Some(Array { shape: parameter.shape, values }))
    }
}

/// Writes the encoder's parameters among `weights` as `model.safetensors`, and gives the others.
pub fn save(weights: &Weights, names: &TensorNames, folder: &Path) -> Result<Tensors> {
    let path = folder.join(FILES[0]);
    let own = weights.all().iter().filter(|weight| weight.info.group == ParameterGroup::Encoder);
    let arrays: Vec<_> = own.map(|weight| (names.parts(&weight.info), weight.to_array())).collect();
    let mut views = Vec::new();
    for (parts, Array { values, .. }) in &arrays {
        for ((name, shape), values) in parts.iter().zip(values.chunks(values.len() / parts.len())) {
            let view = TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values));
            views.push((name, view.writing(&path)?));
        }
    }
    let metadata = HashMap::from([("format".into(), "pt".into())]);
    write_atomically(&path, safetensors::serialize(views, Some(metadata)).writing(&path)?)?;
    Ok(weights.store(|parameter| parameter.group != ParameterGroup::Encoder))
}
