//! An embedding, an encoder and a head, joined into a classifier of token sequences.

use std::{ops::Range, path::Path};

use burn::tensor::{Device, activation::softmax};
use clinlab_kernels::{Matrix, to_values};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Problem, Result, Spec};

use crate::{
    Alphabet, Builder, Embedding, Encoder, EncoderLayer, Head, HeadInput, HeadLayer, Labels, LanguageLayer,
    Logits, Loss, Negatives, Padding, Parameter, Pass, Purpose, Reads, Request, States, Subset, TableOptions,
    Truth, WEIGHTS_FILE, Weights,
    encoders::ENCODER,
    negatives::{Sampler, Syllabus},
    padding::Filled,
};

/// The name of the token vectors in [`WEIGHTS_FILE`].
pub const TABLE: &str = "embedding.weight";

/// The components of a neural classifier, known to fit together.
#[non_exhaustive]
pub struct Architecture {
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

impl Architecture {
    /// Takes `[embedding]`, `[encoder]`, `[head]`, `[loss]` and `[negatives]` from a spec.
    pub fn assemble(spec: &mut Spec, exclusive: bool, padding: Padding) -> Option<Self> {
        let encoder = spec.component::<dyn Encoder>();
        if encoder.as_ref().is_some_and(|encoder| matches!(encoder.reads(), Reads::Several(_))) {
            let help = "choose another, or set `task.type = \"generation\"`";
            spec.report(Problem::new("encoder.type", "a classifier has one encoder", help));
        }
        let has_own_vectors = encoder.as_ref().is_some_and(|encoder| encoder.language_model().is_some());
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
            head.as_ref().zip(encoder.as_deref()).and_then(|(head, encoder)| head.misfit(encoder))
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
        alphabet: Alphabet,
        table: impl FnOnce(&dyn Embedding) -> Result<Array>,
        labels: &Labels,
        builder: Builder,
    ) -> Result<(Network, Weights)> {
        self.declare(
            Request::new(alphabet, Purpose::States(self.head.summary()), None),
            table,
            labels,
            builder,
        )
    }

    /// The network that [`Network::save`] wrote in `folder`.
    pub fn open(
        &self,
        folder: &Path,
        alphabet: Alphabet,
        labels: &Labels,
        device: &Device,
    ) -> Result<(Network, Weights)> {
        let (stored, table) = stored_with_table(folder, alphabet.size)?;
        let request = Request::new(alphabet, Purpose::States(self.head.summary()), Some(folder));
        let (network, mut weights) = self.declare(request, |_| table, labels, Builder::blank(device))?;
        weights
            .restore(stored, |weight| network.language().is_none() || !weight.name.starts_with(ENCODER))?;
        Ok((network, weights))
    }

    fn declare(
        &self,
        request: Request,
        table: impl FnOnce(&dyn Embedding) -> Result<Array>,
        labels: &Labels,
        mut builder: Builder,
    ) -> Result<(Network, Weights)> {
        let first;
        let head = |width, reader, builder: &mut Builder| {
            builder.within("head", |builder| self.head.build(HeadInput { width, labels, reader }, builder))
        };
        let (head, body) = match self.encoder.reads() {
            Reads::Tokens(model) => {
                let layer = builder.within(ENCODER, |builder| model.build(request, builder))?;
                (head(layer.width(), None, &mut builder), Body::Language(layer))
            }
            Reads::Several(_) => unreachable!("it was refused"),
            Reads::Vectors(options) => {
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

    /// What training lowers, for `documents` with these true labels.
    pub fn loss(&self, network: &Network, pass: &Pass, documents: &[&[u32]], truth: &[&[usize]]) -> Matrix {
        let (states, head) = (&network.padded_states(pass, documents), &network.head);
        let loss = if self.loss.separates_by_label(self.exclusive) {
            let drawn = network.sampler.as_ref().and_then(|sampler| Some(sampler.draw(truth, pass.draw()?)));
            let syllabus = drawn.unwrap_or_else(|| Syllabus::whole(truth, network.labels));
            let share = |columns, logits| syllabus.share(&*self.loss, columns, logits);
            match head.label_attention(pass, states, syllabus.labels()) {
                Some(attention) => attention.loss(share),
                None => {
                    let logits = head.forward(pass, states, syllabus.labels()).labels;
                    share(0..logits.dims()[1], logits)
                }
            }
        } else {
            self.loss.value(head.forward(pass, states, Subset::All), Truth::new(truth, self.exclusive))
        };
        head.penalty(pass, truth).into_iter().fold(loss, |loss, penalty| loss + penalty)
    }
}

/// The weights in a model's folder, and zeros in the shape of its vectors for so many `tokens`.
pub(crate) fn stored_with_table(folder: &Path, tokens: usize) -> Result<(Tensors, Result<Array>)> {
    let (stored, ()) = Tensors::load(&folder.join(WEIGHTS_FILE))?;
    let table = stored.0.get(TABLE).map(|table| Array::zeros([tokens, table.shape[1]])).ok_or_else(|| {
        Error::input(format!("the stored weights lack `{TABLE}`"))
            .help("use the spec that they were saved with")
    });
    Ok((stored, table))
}

/// Runs of a document's tokens, each with its weight.
pub type Shares = Vec<(Range<usize>, f64)>;

enum Body {
    Vectors { table: Parameter, dropout: f64, encoder: Box<dyn EncoderLayer> },
    Language(Box<dyn LanguageLayer>),
}

/// A built [`Architecture`].
pub struct Network {
    body: Body,
    head: Box<dyn HeadLayer>,
    padding: Padding,
    labels: usize,
    sampler: Option<Sampler>,
}

impl Network {
    pub(crate) fn encode(&self, pass: &Pass, documents: &[&[u32]]) -> States {
        match &self.body {
            Body::Language(layer) => layer.forward(pass, documents),
            Body::Vectors { table, dropout, encoder } => {
                let vectors = States::look_up(pass, *table, documents).dropped(pass, *dropout);
                encoder.forward(pass, self.padding.apply(Filled::Tokens, pass, vectors))
            }
        }
    }

    pub(crate) fn positions(&self, document: &[u32]) -> Vec<Range<usize>> {
        match &self.body {
            Body::Language(layer) => layer.positions(document),
            Body::Vectors { encoder, .. } => encoder.positions(document),
        }
    }

    /// Scores `labels` for each of the non-empty `documents`.
    pub fn forward(&self, pass: &Pass, documents: &[&[u32]], labels: Subset) -> Logits {
        self.head.forward(pass, &self.padded_states(pass, documents), labels)
    }

    fn padded_states(&self, pass: &Pass, documents: &[&[u32]]) -> States {
        self.padding.apply(Filled::States, pass, self.encode(pass, documents))
    }

    /// For each of `labels`, the share of its attention that each run of the tokens of `document` gets, if the head attends.
    pub fn attention(&self, weights: &Weights, document: &[u32], labels: &[usize]) -> Option<Vec<Shares>> {
        let mut pass = Pass::predicting(weights);
        pass.watched = Some(Default::default());
        self.forward(&pass, &[document], Subset::Only(labels));
        let positions = self.positions(document);
        let logits = pass.watched?.into_inner().filter(|logits| logits.dims()[1] == positions.len())?;
        let shares = to_values(&softmax(logits, 1));
        // One attention may serve all labels.
        let rows = shares.chunks(positions.len()).cycle().take(labels.len());
        Some(
            rows.map(|row| positions.iter().cloned().zip(row.iter().map(|&share| share.into())).collect())
                .collect(),
        )
    }

    /// Its encoder, if that is a language model.
    pub fn language(&self) -> Option<&dyn LanguageLayer> {
        if let Body::Language(layer) = &self.body { Some(&**layer) } else { None }
    }

    /// Writes `weights` into a model's folder. A language model's go into files of its own.
    pub fn save(&self, weights: &Weights, folder: &Path) -> Result<()> {
        let rest = self
            .language()
            .map_or_else(|| Ok(weights.store(|_| true)), |it| it.save_from(weights, folder))?;
        rest.save(&folder.join(WEIGHTS_FILE), &())
    }
}
