//! Passages with hidden tokens.

use clinlab_mapped::MappedVec;
use clinlab_models::LmSample;
use clinlab_runs::{Random, random};
use clinlab_text::SpecialTokens;
use rand::{Rng, seq::index::sample};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{LmDataset, passages::Passage, tokenized_notes::TokenizedNotes};

#[derive(Clone, Copy, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Masking {
    /// The fraction of a sequence's tokens that the model must predict. Of those tokens, 80% are masked, 10% are
    /// replaced and 10% are left unchanged.
    #[default(0.15)]
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    mask_share: f64,
    /// The maximum number of tokens that the model must predict in one sequence. If unset, there is no limit.
    #[schemars(range(min = 1))]
    max_masks: Option<usize>,
    /// Whether a sequence has the same masks in every epoch, as in BERT's own code.
    fixed_masks: bool,
}

impl Masking {
    /// How many tokens are asked for in a sequence of this `length`, of which so many are the text's `own`.
    fn count(self, own: usize, length: usize) -> usize {
        let wanted = (self.mask_share * length as f64).round_ties_even() as usize;
        wanted.clamp(1, own).min(self.max_masks.unwrap_or(own))
    }

    /// `tokens` is the size of the vocabulary.
    fn mask(
        self,
        parts: &[&[u32]],
        special_tokens: SpecialTokens,
        tokens: u32,
        random: &mut Random,
    ) -> LmSample {
        let (mut sequence, own) =
            (special_tokens.add_special_tokens(parts), parts.iter().map(|part| part.len()).sum());
        let chosen = sample(random, own, self.count(own, sequence.len()));
        let mut positions: Vec<_> =
            chosen.iter().map(|token| token + 1 + usize::from(token >= parts[0].len())).collect();
        positions.sort_unstable();
        let answers = positions.iter().map(|&position| sequence[position]).collect();
        for &position in &positions {
            match random.random_range(0..10) {
                0 => sequence[position] = random.random_range(0..tokens),
                1 => {}
                _ => sequence[position] = special_tokens.mask,
            }
        }
        let second_part = parts.get(1).map_or(0, |second| second.len() + 1);
        LmSample { tokens: sequence, second_part, positions, answers, is_unrelated: None }
    }
}

pub struct MlmDataset {
    pub masking: Masking,
    pub special_tokens: SpecialTokens,
    pub vocabulary: u32,
    pub seed: u64,
    pub notes: TokenizedNotes,
    pub passages: MappedVec<Passage>,
    /// How often an epoch goes through the passages.
    pub repeats: usize,
    /// Why the pairs do not have both answers, in which case next-sentence prediction is not asked.
    pub one_sided: Option<&'static str>,
}

impl MlmDataset {
    fn passage(&self, index: usize) -> &Passage {
        &self.passages[index % self.passages.len()]
    }
}

impl LmDataset for MlmDataset {
    fn samples(&self) -> usize {
        self.repeats * self.passages.len()
    }

    fn note(&self, index: usize) -> usize {
        self.passage(index).note()
    }

    fn length(&self, index: usize) -> usize {
        1 + self.passage(index).parts().map(|part| part.len() + 1).sum::<usize>()
    }

    fn answers(&self, index: usize) -> usize {
        self.masking.count(self.passage(index).parts().map(|part| part.len()).sum(), self.length(index))
    }

    fn dropped_numbers(&self, note: usize) -> usize {
        self.notes.notes[note].dropped_numbers as usize
    }

    fn has_no_known_word(&self, note: usize) -> bool {
        self.notes.notes[note].has_no_known_word == 1
    }

    fn why_no_next_sentence(&self) -> Option<&'static str> {
        self.one_sided
    }

    fn sample(&self, index: usize, draw: Option<u64>) -> LmSample {
        let passage = self.passage(index);
        let is_unrelated = passage.is_unrelated().filter(|_| self.one_sided.is_none());
        let parts: Vec<_> = passage.parts().map(|part| &self.notes.tokens[part]).collect();
        let seed = draw.filter(|_| !self.masking.fixed_masks).unwrap_or(self.seed);
        let random = &mut random(seed, "masks", index as u64);
        LmSample { is_unrelated, ..self.masking.mask(&parts, self.special_tokens, self.vocabulary, random) }
    }
}

#[cfg(test)]
mod tests {
    use clinlab_models::VocabularyInfo;

    use super::*;

    #[test]
    fn masks_follow_berts_rules() {
        let (special_tokens, text) =
            (VocabularyInfo::invented(0).special_tokens.unwrap(), Vec::from_iter(10..77));
        let (parts, mut fates) = ([&text[..40], &text[40..]], [0.0; 3]);
        for index in 0..1000 {
            let sample =
                Masking::default().mask(&parts, special_tokens, 50_000, &mut random(0, "test", index));
            // 15% of 70 is 10.5, which rounds to even.
            assert_eq!((sample.positions.len(), sample.second_part), (10, 28));
            let mut restored = sample.tokens.clone();
            for (&position, &answer) in sample.positions.iter().zip(&sample.answers) {
                let shown = std::mem::replace(&mut restored[position], answer);
                assert!(text.contains(&answer), "a special token is never asked for");
                fates[if shown == special_tokens.mask { 0 } else { 1 + usize::from(shown == answer) }] +=
                    1e-4;
            }
            assert_eq!(restored, special_tokens.add_special_tokens(&parts));
        }
        assert!(
            fates
                .iter()
                .zip([0.8, 0.1, 0.1])
                .all(|(found, share): (&f64, f64)| (found - share).abs() < 0.015)
        );
        let capped = Masking { max_masks: Some(3), ..Masking::default() };
        assert_eq!(capped.mask(&parts, special_tokens, 9, &mut random(0, "test", 0)).answers.len(), 3);
        assert_eq!(capped.mask(&[&[7]], special_tokens, 9, &mut random(0, "test", 0)).answers, [7]);
    }
}
