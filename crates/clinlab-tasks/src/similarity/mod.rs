//! The `similarity` task.

mod pairs;
mod terms;

use std::{path::Path, sync::Arc};

use burn::tensor::Device;
use clinlab_data::{Corpus, Example, ExampleSchema};
use clinlab_models::{
    BackboneConfig, Embedding, EmbeddingContext, Encoder, Purpose, Summary, backbones::is_sentence_model,
};
use clinlab_nn::Builder;
use clinlab_runs::{Cache, MonitoredMetric, Profile, Silent, Size};
use clinlab_spec::{Component, Problem, Result, Spec};
use clinlab_text::Tokenizer;
use clinlab_train::{RunContext, TrainOutput};
use pairs::SimilarityPredictor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use terms::{TermEncoder, TermPooling, WordVectors};

use crate::{
    AnyPredictor, Pipeline, Task,
    language::{LoadedBackbone, fit_vocabulary, tokenizer_for},
};

/// Measures how well term vectors agree with people's similarity ratings. For each file of term pairs in [eval.sets],
/// it correlates the cosine similarity of each pair's vectors with the pair's rating. The vectors come from [encoder]
/// if there is one, and otherwise from [embedding].
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Similarity {
    /// The number of the encoder's last layers that are summed to make a term's vector. An encoder with fewer layers
    /// uses them all. If unset, 4 layers are summed, except that a sentence-transformers model uses the pooling that it
    /// was trained with.
    #[schemars(range(min = 1), extend("x-evaluation-only" = true))]
    last_layers: Option<usize>,
}

impl Component for Similarity {
    const NAME: &'static str = "similarity";
    const VERSION: u32 = 2;
    const SOURCE: &'static str = "Pedersen et al. 2007, doi:10.1016/j.jbi.2006.06.004";
}

enum VectorSource {
    Words(Box<dyn Embedding>),
    Language(Box<dyn Encoder>),
}

impl VectorSource {
    fn assemble(spec: &mut Spec) -> Option<Self> {
        if !spec.sets("encoder") {
            return spec.component_or("word2vec").map(Self::Words);
        }
        let encoder = spec.component::<dyn Encoder>()?;
        if encoder.backbone().is_none() {
            let help = "choose `transformer`, `bert`, `roberta` or `elmo`, or use [embedding] with `unset = \"encoder\"`";
            spec.report(Problem::new("encoder.type", "this encoder has no token vectors of its own", help));
        }
        Some(Self::Language(encoder))
    }

    fn backbone(&self) -> Option<&dyn BackboneConfig> {
        if let Self::Language(encoder) = self { encoder.backbone() } else { None }
    }
}

impl Task for Similarity {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::RATED_PAIR
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        let source = VectorSource::assemble(spec)?;
        let tokenizer = tokenizer_for(spec, source.backbone())?;
        Some(Box::new(SimilarityPipeline { layers: self.last_layers, source, tokenizer }))
    }
}

struct SimilarityPipeline {
    layers: Option<usize>,
    source: VectorSource,
    tokenizer: Box<dyn Tokenizer>,
}

impl SimilarityPipeline {
    /// How the encoder in the folder `stored`, or else the pretrained one, gives a term its vector.
    fn pooling(&self, stored: Option<&Path>) -> TermPooling {
        let folder = stored.or(self.source.backbone().and_then(BackboneConfig::weights));
        match self.layers {
            None if folder.is_some_and(is_sentence_model) => TermPooling::Sentence,
            layers => TermPooling::LastLayers(layers.unwrap_or(4)),
        }
    }

    fn build(
        &self,
        vocabulary: &dyn clinlab_text::Vocabulary,
        stored: Option<&Path>,
        builder: Builder,
    ) -> Result<LoadedBackbone> {
        let model = self.source.backbone().expect("the encoder was checked");
        let summary = matches!(self.pooling(stored), TermPooling::Sentence).then_some(Summary::Sentence);
        LoadedBackbone::new(model, vocabulary, Purpose::States(summary), stored, None, builder)
    }
}

impl Pipeline for SimilarityPipeline {
    fn profile(&self) -> Profile {
        let metrics = pairs::METRICS
            .map(|(metric, higher_is_better)| MonitoredMetric { metric: metric.into(), higher_is_better });
        Profile { metrics: metrics.into(), selects_by: None, uses_device: false }
    }

    fn size(&self, corpus: &Corpus, cache: &Cache, device: &Device) -> Result<Size> {
        let vocabulary = &*self.tokenizer.fit(corpus, cache, &Silent)?;
        let values = match &self.source {
            VectorSource::Words(embedding) => {
                vocabulary.tokens().len()
                    * embedding.width(EmbeddingContext::new(corpus, vocabulary, cache, &Silent, 0))?
            }
            VectorSource::Language(_) => {
                self.build(vocabulary, None, Builder::blank(device))?.weights.count()
            }
        };
        Ok(Size { kept: (values * size_of::<f32>()) as u64, checkpoint: 0 })
    }

    fn validate(&self, _: &Corpus, further: &[&[Example]]) -> Result<()> {
        let help = "name a table with the columns term1, term2 and rating as `eval.sets.NAME.path`";
        further
            .first()
            .map(drop)
            .ok_or_else(|| clinlab_spec::Error::input("there are no pairs to compare").help(help))
    }

    fn train(&self, corpus: &Corpus, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        let vocabulary = &*fit_vocabulary(&*self.tokenizer, corpus, model, context)?;
        match &self.source {
            VectorSource::Words(embedding) => {
                let embedding_context =
                    EmbeddingContext::new(corpus, vocabulary, context.cache, context.observer, context.seed);
                WordVectors {
                    table: embedding.vectors(embedding_context)?,
                    subwords: embedding.subwords(embedding_context)?,
                }
                .save(model)?;
            }
            VectorSource::Language(_) => {
                let LoadedBackbone { backbone, weights } =
                    self.build(vocabulary, None, Builder::new(context.seed, context.device))?;
                backbone.save(&weights, None, model)?;
            }
        }
        Ok(TrainOutput {
            counts: [("vocabulary".into(), vocabulary.tokens().len() as u64)].into(),
            ..TrainOutput::default()
        })
    }

    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        let vocabulary = self.tokenizer.load(model)?;
        let terms = match self.source {
            VectorSource::Words(_) => {
                TermEncoder::Words(WordVectors::load(model, vocabulary.tokens().len())?)
            }
            VectorSource::Language(_) => TermEncoder::Language(
                self.build(&*vocabulary, Some(model), Builder::new(0, device))?,
                self.pooling(Some(model)),
            ),
        };
        Ok(Box::new(SimilarityPredictor { vocabulary, terms }))
    }
}
