//! A transformer's checkpoint, as the transformers library reads and writes it.

mod files;
mod write;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clinlab_nn::{ParameterGroup, ParameterInfo, WeightSource};
use clinlab_runs::Array;
use clinlab_spec::{Error, Result};
use files::StoredTensor;
pub use files::{SAFETENSORS, first_file};
pub use write::{TensorWriter, write_adapters};

pub use super::linear::QKV;

/// How one family of models names the tensors of its checkpoints.
#[derive(Clone, Copy)]
pub struct TensorNames {
    /// What opens the encoder's names in a model with a head.
    pub prefix: &'static str,
    /// The name of a layer, without the prefix and its number.
    pub layers: &'static str,
    /// What replaces [`QKV`] in the names of the stored parts.
    pub qkv: [&'static str; 3],
}

impl TensorNames {
    /// The one spelling of a name that checkpoints of any age and class share.
    fn canonical(&self, name: &str) -> String {
        let name = name.strip_prefix("module.").unwrap_or(name);
        let name = name.strip_prefix(self.prefix).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
        name.replace(".gamma", ".weight").replace(".beta", ".bias").replace(".decoder.bias", ".bias")
    }

    /// The name and the shape of each tensor that `parameter` is stored as.
    fn parts(&self, parameter: &ParameterInfo) -> Vec<(String, Vec<usize>)> {
        let name = parameter.name_in_group();
        let mut shape = parameter.shape[usize::from(parameter.kind.is_vector())..].to_vec();
        if parameter.fused_parts == 1 {
            return vec![(name.into(), shape)];
        }
        shape[0] /= parameter.fused_parts;
        self.qkv.iter().map(|part| (name.replace(QKV, part), shape.clone())).collect()
    }
}

/// What to do about a part of the model that the checkpoint may lack.
#[derive(Clone, Copy, PartialEq)]
pub enum IfMissing {
    Refuse,
    StartAtRandom,
}

/// The tensors of a checkpoint that no parameter has taken yet. Each is read only when it is taken.
pub struct Checkpoint {
    path: PathBuf,
    names: TensorNames,
    tensors: BTreeMap<String, StoredTensor>,
    /// How the canonical names of each head begin.
    heads: Vec<(String, IfMissing)>,
}

impl Checkpoint {
    pub fn open(folder: &Path, names: TensorNames, layers: usize) -> Result<Self> {
        let (path, mut stored) = files::open(folder)?;
        // An untied decoder uses its own bias, which must then replace the head's under their shared name.
        stored.sort_by_key(|(name, _)| name.ends_with(".decoder.bias"));
        let tensors = stored.into_iter().map(|(name, tensor)| (names.canonical(&name), tensor)).collect();
        let file = Self { path, names, tensors, heads: Vec::new() };
        file.check_depth(names.layers, layers).map(|()| file)
    }

    /// Refuses a checkpoint with more than `count` of the `layers`.
    pub fn check_depth(&self, layers: &str, count: usize) -> Result<()> {
        let next = format!("{layers}.{count}");
        if self.has(&next) {
            return Err(self.mismatch(format!("has `{next}`, and its configuration has only {count} layers")));
        }
        Ok(())
    }

    /// Whether the model has a tensor of this very name.
    pub fn has_tensor(&self, name: &str) -> bool {
        self.tensors.contains_key(&self.names.canonical(name))
    }

    /// Treats `copy` as another name of the tensor `name`, and says whether it is one: it is not if both are stored, and
    /// differ. A file holds tied tensors under any one of their names, or under all.
    pub fn tie(&mut self, name: &str, copy: &str) -> bool {
        let [name, copy] = [name, copy].map(|it| self.names.canonical(it));
        let values = |tensor: &StoredTensor| {
            let mut values = Vec::new();
            tensor.read_into(&mut values).map(|_| values)
        };
        if self.tensors.get(&name).zip(self.tensors.get(&copy)).is_some_and(|(a, b)| values(a) != values(b)) {
            return false;
        }
        if let Some(tensor) = self.tensors.remove(&copy) {
            self.tensors.entry(name).or_insert(tensor);
        }
        true
    }

    /// Whether the model has any tensor of this part.
    pub fn has(&self, part: &str) -> bool {
        let start = format!("{}.", self.names.canonical(part));
        self.tensors.keys().any(|name| name.starts_with(&start))
    }

    /// Marks `part` as a head, which a checkpoint may lack.
    pub fn expect_head(&mut self, part: &str, if_missing: IfMissing) {
        self.heads.push((format!("{}.", self.names.canonical(part)), if_missing));
    }

    /// Leaves out the tensors of `part`, which then starts at random.
    pub fn ignore(&mut self, part: &str) {
        let start = format!("{}.", self.names.canonical(part));
        self.tensors.retain(|name, _| !name.starts_with(&start));
        self.expect_head(part, IfMissing::StartAtRandom);
    }

    fn mismatch(&self, cause: String) -> Error {
        Error::input(format!("{} {cause}", self.path.display()))
            .help("give it the configuration that it was saved with, and check `encoder.type`")
    }

    /// Appends the values of the tensor `name`, and says whether there is one.
    fn read(&mut self, name: &str, expected: &[usize], values: &mut Vec<f32>) -> Result<bool> {
        let canonical = self.names.canonical(name);
        let Some(tensor) = self.tensors.remove(&canonical) else {
            let lack = self.mismatch(format!("lacks the tensor `{name}`"));
            return match self.heads.iter().find(|(start, _)| canonical.starts_with(start)) {
                Some((_, IfMissing::StartAtRandom)) => Ok(false),
                Some((_, IfMissing::Refuse)) => Err(lack.help(
                    "name weights that have this head, or initialise the head randomly with `encoder.allow_new_heads`",
                )),
                None => Err(lack),
            };
        };
        if tensor.shape() != expected {
            let found = tensor.shape();
            return Err(self.mismatch(format!(
                "has `{name}` with shape {found:?}, but its configuration says {expected:?}"
            )));
        }
        let start = values.len();
        let is_float = tensor.read_into(values).map_err(|cause| files::unreadable(&self.path, &cause))?;
        // Without an early exit, the loop is vectorised.
        if !is_float || !values[start..].iter().fold(true, |all, value| all & value.is_finite()) {
            return Err(self
                .mismatch(format!("has values in `{name}` that are not finite floating-point numbers"))
                .help("name weights that are not quantised, and whose training did not diverge"));
        }
        Ok(true)
    }
}

impl WeightSource for Checkpoint {
    fn take(&mut self, parameter: &ParameterInfo) -> Result<Option<Array>> {
        if parameter.group == ParameterGroup::Lora {
            return Ok(None);
        }
        let mut values = Vec::new();
        for (name, shape) in self.names.parts(parameter) {
            if !self.read(&name, &shape, &mut values)? {
                return Ok(None);
            }
        }
        Ok(Some(Array { shape: parameter.shape, values }))
    }
}
