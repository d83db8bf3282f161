//! The program from end to end, on invented notes.

mod audit;
mod cache;
#[cfg(unix)]
mod chaos;
mod check;
mod clean;
mod coders;
mod fetch;
mod files;
mod generation;
mod graphs;
mod hospital;
mod hub;
mod link;
mod mimic;
mod one_file;
mod predict;
mod pretraining;
mod project;
mod quirks;
mod rare_codes;
mod readmission;
mod registry;
mod repeatable;
mod run;
mod score;
mod search;
mod server;
mod shapes;
mod similarity;
mod stages;
mod sweeps;
mod vectors;
mod weights;
