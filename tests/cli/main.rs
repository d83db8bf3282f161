//! The program from end to end, on invented notes.

mod audit;
mod cache;
#[cfg(unix)]
mod chaos;
mod check;
mod clean;
mod fetch;
mod files;
mod hospital;
mod mimic;
mod one_file;
mod predict;
mod project;
mod registry;
mod repeatable;
mod run;
mod score;
mod search;
mod shapes;
mod stages;
mod sweeps;
mod vectors;
