use std::{path::Path, sync::Arc};

use clinlab::{
    AnyPredictor, Component, Corpus, Detail, Evaluation, Example, ExampleSchema, Matrix, MonitoredMetric,
    NoteNetwork, NoteNetworkConfig, NoteObjective, Observer, Pipeline, Predicted, Predictor, Profile, Result,
    RunContext, Scores, Spec, Statistics, Task, TrainOutput, Validation,
    burn::tensor::{Device, activation::log_sigmoid},
    matrix, mean,
    schemars::{self, JsonSchema},
    serde::{Deserialize, Serialize},
};

/// The metric: by how many levels a prediction is off, on average.
const LEVEL_ERROR: &str = "level_error";

/// One of several ordered levels for each note. The network has a logit for each level but the lowest, which says
/// whether the note reaches it.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(crate = "clinlab::serde")]
pub struct Ordinal {
    /// The labels, from the lowest level to the highest.
    #[schemars(length(min = 2))]
    levels: Vec<String>,
}

impl Component for Ordinal {
    const NAME: &'static str = "ordinal";
    const SOURCE: &'static str = "Frank and Hall 2001, doi:10.1007/3-540-44795-4_13";
}

impl Task for Ordinal {
    fn schema(&self) -> ExampleSchema {
        ExampleSchema::CLASS
    }

    fn assemble(&self, spec: &mut Spec) -> Option<Box<dyn Pipeline>> {
        Some(Box::new(OrdinalPipeline { task: self.clone(), network: NoteNetworkConfig::assemble(spec)? }))
    }
}

fn predicted_level(logits: &[f64]) -> usize {
    logits.iter().filter(|&&logit| logit > 0.0).count()
}

impl Ordinal {
    fn outputs(&self) -> usize {
        self.levels.len() - 1
    }

    fn level(&self, example: &Example) -> Option<usize> {
        self.levels.iter().position(|level| example.labels.contains(level))
    }

    fn check_levels<'a>(&self, mut examples: impl Iterator<Item = &'a Example>) -> Result<()> {
        match examples.find(|example| self.level(example).is_none()) {
            Some(example) => Err(example.place.error("the label is no level", "list it in `task.levels`")),
            None => Ok(()),
        }
    }

    fn level_errors(&self, outputs: &[Vec<f64>], examples: &[Example]) -> Statistics {
        let error = |(logits, example): (&Vec<f64>, _)| {
            Some(predicted_level(logits).abs_diff(self.level(example)?) as f64)
        };
        Statistics::mean(outputs.iter().zip(examples).map(error))
    }
}

impl NoteObjective for Ordinal {
    fn loss(&self, logits: Matrix, examples: &[&Example]) -> Matrix {
        let mut signs = Vec::new();
        for example in examples {
            let level = self.level(example);
            signs.extend((1..self.levels.len()).map(|asked| if level >= Some(asked) { 1.0 } else { -1.0 }));
        }
        let signs = matrix(signs, logits.dims(), &logits.device().without_autodiff());
        -mean(log_sigmoid(logits * signs))
    }

    fn validate(&self, outputs: &[Vec<f64>], examples: &[Example]) -> Validation {
        let error = self.level_errors(outputs, examples).value();
        let metrics = Scores::from_iter([(LEVEL_ERROR.into(), error.into())]);
        Validation::new(&MonitoredMetric::lower_is_better(LEVEL_ERROR), metrics)
    }
}

struct OrdinalPipeline {
    task: Ordinal,
    network: NoteNetworkConfig,
}

impl Pipeline for OrdinalPipeline {
    fn profile(&self) -> Profile {
        Profile::of_network(vec![MonitoredMetric::lower_is_better(LEVEL_ERROR)])
    }

    fn validate(&self, corpus: &Corpus, further: &[&[Example]]) -> Result<()> {
        self.task.check_levels(corpus.labelled().chain(further.iter().copied().flatten()))
    }

    fn train(&self, corpus: &Corpus, model: &Path, context: &mut RunContext) -> Result<TrainOutput> {
        self.network.train(self.task.outputs(), &self.task, corpus, model, context)
    }

    fn open(self: Arc<Self>, model: &Path, device: &Device) -> Result<Box<dyn AnyPredictor>> {
        let network = self.network.open(self.task.outputs(), model, device)?;
        Ok(Box::new(OrdinalPredictor { task: self.task.clone(), network }))
    }
}

struct OrdinalPredictor {
    task: Ordinal,
    network: NoteNetwork,
}

#[derive(Serialize)]
#[serde(crate = "clinlab::serde")]
struct Prediction {
    level: String,
}

impl OrdinalPredictor {
    fn predictions(&self, outputs: Vec<Vec<f64>>) -> Predicted<'_, Prediction> {
        let prediction =
            |logits: Vec<f64>| Prediction { level: self.task.levels[predicted_level(&logits)].clone() };
        Box::new(outputs.into_iter().map(prediction))
    }
}

impl Predictor for OrdinalPredictor {
    type Prediction = Prediction;

    fn predict<'a>(
        &'a self,
        examples: &'a [Example],
        _: Detail,
        observer: &dyn Observer,
    ) -> Result<Predicted<'a, Prediction>> {
        Ok(self.predictions(self.network.outputs(None, examples, observer)?))
    }

    fn evaluate<'a>(
        &'a self,
        name: &str,
        examples: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>> {
        self.task.check_levels(examples.iter())?;
        let outputs = self.network.outputs(Some(name), examples, observer)?;
        let statistics = [(LEVEL_ERROR.into(), self.task.level_errors(&outputs, examples))];
        Ok(Evaluation::with_intervals(statistics, examples, self.predictions(outputs)))
    }
}
