//! A vector for a term of one or more words.

use std::path::Path;

use clinlab_kernels::to_values;
use clinlab_models::{Sequence, TABLE, WEIGHTS_FILE};
use clinlab_nn::Pass;
use clinlab_runs::{Array, Tensors};
use clinlab_spec::Result;
use clinlab_text::{Vocabulary, vectors::Subwords};

use crate::language::LoadedBackbone;

const SUBWORDS_FILE: &str = "subwords.safetensors";

pub struct WordVectors {
    pub table: Array,
    pub subwords: Option<Subwords>,
}

fn table_in(mut stored: Tensors, rows: usize, path: &Path) -> Result<Array> {
    clinlab_models::table_in(&mut stored, rows, path).map(std::mem::take)
}

impl WordVectors {
    pub fn save(self, folder: &Path) -> Result<()> {
        let stored = |table| Tensors([(TABLE.into(), table)].into());
        if let Some(Subwords { lengths, ngrams, vectors }) = self.subwords {
            // A safetensors header is limited to 100 MB, which is some five million n-grams.
            stored(vectors).save(&folder.join(SUBWORDS_FILE), &(lengths, ngrams))?;
        }
        stored(self.table).save(&folder.join(WEIGHTS_FILE), &())
    }

    pub fn load(folder: &Path, tokens: usize) -> Result<Self> {
        let [words, parts] = [WEIGHTS_FILE, SUBWORDS_FILE].map(|name| folder.join(name));
        let subwords = parts.exists().then(|| {
            let (stored, (lengths, ngrams)): (_, (_, Vec<_>)) = Tensors::load(&parts)?;
            Ok(Subwords { vectors: table_in(stored, ngrams.len(), &parts)?, lengths, ngrams })
        });
        Ok(Self {
            table: table_in(Tensors::load::<()>(&words)?.0, tokens, &words)?,
            subwords: subwords.transpose()?,
        })
    }

    fn mean(&self, words: Vec<(String, Option<u32>)>) -> Option<Vec<f32>> {
        let mut rows = Array { shape: [words.len(), self.table.shape[1]], values: Vec::new() };
        for (word, id) in words {
            let own = id.map(|id| self.table.row(id as usize).to_vec());
            rows.values.extend(
                own.or_else(|| Some(self.subwords.as_ref()?.vector(&word))).filter(|it| is_vector(it))?,
            );
        }
        Some(rows.mean_of(0..rows.shape[0]))
    }
}

fn is_vector(values: &[f32]) -> bool {
    values.iter().any(|&value| value != 0.0)
}

/// How a language model's states become a term's vector.
pub enum TermPooling {
    /// The sum of so many of the last layers, averaged over the term's own tokens.
    LastLayers(usize),
    /// As a sentence-transformers model was trained.
    Sentence,
}

pub enum TermEncoder {
    /// The mean over the words, all of which must have a vector.
    Words(WordVectors),
    Language(LoadedBackbone, TermPooling),
}

impl TermEncoder {
    pub fn vector(&self, term: &str, vocabulary: &dyn Vocabulary) -> Option<Vec<f32>> {
        let vector = match self {
            Self::Words(vectors) => vectors.mean(vocabulary.spell(term))?,
            Self::Language(LoadedBackbone { backbone, weights }, pooling) => {
                let tokens = Some(vocabulary.encode(term)).filter(|tokens| !tokens.is_empty())?;
                let (pass, term) = (Pass::predicting(weights), [Sequence::new(&tokens)]);
                to_values(&match *pooling {
                    TermPooling::Sentence => backbone.forward(&pass, &term).summary?,
                    TermPooling::LastLayers(count) => {
                        let layers = backbone.hidden_states(&pass, &term).into_iter().rev().take(count);
                        layers.map(|states| states.means(&pass)).reduce(|sum, mean| sum + mean)?
                    }
                })
            }
        };
        Some(vector).filter(|vector| is_vector(vector))
    }
}
