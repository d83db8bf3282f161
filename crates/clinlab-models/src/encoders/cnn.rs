use clinlab_kernels::{Spans, gather};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Activation, Builder, Dense, EncoderLayer, Init, Pass, States, VectorEncoder};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Padding {
    /// One output for each token.
    Same,
    /// Half a window of zeros at each end, which gives an even window one more output.
    Half,
    /// Whole windows only. A shorter note is filled up to one window.
    None,
}

/// One convolution over the tokens.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cnn {
    /// The number of filters.
    #[default(50)]
    #[schemars(range(min = 1, max = 8192))]
    filters: usize,
    /// The number of tokens that a filter sees.
    #[default(10)]
    #[schemars(range(min = 1, max = 256))]
    window: usize,
    /// What happens at the ends of a note.
    #[default(Padding::Same)]
    padding: Padding,
    /// The function applied to each output.
    #[default(Activation::Tanh)]
    activation: Activation,
}

impl Component for Cnn {
    const NAME: &'static str = "cnn";
    const SOURCE: &'static str = "Kim 2014, arXiv:1408.5882";
}

impl Cnn {
    /// Over whole windows only, with ReLU.
    pub(super) fn unpadded(filters: usize, window: usize) -> Self {
        Self { filters, window, padding: Padding::None, activation: Activation::Relu }
    }

    /// As in CAML.
    pub(crate) fn half_padded(filters: usize, window: usize) -> Self {
        Self { filters, window, padding: Padding::Half, activation: Activation::Tanh }
    }
}

impl VectorEncoder for Cnn {
    fn build(&self, width: usize, builder: &mut Builder) -> Box<dyn EncoderLayer> {
        let init = Init::xavier(width * self.window, self.filters * self.window);
        let filters = Dense::new(builder, "filters", width * self.window, self.filters, init);
        Box::new(Layer { options: self.clone(), filters })
    }
}

struct Layer {
    options: Cnn,
    /// Over the vectors of one window, laid end to end.
    filters: Dense,
}

impl EncoderLayer for Layer {
    fn width(&self) -> usize {
        self.options.filters
    }

    fn forward(&self, pass: &Pass, States { values, spans, .. }: States) -> States {
        let Cnn { window, padding, activation, .. } = self.options;
        let before = if matches!(padding, Padding::None) { 0 } else { window / 2 };
        let outputs = |tokens: usize| match padding {
            Padding::Same => tokens,
            Padding::Half | Padding::None => (tokens + 2 * before).max(window) - window + 1,
        };
        let map = spans.windows(window, before, outputs);
        let spans = Spans::new(spans.iter().map(|span| outputs(span.len())));
        let shape = [spans.rows(), window * values.dims()[1]];
        States::new(activation.apply(self.filters.forward(pass, gather(values, map).reshape(shape))), spans)
    }
}
