//! An embedding, an encoder, a head and a loss, checked against one another and built.

use std::path::Path;

use burn::tensor::Device;
use clinlab_kernels::Matrix;
use clinlab_runs::Array;
use clinlab_spec::{Problem, Result, Spec};

use crate::{
    BackboneInput, Builder, Embedding, Encoder, EncoderInput, Head, HeadInput, Labels, Loss, Negatives,
    Network, Padding, Pass, Purpose, Subset, TABLE, TableOptions, Truth, VocabularyInfo, Weights,
    encoders::ENCODER,
    negatives::{SampledLabels, Sampler},
    network::{Body, stored_with_table},
    padding::Filled,
};

/// The documents of one forward pass in training, which may be only a part of an optimizer step.
pub struct Batch<'a> {
    /// The tokens of each document.
    pub documents: &'a [&'a [u32]],
    /// The true labels of each document.
    pub truth: &'a [&'a [usize]],
    /// The true labels of every document of the step.
    pub step_truth: &'a [&'a [usize]],
    /// Gives the seed of the step's sampled negatives.
    pub step_seed: &'a dyn Fn(&Pass) -> Option<u64>,
    /// The weight of each label, if the loss has class weights.
    pub class_weights: Option<&'a [f32]>,
}

impl<'a> Batch<'a> {
    /// A batch that makes a step by itself, with no class weights.
    pub fn whole_step(documents: &'a [&'a [u32]], truth: &'a [&'a [usize]]) -> Self {
        Self { documents, truth, step_truth: truth, step_seed: &Pass::draw, class_weights: None }
    }
}

/// The components of a neural classifier, known to fit together.
#[non_exhaustive]
pub struct NetworkConfig {
    /// Where token vectors come from, unless the encoder has its own.
    pub embedding: Option<Box<dyn Embedding>>,
    /// What gives them context.
    pub encoder: Box<dyn Encoder>,
    /// What scores the labels.
    pub head: Box<dyn Head>,
    /// What training lowers.
    pub loss: Box<dyn Loss>,
    /// Whether each document has exactly one label.
    pub exclusive: bool,
    /// The padding that it sees.
    pub padding: Padding,
    /// Which labels a batch is trained on, if not all.
    pub negatives: Option<Negatives>,
}

impl NetworkConfig {
    /// Takes `[embedding]`, `[encoder]`, `[head]`, `[loss]` and `[negatives]` from a spec.
    pub fn assemble(spec: &mut Spec, exclusive: bool, padding: Padding) -> Option<Self> {
        let encoder = spec.component::<dyn Encoder>();
        if encoder.as_ref().is_some_and(|encoder| matches!(encoder.input(), EncoderInput::Several(_))) {
            let help = "choose another, or set `task.type = \"generation\"`";
            spec.report(Problem::new("encoder.type", "a classifier has one encoder", help));
        }
        let has_own_vectors = encoder.as_ref().is_some_and(|encoder| encoder.backbone().is_some());
        let embedding =
            if has_own_vectors { Some(None) } else { spec.component_or::<dyn Embedding>("random").map(Some) };
        let head = spec.component::<dyn Head>();
        let scores_parents = head.as_ref().map(|head| head.scores_parents());
        let usual = match (exclusive, scores_parents) {
            (true, _) => "cross-entropy",
            (false, Some(true)) => "joint",
            (false, _) => "bce",
        };
        let loss = spec.component_or::<dyn Loss>(usual);

        if let Some(problem) =
            head.as_ref().zip(encoder.as_deref()).and_then(|(head, encoder)| head.validate(encoder))
        {
            spec.report(problem);
        }
        if has_own_vectors && head.as_ref().is_some_and(|head| head.reads_titles()) {
            let message =
                "this head reads titles with the vectors of [embedding], and this encoder has its own";
            spec.report(Problem::new(
                "head.type",
                message,
                "choose another head, such as `laat`, or another encoder",
            ));
        }
        if padding.pad_in_evaluation && padding.unmasked_padding.is_none() {
            let help = "remove it, or set `learner.unmasked_padding`";
            spec.report(Problem::new("learner.pad_in_evaluation", "there is no padding to keep", help));
        }
        if has_own_vectors && padding.unmasked_padding == Some(Filled::Tokens) {
            let help = "remove it, or write \"states\"";
            spec.report(Problem::new(
                "learner.unmasked_padding",
                "this encoder always masks its padding",
                help,
            ));
        }
        if padding.unmasked_padding == Some(Filled::States)
            && head.as_ref().is_some_and(|head| head.reads_final_states())
        {
            let message = "padding after the encoder would make the final states zeros";
            spec.report(Problem::new("learner.unmasked_padding", message, "remove it, or write \"tokens\""));
        }
        let name = spec.type_of::<dyn Loss>().to_owned();
        let help = format!("write `[loss]` with only `type = \"{usual}\"`, or leave it out");
        if loss.as_ref().is_some_and(|loss| !loss.suits(exclusive)) {
            let task = if exclusive { "exactly one class for each note" } else { "independent labels" };
            let message = format!("the `{name}` loss, as set, cannot train a task with {task}");
            spec.report(Problem::new("loss.type", message, help));
        } else if loss.as_ref().is_some_and(|loss| loss.needs_parents()) && scores_parents == Some(false) {
            let message = format!("the `{name}` loss needs a head that also scores the labels' parents");
            spec.report(Problem::new("loss.type", message, help));
        }
        let negatives = spec.optional("negatives");
        if negatives.is_some() && loss.as_ref().is_some_and(|loss| !loss.separates_by_label(exclusive)) {
            let message = format!("the `{name}` loss needs the score of every label");
            let help = "remove [negatives], or train independent labels with `bce`, `focal` or `asymmetric`";
            spec.report(Problem::new("negatives", message, help));
        }
        Some(Self {
            embedding: embedding?,
            encoder: encoder?,
            head: head?,
            loss: loss?,
            exclusive,
            padding,
            negatives,
        })
    }

    /// A new network. `table` gives the first token vectors, if the encoder has none of its own.
    pub fn build(
        &self,
        vocabulary_info: VocabularyInfo,
        table: impl FnOnce(&dyn Embedding) -> Result<Array>,
        labels: &Labels,
        builder: Builder,
    ) -> Result<(Network, Weights)> {
        self.declare(
            BackboneInput::new(vocabulary_info, Purpose::States(self.head.summary()), None),
            table,
            labels,
            builder,
        )
    }

    /// The network that [`Network::save`] wrote in `folder`.
    pub fn open(
        &self,
        folder: &Path,
        vocabulary_info: VocabularyInfo,
        labels: &Labels,
        device: &Device,
    ) -> Result<(Network, Weights)> {
        let (stored, table) = stored_with_table(folder, vocabulary_info.size)?;
        let request = BackboneInput::new(vocabulary_info, Purpose::States(self.head.summary()), Some(folder));
        let (network, mut weights) = self.declare(request, |_| table, labels, Builder::blank(device))?;
        weights
            .restore(stored, |weight| network.language().is_none() || !weight.name.starts_with(ENCODER))?;
        Ok((network, weights))
    }

    fn declare(
        &self,
        request: BackboneInput,
        table: impl FnOnce(&dyn Embedding) -> Result<Array>,
        labels: &Labels,
        mut builder: Builder,
    ) -> Result<(Network, Weights)> {
        let first;
        let head = |width, reader, builder: &mut Builder| {
            builder.within("head", |builder| self.head.build(HeadInput { width, labels, reader }, builder))
        };
        let (head, body) = match self.encoder.input() {
            EncoderInput::Tokens(model) => {
                let layer = builder.within(ENCODER, |builder| model.build(request, builder))?;
                (head(layer.width(), None, &mut builder), Body::Language(layer))
            }
            EncoderInput::Several(_) => unreachable!("it was refused"),
            EncoderInput::Vectors(options) => {
                let embedding = self.embedding.as_deref().expect("it was taken with the encoder");
                let (&TableOptions { trainable, dropout, .. }, table) =
                    (embedding.options(), table(embedding)?);
                first = self.head.reads_titles().then(|| table.clone());
                let (width, table) = (table.shape[1], builder.given(TABLE, table, trainable));
                let encoder = builder.within(ENCODER, |builder| options.build(width, builder));
                let reader = first.as_ref().map(|vectors| (vectors, options));
                (head(encoder.width(), reader, &mut builder), Body::Vectors { table, dropout, encoder })
            }
        };
        let sampler = self.negatives.map(|options| Sampler::new(options, labels));
        Ok((
            Network { body, head, padding: self.padding, labels: labels.count(), sampler },
            builder.finish()?,
        ))
    }

    /// The mean loss of the documents of `batch`.
    pub fn loss(&self, network: &Network, pass: &Pass, batch: Batch) -> Matrix {
        let Batch { documents, truth, step_truth, step_seed, class_weights } = batch;
        let (states, head) = (&network.padded_states(pass, documents), &network.head);
        let loss = if self.loss.separates_by_label(self.exclusive) {
            let drawn = network
                .sampler
                .as_ref()
                .and_then(|sampler| Some(sampler.draw(truth, step_truth, step_seed(pass)?)));
            let sampled_labels = drawn.unwrap_or_else(|| SampledLabels::whole(truth, network.labels));
            let share = |columns, logits| sampled_labels.share(&*self.loss, class_weights, columns, logits);
            match head.label_attention(pass, states, sampled_labels.labels()) {
                Some(attention) => attention.loss(share),
                None => {
                    let logits = head.forward(pass, states, sampled_labels.labels()).labels;
                    share(0..logits.dims()[1], logits)
                }
            }
        } else {
            let truth = Truth::new(truth, self.exclusive).with_class_weights(class_weights);
            self.loss.value(head.forward(pass, states, Subset::All), truth)
        };
        head.penalty(pass, truth).into_iter().fold(loss, |loss, penalty| loss + penalty)
    }
}
