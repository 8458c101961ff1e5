//! Reads the stream and the config.

use std::path::Path;
use std::sync::Arc;

use clap::CommandFactory;

use super::args::{Cli, InputArgs};
use super::directory::{LoadedInput, load_directory};
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics, SourceFile, format_suggestion};
use crate::engine::EngineOutput;
use crate::fs::{read_source_file, read_text};
use crate::krm::{Resource, Stream};
use crate::layers::BuildReplay;
use crate::pipeline::{self, Invocation, LayerResolver, RunOptions};

/// Reads and parses stdin.
pub(super) fn read_stream() -> Result<Stream, Diagnostic> {
    Stream::parse(read_stdin()?)
}

/// Reads stdin as text.
pub(super) fn read_stdin() -> Result<Arc<SourceFile>, Diagnostic> {
    // The size is known only if stdin is redirected from a file. Zero means unknown.
    #[cfg(unix)]
    let size_hint = std::fs::metadata("/dev/stdin").map_or_default(|metadata| metadata.len());
    #[cfg(not(unix))]
    let size_hint = 0;
    read_text("<stdin>", std::io::stdin().lock(), size_hint)
}

/// Reads the config, detects the host, and creates the resolver for the layers of that host.
///
/// The `CONFIG` argument takes precedence over the `functionConfig` of `stream`.
pub(super) fn create_layer_resolver<'a>(
    args: &InputArgs,
    stream: &Stream,
    replay: &'a mut BuildReplay,
) -> Result<LayerResolver<'a>, Diagnostic> {
    let invocation = detect_invocation(args, stream)?;
    let root_directory = args.flags.to_run_options().root;
    Ok(LayerResolver::new(invocation, root_directory, replay))
}

/// Loads the directory that the `CONFIG` argument names, or else stdin and the config.
///
/// In a directory, `snapshot_files` are not loaded.
pub(super) fn load_input(
    args: &InputArgs,
    snapshot_files: &[std::path::PathBuf],
) -> Result<LoadedInput, Diagnostics> {
    match get_directory(args) {
        Some(directory) => load_directory(directory, snapshot_files),
        None => Ok(load_stream(args, &read_stream()?)?),
    }
}

fn detect_invocation(args: &InputArgs, stream: &Stream) -> Result<Invocation<'static>, Diagnostic> {
    Ok(match &args.config {
        Some(file) => Invocation::from_config_file(stream, read_config(file)?, file),
        None => Invocation::from_stream(stream),
    })
}

/// Returns the directory that the `CONFIG` argument names, if it names one.
pub(super) fn get_directory(args: &InputArgs) -> Option<&Path> {
    args.config.as_deref().filter(|path| path.is_dir())
}

/// Pairs the objects of `stream` with the config that `args` or the stream provide.
pub(super) fn load_stream(args: &InputArgs, stream: &Stream) -> Result<LoadedInput, Diagnostic> {
    Ok(LoadedInput {
        resources: stream.resources(),
        invocation: detect_invocation(args, stream)?,
        root_directory: args.flags.to_run_options().root,
    })
}

/// Evaluates `input`, and records each write in the output's `trace`.
pub(super) fn evaluate_with_trace(
    args: &InputArgs,
    input: LoadedInput,
) -> Result<EngineOutput, Diagnostics> {
    let mut replay = BuildReplay::default();
    let mut resolver = LayerResolver::new(input.invocation, input.root_directory, &mut replay);
    let options = RunOptions {
        trace: true,
        ..args.flags.to_run_options()
    };
    pipeline::run(input.resources, &mut resolver, &options, &|live| {
        args.flags.connect(live)
    })
}

/// Builds the error for an input without rules. Commands other than `check` make it a warning.
pub(super) fn build_no_rules_error() -> Diagnostic {
    Diagnostic::error("the input has no substitutions")
        .with_kind(DiagnosticKind::NotFound)
        .with_help("declare substitutions in annotations, in kpt's comments or in a Splice")
}

/// Reads the `CONFIG` argument, which must be a file with exactly one object.
fn read_config(path: &Path) -> Result<Resource, Diagnostic> {
    let source =
        read_source_file(path).map_err(|error| error.with_optional_help(suggest_command(path)))?;
    let mut resources = Stream::parse(source)?.resources();
    if resources.len() != 1 {
        let message = format!(
            "{} contains {} objects, but a config file must contain exactly one",
            path.display(),
            resources.len()
        );
        let help = "pass resources on stdin: `krm-splice < FILE`";
        return Err(Diagnostic::error(message).with_help(help));
    }
    Ok(resources.remove(0))
}

/// Suggests the command that `config_path` resembles. clap parses a misspelled command as `CONFIG`.
fn suggest_command(config_path: &Path) -> Option<String> {
    let cli = Cli::command();
    let command_names = cli.get_subcommands().map(clap::Command::get_name);
    format_suggestion(&config_path.to_string_lossy(), command_names)
}
