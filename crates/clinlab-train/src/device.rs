//! Running out of a GPU's memory, which burn reports by a panic.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use clinlab_kernels::Compute;
use clinlab_spec::{Error, Result};

/// How CubeCL words it, in a sentence or as the name of its error.
const SIGNS: [&str; 5] =
    ["out of device memory", "out-of-memory", "outofmemory", "can't allocate", "buffertoobig"];

/// Does `work` on the threads of `compute`, and says what to change if its device runs out of memory.
pub fn compute_on<T: Send>(compute: &Compute, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    compute.install(|| within_memory(compute, work))
}

pub(crate) fn within_memory<T>(compute: &Compute, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(|text| text.to_lowercase()).unwrap_or_default();
        if !SIGNS.iter().any(|sign| text.contains(sign)) {
            resume_unwind(panic);
        }
        Err(Error::failure(format!("{} ran out of memory", compute.choice())).help(
            "lower `train.batch_size` and raise `train.accumulate` to match, or shorten the texts with \
             `tokenizer.max_tokens` (in pretraining, `task.length`)",
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lack_of_memory_becomes_an_error() {
        let compute = Compute::open(Default::default(), Some(1)).unwrap();
        let failing = |cause: &str| compute_on::<()>(&compute, || panic!("{cause}"));
        assert_eq!(
            failing("out of device memory allocating 9 bytes").unwrap_err().message(),
            "cpu ran out of memory"
        );
        assert!(catch_unwind(AssertUnwindSafe(|| failing("another fault"))).is_err());
    }
}
