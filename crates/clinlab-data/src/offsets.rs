//! Between the text that a model reads and the text as it was given, which cleaning makes differ.

use std::{borrow::Cow, ops::Range};

use clinlab_mapped::Text;

use crate::{Cleaned, Example, span::Characters};

/// Converts places in one example.
pub struct Offsets<'a> {
    given: Cow<'a, str>,
    characters: Characters,
    cleaned: Option<Cleaned>,
}

impl Example {
    /// The note as it was given, which its spans' offsets count in.
    pub fn given_text(&self) -> Cow<'_, str> {
        let joined = |parts: &[Text]| parts.iter().map(Text::as_str).collect::<Vec<_>>().join("\n\n");
        self.metadata.uncleaned.as_ref().map_or(self.text.as_str().into(), |it| joined(&it.parts).into())
    }

    /// What converts between the offsets of spans and the bytes of [`Example::text`].
    #[doc(hidden)]
    pub fn offsets(&self) -> Offsets<'_> {
        let cleaned = self
            .metadata
            .uncleaned
            .as_ref()
            .map(|it| it.cleaning.trace(&it.parts.iter().map(Text::as_str).collect::<Vec<_>>()));
        let given = self.given_text();
        Offsets { characters: Characters::of(&given), given, cleaned }
    }
}

impl Offsets<'_> {
    /// The characters of the given text that these bytes of the example's text came from.
    pub fn characters(&self, bytes: Range<usize>) -> Range<usize> {
        self.characters
            .characters(self.cleaned.as_ref().map_or(bytes.clone(), |cleaned| cleaned.origin(bytes)))
    }

    /// The bytes of the example's text that came from these characters. There are none if cleaning removed them all.
    pub fn bytes(&self, characters: Range<usize>) -> Range<usize> {
        let given = self.characters.bytes(characters);
        self.cleaned.as_ref().map_or(given.clone(), |cleaned| cleaned.image(given))
    }

    /// These characters of the given text.
    pub fn quote(&self, characters: Range<usize>) -> &str {
        &self.given[self.characters.bytes(characters)]
    }

    /// The number of characters of the given text.
    pub fn count(&self) -> usize {
        self.characters.count()
    }
}

#[cfg(test)]
mod tests {
    use crate::{Cleaning, Example};

    #[test]
    fn a_place_is_the_same_text_before_and_after_any_cleaning() {
        for cleaning in [Cleaning::None, Cleaning::Clinicalbert, Cleaning::Caml, Cleaning::Edin] {
            let text = "\u{feff}[**İ**] 😀 12. Dr. No\r\nhas Acute GOUT.";
            let mut examples = [Example::new(String::new(), text.into(), Vec::new(), Default::default())];
            cleaning.apply_keeping_offsets(&mut examples).unwrap();
            let offsets = examples[0].offsets();
            assert_eq!(offsets.quote(26..36), "Acute GOUT");
            let bytes = offsets.bytes(26..36);
            assert_eq!(examples[0].text[bytes.clone()].to_lowercase(), "acute gout");
            assert_eq!(offsets.characters(bytes), 26..36);
        }
    }
}
