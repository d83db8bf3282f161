//! The keys of a search, each mapped onto coordinates that a sampler can treat alike.

use clinlab_spec::Range;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The values that one key may take.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Domain {
    /// These. A coordinate is an index.
    Choices(Vec<Value>),
    /// Numbers. A coordinate runs from 0 to 1.
    Real(Range),
    /// A range for a key that takes whole numbers.
    Whole(Range),
}

/// One key of a search.
#[derive(Clone, Serialize, Deserialize)]
pub struct SearchAxis {
    /// The dotted key.
    pub key: String,
    /// The axis's values.
    pub domain: Domain,
}

/// A range on the scale where it is drawn from evenly.
struct ScaledRange {
    range: Range,
    step: Option<f64>,
}

impl ScaledRange {
    fn warp(&self, value: f64) -> f64 {
        if self.range.log { libm::log(value) } else { value }
    }

    /// The most steps that fit.
    fn steps(&self, step: f64) -> f64 {
        ((self.range.high - self.range.low) / step + 1e-9).floor()
    }

    /// Half a step is added at each end, so that the first and last values are as likely as the others.
    fn ends(&self) -> (f64, f64) {
        let Range { low, high, .. } = self.range;
        let (low, high) =
            self.step.map_or((low, high), |step| (low - step / 2.0, low + (self.steps(step) + 0.5) * step));
        (self.warp(low), self.warp(high))
    }

    fn value(&self, coordinate: f64) -> f64 {
        let (Range { low, high, log, .. }, (start, end)) = (self.range, self.ends());
        let warped = start + coordinate * (end - start);
        let exact = if log { libm::exp(warped) } else { warped };
        // Digits past a thousandth of the range would only lengthen the run's name.
        let (value, finest) = match self.step {
            Some(step) => {
                (low + ((exact - low) / step).round().clamp(0.0, self.steps(step)) * step, step * 1e-6)
            }
            None => (exact, (end - start) * if log { exact } else { 1.0 } / 1000.0),
        };
        let decimals = (-libm::log10(finest)).ceil().clamp(0.0, 300.0) as usize;
        format!("{value:.decimals$}").parse().unwrap_or(value).clamp(low, high)
    }
}

impl Domain {
    fn line(&self) -> Result<ScaledRange, &[Value]> {
        match *self {
            Self::Choices(ref values) => Err(values),
            Self::Real(range) => Ok(ScaledRange { range, step: range.step }),
            Self::Whole(range) => Ok(ScaledRange { range, step: range.step.or(Some(1.0)) }),
        }
    }

    /// The number of the domain's values, if they are listed.
    pub(super) fn choices(&self) -> Option<usize> {
        self.line().err().map(<[_]>::len)
    }

    pub(super) fn value(&self, coordinate: f64) -> Value {
        match self.line() {
            Err(values) => values[coordinate as usize].clone(),
            Ok(line) if matches!(self, Self::Whole(_)) => (line.value(coordinate) as i64).into(),
            Ok(line) => line.value(coordinate).into(),
        }
    }

    /// The position of `value` in the domain, or nothing if it lies outside.
    pub(super) fn coordinate(&self, value: &Value) -> Option<f64> {
        match self.line() {
            Err(values) => Some(values.iter().position(|one| one == value)? as f64),
            Ok(line) => {
                let (start, end) = line.ends();
                Some((line.warp(value.as_f64()?) - start) / (end - start))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn values(domain: Domain, count: usize) -> Value {
        (0..count).map(|at| domain.value((at as f64 + 0.5) / count as f64)).collect()
    }

    #[test]
    fn values_are_even_short_and_within_the_range() {
        let range = |low, high, log, step| Range { low, high, log, step };
        assert_eq!(values(Domain::Whole(range(1.0, 3.0, false, None)), 6), json!([1, 1, 2, 2, 3, 3]));
        assert_eq!(values(Domain::Whole(range(32.0, 100.0, false, Some(32.0))), 3), json!([32, 64, 96]));
        assert_eq!(values(Domain::Real(range(0.0, 0.3, false, Some(0.1))), 4), json!([0.0, 0.1, 0.2, 0.3]));
        assert_eq!(values(Domain::Real(range(1e-5, 1e-3, true, None)), 2), json!([3.16e-5, 3.16e-4]));
        assert_eq!(values(Domain::Real(range(0.99, 0.999, false, None)), 2), json!([0.99225, 0.99675]));
    }
}
