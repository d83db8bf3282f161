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
    catalog.table::<dyn Task>("What is predicted.");
    clinlab_data::register(&mut catalog);
    clinlab_clinical::register(&mut catalog);
    clinlab_text::register(&mut catalog);
    catalog.key::<Chunks>("chunks");
    catalog.table::<dyn Learner>("How the model is fitted.");
    catalog.key::<EnsembleConfig>("ensemble");
    catalog.table::<dyn Embedding>("Where token vectors come from.");
    catalog.table::<dyn Encoder>("What turns token embeddings into contextual hidden states.");
    catalog.key::<LoraConfig>("lora");
    catalog.table::<dyn Head>("What scores the labels.");
    catalog.table::<dyn Decoder>("What writes a generator's text.");
    catalog.key::<DecodeConfig>("decode");
    catalog.table::<dyn Loss>("What training lowers.");
    catalog.key::<Negatives>("negatives");
    catalog.table::<dyn Optimizer>("How gradients change the weights.");
    catalog.table::<dyn Schedule>("How the learning rate changes.");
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
