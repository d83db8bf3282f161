//! Scratch memory that starts on a cache line, so that no vector load straddles two.

use std::ops::{Deref, DerefMut};

const LINE: usize = 64;

#[derive(Default)]
pub(crate) struct Aligned {
    values: Vec<f32>,
    start: usize,
}

impl Aligned {
    pub fn zeros(length: usize) -> Self {
        let mut values = vec![0.0; length + LINE / size_of::<f32>()];
        let start = values.as_ptr().align_offset(LINE);
        values.truncate(start + length);
        Self { values, start }
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.values[self.start..]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..]
    }
}
