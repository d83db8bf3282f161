//! What a model is given of each document.

use clinlab_mapped::Sequences;

/// Documents as a model reads them.
#[derive(Default)]
pub struct Documents {
    /// The tokens of each. None is empty.
    pub tokens: Sequences,
    /// The features of each one's note. There are no rows if the model reads no features.
    pub features: Vec<Vec<f32>>,
}

/// One of [`Documents`].
#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub tokens: &'a [u32],
    pub features: &'a [f32],
}

impl Documents {
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    pub fn get(&self, index: usize) -> Document<'_> {
        Document {
            tokens: &self.tokens[index],
            features: self.features.get(index).map_or(&[], Vec::as_slice),
        }
    }

    pub fn all(&self) -> Vec<Document<'_>> {
        (0..self.len()).map(|index| self.get(index)).collect()
    }

    /// The tokens and the features of the documents with these numbers.
    pub fn batch(&self, numbers: &[usize]) -> (Vec<&[u32]>, Vec<&[f32]>) {
        numbers.iter().map(|&index| self.get(index)).map(|it| (it.tokens, it.features)).unzip()
    }
}
