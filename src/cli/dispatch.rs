//! The program's entry point, which selects the command and converts its result to an exit code.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use super::args::{Cli, Command, PROGRAM_NAME};
use super::{build, check, explain, files, function, localize, migrate, output, unrender};
#[cfg(feature = "cluster")]
use super::{drift, rbac, remediate, snapshot};
use crate::diagnostic::Diagnostics;
use crate::layers::CompositionSpec;
use crate::{config, yaml};

/// Runs the program with the process's arguments and standard streams.
pub fn main() -> ExitCode {
    match run_command() {
        Ok(exit_code) => exit_code,
        Err(diagnostics) => {
            output::print_diagnostics(&diagnostics);
            ExitCode::FAILURE
        }
    }
}

fn run_command() -> Result<ExitCode, Diagnostics> {
    // Without this, running `krm-splice` in a terminal would silently wait for input.
    if std::env::args_os().len() == 1 && std::io::stdin().is_terminal() {
        output::print(Cli::command().render_long_help())?;
        return Ok(ExitCode::SUCCESS);
    }
    let cli = Cli::parse();
    if let Err(usage_error) = check_command_precedes_flags(&cli) {
        usage_error.exit();
    }
    match cli.command {
        None if cli.helm => function::run(&cli.function).or_else(print_errors_for_helm),
        None => function::run(&cli.function),
        Some(Command::Check(args)) => check::run(&args),
        Some(Command::Explain(args)) => explain::run(&args),
        Some(Command::Files(args)) => files::run(&args),
        Some(Command::Localize(args)) => localize::run(&args),
        Some(Command::Build(args)) => build::run(&args),
        Some(Command::Migrate(args)) => migrate::run(&args),
        #[cfg(feature = "cluster")]
        Some(Command::Drift(args)) => return Ok(drift::run(&args)),
        #[cfg(feature = "cluster")]
        Some(Command::Remediate(args)) => remediate::run(&args),
        #[cfg(feature = "cluster")]
        Some(Command::Snapshot(args)) => return Ok(snapshot::run(&args)),
        #[cfg(feature = "cluster")]
        Some(Command::Rbac(args)) => rbac::run(&args),
        Some(Command::Unrender) => unrender::run(),
        Some(Command::Schema) => print_schema(),
        Some(Command::Completions { shell }) => print_completions(shell),
        Some(Command::ManPages { directory }) => write_man_pages(&directory),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Rejects a call such as `krm-splice --live check`, in which clap parses the command as `CONFIG`.
fn check_command_precedes_flags(cli: &Cli) -> Result<(), clap::Error> {
    if let Some(config_path) = &cli.function.config
        && !config_path.exists()
        && Cli::command().find_subcommand(config_path).is_some()
    {
        let command_name = config_path.display();
        let message = format!("the command `{command_name}` must come before its flags");
        return Err(Cli::command().error(ErrorKind::ArgumentConflict, message));
    }
    Ok(())
}

/// Prints a manifest that Helm cannot decode, and whose text is `errors`. Helm then fails and
/// quotes that text. It would not read the output of a plugin that exits with an error.
fn print_errors_for_helm(errors: Diagnostics) -> Result<(), Diagnostics> {
    let text = yaml::to_json(&format!("\n{errors}\n").into());
    output::print(format_args!("{PROGRAM_NAME}: !!int {text}\n"))
}

fn write_man_pages(directory: &Path) -> Result<(), Diagnostics> {
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), directory))
        .with_context(|| format!("cannot write the man pages to {}", directory.display()))?;
    Ok(())
}

fn print_schema() -> Result<(), Diagnostics> {
    let schema = config::build_json_schema::<CompositionSpec>();
    output::print(format_args!("{:#}\n", schema.as_value()))
}

fn print_completions(shell: Shell) -> Result<(), Diagnostics> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), PROGRAM_NAME, &mut script);
    output::print(String::from_utf8_lossy(&script))
}
