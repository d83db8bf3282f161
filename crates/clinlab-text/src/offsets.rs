//! Where tokens stand in the text that they were cut from.

use std::ops::Range;

use unicode_normalization::char::decompose_canonical;

/// The bytes of `whole` that `part` is a slice of.
pub fn bytes_of(part: &str, whole: &str) -> Range<usize> {
    let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - whole.as_ptr().addr() };
    start..start + part.len()
}

/// Gives `visit` the letters that `letter` is alike to in every case and composition.
fn fold(letter: char, mut visit: impl FnMut(char)) {
    for lower in letter.to_lowercase() {
        decompose_canonical(if lower == 'ς' { 'σ' } else { lower }, &mut visit);
    }
}

/// The bytes of `text` that each of its `tokens` is, although they may have been put in lower case or composed. One
/// that cannot be found has none.
pub(crate) fn align<'a>(text: &str, tokens: impl Iterator<Item = &'a str>) -> Vec<Range<usize>> {
    // For each byte of `folded`, the bytes of the letter that it came from.
    let (mut folded, mut origins, mut from) = (String::new(), Vec::new(), 0);
    for (start, letter) in text.char_indices() {
        fold(letter, |part| folded.push(part));
        origins.resize(folded.len(), start..start + letter.len_utf8());
    }
    tokens
        .map(|token| {
            let mut wanted = String::new();
            for letter in token.trim().chars() {
                fold(letter, |part| wanted.push(part));
            }
            let Some(start) = folded[from..].find(&wanted).filter(|_| !wanted.is_empty()).map(|at| from + at)
            else {
                return 0..0;
            };
            from = start + wanted.len();
            origins[start].start..origins[from - 1].end
        })
        .collect::<Vec<_>>()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_token_is_found_in_any_case_and_composition() {
        let text = "12 NIN\u{303}O, İs ΟΔΟΣ 😀高血压 niño";
        let tokens = ["niño", ", ", "i\u{307}s", "οδοσ", "高", "血压", "niño"];
        let found = super::align(text, tokens.into_iter()).into_iter().map(|bytes| &text[bytes]);
        assert_eq!(Vec::from_iter(found), ["NIN\u{303}O", ",", "İs", "ΟΔΟΣ", "高", "血压", "niño"]);
    }
}
