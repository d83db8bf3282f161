//! One forward pass, and the gradients that follow from it.

use std::{cell::RefCell, ops::Add, sync::Arc};

use burn::tensor::{Device, Tensor};
use clinlab_kernels::{
    Activation, Gradient, LabelAttention, Matrix, Precision, RowMap, Spans, attend, dropout, gather,
};
use clinlab_runs::Random;
use rand::Rng;

use crate::{Parameter, Weights};

/// Unless a spec decides, the CPU recomputes activations if a batch's would be more values than this: 2 GiB.
const MOST_KEPT_VALUES: usize = 1 << 29;

/// What a layer needs while it computes: the weights, and dropout.
pub struct Pass {
    values: Arc<[Matrix]>,
    /// The same values with no gradients, for recomputing activations.
    untracked: Arc<[Matrix]>,
    /// Whether activations are recomputed. Unset, their size decides.
    recomputes: Option<bool>,
    device: Device,
    #[doc(hidden)]
    precision: Precision,
    /// Rows of trainable tables, each tracked as a matrix of its own.
    looked_up: RefCell<Vec<(Parameter, Vec<usize>, Matrix)>>,
    /// Present in training only.
    random: Option<RefCell<Random>>,
    statistics: RefCell<Vec<(Parameter, Matrix)>>,
    /// Present only while a prediction is explained: the logits of the latest attention, `[queries, positions]`.
    attention_logits: Option<RefCell<Option<Matrix>>>,
}

impl Pass {
    /// A pass with neither dropout nor gradients.
    #[doc(hidden)]
    pub fn predicting(weights: &Weights) -> Self {
        Self::over(weights.all().iter().map(|weight| weight.value.clone()).collect(), weights.device())
    }

    fn over(values: Arc<[Matrix]>, device: &Device) -> Self {
        Self {
            untracked: values.clone(),
            values,
            recomputes: None,
            device: device.clone(),
            precision: Precision::F32,
            looked_up: RefCell::default(),
            random: None,
            statistics: RefCell::default(),
            attention_logits: None,
        }
    }

    /// A pass that tracks the trainable weights, and draws its dropout from `random`.
    #[doc(hidden)]
    pub fn training(weights: &Weights, random: Random) -> Self {
        let values = weights.all().iter().map(|weight| match weight.info.trainable {
            true => weight.value.clone().autodiff().require_grad(),
            false => weight.value.clone(),
        });
        Self { values: values.collect(), random: Some(random.into()), ..Self::predicting(weights) }
    }

    /// The same pass, with its large matrix products in this precision.
    #[must_use]
    #[doc(hidden)]
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The same pass, which recomputes activations or keeps them as `recomputes` says. Unset, their size decides.
    #[must_use]
    #[doc(hidden)]
    pub fn with_recomputation(self, recomputes: Option<bool>) -> Self {
        Self { recomputes, ..self }
    }

    /// Whether a backbone should recompute its activations, which would be so many `values` if all were kept.
    #[doc(hidden)]
    pub fn should_recompute(&self, values: usize) -> bool {
        let is_large_for_the_cpu = values > MOST_KEPT_VALUES && self.device == Device::flex();
        self.is_training() && self.recomputes.unwrap_or(is_large_for_the_cpu)
    }

    /// `layer(input)`, which is not kept for the backward pass but computed again there, with the same dropout.
    #[doc(hidden)]
    pub fn recomputed(
        &self,
        input: Activation,
        layer: impl Fn(&Self, Activation) -> Matrix + Send + 'static,
    ) -> Activation {
        let (saved, precision, random) = (input.save(), self.precision, self.random.clone());
        let again = Self { precision, random, ..Self::over(self.untracked.clone(), &self.device) };
        Activation::recomputed(layer(self, input), move || layer(&again, saved.load().into()))
    }

    /// The precision of the large matrix products.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// `left · right`, for matrices or for two batches of equally many. On a GPU it is faster than `matmul`.
    pub fn product<const D: usize>(&self, left: Tensor<D>, right: Tensor<D>) -> Tensor<D> {
        self.precision.without_bf16().product(left, right)
    }

    /// The value of a parameter.
    pub fn weight(&self, parameter: Parameter) -> Matrix {
        self.values[parameter.0].clone()
    }

    /// The sum of each group of the rows of `table`, whose gradient then holds only those rows.
    pub fn look_up(
        &self,
        table: Parameter,
        groups: impl IntoIterator<Item = impl IntoIterator<Item = usize>>,
    ) -> Matrix {
        let whole = self.weight(table);
        let (all, map) = (whole.dims()[0], RowMap::summing(whole.dims()[0], groups));
        if !whole.is_tracked() {
            return gather(whole, map);
        }
        let (rows, map) = map.compacted();
        let used = gather(whole.without_autodiff(), RowMap::picking(all, rows.iter().copied()))
            .autodiff()
            .require_grad();
        self.looked_up.borrow_mut().push((table, rows, used.clone()));
        gather(used, map)
    }

    /// Where constants should be made.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether the pass is for training.
    pub fn is_training(&self) -> bool {
        self.random.is_some()
    }

    /// Gives a running statistic its next value, which takes effect after this pass.
    pub fn record(&self, statistic: Parameter, value: Matrix) {
        self.statistics.borrow_mut().push((statistic, value.without_autodiff()));
    }

    /// `softmax(queries · keysᵀ) · values` within each span, as `[documents * queries, width]`. A head's last such
    /// attention is what `explain` shows.
    pub fn attend(&self, queries: Matrix, keys: Matrix, values: Matrix, spans: &Spans) -> Matrix {
        self.record_attention(|| self.product(queries.clone(), keys.clone().transpose()));
        attend(queries, keys, values, spans, self.precision)
    }

    /// [`LabelAttention::logits`], whose weights `explain` shows too.
    #[doc(hidden)]
    pub fn logits(&self, attention: LabelAttention) -> Matrix {
        self.record_attention(|| self.product(attention.queries.clone(), attention.keys.clone().transpose()));
        attention.logits()
    }

    /// Keeps the `logits` of an attention, if this pass explains a prediction.
    #[doc(hidden)]
    pub fn record_attention(&self, logits: impl FnOnce() -> Matrix) {
        if let Some(latest) = &self.attention_logits {
            latest.replace(Some(logits()));
        }
    }

    /// Runs `forward` without dropout or gradients, and gives the logits of its last attention: `[queries, positions]`.
    #[doc(hidden)]
    pub fn last_attention(weights: &Weights, forward: impl FnOnce(&Self)) -> Option<Matrix> {
        let pass = Self { attention_logits: Some(RefCell::default()), ..Self::predicting(weights) };
        forward(&pass);
        pass.attention_logits?.into_inner()
    }

    /// Gives `weights` the running statistics that this pass has recorded.
    #[doc(hidden)]
    pub fn update_statistics(&self, weights: &mut Weights) {
        for (Parameter(index), value) in self.statistics.take() {
            weights.all[index].value = value;
        }
    }

    /// In training, a number from which to derive further random draws.
    pub fn draw(&self) -> Option<u64> {
        self.random.as_ref().map(|random| random.borrow_mut().random())
    }

    /// The rate and the key of one dropout. Outside training the rate is zero.
    #[doc(hidden)]
    pub fn dropout_config(&self, rate: f64) -> (f64, u64) {
        (rate > 0.0).then(|| self.draw()).flatten().map_or((0.0, 0), |key| (rate, key))
    }

    /// In training, zeroes a share `rate` of the values and scales up the rest.
    pub fn dropout(&self, input: Matrix, rate: f64) -> Matrix {
        let (rate, key) = self.dropout_config(rate);
        dropout(input, rate, key)
    }

    /// The gradient of `loss` for each of [`Weights::all`] that is trainable and took part.
    #[doc(hidden)]
    pub fn gradients(self, loss: Matrix) -> Vec<Option<Gradient>> {
        let found = loss.backward();
        let of = |value: &Matrix| value.is_tracked().then(|| value.grad(&found)).flatten();
        let mut gradients: Vec<_> = self.values.iter().map(|value| of(value).map(Gradient::from)).collect();
        for (Parameter(table), rows, used) in self.looked_up.into_inner() {
            let part = of(&used).map(|values| Gradient::of_rows(values, rows, self.values[table].dims()[0]));
            gradients[table] = gradients[table].take().into_iter().chain(part).reduce(Gradient::add);
        }
        gradients
    }
}
