//! Trains a network that tags each word.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{Corpus, Example};
use clinlab_kernels::{Matrix, RowMap, cross_entropy, gather, matrix, to_values};
use clinlab_models::{
    EmbeddingContext, Encoder, Head, Labels, Network, NetworkConfig, Outputs, Padding, Subset, TaggingHead,
};
use clinlab_nn::{Pass, Weights, mean};
use clinlab_runs::{Cache, Observer, Report, Silent, Size, map_with_progress};
use clinlab_spec::{Choice, Error, Problem, Result, Spec};
use clinlab_text::{Tokenizer, Vocabulary};
use clinlab_train::{
    Objective, RunContext, StepExamples, TrainConfig, TrainOutput, Trainer, Validation, Validator,
};

use super::{
    chain::Chain,
    metrics::{Comparison, SpanMetric, statistics, values},
    network_tagger::{NetworkTagger, TaggedNote, tag_notes},
    tagger::{Tagger, TaggingData, TaggingEstimator},
    tags::{InexactSpans, TagSet},
    words::{Segment, TokenizedNote},
};
use crate::{
    documents::NetworkLearner,
    export::save_network,
    language::{fit_vocabulary, tokenizer_or},
};

pub struct NeuralTagging {
    tokenizer: Box<dyn Tokenizer>,
    learner: NetworkLearner,
    most_labels: usize,
    select_by: Box<dyn SpanMetric>,
}

impl NeuralTagging {
    pub fn assemble(spec: &mut Spec) -> Option<Self> {
        for key in ["tokenizer.max_tokens", "tokenizer.max_words", "chunks"] {
            if spec.sets(key) {
                spec.report(Problem::new(
                    key,
                    "a tagger reads the whole of a note, in segments that suit its encoder",
                    "remove it",
                ));
            }
        }
        let trainer = Trainer::assemble(spec);
        let chosen = spec.settings::<TrainConfig>("train").select_by;
        let select_by =
            spec.choice("train.select_by", &chosen.map_or_else(|| Choice::named("span_f1"), Choice::cast));
        let head = spec.component_or::<dyn TaggingHead>("token-classifier");
        let most_labels = head.as_ref().map(|head| head.most_labels());
        let config =
            NetworkConfig::assemble_under(head.map(|head| head as Box<dyn Head>), spec, Padding::default())?;
        if config.encoder.outline().is_some() {
            let message = format!(
                "the `{}` encoder gives a hidden state for each sentence, but a tagger needs one for each word",
                spec.type_of::<dyn Encoder>()
            );
            spec.report(Problem::new(
                "encoder.type",
                message,
                "choose another, such as `transformer` or `bilstm`",
            ));
        }
        // Unlike `words`, the `wordpunct` tokenizer keeps numbers and punctuation, which entities hold.
        let backbone = config.encoder.backbone();
        let tokenizer =
            tokenizer_or(spec, backbone, backbone.map_or("wordpunct", |backbone| backbone.tokenizer().1))?;
        Some(Self {
            tokenizer,
            learner: NetworkLearner { config, trainer: trainer? },
            most_labels: most_labels?,
            select_by: select_by?,
        })
    }
}

/// Notes as words, with the true tag of each.
struct TaggedSet<'a> {
    examples: &'a [Example],
    notes: Vec<TokenizedNote>,
    tags: Vec<Vec<usize>>,
    inexact: InexactSpans,
}

impl<'a> TaggedSet<'a> {
    fn new(
        examples: &'a [Example],
        tag_set: &TagSet,
        vocabulary: &dyn Vocabulary,
        network: &Network,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let notes = map_with_progress(examples, "tokenizing", "texts", observer, |example| {
            TokenizedNote::new(&example.text, vocabulary, &*network.backbone)
        })?;
        let mut inexact = InexactSpans::default();
        let tags = examples
            .iter()
            .zip(&notes)
            .map(|(example, note)| tag_set.encode(example, &note.words, &mut inexact))
            .collect();
        Ok(Self { examples, notes, tags, inexact })
    }

    /// Each segment, with the tags of its words.
    fn segments(&self) -> Vec<(&Segment, &[usize])> {
        let mut all = Vec::new();
        for (note, tags) in self.notes.iter().zip(&self.tags) {
            let mut rest = &tags[..];
            all.extend(note.segments.iter().map(|segment| {
                (segment, rest.split_off(..segment.states.len()).expect("each word has a tag"))
            }));
        }
        all
    }
}

impl TaggingEstimator for NeuralTagging {
    fn fit(&self, data: TaggingData, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let (TaggingData { corpus, tags, .. }, observer) = (data, context.observer);
        if tags.labels.len() > self.most_labels {
            return Err(Error::input(format!("the spans have {} labels, and this head takes at most {}", tags.labels.len(), self.most_labels))
                .help("set `labels.top`, or choose `head.type = \"token-classifier\"`; for codes, see `models/coder`"));
        }
        let vocabulary = fit_vocabulary(&*self.tokenizer, corpus, model, context)?;
        let [train, valid, labels, spans] =
            [corpus.train.len(), corpus.valid.len(), tags.labels.len(), tags.counts.iter().sum()];
        observer.report(Report::Note(&format!(
            "notes: {train} training, {valid} validation; labels: {labels}; spans: {spans}"
        )));
        let (network, weights) =
            self.learner.build(corpus, &*vocabulary, &Labels::numbered(tags.count()), context)?;
        let train = TaggedSet::new(&corpus.train, tags, &*vocabulary, &network, observer)?;
        train.inexact.warn("train", true, observer);
        let objective = TaggingObjective { network: &network, segments: train.segments() };
        if objective.segments.is_empty() {
            return Err(Error::input("no training note has a word").help("check the `text` column"));
        }
        let valid = TaggedSet::new(&corpus.valid, tags, &*vocabulary, &network, observer)?;
        let validator = TaggingValidator { estimator: self, network: &network, data, valid };
        let (weights, mut output) = self.learner.trainer.train(&objective, &validator, weights, context)?;
        save_network(&network, &weights, Some(Outputs::Tags(&tags.names())), model, observer)?;
        output.count([
            ("train_sequences", objective.segments.len()),
            ("vocabulary", vocabulary.tokens().len()),
        ]);
        Ok(output)
    }

    fn open(&self, model: &Path, tags: &TagSet, device: &Device) -> Result<Box<dyn Tagger>> {
        let vocabulary = self.tokenizer.load(model)?;
        let trained = self.learner.open(model, &*vocabulary, &Labels::numbered(tags.count()), device)?;
        Ok(Box::new(NetworkTagger { vocabulary, trained, tags: tags.clone() }))
    }

    fn size(&self, data: TaggingData, cache: &Cache, device: &Device) -> Result<Size> {
        let vocabulary = self.tokenizer.fit(data.corpus, cache, &Silent)?;
        self.learner.size(
            EmbeddingContext::new(data.corpus, &*vocabulary, cache, &Silent, 0),
            &Labels::numbered(data.tags.count()),
            device,
        )
    }

    fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        self.tokenizer.fit(corpus, cache, &Silent).map(Some)
    }

    fn selects_by(&self) -> Option<&dyn SpanMetric> {
        Some(&*self.select_by)
    }
}

struct TaggingObjective<'a> {
    network: &'a Network,
    segments: Vec<(&'a Segment, &'a [usize])>,
}

fn sum(values: Matrix) -> Matrix {
    let count = values.shape().num_elements();
    mean(values) * count as f32
}

/// Minus the log-likelihood of each segment's `truth` under a CRF, summed.
///
/// Its gradient is the expected counts less the true ones. Those are computed on the host, and enter the graph as the
/// constant factors of a product whose value is then replaced by the loss.
fn crf_loss(pass: &Pass, emissions: Matrix, transitions: Matrix, truth: &[&[usize]]) -> Matrix {
    let [logits, scores] = [&emissions, &transitions]
        .map(|values| to_values(values).into_iter().map(f64::from).collect::<Vec<_>>());
    let tags = transitions.dims()[0];
    let (chain, mut rest) = (Chain { tags, transitions: Some(scores.clone()) }, &logits[..]);
    let (mut loss, mut by_word, mut by_step) = (0.0, Vec::new(), vec![0.0; tags * tags]);
    for own in truth {
        let logits = rest.split_off(..own.len() * tags).expect("a row for each word");
        let mut expected = chain.expectations(logits, true);
        loss += expected.log_partition;
        for cell in own.iter().enumerate().map(|(word, tag)| word * tags + tag) {
            loss -= logits[cell];
            expected.tags[cell] -= 1.0;
        }
        for cell in own.array_windows().map(|[previous, next]| previous * tags + next) {
            loss -= scores[cell];
            expected.transitions[cell] -= 1.0;
        }
        by_word.extend(expected.tags);
        by_step.iter_mut().zip(expected.transitions).for_each(|(sum, count)| *sum += count);
    }
    let value: f64 = logits
        .iter()
        .zip(&by_word)
        .chain(scores.iter().zip(&by_step))
        .map(|(score, slope)| score * slope)
        .sum();
    let product = |scores: Matrix, slopes: Vec<f64>| {
        let slopes =
            matrix(slopes.into_iter().map(|slope| slope as f32).collect(), scores.dims(), pass.device());
        sum(scores * slopes)
    };
    product(emissions, by_word) + product(transitions, by_step) + (loss - value)
}

impl Objective for TaggingObjective<'_> {
    fn examples(&self) -> usize {
        self.segments.len()
    }

    fn length(&self, example: usize) -> usize {
        self.segments[example].0.tokens.len()
    }

    /// The mean over the words of the step.
    fn loss(&self, pass: &Pass, batch: &[usize], step: &StepExamples) -> Matrix {
        let (mut documents, mut truth, mut rows, mut states) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for (segment, tags) in batch.iter().map(|&index| self.segments[index]) {
            documents.push(&segment.tokens[..]);
            truth.push(tags);
            rows.extend(segment.states.iter().map(|state| states + state));
            states += segment.state_count;
        }
        let emissions =
            gather(self.network.forward(pass, &documents, Subset::All).labels, RowMap::picking(states, rows));
        let loss = match self.network.head.transitions() {
            Some(transitions) => crf_loss(pass, emissions, pass.weight(transitions), &truth),
            None => sum(cross_entropy(
                emissions,
                &truth.concat().into_iter().map(|tag| tag as u32).collect::<Vec<_>>(),
            )),
        };
        loss / step.all.iter().map(|&index| self.segments[index].1.len()).sum::<usize>() as f32
    }
}

struct TaggingValidator<'a> {
    estimator: &'a NeuralTagging,
    network: &'a Network,
    data: TaggingData<'a>,
    valid: TaggedSet<'a>,
}

impl Validator for TaggingValidator<'_> {
    fn validate(&self, weights: &Weights, observer: &dyn Observer) -> Result<Validation> {
        let (trained, select_by) =
            (self.estimator.learner.with_weights(self.network, weights.clone()), &*self.estimator.select_by);
        let Some(tagged) =
            tag_notes(&trained, self.data.tags, &self.valid.notes, Some(&self.valid.tags), observer)?
        else {
            return Ok(Validation::diverged());
        };
        let words: usize = self.valid.tags.iter().map(Vec::len).sum();
        let loss = tagged.iter().map(|note| note.loss).sum::<f64>() / words.max(1) as f64;
        let found: Vec<_> = tagged.into_iter().map(|TaggedNote { spans, .. }| spans).collect();
        let metrics = [select_by].into_iter().chain(self.data.metrics.iter().map(Box::as_ref));
        let metrics = values(statistics(metrics, &Comparison::of_each(&found, self.valid.examples), &[]));
        Ok(Validation { loss: Some(loss), ..Validation::new(&select_by.monitored(), metrics) })
    }
}
