//! Declarative, reproducible experiments in clinical NLP.
//!
//! [`main`] is the whole command line, over the components and entries of a [`Registry`]. A plug-in is a program that
//! adds its own to the built-in ones:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     let mut registry = clinlab::Registry::for_plugin("my-lab", "0.1.0");
//!     registry.add_entry("models/small-laat", "extends = 'models/laat'\nencoder.hidden = 64");
//!     clinlab::main(&registry)
//! }
//! ```
//!
//! A component is an options struct that implements [`Component`] and its kind's trait: [`Task`], [`Source`],
//! [`Tokenizer`], [`Encoder`], [`Head`], [`Loss`], [`Optimizer`] or [`Metric`]. What these pages show keeps working in
//! later releases. The `clinlab-*` crates and hidden items may change.

mod cli;
mod commands;
mod console;
mod flags;
mod hardware;
mod new_folder;
mod output;
mod ranks;
mod registry;
mod terminal;

pub use burn;
pub use cli::main;
pub use clinlab_data::{Corpus, Example, ExampleDetails, ExampleSchema, InputKind, Source, Span, TargetKind};
pub use clinlab_kernels::{Gradient, Matrix, Spans, matrix, to_values};
pub use clinlab_mapped::{Sequences, Text};
pub use clinlab_metrics::{Metric, Need, Predictions, ScoreMatrix, Statistics, Target};
pub use clinlab_models::{
    EncoderLayer, Head, HeadInput, HeadLayer, Labels, Logits, Loss, States, Subset, Truth,
    VectorEncoder as Encoder,
};
pub use clinlab_nn::{
    Builder, Dense, Init, Parameter, ParameterGroup, ParameterKind, ParameterUpdate, Pass, mean,
};
pub use clinlab_runs::{MonitoredMetric, Observer, Profile, Report, Scores};
pub use clinlab_spec::{Component, Error, ErrorKind, InputPath, Problem, Result, Spec};
pub use clinlab_table::Place;
pub use clinlab_tasks::{
    AnyPredictor, Detail, Evaluation, NoteNetwork, NoteNetworkConfig, NoteObjective, Pipeline, Predicted,
    Predictor, Task,
};
pub use clinlab_text::TextSplitter as Tokenizer;
pub use clinlab_train::{Optimizer, OptimizerStep, RunContext, TrainOutput, Validation};
pub use registry::Registry;
pub use schemars;
pub use serde;
