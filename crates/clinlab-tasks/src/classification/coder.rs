//! The learners that find each label's mentions: a list of phrases, and the coder.

use std::{collections::HashMap, fs, path::Path};

use burn::tensor::Device;
use clinlab_coder::{
    Coder, CoderOptions, Label, LabelledText, PhraseList, PhraseOptions, PhraseSource, ScoredLabel,
    ScoredNote,
};
use clinlab_data::{Example, NamedCode};
use clinlab_metrics::{ScoreWriter, Target};
use clinlab_runs::{Cache, CountedWarning, Observer, Report, Size, write_atomically};
use clinlab_spec::{AtPath, Component, Error, Result, Spec};
use clinlab_train::{RunContext, TrainOutput};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Learner,
    labels::LabelSet,
    note_classifier::{ClassificationData, NoteClassifier, NoteEstimator, NoteScores, Requirements},
};
use crate::{Phrase, class_weights, found_span::ScoredSpan, unread::NoteWarnings};

const FILE: &str = "coder.msgpack";
const FORMAT: u8 = 1;
const NO_WEIGHTS: &str = "this learner estimates probabilities, and takes no class weights";
/// A label that was not found in a note has this share of its frequency in training as its probability.
const UNFOUND_SHARE: f64 = 0.02;
/// A note is given at most so many codes that training never saw, and none that is less probable than this.
const MOST_NEW_LABELS: usize = 30;
const LEAST_NEW_PROBABILITY: f32 = 0.003;

/// A list of phrases for each label, matched against the note. The phrases come from the labelled notes, the evidence
/// spans and the labels' titles. A label's score is the score of its best phrase in the note.
#[derive(Deserialize, JsonSchema)]
pub struct PhrasesConfig {
    #[serde(flatten)]
    options: PhraseOptions,
}

impl Component for PhrasesConfig {
    const NAME: &'static str = "phrases";
}

/// Boosted trees over exact and fuzzy matches of phrases and titles. The trees weigh each match with its context, and
/// are fitted on cross-validated predictions. This learner runs on the CPU.
#[derive(Deserialize, JsonSchema)]
pub struct CoderConfig {
    #[serde(flatten)]
    options: CoderOptions,
}

impl Component for CoderConfig {
    const NAME: &'static str = "coder";
}

impl Learner for PhrasesConfig {
    fn assemble(&self, spec: &mut Spec, target: Target) -> Option<Box<dyn NoteEstimator>> {
        class_weights::refuse(NO_WEIGHTS, spec);
        Some(Box::new(MentionEstimator { phrases: self.options.clone(), coder: None, target }))
    }
}

impl Learner for CoderConfig {
    fn assemble(&self, spec: &mut Spec, target: Target) -> Option<Box<dyn NoteEstimator>> {
        class_weights::refuse(NO_WEIGHTS, spec);
        Some(Box::new(MentionEstimator {
            phrases: self.options.phrases.clone(),
            coder: Some(self.options.clone()),
            target,
        }))
    }
}

struct MentionEstimator {
    phrases: PhraseOptions,
    /// Unset, the model is the list of phrases alone.
    coder: Option<CoderOptions>,
    target: Target,
}

#[derive(Serialize, Deserialize)]
enum MentionModel {
    Phrases(Box<PhraseList>),
    Coder(Box<Coder>),
}

impl MentionEstimator {
    /// The labels of the set, and then any that are known only by their titles.
    fn named_codes(&self, ClassificationData { corpus, set, .. }: ClassificationData) -> Vec<NamedCode> {
        if !self.requirements().reads_titles {
            return set
                .labels
                .iter()
                .map(|label| NamedCode { label: label.clone(), names: Vec::new(), has_children: false })
                .collect();
        }
        let mut codes = corpus.books.named_codes(&set.labels, set.code_system());
        if self.target != Target::Multilabel || corpus.labels.is_some() {
            codes.truncate(set.labels.len());
        }
        for code in codes.iter_mut().filter(|code| code.names.is_empty()) {
            let words = code.label.split(|letter: char| !letter.is_alphanumeric());
            let is_words =
                words.into_iter().any(|word| word.len() > 2 && word.chars().all(char::is_alphabetic));
            code.names.extend(is_words.then(|| code.label.clone()));
        }
        codes
    }
}

impl NoteEstimator for MentionEstimator {
    fn requirements(&self) -> Requirements<'_> {
        Requirements {
            reads_titles: self.phrases.uses(PhraseSource::Titles) && self.target != Target::Binary,
            reads_evidence: self.phrases.uses(PhraseSource::Spans) && self.target == Target::Multilabel,
            reads_only_text: true,
            is_deterministic: self.coder.is_none(),
            ..Requirements::default()
        }
    }

    fn fit(&self, data: ClassificationData, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let (ClassificationData { corpus, set, evaluator }, observer) = (data, context.observer);
        if corpus.train.len() < 2 {
            return Err(Error::input("this learner needs at least two training notes").help("give it more"));
        }
        let (mut names, mut labels, mut categories) = (Vec::new(), Vec::new(), HashMap::new());
        for NamedCode { label, names: titles, has_children } in self.named_codes(data) {
            let next = categories.len() as u32;
            labels.push(Label {
                category: *categories.entry(set.code_system().category(&label)).or_insert(next),
                has_children,
                titles,
            });
            names.push(label);
        }
        let (truth, reads_evidence) =
            (evaluator.truth(set, &corpus.train)?, self.requirements().reads_evidence);
        let mut texts = Vec::new();
        for (note, labels) in corpus.train.iter().zip(&truth) {
            texts.push(LabelledText {
                text: &note.text,
                labels,
                spans: if reads_evidence { set.evidence(note) } else { Vec::new() },
            });
        }
        let (spans, titled) = (
            texts.iter().map(|it| it.spans.len()).sum::<usize>(),
            labels.iter().filter(|it| !it.titles.is_empty()).count(),
        );
        let [train, valid, own] = [corpus.train.len(), corpus.valid.len(), set.labels.len()];
        observer.report(Report::Note(&format!("notes: {train} training, {valid} validation; labels: {own}; spans: {spans}; labels with titles: {titled}")));
        if !corpus.books.has_no_titles() && self.requirements().reads_titles && titled == 0 {
            observer.report(Report::Warning("the lists of titles name none of the labels, and are not used"));
        }

        let fitted = match &self.coder {
            Some(options) => {
                MentionModel::Coder(Coder::fit(&texts, &labels, options, context.seed, observer)?.into())
            }
            None => MentionModel::Phrases(PhraseList::fit(&texts, &labels, &self.phrases, observer)?.into()),
        };
        let (path, mut bytes) = (model.join(FILE), vec![FORMAT]);
        rmp_serde::encode::write(&mut bytes, &(names, fitted)).writing(&path)?;
        write_atomically(&path, bytes)?;
        let mut output = TrainOutput::default();
        output.count([("spans", spans), ("titled_labels", titled)]);
        Ok(output)
    }

    fn open(&self, model: &Path, set: &LabelSet, _: &Device) -> Result<Box<dyn NoteClassifier>> {
        let path = model.join(FILE);
        let bytes = fs::read(&path).reading(&path)?;
        let Some((&FORMAT, content)) = bytes.split_first() else {
            return Err(
                Error::input(format!("{} is not in format {FORMAT}", path.display())).help("upgrade clinlab")
            );
        };
        let (names, model) = rmp_serde::from_slice(content).reading(&path)?;
        let unfound = set
            .counts
            .iter()
            .map(|&count| UNFOUND_SHARE * (count as f64 + 0.5) / (set.examples + 1) as f64)
            .collect();
        Ok(Box::new(MentionClassifier { model, names, unfound, target: self.target }))
    }

    /// About as much as the model of CodiEsp takes, for each byte of the notes and each title.
    fn size(&self, data: ClassificationData, _: &Cache, _: &Device) -> Result<Size> {
        let text: usize = data.corpus.train.iter().map(|note| note.text.len()).sum();
        Ok(Size {
            kept: ((8 * text).min(100 << 20) + 100 * self.named_codes(data).len()) as u64,
            checkpoint: 0,
        })
    }
}

struct MentionClassifier {
    model: MentionModel,
    /// The labels of the set, and then those that only have titles.
    names: Vec<String>,
    /// The probability of each label of the set in a note where it was not found.
    unfound: Vec<f64>,
    target: Target,
}

impl MentionClassifier {
    /// Adds one note to `scores`, and gives its probabilities.
    fn add(&self, ScoredNote { words, mut labels, .. }: ScoredNote, scores: &mut NoteScores) -> Vec<f64> {
        labels.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let (mut row, mut new, mut spans) = (self.unfound.clone(), Vec::new(), Vec::new());
        for ScoredLabel { label, probability, evidence } in labels {
            match row.get_mut(label) {
                Some(score) => *score = probability.into(),
                None if probability >= LEAST_NEW_PROBABILITY && new.len() < MOST_NEW_LABELS => {
                    new.push((self.names[label].clone(), probability.into()))
                }
                None => continue,
            }
            spans.extend(evidence.into_iter().map(|(bytes, score)| ScoredSpan {
                bytes,
                label: self.names[label].clone(),
                score: score.into(),
            }));
        }
        let sum = if self.target == Target::Multiclass { row.iter().sum() } else { 1.0 };
        scores.lengths.push(words);
        scores.new_labels.push(new);
        scores.evidence.get_or_insert_default().push(spans);
        row.into_iter().map(|score| score / sum).collect()
    }
}

impl NoteClassifier for MentionClassifier {
    fn scores(&self, set: Option<&str>, examples: &[Example], observer: &dyn Observer) -> Result<NoteScores> {
        let texts: Vec<&str> = examples.iter().map(|example| example.text.as_str()).collect();
        let notes = match &self.model {
            MentionModel::Phrases(list) => list.score(&texts, observer)?,
            MentionModel::Coder(coder) => coder.score(&texts, observer)?,
        };
        let warnings = NoteWarnings::new(set, examples, observer);
        warnings.count(CountedWarning::NO_WORD, None, |note| notes[note].words == 0);
        warnings.count(CountedWarning::NO_KNOWN_WORD, None, |note| {
            notes[note].words > 0 && notes[note].known_words == 0
        });
        warnings.count_cleaned_numbers();
        let (mut scores, mut rows) =
            (NoteScores::default(), ScoreWriter::new(notes.len(), self.unfound.len())?);
        for (index, note) in notes.into_iter().enumerate() {
            rows.set_rows(index, &self.add(note, &mut scores))?;
        }
        Ok(NoteScores { probabilities: rows.finish(), ..scores })
    }

    fn phrases(&self) -> Option<Vec<Phrase<'_>>> {
        let listed = match &self.model {
            MentionModel::Phrases(list) => list.phrases(),
            MentionModel::Coder(coder) => coder.phrases(),
        };
        let phrases = listed.into_iter().map(|it| Phrase {
            label: &self.names[it.label],
            phrase: it.text,
            score: it.probability,
            notes: it.notes,
            hits: it.hits,
            sources: it.sources,
        });
        Some(phrases.collect())
    }
}
