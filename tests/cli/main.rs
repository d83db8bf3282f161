//! The program from end to end, on invented notes.

mod accumulation;
mod architecture;
mod audit;
mod cache;
#[cfg(unix)]
mod chaos;
mod check;
mod class_weights;
mod clean;
mod code_systems;
mod coders;
mod columns;
mod counted_warnings;
#[cfg(unix)]
mod damage;
mod explain;
mod fetch;
mod files;
mod fine_tuning;
mod generation;
mod golden;
mod graphs;
mod hospital;
mod hub;
mod invented_model;
mod leaks;
mod limits;
mod link;
mod manners;
mod messages;
mod mimic;
mod module_cycles;
mod one_file;
mod pack;
mod predict;
mod pretraining;
mod project;
mod provenance;
mod quirks;
mod rare_codes;
mod readmission;
mod registry;
mod regression;
mod repeatable;
mod report;
mod run;
mod score;
mod search;
mod selection;
mod server;
mod shapes;
mod shortcuts;
mod similarity;
#[cfg(unix)]
mod slurm_commands;
mod stages;
mod statistics;
mod stored;
mod sweeps;
mod vectors;
mod verify;
mod weights;
#[cfg(target_os = "linux")]
mod workers;
