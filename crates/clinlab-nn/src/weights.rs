//! The values of a model's parameters.

use burn::tensor::Device;
use clinlab_kernels::{Gradient, Matrix, matrix, to_values};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Result};

use crate::{Parameter, ParameterGroup, ParameterInfo, ParameterKind};

/// One parameter with its value.
#[derive(Clone)]
#[non_exhaustive]
pub struct Weight {
    /// The name, shape, kind and group.
    pub info: ParameterInfo,
    /// The present value.
    pub value: Matrix,
}

impl Weight {
    /// Copies the value to main memory.
    pub fn to_array(&self) -> Array {
        Array { shape: self.info.shape, values: to_values(&self.value) }
    }
}

/// One parameter, as an optimizer step gets it. The matrices are handed over, so that they can be changed in place.
#[non_exhaustive]
pub struct ParameterUpdate {
    /// The parameter's value.
    pub value: Matrix,
    /// The parameter's gradient, after any clipping.
    pub gradient: Gradient,
    /// The optimizer state for the parameter.
    pub state: Vec<Matrix>,
    /// The parameter's role in its layer.
    pub kind: ParameterKind,
    /// The part of the model that the parameter belongs to.
    pub group: ParameterGroup,
}

/// All matrices of a model, in the order of their declaration.
#[derive(Clone)]
pub struct Weights {
    pub(crate) all: Vec<Weight>,
    pub(crate) device: Device,
}

impl Weights {
    /// Every matrix.
    pub fn all(&self) -> &[Weight] {
        &self.all
    }

    /// One parameter with its value.
    pub fn get(&self, parameter: Parameter) -> &Weight {
        &self.all[parameter.0]
    }

    /// The device that holds the weights.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The number of values.
    pub fn count(&self) -> usize {
        self.all.iter().map(|weight| weight.value.shape().num_elements()).sum()
    }

    /// The number of values that training changes.
    pub fn trainable_count(&self) -> usize {
        self.all
            .iter()
            .filter(|weight| weight.info.trainable)
            .map(|weight| weight.value.shape().num_elements())
            .sum()
    }

    /// Takes one optimizer step on the parameters that have a gradient. `step` gives each one's new value and state.
    #[doc(hidden)]
    pub fn apply_gradients(
        &mut self,
        gradients: Vec<Option<Gradient>>,
        optimizer_state: &mut [Vec<Matrix>],
        step: impl FnOnce(Vec<ParameterUpdate>) -> Vec<(Matrix, Vec<Matrix>)>,
    ) {
        // A clone of a value would make the step copy it.
        let placeholder = matrix(vec![0.0], [1, 1], &Device::flex());
        let mut indices = Vec::new();
        let mut updates = Vec::new();
        for (index, gradient) in gradients.into_iter().enumerate() {
            let Some(gradient) = gradient else { continue };
            let Weight { info, value } = &mut self.all[index];
            indices.push(index);
            updates.push(ParameterUpdate {
                value: std::mem::replace(value, placeholder.clone()),
                gradient,
                state: std::mem::take(&mut optimizer_state[index]),
                kind: info.kind,
                group: info.group,
            });
        }
        let updated = step(updates);
        assert_eq!(updated.len(), indices.len(), "an optimizer must give back every parameter");
        for (index, updated) in indices.into_iter().zip(updated) {
            (self.all[index].value, optimizer_state[index]) = updated;
        }
    }

    /// Copies the parameters that `keep` accepts to main memory.
    pub fn store(&self, keep: impl Fn(&ParameterInfo) -> bool) -> Tensors {
        let kept = self.all.iter().filter(|weight| keep(&weight.info));
        Tensors(kept.map(|weight| (weight.info.name.clone(), weight.to_array())).collect())
    }

    /// Reads back what [`Weights::store`] gave for the same `keep`.
    pub fn restore(&mut self, mut stored: Tensors, keep: impl Fn(&ParameterInfo) -> bool) -> Result<()> {
        let mismatch = |cause: String| {
            Error::input(format!("the stored weights do not fit the model: {cause}"))
                .help("use the spec and labels that they were saved with, or train again with `--force`")
        };
        for weight in self.all.iter_mut().filter(|weight| keep(&weight.info)) {
            let (name, shape) = (&weight.info.name, weight.info.shape);
            let array = stored.0.remove(name).ok_or_else(|| mismatch(format!("`{name}` is missing")))?;
            if array.shape != shape {
                return Err(mismatch(format!("`{name}` has shape {:?}, not {shape:?}", array.shape)));
            }
            weight.value = matrix(array.values, shape, &self.device);
        }
        stored
            .0
            .keys()
            .next()
            .map_or(Ok(()), |name| Err(mismatch(format!("`{name}` is not a parameter of the model"))))
    }
}
