use std::ops::Range;

use burn::tensor::activation::relu;
use clinlab_kernels::{Matrix, Windows, tanh};
use clinlab_nn::{Builder, Dense, Init, Pass};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{EncoderLayer, States, VectorEncoder};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ConvolutionPadding {
    /// Pads the note so that there is one output for each token.
    Same,
    /// Pads each end with half a window of zeros. An even `window` then gives one more output than there are tokens.
    Half,
    /// Adds no padding, except that a note shorter than one window is padded to that length.
    None,
}

/// One convolution over the tokens.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CnnConfig {
    /// The number of filters.
    #[default(50)]
    #[schemars(range(min = 1, max = 8192))]
    filters: usize,
    /// The kernel size: the number of tokens that a filter sees.
    #[default(10)]
    #[schemars(range(min = 1, max = 256))]
    window: usize,
    /// How the convolution pads the ends of a note.
    #[default(ConvolutionPadding::Same)]
    padding: ConvolutionPadding,
    /// The activation function after the convolution.
    #[default(CnnActivation::Tanh)]
    activation: CnnActivation,
}

impl Component for CnnConfig {
    const NAME: &'static str = "cnn";
    const SOURCE: &'static str = "Kim 2014, arXiv:1408.5882";
}

impl CnnConfig {
    /// Over whole windows only, with ReLU.
    pub(crate) fn unpadded(filters: usize, window: usize) -> Self {
        Self { filters, window, padding: ConvolutionPadding::None, activation: CnnActivation::Relu }
    }

    /// As in CAML.
    pub(crate) fn half_padded(filters: usize, window: usize) -> Self {
        Self { filters, window, padding: ConvolutionPadding::Half, activation: CnnActivation::Tanh }
    }

    /// The number of zeros before a note.
    fn before(&self) -> usize {
        if matches!(self.padding, ConvolutionPadding::None) { 0 } else { self.window / 2 }
    }

    fn outputs(&self, tokens: usize) -> usize {
        match self.padding {
            ConvolutionPadding::Same => tokens,
            ConvolutionPadding::Half | ConvolutionPadding::None => {
                (tokens + 2 * self.before()).max(self.window) - self.window + 1
            }
        }
    }
}

impl VectorEncoder for CnnConfig {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        let init = Init::xavier(width * self.window, self.filters * self.window);
        let filters = Dense::new(builder, "filters", width * self.window, self.filters, init);
        Box::new(Cnn { options: self.clone(), filters })
    }
}

struct Cnn {
    options: CnnConfig,
    /// Over the vectors of one window, laid end to end.
    filters: Dense,
}

impl EncoderLayer for Cnn {
    fn width(&self) -> usize {
        self.options.filters
    }

    fn positions(&self, document: &[u32]) -> Vec<Range<usize>> {
        let (options, tokens) = (&self.options, document.len());
        let edge = |padded: usize| padded.saturating_sub(options.before()).min(tokens);
        (0..options.outputs(tokens)).map(|start| edge(start)..edge(start + options.window)).collect()
    }

    fn forward(&self, pass: &Pass, States { values, spans, .. }: States) -> States {
        let options @ &CnnConfig { window, activation, .. } = &self.options;
        let windows = Windows::new(&spans, window, options.before(), |tokens| options.outputs(tokens));
        let spans = windows.outputs.clone();
        States::new(activation.apply(self.filters.forward(pass, windows.unfold(values))), spans)
    }
}

/// A function applied to each value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CnnActivation {
    /// The hyperbolic tangent.
    Tanh,
    /// The rectified linear unit, max(0, x).
    Relu,
}

impl CnnActivation {
    fn apply(self, input: Matrix) -> Matrix {
        match self {
            Self::Tanh => tanh(input),
            Self::Relu => relu(input),
        }
    }
}
