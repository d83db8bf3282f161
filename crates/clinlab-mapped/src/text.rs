//! A string that is owned, or lies in a mapped file.

use std::{
    fmt,
    ops::{AddAssign, Deref, Range},
};

use clinlab_spec::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{ArrayWriter, MappedVec};

#[derive(Clone)]
enum Storage {
    Owned(Box<str>),
    Mapped { file: MappedVec<u8>, start: usize, length: u32 },
}

/// The text of a note. It reads as a `str`, and takes no memory of its own once it lies in a mapped file.
#[derive(Clone)]
pub struct Text(Storage);

impl Text {
    /// The text.
    #[expect(unsafe_code, reason = "checking the encoding at each use would read the whole text")]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Storage::Owned(text) => text,
            // SAFETY: the caller of `TextsInFile::text` has vouched that these bytes were written from a `str`.
            Storage::Mapped { file, start, length } => unsafe {
                str::from_utf8_unchecked(&file[*start..][..*length as usize])
            },
        }
    }

    /// Appends a character.
    pub fn push(&mut self, letter: char) {
        *self += letter.encode_utf8(&mut [0; 4]);
    }

    /// The bytes of memory that the text holds for itself.
    #[doc(hidden)]
    pub fn owned_bytes(&self) -> usize {
        if let Storage::Owned(text) = &self.0 { text.len() } else { 0 }
    }

    /// Moves those of `texts` that are in memory into one scratch file, if they are large enough together.
    #[doc(hidden)]
    #[expect(unsafe_code)]
    pub fn spill<'a>(texts: impl Iterator<Item = &'a mut Self>) -> Result<()> {
        let (mut array, mut written) = (ArrayWriter::default(), Vec::new());
        for text in texts.filter(|text| text.owned_bytes() > 0) {
            written.extend(TextWriter(&mut array).push(text)?.map(|bytes| (text, bytes)));
        }
        let file = TextsInFile(array.finish()?);
        for (text, bytes) in written {
            // SAFETY: the writer above gave these bytes.
            *text = unsafe { file.text(bytes) };
        }
        Ok(())
    }
}

/// Writes texts end to end into an array.
pub struct TextWriter<'a>(pub &'a mut ArrayWriter);

impl TextWriter<'_> {
    /// Adds `text`, and gives its bytes in the array. One of over 4 GiB is not added.
    pub fn push(&mut self, text: &str) -> Result<Option<Range<usize>>> {
        let start = self.0.bytes();
        if u32::try_from(text.len()).is_err() {
            return Ok(None);
        }
        self.0.extend(text.as_bytes())?;
        Ok(Some(start..self.0.bytes()))
    }
}

/// The array that a [`TextWriter`] wrote.
pub struct TextsInFile(pub MappedVec<u8>);

impl TextsInFile {
    /// The text at these `bytes`.
    ///
    /// # Safety
    /// [`TextWriter::push`] must have given `bytes` for this array, since nothing checks that they are UTF-8.
    #[expect(unsafe_code)]
    pub unsafe fn text(&self, bytes: Range<usize>) -> Text {
        Text(Storage::Mapped { file: self.0.clone(), start: bytes.start, length: bytes.len() as u32 })
    }

    /// Where `text` lies in the array, if it does.
    pub fn find(&self, text: &Text) -> Option<Range<usize>> {
        match &text.0 {
            Storage::Mapped { file, start, length } if file.is_same(&self.0) => {
                Some(*start..start + *length as usize)
            }
            _ => None,
        }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Default for Text {
    fn default() -> Self {
        Self(Storage::Owned(Box::default()))
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(Storage::Owned(text.into()))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(Storage::Owned(text.into()))
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        if let Storage::Owned(text) = text.0 { text.into() } else { text.as_str().into() }
    }
}

impl AddAssign<&str> for Text {
    fn add_assign(&mut self, more: &str) {
        *self = (String::from(std::mem::take(self)) + more).into();
    }
}

impl<S: AsRef<str> + ?Sized> PartialEq<S> for Text {
    fn eq(&self, other: &S) -> bool {
        self.as_str() == other.as_ref()
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spilled_text_reads_as_before_and_can_still_be_edited() {
        let originals = ["", "señal 发热", &"é".repeat(crate::MOST_BYTES_IN_MEMORY / 2), "last"];
        let mut texts = originals.map(Text::from);
        Text::spill(texts.iter_mut()).unwrap();
        assert!(
            texts.iter().zip(originals).all(|(text, original)| text == original && text.owned_bytes() == 0)
        );
        texts[1].push('!');
        assert_eq!([&*texts[1], &texts[3]], ["señal 发热!", "last"]);
    }
}
