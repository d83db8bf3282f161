//! The command line: its commands, shared flags and exit status.

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use clinlab_runs::{Build, Runs};
use clinlab_spec::{ErrorKind, Result, Selection};

use crate::{Registry, commands::*, output::Output, terminal::Terminal};

/// Declarative, reproducible experiments in clinical NLP.
#[derive(Parser)]
#[command(
    after_help = "Exit status: 0 done, 1 a run failed or was stopped or a claim does not hold, 2 a bad spec, flag or input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print results as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Init(Init),
    List(List),
    Describe(Describe),
    Check(Check),
    Run(Run),
    Status(Status),
    Cancel(Cancel),
    Clean(Clean),
    Report(Report),
    Pack(Pack),
    Verify(Verify),
    Diff(Diff),
    Predict(Predict),
    Explain(Explain),
    Attention(Attention),
    Evaluate(Evaluate),
    Score(Score),
    #[command(subcommand)]
    Data(Data),
    Doctor(Doctor),
    Bench(Bench),
    /// Print the JSON Schema of specs, for an editor's completion
    Schema,
    Reference(Reference),
    /// Print a script that completes commands and flags in a shell
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Worker(Worker),
    #[command(hide = true, name = Job::NAME)]
    Job(Job),
}

/// What every command works with.
pub(crate) struct Console<'a> {
    pub registry: &'a Registry,
    pub output: Output,
    pub terminal: Terminal,
}

impl Console<'_> {
    /// Prints the text that ends a command's results, which has no place among lines of JSON.
    pub fn summarise(&self, text: String) -> Result<()> {
        if !self.output.json {
            return self.output.line(text);
        }
        self.terminal.say(text);
        Ok(())
    }
}

#[derive(Args)]
pub(crate) struct RunsFolder {
    /// The folder that holds all runs, and the cache
    #[arg(long, value_name = "DIR", default_value = "runs")]
    runs: PathBuf,
}

impl RunsFolder {
    pub fn open(&self) -> Result<Runs> {
        Runs::at(&self.runs)
    }
}

#[derive(Args)]
pub(crate) struct Choices {
    /// Change one key of the spec, such as encoder.hidden=128. Setting a swept key pins its axis
    #[arg(long = "set", value_name = "[VARIANT:]KEY=VALUE")]
    flags: Vec<String>,
    /// Take only this variant; may be repeated
    #[arg(long = "variant", value_name = "NAME")]
    variants: Vec<String>,
    /// Use this seed instead of the spec's; may be repeated
    #[arg(long = "seed", value_name = "N", value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
    seeds: Vec<u64>,
}

impl Choices {
    pub fn selection(&self) -> Selection {
        let seeds = BTreeSet::from_iter(self.seeds.iter().copied()).into_iter().collect();
        Selection { flags: self.flags.clone(), variants: self.variants.clone(), seeds }
    }
}

#[derive(Args)]
pub(crate) struct Overrides {
    /// Change one key of the spec, such as encoder.hidden=128
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub flags: Vec<String>,
}

const COMMIT: Option<&str> = option_env!("CLINLAB_COMMIT");

fn grammar(registry: &Registry) -> clap::Command {
    let features = [("cuda", cfg!(feature = "cuda")), ("wgpu", cfg!(feature = "wgpu"))];
    let features = Vec::from_iter(features.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)));
    let features = if features.is_empty() { "none".into() } else { features.join(", ") };
    let own = format!(
        "{} (commit {}, features: {features})",
        env!("CARGO_PKG_VERSION"),
        COMMIT.unwrap_or("unknown")
    );
    match registry.plugin {
        Some([name, version]) => Cli::command().name(name).version(format!("{version}, on clinlab {own}")),
        None => Cli::command().name("clinlab").version(own),
    }
}

fn completions(shell: clap_complete::Shell, registry: &Registry) -> String {
    let (mut grammar, mut script) = (grammar(registry), Vec::new());
    let name = grammar.get_name().to_owned();
    clap_complete::generate(shell, &mut grammar, name, &mut script);
    String::from_utf8_lossy(&script).into()
}

/// Runs the command that this process's arguments name.
///
/// A sweep starts this same program again for each worker and Slurm job, so call it from `main`, always with the same
/// `registry`.
pub fn main(registry: &Registry) -> ExitCode {
    Build::declare(COMMIT, registry.plugin.map(|plugin| plugin.join(" ")));
    let Cli { command, json } =
        Cli::from_arg_matches(&grammar(registry).get_matches()).unwrap_or_else(|error| error.exit());
    let console = Console { registry, output: Output::new(json), terminal: Terminal::default() };
    let done = match command {
        Command::Init(command) => command.execute(&console),
        Command::List(command) => command.execute(&console),
        Command::Describe(command) => command.execute(&console),
        Command::Check(command) => command.execute(&console),
        Command::Run(command) => command.execute(&console),
        Command::Status(command) => command.execute(&console),
        Command::Cancel(command) => command.execute(&console),
        Command::Clean(command) => command.execute(&console),
        Command::Worker(command) => command.execute(&console),
        Command::Job(command) => command.execute(&console),
        Command::Report(command) => command.execute(&console),
        Command::Pack(command) => command.execute(&console),
        Command::Verify(command) => command.execute(&console),
        Command::Diff(command) => command.execute(&console),
        Command::Explain(command) => command.execute(&console),
        Command::Predict(command) => command.execute(&console),
        Command::Attention(command) => command.execute(&console),
        Command::Evaluate(command) => command.execute(&console),
        Command::Score(command) => command.execute(&console),
        Command::Data(command) => command.execute(&console),
        Command::Doctor(command) => command.execute(&console),
        Command::Bench(command) => command.execute(&console),
        Command::Reference(command) => command.execute(&console),
        Command::Completions { shell } => console.output.line(completions(shell, registry)),
        Command::Schema => registry.entries_here().and_then(|entries| {
            console.output.line(format_args!("{:#}", clinlab_spec::json_schema(&registry.catalog, &entries)))
        }),
    };
    done.map_or_else(
        |error| {
            console.terminal.fail(&error);
            ExitCode::from(if error.kind() == ErrorKind::Input { 2 } else { 1 })
        },
        |()| ExitCode::SUCCESS,
    )
}
