//! From a checked spec to a finished run: tasks, learners, checkpoints and prediction.
//!
//! An [`Experiment`] hands its data to the [`Pipeline`] that its [`Task`] assembled. A classification
//! pipeline tokenizes and calls a [`Learner`]; the `gradient` learner gives the training loop an
//! [`Objective`]. No layer knows the components of the one below by name.

mod bench;
mod class_weights;
mod classify;
mod data_spec;
mod device;
mod eval;
mod experiment;
mod explanation;
mod generate;
mod gradient;
mod language;
mod model;
mod predictor;
mod pretrain;
mod run;
mod similarity;
mod task;
mod unread;
mod versions;

pub use bench::{Measurement, Timing, Workload};
use classify::Learner;
pub use classify::conform;
use clinlab_models::{Embedding, Encoder, Head, Loss, Negatives, generation::Decoder};
use clinlab_runs::{Profile, Scores, Size};
use clinlab_spec::{Catalog, register};
pub use data_spec::DataSpec;
pub use device::{cannot_open, compute_on};
pub use experiment::{Experiment, LastData};
pub use explanation::{Evidence, Explanation, Method, Piece, Source};
pub use generate::measure_texts;
use gradient::{Objective, Optimizer, Schedule, StepExamples, Trainer, Validation};
pub use language::{AttentionMap, Language};
pub use model::Model;
pub use predictor::{Detail, Evaluation, Predictor};
use task::{Pipeline, RunContext, Task, TrainOutput};
pub use versions::table_version;

/// The tables of a spec, with every built-in component.
pub fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.key::<experiment::Seed>("seed");
    catalog.table::<dyn Task>("What is predicted.");
    clinlab_data::register(&mut catalog);
    catalog.key::<classify::Chunks>("chunks");
    catalog.table::<dyn Learner>("How the model is fitted.");
    catalog.table::<dyn Embedding>("Where token vectors come from.");
    catalog.table::<dyn Encoder>("What gives each token its context.");
    catalog.table::<dyn Head>("What scores the labels.");
    catalog.table::<dyn Decoder>("What writes a generator's text.");
    catalog.key::<generate::DecodeConfig>("decode");
    catalog.table::<dyn Loss>("What training lowers.");
    catalog.key::<Negatives>("negatives");
    catalog.table::<dyn Optimizer>("How gradients change the weights.");
    catalog.table::<dyn Schedule>("How the learning rate changes.");
    catalog.key::<gradient::TrainConfig>("train");
    catalog.key::<eval::EvalConfig>("eval");
    clinlab_spec::register_sweep(&mut catalog);

    clinlab_models::register(&mut catalog);
    clinlab_metrics::register(&mut catalog);
    register!(&mut catalog, dyn Task: classify::Binary, classify::Multiclass, classify::Multilabel, generate::Generation, pretrain::MaskedLm, pretrain::NextWord, similarity::Similarity);
    register!(&mut catalog, dyn Learner: classify::Gradient, classify::Logistic, classify::Svm);
    register!(&mut catalog, dyn Optimizer: gradient::AdamW, gradient::Adam, gradient::Sgd);
    register!(&mut catalog, dyn Schedule: gradient::Constant, gradient::Linear, gradient::Plateau);
    catalog.upgrades = versions::UPGRADES;
    catalog.end_built_ins();
    catalog
}
