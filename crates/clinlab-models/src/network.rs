//! An embedding, an encoder and a head, joined into a classifier of token sequences.

use std::path::Path;

use burn::tensor::Device;
use clinlab_kernels::{RowMap, Spans, gather};
use clinlab_runs::{Array, Tensors};
use clinlab_spec::{Error, Problem, Result, Spec};

use crate::{
    Alphabet, Builder, Embedding, Encoder, EncoderLayer, Head, HeadInput, HeadLayer, LanguageLayer, Logits,
    Loss, Parameter, Pass, Purpose, Reads, Request, States, Subset, WEIGHTS_FILE, Weights, encoders::ENCODER,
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
}

impl Architecture {
    /// Takes `[embedding]`, `[encoder]`, `[head]` and `[loss]` from a spec.
    pub fn assemble(spec: &mut Spec, exclusive: bool) -> Option<Self> {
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
        Some(Self { embedding: embedding?, encoder: encoder?, head: head?, loss: loss?, exclusive })
    }

    /// A new network. `table` gives the first token vectors, if the encoder has none of its own.
    pub fn build(
        &self,
        alphabet: Alphabet,
        table: impl FnOnce(&dyn Embedding) -> Result<Array>,
        labels: &[String],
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
        labels: &[String],
        device: &Device,
    ) -> Result<(Network, Weights)> {
        let (stored, table) = stored_with_table(folder, alphabet.size)?;
        let request = Request::new(alphabet, Purpose::States(self.head.summary()), Some(folder));
        let (network, mut weights) = self.declare(request, |_| table, labels, Builder::new(0, device))?;
        weights
            .restore(stored, |weight| network.language().is_none() || !weight.name.starts_with(ENCODER))?;
        Ok((network, weights))
    }

    fn declare(
        &self,
        request: Request,
        table: impl FnOnce(&dyn Embedding) -> Result<Array>,
        labels: &[String],
        mut builder: Builder,
    ) -> Result<(Network, Weights)> {
        let (width, body) = match self.encoder.reads() {
            Reads::Tokens(model) => {
                let layer = builder.within(ENCODER, |builder| model.build(request, builder))?;
                (layer.width(), Body::Language(layer))
            }
            Reads::Several(_) => unreachable!("it was refused"),
            Reads::Vectors(encoder) => {
                let embedding = self.embedding.as_deref().expect("it was taken with the encoder");
                let (options, table) = (embedding.options(), table(embedding)?);
                let (width, table) = (table.shape[1], builder.given(TABLE, table, options.trainable));
                let encoder = builder.within(ENCODER, |builder| encoder.build(width, builder));
                (encoder.width(), Body::Vectors { table, dropout: options.dropout, encoder })
            }
        };
        let head = builder.within("head", |builder| self.head.build(HeadInput { width, labels }, builder));
        Ok((Network { body, head }, builder.finish()?))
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

enum Body {
    Vectors { table: Parameter, dropout: f64, encoder: Box<dyn EncoderLayer> },
    Language(Box<dyn LanguageLayer>),
}

/// A built [`Architecture`].
pub struct Network {
    body: Body,
    head: Box<dyn HeadLayer>,
}

impl Network {
    /// Scores `labels` for each of the non-empty `documents`.
    pub fn forward(&self, pass: &Pass, documents: &[&[u32]], labels: Subset) -> Logits {
        let states = match &self.body {
            Body::Language(layer) => layer.forward(pass, documents),
            Body::Vectors { table, dropout, encoder } => {
                let table = pass.weight(*table);
                let tokens = documents.iter().copied().flatten().map(|&token| token as usize);
                let map = RowMap::picking(table.dims()[0], tokens);
                let spans = Spans::new(documents.iter().map(|tokens| tokens.len()));
                encoder.forward(pass, States::new(pass.dropout(gather(table, map), *dropout), spans))
            }
        };
        self.head.forward(pass, &states, labels)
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
