//! Changes to a note's text that a paper makes before it is tokenized.

use std::{ops::Range, sync::LazyLock};

use clinlab_mapped::Text;
use clinlab_text::bytes_of;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each is replaced throughout, before the next.
const CLINICALBERT: [(&str, &str); 7] = [
    (r"\[.*?\]", ""),
    (r"[0-9]+\.", ""),
    (r"dr\.", "doctor"),
    (r"m\.d\.", "md"),
    ("admission date:", ""),
    ("discharge date:", ""),
    ("--|__|==", ""),
];

/// The same for Edin et al. A number at the very start or end of a note stays, as in their code.
const EDIN: [(&str, &str); 2] = [("[^a-z0-9]+", " "), ("( [0-9]+)+ ", " ")];

fn compile<const N: usize>(rules: [(&str, &'static str); N]) -> [(Regex, &'static str); N] {
    rules.map(|(pattern, by)| (Regex::new(pattern).expect("a valid pattern"), by))
}

/// How notes are cleaned, in training and in prediction alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cleaning {
    /// The text is not changed.
    #[default]
    None,
    /// The cleaning of the ClinicalBERT authors' code, which corrupts decimals: `2.5 mg` becomes `5 mg`.
    Clinicalbert,
    /// The cleaning of the CAML authors' code, which PLM-ICD also uses. It keeps words in lower case, and removes
    /// punctuation and numbers.
    Caml,
    /// The cleaning of Edin et al. 2023. It keeps words of ASCII letters and digits in lower case, and removes numbers.
    Edin,
}

/// A note before it was cleaned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Uncleaned {
    pub cleaning: Cleaning,
    /// The note, or the pieces that were joined to make it.
    pub parts: Vec<Text>,
}

/// A text that is being cleaned.
#[derive(Default)]
pub struct Cleaned {
    /// The text after cleaning.
    pub text: String,
    /// For each byte of the cleaned text, the bytes of the original that it came from, if these are tracked.
    origins: Option<Vec<Range<usize>>>,
}

impl Cleaned {
    /// The bytes of the original that these came from.
    pub fn origin(&self, bytes: Range<usize>) -> Range<usize> {
        let origins = self.origins.as_ref().filter(|_| !bytes.is_empty());
        origins.map_or(0..0, |origins| origins[bytes.start].start..origins[bytes.end - 1].end)
    }

    /// The bytes that came from these bytes of the original.
    pub(crate) fn image(&self, original: Range<usize>) -> Range<usize> {
        let origins = self.origins.as_deref().unwrap_or_default();
        let start = origins.partition_point(|origin| origin.end <= original.start);
        start..origins.partition_point(|origin| origin.start < original.end).max(start)
    }

    /// Puts each of these texts in the place of those bytes, which rise.
    fn replace<'a>(&self, changes: impl IntoIterator<Item = (Range<usize>, &'a str)>) -> Self {
        let (mut new, mut from) =
            (Self { text: String::new(), origins: self.origins.as_ref().map(|_| Vec::new()) }, 0);
        for (bytes, by) in changes.into_iter().chain([(self.text.len()..self.text.len(), "")]) {
            new.text.extend([&self.text[from..bytes.start], by]);
            if let Some((new, old)) = new.origins.as_mut().zip(self.origins.as_ref()) {
                // What is only inserted takes the place where it stands, so that the origins never fall.
                let after = old
                    .get(bytes.start)
                    .map_or_else(|| old.last().map_or(0, |last| last.end), |next| next.start);
                let origin = if bytes.is_empty() { after..after } else { self.origin(bytes.clone()) };
                new.extend(old[from..bytes.start].iter().cloned().chain(vec![origin; by.len()]));
            }
            from = bytes.end;
        }
        new
    }

    fn replace_all(&self, pattern: &Regex, by: &str) -> Self {
        self.replace(pattern.find_iter(&self.text).map(|found| (found.range(), by)))
    }

    fn trim(&self) -> Self {
        let kept = bytes_of(self.text.trim(), &self.text);
        self.replace([(0..kept.start, ""), (kept.end..self.text.len(), "")])
    }

    fn lowercase(self) -> Self {
        let spread = |origins: Vec<Range<usize>>| {
            let each = self.text.char_indices().map(|(at, letter)| {
                vec![origins[at].clone(); letter.to_lowercase().map(char::len_utf8).sum()]
            });
            each.flatten().collect()
        };
        Self { text: self.text.to_lowercase(), origins: self.origins.map(spread) }
    }

    fn by(self, cleaning: Cleaning) -> Self {
        static RULES: LazyLock<[(Regex, &str); 7]> = LazyLock::new(|| compile(CLINICALBERT));
        static EDIN_RULES: LazyLock<[(Regex, &str); 2]> = LazyLock::new(|| compile(EDIN));
        match cleaning {
            Cleaning::None => self,
            Cleaning::Clinicalbert => {
                let text = Self { text: self.text.replace(['\r', '\n'], " "), ..self }.trim().lowercase();
                RULES.iter().fold(text, |text, (pattern, by)| text.replace_all(pattern, by))
            }
            Cleaning::Edin => EDIN_RULES
                .iter()
                .fold(self.lowercase(), |text, (pattern, by)| text.replace_all(pattern, by))
                .trim(),
            Cleaning::Caml => {
                let words = self.text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
                let kept = words
                    .filter(|word| !word.chars().all(char::is_numeric))
                    .map(|word| bytes_of(word, &self.text));
                let edges: Vec<_> = [0]
                    .into_iter()
                    .chain(kept.flat_map(|it| [it.start, it.end]))
                    .chain([self.text.len()])
                    .collect();
                self.replace(edges.chunks(2).map(|gap| (gap[0]..gap[1], " "))).trim().lowercase()
            }
        }
    }
}

impl Cleaning {
    pub(crate) fn clean(self, text: &str) -> String {
        let mut cleaned = Cleaned { text: text.into(), origins: None }.by(self).text;
        cleaned.shrink_to_fit();
        cleaned
    }

    /// Cleans each of `parts` and joins them with blank lines, and remembers where each byte stood when they were joined raw.
    pub fn trace(self, parts: &[&str]) -> Cleaned {
        let (mut text, mut origins, mut start) = (String::new(), Vec::new(), 0);
        for part in parts {
            let letters = part
                .char_indices()
                .flat_map(|(at, it)| vec![start + at..start + at + it.len_utf8(); it.len_utf8()]);
            let own = Cleaned { text: part.to_string(), origins: Some(letters.collect()) }.by(self);
            text.extend([if start > 0 { "\n\n" } else { "" }, &own.text]);
            origins.resize(text.len() - own.text.len(), start..start);
            origins.extend(own.origins.into_iter().flatten());
            start += part.len() + 2;
        }
        Cleaned { text, origins: Some(origins) }
    }
}

#[cfg(test)]
mod tests {
    use super::Cleaning;

    #[test]
    fn camls_cleaning_keeps_all_words_but_numbers() {
        assert_eq!(Cleaning::Caml.trace(&["Gave 500, 250MG\n___ 1_2 (x)."]).text, "gave 250mg ___ 1_2 x");
    }

    #[test]
    fn edins_cleaning_keeps_only_ascii_letters_and_digits() {
        let note = "1 Name: ___ gave 500, 250MG\n1_2 (naïve) pH 7.35";
        assert_eq!(Cleaning::Edin.trace(&[note]).text, "1 name gave 250mg na ve ph 35");
    }

    #[test]
    fn the_papers_cleaning_corrupts_decimals() {
        let note = " Admission Date:Dr. [**X\n**], M.D. gave 2.5 mg --- temp 98.6,\npH 7.35\r\n";
        assert_eq!(Cleaning::Clinicalbert.trace(&[note]).text, "doctor , md gave 5 mg - temp 6, ph 35");
    }

    #[test]
    fn a_cleaned_word_is_traced_to_what_was_written() {
        let parts = ["[**Ñ**] Dr. İnce:", "12. FIEBRE, 高热"];
        for (cleaning, word, written) in [
            (Cleaning::Clinicalbert, "doctor", "Dr."),
            (Cleaning::Clinicalbert, "fiebre", "FIEBRE"),
            (Cleaning::Caml, "i\u{307}nce", "İnce"),
            (Cleaning::Caml, "fiebre 高热", "FIEBRE, 高热"),
        ] {
            let cleaned = cleaning.trace(&parts);
            let start = cleaned.text.find(word).unwrap();
            assert_eq!(&parts.join("\n\n")[cleaned.origin(start..start + word.len())], written);
        }
    }
}
