//! The `masked-lm` task.

use clinlab_data::{Example, ExampleSchema};
use clinlab_kernels::to_values;
use clinlab_mapped::ArrayWriter;
use clinlab_models::{LmSample, Pretraining};
use clinlab_nn::Pass;
use clinlab_runs::{Observer, Scores, random};
use clinlab_spec::{Component, Problem, Result, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    LmDataset, LmNotes, LmPrediction, MaskPrediction, Measure, OutputVocabulary, PretrainingMethod,
    SentenceOptions,
    components::PretrainingPipeline,
    mlm_dataset::{Masking, MlmDataset},
    passages::{Pairing, Sentences, pairs, singles, why_one_sided},
    tokenized_notes::TokenizedNotes,
};
use crate::{Detail, Language, Pipeline, Task, probabilities::softmax};

const HAS_SPECIAL_TOKENS: &str = "a masked model's tokenizer has special tokens";
/// A few notes may give only one answer by chance, so their pairs are drawn up to this often.
const MOST_DRAWS: u64 = 32;
/// With more pairs than this, one answer alone is no chance.
const FEW_PAIRS: usize = 64;

/// Pretrains a transformer by masked language modelling. A `bert` encoder also learns next-sentence prediction.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MaskedLm {
    /// The maximum number of tokens in a sequence, including the special tokens.
    #[default(128)]
    #[schemars(range(min = 8, max = 8192))]
    length: usize,
    /// Whether to train on next-sentence prediction too. Each sequence is then a pair of passages, and the model
    /// predicts whether they are unrelated. Defaults to true for the `bert` encoder, and otherwise to false.
    next_sentence: Option<bool>,
    /// The fraction of notes whose next-sentence pairs have a shorter target length than `length`. The shorter length
    /// is sampled uniformly.
    #[default(0.1)]
    #[schemars(range(min = 0, max = 1))]
    short_share: f64,
    /// Whether a sentence with no sentence after it is split in two, so that it can form a related next-sentence pair.
    /// BERT's own code does not do this, so there a note of one sentence gives only unrelated pairs.
    #[default(true)]
    split_lone_sentences: bool,
    /// The number of passes over the notes in one epoch. Each pass has different pairs and masks.
    #[default(1)]
    #[schemars(range(min = 1, max = 100))]
    duplicates: u64,
    #[serde(flatten)]
    masking: Masking,
    #[serde(flatten)]
    reading: SentenceOptions,
}

impl Component for MaskedLm {
    const NAME: &'static str = "masked-lm";
    const VERSION: u32 = 2;
    const SOURCE: &'static str = "Devlin et al. 2019, arXiv:1810.04805";
}

impl Task for MaskedLm {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::TEXT
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        PretrainingPipeline::assemble(spec, |most| match most {
            Some(Pretraining::Masked { next_sentence: false }) if self.next_sentence == Some(true) => {
                Err(Problem::new(
                    "task.next_sentence",
                    "this encoder has no next-sentence head",
                    "remove it, or choose the `bert` encoder",
                ))
            }
            Some(Pretraining::Masked { next_sentence }) => {
                Ok(Self { next_sentence: self.next_sentence.or(Some(next_sentence)), ..self.clone() })
            }
            _ => Err(Problem::new(
                "encoder.type",
                "this encoder cannot predict masked tokens",
                "choose `transformer`, `bert` or `roberta`",
            )),
        })
    }
}

impl MaskedLm {
    fn has_pairs(&self) -> bool {
        self.next_sentence == Some(true)
    }

    /// Writes the pairs of so many `passes` over the notes, with both answers if the notes allow that.
    fn write_pairs(
        sentences: &Sentences,
        (pairing, passes, seed): (Pairing, u64, u64),
        passages: &mut ArrayWriter,
        observer: &dyn Observer,
    ) -> Result<()> {
        let pairs_of = |draw: u64| {
            (0..passes)
                .flat_map(move |pass| pairs(sentences, pairing, random(seed, "pairs", draw * passes + pass)))
        };
        let is_usable = |&draw: &u64| {
            let first: Vec<_> = pairs_of(draw).take(FEW_PAIRS + 1).collect();
            first.len() > FEW_PAIRS || why_one_sided(&first).is_none()
        };
        let draw = (0..MOST_DRAWS).find(is_usable).unwrap_or(MOST_DRAWS - 1);
        pairs_of(draw).try_for_each(|pair| observer.check_interrupted().and_then(|()| passages.push(pair)))
    }
}

impl PretrainingMethod for MaskedLm {
    fn reading(&self) -> &SentenceOptions {
        &self.reading
    }

    fn pretraining(&self) -> Pretraining {
        Pretraining::Masked { next_sentence: self.has_pairs() }
    }

    fn measures(&self) -> Vec<Measure> {
        let all: [Measure; 4] = [
            ("mlm_accuracy", true, |totals| totals.0[0].accuracy()),
            ("mlm_loss", false, |totals| totals.0[0].loss()),
            ("nsp_accuracy", true, |totals| totals.0[1].accuracy()),
            ("nsp_loss", false, |totals| totals.0[1].loss()),
        ];
        all[..if self.has_pairs() { 4 } else { 2 }].into()
    }

    fn length(&self) -> usize {
        self.length
    }

    fn dataset(
        &self,
        notes: &LmNotes,
        OutputVocabulary { vocabulary, .. }: OutputVocabulary,
        seed: Option<u64>,
        observer: &dyn Observer,
    ) -> Result<Box<dyn LmDataset>> {
        let tokenized = TokenizedNotes::new(notes, &self.reading, vocabulary, observer)?;
        let room = self.length - if self.has_pairs() { 3 } else { 2 };
        let (passes, seed) = seed.map_or((1, u64::MAX), |seed| (self.duplicates, seed));
        let pairing =
            Pairing { room, short_share: self.short_share, split_lone_sentences: self.split_lone_sentences };
        let drawing = self.has_pairs().then_some((pairing, passes, seed));
        let settings = (&self.reading, vocabulary.digest(), room, drawing);
        let ((), [passages]) = notes.arrays("passages", settings, observer, |[passages], observer| {
            let sentences = tokenized.sentences(room)?;
            match drawing {
                Some(drawing) => Self::write_pairs(&sentences, drawing, passages, observer),
                None => singles(&sentences, room).try_for_each(|passage| passages.push(passage)),
            }
        })?;
        let passages = passages.cast();
        let (repeats, one_sided) =
            if self.has_pairs() { (1, why_one_sided(&passages)) } else { (passes as usize, None) };
        let (special_tokens, vocabulary) =
            (vocabulary.special_tokens().expect(HAS_SPECIAL_TOKENS), vocabulary.tokens().len() as u32);
        Ok(Box::new(MlmDataset {
            masking: self.masking,
            special_tokens,
            vocabulary,
            seed,
            notes: tokenized,
            passages,
            repeats,
            one_sided,
        }))
    }

    /// The ids as they are read, and the likeliest tokens at each mask.
    fn predict(
        &self,
        note: &Example,
        model: Language,
        _: &[String],
        detail: Detail,
        observer: &dyn Observer,
    ) -> Result<LmPrediction> {
        let (special_tokens, names) =
            (model.vocabulary.special_tokens().expect(HAS_SPECIAL_TOKENS), model.vocabulary.tokens());
        let (pass, top) =
            (Pass::predicting(model.weights), if let Detail::Top(top) = detail { Some(top) } else { None });
        let (mut ids, mut masks, mut states) = (Vec::<u32>::new(), Vec::new(), Vec::new());
        for window in model.vocabulary.encode(&note.text).chunks(model.backbone.max_length() - 2) {
            observer.check_interrupted()?;
            let (tokens, before) = (special_tokens.add_special_tokens(&[window]), ids.len());
            ids.extend(&tokens);
            let positions: Vec<_> =
                (0..tokens.len()).filter(|&position| tokens[position] == special_tokens.mask).collect();
            if positions.is_empty() && top.is_some() {
                continue;
            }
            let logits = model.backbone.lm_logits(
                &pass,
                &[LmSample { tokens, positions: positions.clone(), ..LmSample::default() }],
            );
            for (index, position) in positions.into_iter().enumerate() {
                let logits: Vec<_> = logits
                    .answers
                    .iter()
                    .flat_map(|all| to_values(&all.clone().narrow(0, index, 1)))
                    .collect();
                masks.push(match top {
                    Some(top) => MaskPrediction::Likeliest {
                        position: before + position,
                        scores: likeliest(&logits, names, top),
                    },
                    None => MaskPrediction::Logits { position: before + position, logits },
                });
            }
            if top.is_none() {
                states.extend(to_values(&logits.states.values).chunks(model.backbone.width()).map(Vec::from));
            }
        }
        Ok(LmPrediction::Masked { ids, masks, states: top.is_none().then_some(states) })
    }
}

fn likeliest(logits: &[f32], names: &[String], top: usize) -> Scores {
    let mut shares: Vec<_> = logits.iter().map(|&logit| f64::from(logit)).collect();
    softmax(&mut shares);
    let mut named: Vec<_> = names.iter().zip(shares).collect();
    named.sort_by(|a, b| b.1.total_cmp(&a.1));
    named.into_iter().take(top).map(|(name, share)| (name.clone(), share.into())).collect()
}
