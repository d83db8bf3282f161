//! From a checked spec to a finished run, and from a run's folder to a model that predicts.
//!
//! An [`Experiment`] reads and audits its data, hands that to the pipeline of its task, and evaluates what that stores.

mod data_spec;
mod device;
mod experiment;
mod model;
mod resolver;
mod run;
mod versions;

use clinlab_models::{Embedding, Encoder, Head, LoraConfig, Loss, Negatives, generation::Decoder};
use clinlab_spec::Catalog;
use clinlab_tasks::{CalibrationConfig, Chunks, DecodeConfig, EvalConfig, Learner, Task};
use clinlab_train::{Optimizer, Schedule, TrainConfig};
pub use data_spec::DataSpec;
pub use device::{cannot_open, compute_on};
pub use experiment::{Experiment, LastData};
pub use model::{EnsembleConfig, Model};
pub use resolver::{ExperimentResolver, Fetching};
pub use versions::table_version;

/// The tables of a spec, with every built-in component.
pub fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.key::<experiment::Seed>("seed");
    catalog.key::<experiment::Refit>("refit");
    catalog.table::<dyn Task>("What the model predicts.");
    clinlab_data::register(&mut catalog);
    clinlab_clinical::register(&mut catalog);
    clinlab_text::register(&mut catalog);
    catalog.key::<Chunks>("chunks");
    catalog.table::<dyn Learner>("The kind of model, and how it is fitted.");
    catalog.key::<EnsembleConfig>("ensemble");
    catalog.table::<dyn Embedding>("Where the token embeddings come from.");
    catalog.table::<dyn Encoder>("The network that turns the input into hidden states.");
    catalog.key::<LoraConfig>("lora");
    catalog.table::<dyn Head>("The layers that turn the encoder's hidden states into logits.");
    catalog.table::<dyn Decoder>("The network that generates the text in a `generation` task.");
    catalog.key::<DecodeConfig>("decode");
    catalog.table::<dyn Loss>("The loss function that training minimises.");
    catalog.key::<Negatives>("negatives");
    catalog.table::<dyn Optimizer>("The optimizer, which updates the weights from their gradients.");
    catalog.table::<dyn Schedule>("How the learning rate changes during training.");
    catalog.key::<TrainConfig>("train");
    catalog.key::<CalibrationConfig>("calibration");
    catalog.key::<EvalConfig>("eval");
    clinlab_spec::register_sweep(&mut catalog);

    clinlab_models::register(&mut catalog);
    clinlab_metrics::register(&mut catalog);
    clinlab_train::register(&mut catalog);
    clinlab_tasks::register(&mut catalog);
    catalog.upgrades = versions::UPGRADES;
    catalog.end_built_ins();
    catalog
}
