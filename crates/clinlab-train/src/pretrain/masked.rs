//! The `masked-lm` task.

use clinlab_data::{Answer, Example};
use clinlab_kernels::to_values;
use clinlab_models::{Exercise, Pass, Pretraining};
use clinlab_runs::{Observer, random};
use clinlab_spec::{Component, Problem, Result, Spec};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smart_default::SmartDefault;

use super::{
    Measure, Method, Reading, Terms, Workbook,
    cloze::{Clozes, Masking},
    passages::{Sentences, pairs, singles},
    pipeline::Pretrainer,
};
use crate::{Detail, Language, Pipeline, Scores, Task, classify::softmax, predictor::row};

const MARKED: &str = "a masked model's tokenizer has markers";

/// Pretrains a `bert` or `roberta` encoder to fill in hidden tokens, and to tell whether one passage follows another.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MaskedLm {
    /// The most tokens in a sequence, with its markers.
    #[default(128)]
    #[schemars(range(min = 8, max = 8192))]
    length: usize,
    /// Whether sequences are pairs, of which it must tell the unrelated. Unset, they are for `bert`.
    next_sentence: Option<bool>,
    /// The share of notes whose pairs aim at a shorter length, drawn evenly.
    #[default(0.1)]
    #[schemars(range(min = 0, max = 1))]
    short_share: f64,
    /// How often an epoch goes through the notes, each time with other pairs and masks.
    #[default(1)]
    #[schemars(range(min = 1, max = 100))]
    duplicates: u64,
    #[serde(flatten)]
    masking: Masking,
    #[serde(flatten)]
    reading: Reading,
}

impl Component for MaskedLm {
    const NAME: &'static str = "masked-lm";
    const SOURCE: &'static str = "Devlin et al. 2019, arXiv:1810.04805";
}

impl Task for MaskedLm {
    fn answer(&self) -> Answer {
        Answer::Unknown
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        Pretrainer::assemble(spec, |most| match most {
            Some(Pretraining::Masked { next_sentence: false }) if self.next_sentence == Some(true) => {
                Err(Problem::new("task.next_sentence", "this encoder has no next-sentence head", "remove it"))
            }
            Some(Pretraining::Masked { next_sentence }) => {
                Ok(Self { next_sentence: self.next_sentence.or(Some(next_sentence)), ..self.clone() })
            }
            _ => Err(Problem::new(
                "encoder.type",
                "this encoder cannot fill in hidden tokens",
                "choose `bert` or `roberta`",
            )),
        })
    }
}

impl MaskedLm {
    fn has_pairs(&self) -> bool {
        self.next_sentence == Some(true)
    }
}

impl Method for MaskedLm {
    fn reading(&self) -> &Reading {
        &self.reading
    }

    fn pretraining(&self) -> Pretraining {
        Pretraining::Masked { next_sentence: self.has_pairs() }
    }

    fn measures(&self) -> Vec<Measure> {
        let all: [Measure; 4] = [
            ("mlm_accuracy", true, |tally| tally.0[0].accuracy()),
            ("mlm_loss", false, |tally| tally.0[0].loss()),
            ("nsp_accuracy", true, |tally| tally.0[1].accuracy()),
            ("nsp_loss", false, |tally| tally.0[1].loss()),
        ];
        all[..if self.has_pairs() { 4 } else { 2 }].into()
    }

    fn length(&self) -> usize {
        self.length
    }

    fn workbook(
        &self,
        notes: &[&Example],
        Terms { vocabulary, .. }: Terms,
        seed: Option<u64>,
    ) -> Box<dyn Workbook> {
        let encode = |note: &&Example| {
            // To byte-pair encoding, the space before a word is part of it.
            let spaced = |(index, sentence)| if index > 0 { format!(" {sentence}") } else { sentence };
            Vec::from_iter(
                self.reading
                    .sentences(&note.text)
                    .into_iter()
                    .enumerate()
                    .map(spaced)
                    .map(|it| vocabulary.encode(&it)),
            )
        };
        let (room, mut tokens) = (self.length - if self.has_pairs() { 3 } else { 2 }, Vec::new());
        let mut lay_out = |sentence: &[u32]| {
            tokens.extend(sentence);
            tokens.len() - sentence.len()..tokens.len()
        };
        let notes: Vec<Sentences> = (notes.par_iter().map(encode).collect::<Vec<_>>().into_iter())
            .map(|note| note.iter().flat_map(|sentence| sentence.chunks(room)).map(&mut lay_out).collect())
            .collect();
        let (passes, seed) = seed.map_or((1, u64::MAX), |seed| (self.duplicates, seed));
        let passages = (0..passes).flat_map(|pass| match self.has_pairs() {
            true => pairs(&notes, room, self.short_share, &mut random(seed, "pairs", pass)),
            false => singles(&notes, room),
        });
        let (markers, vocabulary) = (vocabulary.markers().expect(MARKED), vocabulary.tokens().len() as u32);
        Box::new(Clozes {
            masking: self.masking,
            markers,
            vocabulary,
            seed,
            tokens,
            passages: passages.collect(),
        })
    }

    /// The ids as they are read, and the likeliest tokens at each mask.
    fn predict(
        &self,
        note: &Example,
        model: Language,
        _: &[String],
        detail: Detail,
        observer: &dyn Observer,
    ) -> Result<Scores> {
        let (markers, names) = (model.vocabulary.markers().expect(MARKED), model.vocabulary.tokens());
        let (pass, top) =
            (Pass::predicting(model.weights), if let Detail::Top(top) = detail { Some(top) } else { None });
        let (mut ids, mut masks, mut states) = (Vec::<u32>::new(), Vec::new(), Vec::new());
        for window in model.vocabulary.encode(&note.text).chunks(model.layer.longest() - 2) {
            observer.proceed()?;
            let (tokens, before) = (markers.frame(&[window]), ids.len());
            ids.extend(&tokens);
            let positions =
                Vec::from_iter((0..tokens.len()).filter(|&position| tokens[position] == markers.mask));
            if positions.is_empty() && top.is_some() {
                continue;
            }
            let guesses = model
                .layer
                .guess(&pass, &[Exercise { tokens, positions: positions.clone(), ..Exercise::default() }]);
            for (index, position) in positions.into_iter().enumerate() {
                let logits = Vec::from_iter(
                    guesses.answers.iter().flat_map(|all| to_values(&all.clone().narrow(0, index, 1))),
                );
                masks.push(match top {
                    Some(top) => {
                        json!({ "position": before + position, "scores": likeliest(&logits, names, top) })
                    }
                    None => json!({ "position": before + position, "logits": logits }),
                });
            }
            if top.is_none() {
                states.extend(to_values(&guesses.states.values).chunks(model.layer.width()).map(Value::from));
            }
        }
        let mut fields = row(json!({ "ids": ids, "masks": masks }));
        fields.extend(top.is_none().then(|| ("states".into(), states.into())));
        Ok(fields)
    }
}

fn likeliest(logits: &[f32], names: &[String], top: usize) -> Scores {
    let mut shares = Vec::from_iter(logits.iter().map(|&logit| f64::from(logit)));
    softmax(&mut shares);
    let mut named = Vec::from_iter(names.iter().zip(shares));
    named.sort_by(|a, b| b.1.total_cmp(&a.1));
    named.into_iter().take(top).map(|(name, share)| (name.clone(), share.into())).collect()
}
