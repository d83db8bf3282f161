//! Invented words, for simulated notes and for tests.

/// The `index`th pronounceable word with this ending.
pub fn invented_word(mut index: usize, ending: &str) -> String {
    let mut word = String::new();
    while word.is_empty() || index > 0 {
        word.extend([b"bdfgklmnprstvz"[index % 14], b"aeiou"[index / 14 % 5]].map(char::from));
        index /= 70;
    }
    word + ending
}
