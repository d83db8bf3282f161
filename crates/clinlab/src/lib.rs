//! Declarative, reproducible experiments in clinical NLP.
//!
//! [`main`] is the whole command line, over the components and entries of a [`Registry`].

mod cli;
mod commands;
mod hardware;
mod output;
mod registry;
mod review;
mod terminal;
mod trainer;

pub use cli::main;
pub use registry::Registry;
