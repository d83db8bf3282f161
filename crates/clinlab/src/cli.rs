//! The command line: its commands and exit status.

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clinlab_runs::Build;
use clinlab_spec::ErrorKind;

use crate::{Registry, commands::*, console::Console, output::Output, terminal::Terminal};

/// Declarative, reproducible experiments in clinical NLP.
#[derive(Parser)]
#[command(after_help = "A spec is a TOML file that describes an experiment. `clinlab init DIR` writes some \
    examples.\n\nExit status: 0 on success; 1 if a run failed or was stopped, or a claim does not hold; 2 \
    for an invalid spec, flag or input.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print results as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Init(InitCommand),
    List(ListCommand),
    Describe(DescribeCommand),
    Check(CheckCommand),
    Run(RunCommand),
    Status(StatusCommand),
    Cancel(CancelCommand),
    Clean(CleanCommand),
    Report(ReportCommand),
    Pack(PackCommand),
    Verify(VerifyCommand),
    Diff(DiffCommand),
    Predict(PredictCommand),
    Explain(ExplainCommand),
    Attention(AttentionCommand),
    Phrases(PhrasesCommand),
    Evaluate(EvaluateCommand),
    Errors(ErrorsCommand),
    Calibrate(CalibrateCommand),
    Ensemble(EnsembleCommand),
    Export(ExportCommand),
    Score(ScoreCommand),
    #[command(subcommand)]
    Data(DataCommand),
    Doctor(DoctorCommand),
    Bench(BenchCommand),
    /// Print the JSON Schema of specs, which editors use for completion
    Schema,
    Reference(ReferenceCommand),
    /// Print a shell script for tab completion of commands and flags
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Worker(WorkerCommand),
    #[command(hide = true, name = JobCommand::NAME)]
    Job(JobCommand),
}

const COMMIT: Option<&str> = option_env!("CLINLAB_COMMIT");

fn grammar(registry: &Registry) -> clap::Command {
    let features = [("cuda", cfg!(feature = "cuda")), ("wgpu", cfg!(feature = "wgpu"))];
    let features: Vec<_> = features.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect();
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
        Command::Ensemble(command) => command.execute(&console),
        Command::Phrases(command) => command.execute(&console),
        Command::Export(command) => command.execute(&console),
        Command::Predict(command) => command.execute(&console),
        Command::Attention(command) => command.execute(&console),
        Command::Evaluate(command) => command.execute(&console),
        Command::Errors(command) => command.execute(&console),
        Command::Calibrate(command) => command.execute(&console),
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
