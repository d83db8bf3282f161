//! Recognises a lack of memory, and says which keys to change.

use clinlab_spec::{Error, Setting};

/// How Rust's runtime and the system word an allocation that failed.
const SIGNS: [&str; 5] = [
    "memory allocation of",
    "Cannot allocate memory",
    ": out of memory",
    "OutOfMemory",
    // A thread's stack is an allocation too.
    "failed to spawn thread",
];

/// The last parts of the keys that decide how much memory a run takes, the most usual remedy first.
const SIZES: [&str; 11] = [
    "batch_size",
    "max_tokens",
    "length",
    "max_vocabulary",
    "max_ngram",
    "top",
    "dimensions",
    "hidden",
    "filters",
    "layers",
    "beam",
];

/// Whether a line that a worker printed, or an error's message, tells of a failed allocation.
pub fn is_sign_of_no_memory(line: &str) -> bool {
    SIGNS.iter().any(|sign| line.contains(sign))
}

pub fn out_of_memory(evidence: &str, advice: String) -> Error {
    Error::failure(format!("it ran out of memory ({evidence})")).help(advice)
}

/// The keys to lower, with their values in `settings`. With no settings, it names the usual ones.
pub fn advice(settings: &[Setting]) -> String {
    let mut keys = Vec::new();
    for size in SIZES {
        for Setting { key, value, .. } in settings {
            if key.rsplit('.').next() == Some(size) && !value.is_null() {
                keys.push(format!("`{key}` ({value})"));
            }
        }
    }
    let is_batched = settings.is_empty() || settings.iter().any(|setting| setting.key == "train.batch_size");
    if settings.is_empty() {
        keys.push("`train.batch_size`".into());
    }
    // These have no value by default, and so no setting.
    for key in ["tokenizer.max_tokens", "tokenizer.max_vocabulary"] {
        if !keys.iter().any(|named| named.contains(key)) {
            keys.push(format!("`{key}`"));
        }
    }
    let accumulate =
        if is_batched { " (raising `train.accumulate` makes up for a smaller batch)" } else { "" };
    format!(
        "lower one of {}{accumulate}; or lower `--jobs`, or give it more memory (under Slurm, `memory` in the site file)",
        keys.join(", ")
    )
}
