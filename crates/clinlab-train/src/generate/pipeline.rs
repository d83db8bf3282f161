//! From examples to a stored generator.

use std::path::Path;

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, Tokenizer, Units, Vocabulary};
use clinlab_metrics::{Metric, Target};
use clinlab_models::{Materials, WEIGHTS_FILE, Weights, generation::Generator};
use clinlab_runs::{Cache, Observer, Report, Silent, Yardstick};
use clinlab_spec::{Problem, Result, Spec};

use super::{
    Decode,
    lessons::{Composition, warn_of_cut_references},
    measure_texts,
    predictor::{Opened, Scribe},
};
use crate::{
    Context, GradientLoop, Pipeline, Predictor, Profile, Scores, Size, Trained, Validation, class_weights,
    eval::{Eval, metric_for, yardstick},
    gradient::Train,
    language::fit_vocabulary,
};

pub const LOSS: &str = "loss";
/// The most characters in a reference.
const LONGEST: usize = 20_000;

pub struct Author {
    tokenizer: Box<dyn Tokenizer>,
    pub generator: Generator,
    pub rules: GradientLoop,
    pub decode: Decode,
    pub metrics: Vec<Box<dyn Metric>>,
    /// Without it, the loss chooses the epoch.
    select_by: Option<Box<dyn Metric>>,
}

impl Author {
    pub fn assemble(spec: &mut Spec) -> Option<Self> {
        let (generator, rules) = (Generator::assemble(spec), GradientLoop::assemble(spec));
        let tokenizer = spec.component_or::<dyn Tokenizer>("text");
        if tokenizer.as_ref().is_some_and(|tokenizer| tokenizer.units() != Units::Text) {
            let message =
                format!("a text cannot be rebuilt from the tokens of `{}`", spec.type_of::<dyn Tokenizer>());
            spec.report(Problem::new("tokenizer.type", message, "choose `text`, `characters` or `jieba`"));
        }
        Eval::keep_from_labels(spec);
        class_weights::refuse_any(spec);
        let select_by = spec.settings::<Train>("train").select_by;
        let select_by = select_by
            .map_or(Some(None), |it| metric_for(spec, "train.select_by", &it, Target::Generation).map(Some));
        let (metrics, decode) = (Eval::metrics(spec, Target::Generation), spec.settings("decode"));
        Some(Self {
            tokenizer: tokenizer?,
            generator: generator?,
            rules: rules?,
            decode,
            metrics: metrics?,
            select_by: select_by?,
        })
    }

    /// A metric is taken on greedy texts, so that `[decode]` has no say in training.
    fn validate(&self, scribe: Scribe, valid: &[Example], observer: &dyn Observer) -> Result<Validation> {
        let lessons = scribe.lessons(valid, observer)?;
        let loss = scribe.loss(&lessons, observer)?;
        let (mut merit, mut metrics) = (-loss, Scores::new());
        if let Some(metric) = self.select_by.as_ref().filter(|_| loss.is_finite()) {
            let max_tokens = lessons.iter().map(|lesson| lesson.tokens).max().unwrap_or(1);
            let written =
                scribe.write(valid, &Decode { beam: 1, max_tokens, ..Decode::default() }, observer)?;
            (metrics, ..) = measure_texts(
                std::slice::from_ref(metric),
                written.iter().map(|it| it.text.as_str()).zip(valid),
            );
            merit = yardstick(&**metric).merit(metrics[&metric.name()].as_f64().unwrap_or(0.0));
        }
        metrics.insert(LOSS.into(), loss.into());
        Ok(Validation { merit, loss: Some(loss), metrics, curve: Vec::new() })
    }
}

impl Pipeline for Author {
    fn profile(&self) -> Profile {
        let loss = Yardstick { metric: LOSS.into(), higher_is_better: false };
        Profile {
            metrics: self.metrics.iter().map(|metric| yardstick(&**metric)).chain([loss.clone()]).collect(),
            selects_by: Some(self.select_by.as_deref().map_or(loss, yardstick)),
            uses_device: true,
        }
    }

    fn reads_references(&self) -> bool {
        self.generator.graph.as_ref().is_some_and(|graph| graph.reads_reference())
    }

    fn vocabulary(&self, corpus: &Corpus, cache: &Cache) -> Result<Option<Box<dyn Vocabulary>>> {
        self.tokenizer.fit(&corpus.spelt_out(), cache, &Silent).map(Some)
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let whole = corpus.spelt_out();
        let vocabulary = self.tokenizer.fit(&whole, cache, &Silent)?;
        let materials = Materials::new(&whole, &*vocabulary, cache, &Silent, 0);
        let (_, weights) = self
            .generator
            .build(self.generator.embedding.blank_table(materials)?, self.rules.builder(None, device))?;
        let mut size = self.rules.size(&weights, corpus.train.iter().flat_map(Example::references).count());
        // A line of predictions holds its example, and a text of about the first reference's length.
        let texts = corpus
            .valid
            .iter()
            .chain(&corpus.test)
            .flat_map(|it| it.references().chain(it.facts.names()).chain([&*it.text]));
        size.kept += texts
            .chain(vocabulary.tokens().iter().map(String::as_str))
            .map(|text| text.len() as u64 + 9)
            .sum::<u64>();
        Ok(size)
    }

    fn vet(&self, corpus: &Corpus, further: &[&[Example]]) -> Result<()> {
        vet_lengths(corpus.labelled().chain(further.iter().copied().flatten()))
    }

    fn train(&self, corpus: &Corpus, model: &Path, context: &mut Context) -> Result<Trained> {
        let (whole, observer) = (corpus.spelt_out(), context.observer);
        let vocabulary = &*fit_vocabulary(&*self.tokenizer, &whole, model, context)?;
        let table = self.generator.embedding.table(Materials::new(
            &whole,
            vocabulary,
            context.cache,
            observer,
            context.seed,
        ))?;
        let (writer, first) =
            self.generator.build(table, self.rules.builder(Some(context.seed), context.device))?;
        let scribe = Scribe { author: self, vocabulary, writer: &writer, weights: &first };
        let lessons = scribe.lessons(&corpus.train, observer)?;
        let counts = [
            ("train_examples", corpus.train.len()),
            ("train_sequences", lessons.len()),
            ("valid_examples", corpus.valid.len()),
            ("vocabulary", vocabulary.tokens().len()),
        ];
        let [train, texts, valid, tokens] = counts.map(|(_, count)| count);
        observer.report(Report::Note(&format!(
            "examples: {train} training with {texts} texts, {valid} validation; vocabulary: {tokens}"
        )));
        warn_of_cut_references("train", &lessons, vocabulary.max_tokens(), observer);
        if self.generator.graph.is_some()
            && corpus.train.iter().all(|example| example.facts.vertices().is_empty())
        {
            observer.report(Report::Warning(
                "no training example has a triple, so the graph encoder reads nothing",
            ));
        }

        let validate = |weights: &Weights, observer: &dyn Observer| {
            self.validate(
                Scribe { author: self, vocabulary, writer: &writer, weights },
                &corpus.valid,
                observer,
            )
        };
        let (weights, mut trained) =
            self.rules.train(&Composition::new(&writer, &lessons, &validate), first, context)?;
        weights.store(|_| true).save(&model.join(WEIGHTS_FILE), &())?;
        trained.count(counts);
        Ok(trained)
    }

    fn open(&self, model: &Path, device: &Device) -> Result<Box<dyn Predictor + '_>> {
        let vocabulary = self.tokenizer.load(model)?;
        let (writer, weights) = self.generator.open(model, vocabulary.tokens().len(), device)?;
        Ok(Box::new(Opened { author: self, vocabulary, writer, weights }))
    }
}

pub fn vet_lengths<'a>(mut examples: impl Iterator<Item = &'a Example>) -> Result<()> {
    examples.find(|example| example.references().any(|text| text.chars().count() > LONGEST)).map_or(
        Ok(()),
        |example| {
            Err(example.place.error(
                format!("its text has over {LONGEST} characters, the limit"),
                "shorten it, or remove the example",
            ))
        },
    )
}
