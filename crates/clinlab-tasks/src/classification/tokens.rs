//! A learner of token sequences as a classifier of notes: a tokenizer comes before it, and the pooling of chunks after it.

use std::{ops::Range, path::Path};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, LabelTitles};
use clinlab_metrics::Target;
use clinlab_models::{EmbeddingContext, Outputs, TokenEvidence, TokenWeights};
use clinlab_runs::{Cache, Observer, Report, Silent, Size, Stored, map_with_progress};
use clinlab_spec::{Error, Result, Spec};
use clinlab_text::Vocabulary;
use clinlab_train::{RunContext, TrainOutput};

use super::{
    classifier::{Classifier, score_notes},
    labels::{LabelSet, label_titles},
    learner::{Classes, Estimator, TrainingData},
    note_classifier::{ClassificationData, NoteClassifier, NoteEstimator, NoteScores, Requirements},
    validation::ValidationSet,
};
use crate::{
    AttributionMethod, Exported, Language,
    documents::{Documents, Featurizer, FeaturizerConfig},
    export::not_a_transformer,
};

pub struct TokenEstimator {
    featurizer: FeaturizerConfig,
    learner: Box<dyn Estimator>,
    target: Target,
}

impl TokenEstimator {
    /// Takes the tables that turn notes into the tokens of `learner`, of which there is none if it has a mistake.
    pub fn assemble(
        learner: Option<impl Estimator + 'static>,
        spec: &mut Spec,
        target: Target,
    ) -> Option<Box<dyn NoteEstimator>> {
        let Some(learner) = learner else {
            FeaturizerConfig::report_mistakes(spec);
            return None;
        };
        let featurizer = FeaturizerConfig::assemble(spec, learner.backbone(), learner.outline())?;
        Some(Box::new(Self { featurizer, learner: Box::new(learner), target }))
    }

    fn classes<'a>(
        &self,
        set: &'a LabelSet,
        label_titles: &'a LabelTitles,
        vocabulary: &'a dyn Vocabulary,
        features: usize,
    ) -> Classes<'a> {
        Classes {
            target: self.target,
            labels: &set.labels,
            code_system: set.code_system(),
            counts: &set.counts,
            label_titles,
            vocabulary,
            features,
        }
    }
}

/// The evidence in each document of `note`.
fn token_evidence(note: &Example, set: &LabelSet, featurizer: &Featurizer) -> Vec<Vec<TokenEvidence>> {
    let spans = set.evidence(note);
    let of_document = |places: &Vec<Range<usize>>| {
        let mut all = Vec::<TokenEvidence>::new();
        for (label, parts) in &spans {
            for part in parts {
                let overlaps = |bytes: &Range<usize>| bytes.start.max(part.start) < bytes.end.min(part.end);
                let Some((first, last)) =
                    places.iter().position(overlaps).zip(places.iter().rposition(overlaps))
                else {
                    continue;
                };
                match all.iter_mut().find(|known| known.label == *label) {
                    Some(known) => known.tokens.push(first..last + 1),
                    None => all.push(TokenEvidence {
                        label: *label,
                        tokens: Vec::from_iter(std::iter::once(first..last + 1)),
                    }),
                }
            }
        }
        all
    };
    let (documents, mut places) = featurizer.offsets(&note.text);
    for (places, document) in places.iter_mut().zip(documents.iter()) {
        places.truncate(document.len());
    }
    places.iter().map(of_document).collect()
}

/// The evidence in each training document, in the order of the documents.
fn training_evidence(
    data: ClassificationData,
    featurizer: &Featurizer,
    observer: &dyn Observer,
) -> Result<Vec<Vec<TokenEvidence>>> {
    let each = map_with_progress(&data.corpus.train, "locating spans", "texts", observer, |note| {
        token_evidence(note, data.set, featurizer)
    })?;
    let all: Vec<_> = each.into_iter().flatten().collect();
    if all.iter().all(Vec::is_empty) {
        return Err(Error::input(
            "`head.attention_supervision` is set, and no training note has a span for one of its labels",
        )
        .help("give the notes `spans`, or remove the key"));
    }
    Ok(all)
}

impl NoteEstimator for TokenEstimator {
    fn requirements(&self) -> Requirements<'_> {
        self.learner.requirements()
    }

    fn fit(&self, data: ClassificationData, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let ClassificationData { corpus, set, evaluator } = data;
        let featurizer = self.featurizer.fit(corpus, model, context)?;
        let labels = set.labels.len();
        let [train, valid, tokens] = featurizer.counts(corpus).map(|(_, count)| count);
        let sizes =
            format!("notes: {train} training, {valid} validation; labels: {labels}; vocabulary: {tokens}");
        context.observer.report(Report::Note(&sizes));

        let train = featurizer.encode_training(&corpus.train, context.cache, context.observer)?;
        // What there is to say about the validation split is said when the finished model scores it.
        let validation = ValidationSet {
            notes: featurizer.encode(&corpus.valid, context.observer)?,
            truth: evaluator.truth(set, &corpus.valid)?,
            target: self.target,
            labels,
            evaluator,
        };
        let (documents, truth) = train.with_truth(evaluator.truth(set, &corpus.train)?);
        let mut evidence = Vec::new();
        if self.requirements().reads_evidence {
            evidence = training_evidence(data, &featurizer, context.observer)?;
        }
        let label_titles = label_titles(corpus, set);
        let data = TrainingData {
            classes: self.classes(set, &label_titles, &*featurizer.vocabulary, featurizer.features.width()),
            outputs: set.outputs(self.target),
            corpus,
            documents: &documents,
            truth: &truth,
            evidence: &evidence,
            validation: &validation,
        };
        let mut trained = self.learner.fit(&data, model, context)?;
        trained.count([("train_sequences", documents.len())]);
        trained.count(featurizer.counts(corpus));
        Ok(trained)
    }

    fn open(&self, model: &Path, set: &LabelSet, device: &Device) -> Result<Box<dyn NoteClassifier>> {
        let (featurizer, mut label_titles) = (self.featurizer.open(model)?, LabelTitles::default());
        if self.requirements().reads_titles {
            label_titles = LabelTitles::load(&model.join(LabelTitles::FILE))?;
        }
        let classifier = self.learner.open(
            model,
            self.classes(set, &label_titles, &*featurizer.vocabulary, featurizer.features.width()),
            device,
        )?;
        Ok(Box::new(TokenClassifier { featurizer, classifier, target: self.target }))
    }

    fn size(
        &self,
        ClassificationData { corpus, set, .. }: ClassificationData,
        cache: &Cache,
        device: &Device,
    ) -> Result<Size> {
        let vocabulary = self.featurizer.vocabulary(corpus, cache)?;
        let embedding_context = EmbeddingContext::new(corpus, &*vocabulary, cache, &Silent, 0);
        let mut size = self.learner.size(
            embedding_context,
            self.classes(set, &label_titles(corpus, set), &*vocabulary, 0),
            device,
        )?;
        size.kept += vocabulary.tokens().iter().map(|token| token.len() as u64 + 9).sum::<u64>();
        Ok(size)
    }

    fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        self.featurizer.vocabulary(corpus, cache).map(Some)
    }
}

struct TokenClassifier {
    featurizer: Featurizer,
    classifier: Box<dyn Classifier>,
    target: Target,
}

/// The bytes from the first of `tokens` to the last.
pub fn covered(tokens: &[Range<usize>]) -> Option<Range<usize>> {
    let mut found = tokens.iter().filter(|bytes| !bytes.is_empty()).cloned();
    found.next().map(|first| found.fold(first, |all, next| all.start..next.end))
}

impl NoteClassifier for TokenClassifier {
    fn scores(&self, set: Option<&str>, examples: &[Example], observer: &dyn Observer) -> Result<NoteScores> {
        let encoded = self.featurizer.encode(examples, observer)?;
        encoded.warn_of_unread_text(set, observer);
        let probabilities = score_notes(&*self.classifier, &encoded, self.target, observer)?;
        Ok(NoteScores { probabilities, lengths: encoded.lengths(), ..NoteScores::default() })
    }

    /// A chunk counts by its share of the label's probability.
    fn passages(
        &self,
        note: &Example,
        labels: &[usize],
        observer: &dyn Observer,
    ) -> Result<Option<(AttributionMethod, Vec<TokenWeights>)>> {
        let (tokens, places) = self.featurizer.offsets(&note.text);
        let documents =
            Documents { features: vec![self.featurizer.features.encode(note)?; tokens.len()], tokens };
        let (mut method, mut all) = (AttributionMethod::Attention, vec![Vec::new(); labels.len()]);
        let scores = self.classifier.probabilities(&documents, observer)?;
        let chunks = scores.chunks(scores.len() / documents.len());
        for ((document, places), own) in documents.all().into_iter().zip(&places).zip(chunks.clone()) {
            let Some((used, shares)) = self.classifier.evidence(document, labels) else { return Ok(None) };
            for ((passages, shares), &label) in all.iter_mut().zip(shares).zip(labels) {
                let part = own[label].max(f64::MIN_POSITIVE)
                    / chunks.clone().map(|it| it[label].max(f64::MIN_POSITIVE)).sum::<f64>();
                passages.extend(
                    shares
                        .into_iter()
                        .filter_map(|(tokens, weight)| Some((covered(places.get(tokens)?)?, weight * part))),
                );
            }
            method = used;
        }
        // The character n-grams of a word all stand for that word.
        for passages in all.iter_mut().filter(|_| method == AttributionMethod::Weights) {
            passages.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
            passages.dedup_by(|(bytes, weight), (kept, sum)| {
                *sum += if bytes == kept { *weight } else { 0.0 };
                bytes == kept
            });
        }
        Ok(Some((method, all)))
    }

    fn language(&self) -> Option<Language<'_>> {
        let (network, weights) = self.classifier.network()?;
        Some(Language { backbone: &*network.backbone, weights, vocabulary: &*self.featurizer.vocabulary })
    }

    fn export(&self, outputs: Outputs, folder: &Path) -> Result<Exported> {
        let (network, weights) = self.classifier.network().ok_or_else(not_a_transformer)?;
        self.featurizer.export(network, weights, Some(outputs), folder)
    }
}
