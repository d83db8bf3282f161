//! What is known of a parameter apart from its value.

use clinlab_runs::{Array, random};
use rand::Rng;
use rand_distr::StandardNormal;

/// The handle of one matrix in [`Weights`].
#[derive(Clone, Copy, Debug)]
pub struct Parameter(pub(crate) usize);

/// The distribution that a parameter is first drawn from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Init {
    /// Uniform between minus this bound and the bound.
    Uniform(f64),
    /// Normal around zero, with this standard deviation.
    Normal(f64),
    /// This value throughout.
    Constant(f32),
}

impl Init {
    /// PyTorch's default for a layer with this many inputs.
    pub fn fan_in(inputs: usize) -> Self {
        Self::Uniform((inputs as f64).sqrt().recip())
    }

    /// Glorot and Bengio's uniform distribution.
    pub fn xavier(inputs: usize, outputs: usize) -> Self {
        Self::Uniform((6.0 / (inputs + outputs) as f64).sqrt())
    }

    /// The values depend on `seed` and `name` alone, so adding a parameter moves no other.
    #[doc(hidden)]
    pub fn draw(self, shape: [usize; 2], seed: u64, name: &str) -> Array {
        let mut random = random(seed, name, 0);
        let mut next = || match self {
            Self::Uniform(bound) => (random.random::<f32>() * 2.0 - 1.0) * bound as f32,
            Self::Normal(deviation) => random.sample::<f32, _>(StandardNormal) * deviation as f32,
            Self::Constant(value) => value,
        };
        Array { shape, values: (0..shape[0] * shape[1]).map(|_| next()).collect() }
    }
}

/// The role of a parameter in its layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParameterKind {
    /// A weight matrix or a table of embeddings.
    Weight,
    /// A bias vector.
    Bias,
    /// The scale vector of a layer norm or a batch norm.
    NormScale,
    /// A running statistic, which each training pass sets and no gradient changes.
    RunningStatistic,
}

impl ParameterKind {
    /// Whether `optimizer.decay_biases` decides the parameter's weight decay.
    pub fn is_bias_or_norm_scale(self) -> bool {
        matches!(self, Self::Bias | Self::NormScale)
    }

    /// Whether PyTorch would hold the parameter in one dimension. Here a vector is a matrix of one row.
    pub fn is_vector(self) -> bool {
        self != Self::Weight
    }
}

/// The part of a model that a parameter belongs to. Each group may have its own learning rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ParameterGroup {
    /// The token vectors of `[embedding]`.
    Embedding,
    /// All of `[encoder]`, including a pretrained model's own token vectors.
    Encoder,
    /// All of `[head]`.
    Head,
    /// All of `[decoder]`.
    Decoder,
    /// The adapters of `[lora]`.
    Lora,
}

impl ParameterGroup {
    /// Every group.
    pub const ALL: &[Self] = &[Self::Embedding, Self::Encoder, Self::Head, Self::Decoder, Self::Lora];

    /// The group's table in a spec, which also begins the names of its parameters.
    pub fn name(self) -> &'static str {
        match self {
            Self::Embedding => "embedding",
            Self::Encoder => "encoder",
            Self::Head => "head",
            Self::Decoder => "decoder",
            Self::Lora => "lora",
        }
    }
}

/// The description of one parameter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ParameterInfo {
    /// The dotted name in a stored model.
    pub name: String,
    /// The numbers of rows and columns.
    pub shape: [usize; 2],
    /// The role in the layer.
    pub kind: ParameterKind,
    /// The part of the model.
    pub group: ParameterGroup,
    /// How many of a checkpoint's tensors the parameter holds end to end, such as three for fused queries, keys and
    /// values.
    pub fused_parts: usize,
    /// Whether gradients change the parameter.
    pub trainable: bool,
}

impl ParameterInfo {
    /// Whether training changes the parameter, by gradients or as a running statistic.
    pub fn changes_in_training(&self) -> bool {
        self.trainable || self.kind == ParameterKind::RunningStatistic
    }

    /// The name without the group's.
    pub fn name_in_group(&self) -> &str {
        &self.name[self.group.name().len() + 1..]
    }
}
