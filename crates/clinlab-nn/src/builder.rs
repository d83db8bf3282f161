//! How layers declare their parameters.

use std::collections::{BTreeMap, BTreeSet};

use burn::tensor::Device;
use clinlab_kernels::matrix;
use clinlab_runs::{Array, check_memory};
use clinlab_spec::{Error, Result};

use crate::{Init, Parameter, ParameterGroup, ParameterInfo, ParameterKind, Weight, Weights};

/// The most values that a model may have: 8 GiB of them.
const MOST_VALUES: usize = 1 << 31;

/// Stored values for parameters to start from, such as a pretrained checkpoint's.
pub trait WeightSource {
    /// The value of a parameter, or nothing if the parameter may start at random.
    fn take(&mut self, parameter: &ParameterInfo) -> Result<Option<Array>>;
}

enum InitialValue {
    Drawn(Init),
    Given(Array),
}

/// Collects the parameters that layers declare. None is allocated until all are known to fit in memory.
pub struct Builder {
    /// Unset, the values are about to be replaced, so none is drawn.
    seed: Option<u64>,
    device: Device,
    /// How many more copies of each trainable value there will be.
    copies: usize,
    group: Option<ParameterGroup>,
    scopes: Vec<String>,
    is_frozen: bool,
    fused_parts: usize,
    source: Option<Box<dyn WeightSource>>,
    declared: Vec<(ParameterInfo, InitialValue)>,
    /// The first error, which waits for [`Builder::finish`].
    error: Option<Error>,
}

impl Builder {
    /// Starts a model whose initial values `seed` chooses.
    pub fn new(seed: u64, device: &Device) -> Self {
        Self { seed: Some(seed), ..Self::blank(device) }
    }

    /// Starts a model whose values will be restored, or only counted.
    pub fn blank(device: &Device) -> Self {
        Self {
            seed: None,
            device: device.clone(),
            copies: 0,
            group: None,
            scopes: Vec::new(),
            is_frozen: false,
            fused_parts: 1,
            source: None,
            declared: Vec::new(),
            error: None,
        }
    }

    /// Leaves room for so many more `copies` of each trainable value.
    #[doc(hidden)]
    #[must_use]
    pub fn with_copies(self, copies: usize) -> Self {
        Self { copies, ..self }
    }

    /// Puts the parameters that `declare` declares in `group`. Every parameter is in one, and a layer is built inside one.
    pub fn group<T>(&mut self, group: ParameterGroup, declare: impl FnOnce(&mut Self) -> T) -> T {
        assert!(self.group.replace(group).is_none(), "a parameter is in only one group");
        let declared = self.within(group.name(), declare);
        self.group = None;
        declared
    }

    /// Puts what `declare` declares in another group than the layer's own, and leaves it trainable. The names keep
    /// their scopes.
    #[doc(hidden)]
    pub fn trainable_in<T>(&mut self, group: ParameterGroup, declare: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.group.replace(group), self.is_frozen, self.scopes[0].clone());
        (self.is_frozen, self.scopes[0]) = (false, group.name().into());
        let declared = declare(self);
        (self.group, self.is_frozen, self.scopes[0]) = outer;
        declared
    }

    /// Puts `name` and a dot before the names that `declare` uses.
    pub fn within<T>(&mut self, name: &str, declare: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(name.into());
        let declared = declare(self);
        self.scopes.pop();
        declared
    }

    /// If `frozen`, training leaves alone what `declare` declares.
    pub fn frozen_if<T>(&mut self, frozen: bool, declare: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.is_frozen;
        self.is_frozen |= frozen;
        let declared = declare(self);
        self.is_frozen = outer;
        declared
    }

    /// Marks each parameter that `declare` declares as so many `parts` of a checkpoint, laid end to end.
    #[doc(hidden)]
    pub fn fused<T>(&mut self, parts: usize, declare: impl FnOnce(&mut Self) -> T) -> T {
        self.fused_parts = parts;
        let declared = declare(self);
        self.fused_parts = 1;
        declared
    }

    /// Takes the initial values of what `declare` declares from `source`, if there is one.
    #[doc(hidden)]
    pub fn with_source<T>(
        &mut self,
        source: Option<impl WeightSource + 'static>,
        declare: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.source = source.map(|source| Box::new(source) as _);
        let declared = declare(self);
        self.source = None;
        declared
    }

    /// Declares a weight matrix, or a bias if `name` ends in `bias`. [`Builder::weight`] and [`Builder::bias`] go by no name.
    pub fn parameter(&mut self, name: &str, shape: [usize; 2], init: Init) -> Parameter {
        let kind = if name.ends_with("bias") { ParameterKind::Bias } else { ParameterKind::Weight };
        self.parameter_of_kind(kind, name, shape, init)
    }

    /// Declares a weight matrix or a table of embeddings.
    pub fn weight(&mut self, name: &str, shape: [usize; 2], init: Init) -> Parameter {
        self.parameter_of_kind(ParameterKind::Weight, name, shape, init)
    }

    /// Declares a bias of one row, which is spared weight decay if `optimizer.decay_biases` is false.
    pub fn bias(&mut self, name: &str, width: usize, init: Init) -> Parameter {
        self.parameter_of_kind(ParameterKind::Bias, name, [1, width], init)
    }

    /// Declares the scale of a norm, which starts at one and is spared weight decay as a bias is.
    pub fn norm_scale(&mut self, name: &str, width: usize) -> Parameter {
        self.parameter_of_kind(ParameterKind::NormScale, name, [1, width], Init::Constant(1.0))
    }

    fn parameter_of_kind(
        &mut self,
        kind: ParameterKind,
        name: &str,
        shape: [usize; 2],
        init: Init,
    ) -> Parameter {
        let info = self.describe(kind, name, shape, !self.is_frozen);
        let initial = match self.source.as_mut().map(|source| source.take(&info)) {
            Some(Ok(Some(stored))) => InitialValue::Given(stored),
            Some(Err(error)) => {
                self.error.get_or_insert(error);
                InitialValue::Drawn(init)
            }
            Some(Ok(None)) | None => InitialValue::Drawn(init),
        };
        self.declare(info, initial)
    }

    /// Declares a weight matrix whose initial value is at hand.
    #[doc(hidden)]
    pub fn given(&mut self, name: &str, initial: Array, trainable: bool) -> Parameter {
        let info = self.describe(ParameterKind::Weight, name, initial.shape, trainable);
        self.declare(info, InitialValue::Given(initial))
    }

    /// Declares a row that training sets through [`Pass::record`](crate::Pass::record), and not by its gradient.
    pub fn statistic(&mut self, name: &str, width: usize, initial: f32) -> Parameter {
        let info = self.describe(ParameterKind::RunningStatistic, name, [1, width], false);
        self.declare(info, InitialValue::Given(Array { shape: [1, width], values: vec![initial; width] }))
    }

    fn describe(&self, kind: ParameterKind, name: &str, shape: [usize; 2], trainable: bool) -> ParameterInfo {
        let group = self.group.expect("parameters are declared inside `Builder::group`");
        let name = format!("{}.{name}", self.scopes.join("."));
        ParameterInfo { name, shape, kind, group, fused_parts: self.fused_parts, trainable }
    }

    fn declare(&mut self, info: ParameterInfo, initial: InitialValue) -> Parameter {
        self.declared.push((info, initial));
        Parameter(self.declared.len() - 1)
    }

    fn check_size(&self) -> Result<()> {
        let mut by_table = BTreeMap::<&str, f64>::new();
        let mut values = 0.0;
        let mut held = 0.0;
        for (ParameterInfo { shape: [rows, columns], trainable, group, .. }, _) in &self.declared {
            let own = *rows as f64 * *columns as f64;
            *by_table.entry(group.name()).or_default() += own;
            values += own;
            held += own * (1 + usize::from(*trainable) * self.copies) as f64;
        }
        let Some((table, _)) = by_table.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { return Ok(()) };
        let model = format!("a model of {values} parameters, most of them in [{table}],");
        check_memory(held as usize, &model).map_err(|error| error.oversized(table))?;
        if values as usize > MOST_VALUES {
            return Err(Error::input(format!("{model} is over the limit of {MOST_VALUES}")).oversized(table));
        }
        Ok(())
    }

    /// Allocates the declared parameters.
    pub fn finish(mut self) -> Result<Weights> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        self.check_size()?;
        let mut names = BTreeSet::new();
        if let Some((twice, _)) = self.declared.iter().find(|(info, _)| !names.insert(&info.name)) {
            return Err(Error::failure(format!("two parameters are named `{}`", twice.name))
                .help("give each its own name, or declare them in `Builder::within`"));
        }
        let mut all = Vec::new();
        for (info, initial) in self.declared {
            let array = match (initial, self.seed) {
                (InitialValue::Given(array), _) => array,
                (InitialValue::Drawn(init), Some(seed)) => init.draw(info.shape, seed, &info.name),
                (InitialValue::Drawn(_), None) => Array::zeros(info.shape),
            };
            all.push(Weight { value: matrix(array.values, info.shape, &self.device), info });
        }
        Ok(Weights { all, device: self.device })
    }
}
