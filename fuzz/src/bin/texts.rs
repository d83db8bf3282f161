//! What cleans a note, splits it into sentences and tokens, and maps those back to the note.

#![no_main]

use std::sync::LazyLock;

use clinlab_data::Cleaning;
use clinlab_fuzz::{SCRATCH, spec};
use clinlab_runs::{Runs, Silent};
use clinlab_text::{Split, SplitTexts, Tokenizer, Vocabulary, lost_numbers, segments};

struct Notes;

impl SplitTexts for Notes {
    fn texts(&self, _: &[Split]) -> Vec<&str> {
        vec!["Fever of 38.5, señal débil. 发热三天。\n\nAspirin 75mg."; 5]
    }
}

static VOCABULARIES: LazyLock<[Box<dyn Vocabulary>; 7]> = LazyLock::new(|| {
    let cache = Runs::at(&SCRATCH).unwrap().without_caching().cache();
    ["words", "wordpunct", "text", "characters", "spelling", "wordpiece", "bpe"].map(|kind| {
        let tokenizer: Box<dyn Tokenizer> = spec(&format!("tokenizer.type = '{kind}'")).component().unwrap();
        tokenizer.fit(&Notes, &cache, &Silent).unwrap()
    })
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    for cleaning in [Cleaning::Clinicalbert, Cleaning::Caml, Cleaning::Edin] {
        let cleaned = cleaning.trace(&[text]);
        assert!(text.get(cleaned.origin(0..cleaned.text.len())).is_some());
        lost_numbers(text, || &cleaned.text);
    }
    _ = (segments::sentences(text, 20), segments::paragraphs(text), segments::chunks(text, 3, 2));
    for vocabulary in VOCABULARIES.iter() {
        assert!(vocabulary.encode(text).iter().all(|&id| (id as usize) < vocabulary.tokens().len()));
        assert!(vocabulary.offsets(text).into_iter().all(|bytes| text.get(bytes).is_some()));
        vocabulary.dropped_numbers(text);
    }
});
