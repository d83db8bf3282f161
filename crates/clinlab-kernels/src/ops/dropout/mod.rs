//! Dropout, with the same mask on every device.

pub(crate) mod cpu;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;

#[cfg(feature = "gpu")]
use crate::path::is_on_cpu;
use crate::{Matrix, function::differentiable};

/// Zeroes each value with probability `rate` and rescales the rest.
///
/// The mask depends only on `key` and the value's position, and is the same on every device.
pub fn dropout(input: Matrix, rate: f64, key: u64) -> Matrix {
    if rate == 0.0 {
        return input;
    }
    let mask = DropoutMask::new(rate, key);
    differentiable([input], |[input]| (mask.apply(input), move |gradient| [mask.apply(gradient)]))
}

/// Keeps the value at `i` if `mix(mix(i ^ key[0]) ^ key[1])` is at least `drop_below`.
#[derive(Clone, Copy)]
pub(crate) struct DropoutMask {
    pub key: [u32; 2],
    pub drop_below: u32,
    pub scale: f32,
}

impl DropoutMask {
    pub fn new(rate: f64, key: u64) -> Self {
        Self {
            key: [key as u32, (key >> 32) as u32],
            drop_below: (rate * f64::from(u32::MAX)) as u32,
            scale: (1.0 / (1.0 - rate)) as f32,
        }
    }

    fn apply(self, input: Matrix) -> Matrix {
        #[cfg(feature = "gpu")]
        if !is_on_cpu(&input) {
            return gpu::dropout(input, self);
        }
        cpu::dropout(input, self)
    }
}
