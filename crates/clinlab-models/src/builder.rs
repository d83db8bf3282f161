//! How layers declare their parameters.

use std::collections::BTreeMap;

use burn::tensor::Device;
use clinlab_kernels::matrix;
use clinlab_runs::{Array, check_memory};
use clinlab_spec::{Error, Result};

use crate::{Init, Parameter, Weight, Weights};

/// The most values that a model may have: 8 GiB of them.
const MOST_VALUES: usize = 1 << 31;

/// Stored values for parameters to start from.
pub(crate) trait WeightSource {
    /// The matrix of this name and shape, or nothing if it may start at random.
    fn take(&mut self, name: &str, shape: [usize; 2]) -> Result<Option<Array>>;
}

enum InitialValue {
    Drawn(Init),
    Given(Array),
}

struct Declared {
    name: String,
    shape: [usize; 2],
    first: InitialValue,
    trainable: bool,
    is_statistic: bool,
    /// The table of the spec that it comes from.
    table: String,
}

/// Collects the parameters that layers declare. None is allocated until all are known to fit in memory.
pub struct Builder {
    /// Unset, the values are about to be replaced, so none is drawn.
    seed: Option<u64>,
    device: Device,
    /// How many more copies of each trainable value there will be.
    copies: usize,
    scopes: Vec<String>,
    declared: Vec<Declared>,
    is_frozen: bool,
    /// With the length of the prefix that its names lack.
    source: Option<(Box<dyn WeightSource>, usize)>,
    /// The first, which waits for the end.
    error: Option<Error>,
}

impl Builder {
    /// Starts a model whose first values `seed` chooses.
    #[doc(hidden)]
    pub fn new(seed: u64, device: &Device) -> Self {
        Self { seed: Some(seed), ..Self::blank(device) }
    }

    /// Starts a model whose values will be restored, or only counted.
    #[doc(hidden)]
    pub fn blank(device: &Device) -> Self {
        let (seed, copies, scopes, declared, is_frozen, source, error) = Default::default();
        Self { seed, device: device.clone(), copies, scopes, declared, is_frozen, source, error }
    }

    /// Leaves room for so many more `copies` of each trainable value.
    #[doc(hidden)]
    #[must_use]
    pub fn with_copies(self, copies: usize) -> Self {
        Self { copies, ..self }
    }

    fn whole(&self, name: &str) -> String {
        String::from_iter(self.scopes.iter().flat_map(|scope| [scope, "."]).chain([name]))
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

    /// Takes the first values of what `declare` declares from `stock`, if there is one.
    pub(crate) fn with_source<T>(
        &mut self,
        source: Option<impl WeightSource + 'static>,
        declare: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.source = source.map(|source| (Box::new(source) as _, self.whole("").len()));
        let declared = declare(self);
        self.source = None;
        declared
    }

    /// Declares a matrix. One whose name ends in `bias` is spared weight decay if `optimizer.decay_biases` is false.
    pub fn parameter(&mut self, name: &str, shape: [usize; 2], init: Init) -> Parameter {
        let whole = self.whole(name);
        let loaded = self.source.as_mut().map(|(source, skipped)| source.take(&whole[*skipped..], shape));
        let loaded = loaded.unwrap_or(Ok(None)).unwrap_or_else(|error| {
            self.error.get_or_insert(error);
            None
        });
        self.declare(
            name,
            shape,
            loaded.map_or(InitialValue::Drawn(init), InitialValue::Given),
            !self.is_frozen,
        )
    }

    /// Declares a matrix whose first value is at hand.
    pub(crate) fn given(&mut self, name: &str, first: Array, trainable: bool) -> Parameter {
        self.declare(name, first.shape, InitialValue::Given(first), trainable)
    }

    /// Declares a row that training sets through [`Pass::record`](crate::Pass::record), and not by its gradient.
    pub fn statistic(&mut self, name: &str, width: usize, first: f32) -> Parameter {
        let parameter = self.given(name, Array { shape: [1, width], values: vec![first; width] }, false);
        self.declared[parameter.0].is_statistic = true;
        parameter
    }

    fn declare(&mut self, name: &str, shape: [usize; 2], first: InitialValue, trainable: bool) -> Parameter {
        let table = self.scopes.first().map_or(name.split('.').next().unwrap_or(name), String::as_str).into();
        let name = self.whole(name);
        self.declared.push(Declared { name, shape, first, trainable, is_statistic: false, table });
        Parameter(self.declared.len() - 1)
    }

    fn check_size(&self) -> Result<()> {
        let (mut by_table, mut values, mut held) = (BTreeMap::<&str, f64>::new(), 0.0, 0.0);
        for Declared { shape: [rows, columns], trainable, table, .. } in &self.declared {
            let own = *rows as f64 * *columns as f64;
            *by_table.entry(table).or_default() += own;
            values += own;
            held += own * (1 + usize::from(*trainable) * self.copies) as f64;
        }
        let Some((table, _)) = by_table.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { return Ok(()) };
        let model = format!("a model of {values} parameters, most of them in [{table}],");
        check_memory(held as usize, &model).map_err(|error| error.oversized(table))?;
        match values as usize > MOST_VALUES {
            true => Err(Error::input(format!("{model} is over the limit of {MOST_VALUES}")).oversized(table)),
            false => Ok(()),
        }
    }

    /// Allocates the declared matrices.
    pub(crate) fn finish(mut self) -> Result<Weights> {
        self.error.take().map_or_else(|| self.check_size(), Err)?;
        let mut names = std::collections::BTreeSet::new();
        if let Some(twice) = self.declared.iter().find(|it| !names.insert(&it.name)) {
            return Err(Error::failure(format!("two parameters are named `{}`", twice.name))
                .help("give each its own name, or declare them in `Builder::within`"));
        }
        let allocate = |Declared { name, shape, first, trainable, is_statistic, .. }| {
            let first = match (first, self.seed) {
                (InitialValue::Given(first), _) => first,
                (InitialValue::Drawn(init), Some(seed)) => init.draw(shape, seed, &name),
                (InitialValue::Drawn(_), None) => Array::zeros(shape),
            };
            Weight { name, value: matrix(first.values, shape, &self.device), trainable, is_statistic }
        };
        Ok(Weights { all: self.declared.into_iter().map(allocate).collect(), device: self.device })
    }
}
