//! The precision of matrix products.

/// The type in which matrices are multiplied. They are held as `f32` in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// In 32-bit floats, as the tensors are stored.
    #[default]
    F32,
    /// With the operands rounded to eleven bits, on a GPU's tensor cores. The CPU multiplies in f32.
    Tf32,
    /// With the operands rounded to eight bits, which is faster on a GPU and slower on the CPU.
    Bf16,
}
