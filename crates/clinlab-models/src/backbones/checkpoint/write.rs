//! Writes tensors under the names that transformers gives them.

use std::{borrow::Cow, collections::HashMap, path::Path};

use clinlab_kernels::{Matrix, to_values};
use clinlab_nn::ParameterInfo;
use clinlab_runs::write_atomically;
use clinlab_spec::{AtPath, Result};
use safetensors::{Dtype, View};

use super::TensorNames;

/// Copied to main memory only while it is written.
struct PendingTensor {
    value: Matrix,
    shape: Vec<usize>,
}

impl View for PendingTensor {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        bytemuck::cast_slice(&to_values(&self.value)).to_vec().into()
    }

    fn data_len(&self) -> usize {
        self.shape.iter().product::<usize>() * size_of::<f32>()
    }
}

/// The tensors of one safetensors file.
#[derive(Default)]
pub struct TensorWriter(Vec<(String, PendingTensor)>);

impl TensorWriter {
    pub fn add(&mut self, name: String, shape: Vec<usize>, value: Matrix) {
        self.0.push((name, PendingTensor { value, shape }));
    }

    /// Adds `value` under the name of `parameter`, after `prefix`. A fused one is cut into its parts.
    pub fn add_parameter(
        &mut self,
        names: &TensorNames,
        prefix: &str,
        parameter: &ParameterInfo,
        value: Matrix,
    ) {
        let axis = usize::from(parameter.kind.is_vector());
        for (index, (name, shape)) in names.parts(parameter).into_iter().enumerate() {
            let part = value.clone().narrow(axis, index * shape[0], shape[0]);
            self.add(format!("{prefix}{name}"), shape, part);
        }
    }

    pub fn save(self, path: &Path) -> Result<()> {
        let metadata = HashMap::from([("format".into(), "pt".into())]);
        write_atomically(path, safetensors::serialize(self.0, Some(metadata)).writing(path)?)
    }
}
