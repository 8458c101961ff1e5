//! `krm-splice [CONFIG]`: the KRM function, which transforms the stream from stdin to stdout.

use super::args::InputArgs;
use super::{input, output};
use crate::compose::{self, BuildOptions, BuildOutput};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::krm::{Resource, Stream, to_results};
use crate::layers::{self, BuildReplay};
use crate::pipeline::{self, LayerResolver, RunOptions};

/// The result of a successful run.
struct FunctionOutput {
    resources: Vec<Resource>,
    warnings: Diagnostics,
}

/// Runs the function, and writes the stream to stdout in the form in which it was read.
pub(super) fn run(args: &InputArgs) -> Result<(), Diagnostics> {
    if let Some(directory) = input::get_directory(args) {
        let path = directory.display();
        let message = format!("`CONFIG` must be a file, but `{path}` is a directory");
        let help = format!("to build a kustomization, run `krm-splice build {path}`");
        return Err(Diagnostic::error(message).with_help(help).into());
    }
    let source = input::read_stdin()?;
    if has_pipe_argument(args) {
        return print_transformed_stream(args, &Stream::parse(source)?);
    }
    Stream::process_lazily(source, |stream| print_transformed_stream(args, stream))
}

/// Whether the config or an `--observed` file may be a pipe, which would be empty when
/// [`Stream::process_lazily`] repeats the run.
fn has_pipe_argument(args: &InputArgs) -> bool {
    let observed_paths = args.flags.to_run_options().observed;
    let mut paths = args.config.iter().chain(&observed_paths);
    paths.any(|path| !path.is_file() && !path.is_dir())
}

fn print_transformed_stream(args: &InputArgs, stream: &Stream) -> Result<(), Diagnostics> {
    let FunctionOutput {
        resources,
        warnings,
    } = transform_stream(args, stream)
        .map_err(|errors| output::print_failure_results(stream, errors))?;
    let rewritten = stream
        .rewrite(&resources, to_results(&warnings))
        .map_err(|error| output::print_failure_results(stream, error.into()))?;
    output::print_diagnostics(&warnings);
    output::print(&rewritten)?;

    // The process is about to exit, and freeing a large tree takes longer than writing it. The
    // resources keep the tree of `stream` alive too.
    std::mem::forget(rewritten);
    std::mem::forget(resources);
    Ok(())
}

fn transform_stream(args: &InputArgs, stream: &Stream) -> Result<FunctionOutput, Diagnostics> {
    let mut replay = BuildReplay::default();
    let resolver = input::create_layer_resolver(args, stream, &mut replay)?;
    let is_composition = resolver
        .config()
        .is_some_and(|config| layers::is_composition(&config.id));
    if is_composition {
        run_composition(args, stream.resources(), resolver)
    } else {
        run_pipeline(args, stream.resources(), resolver)
    }
}

fn run_pipeline(
    args: &InputArgs,
    resources: Vec<Resource>,
    mut resolver: LayerResolver,
) -> Result<FunctionOutput, Diagnostics> {
    let flags = &args.flags;
    let options = RunOptions {
        emit_text_patches: true,
        environment: pipeline::EnvironmentAccess::All,
        ..flags.to_run_options()
    };
    let engine_output = pipeline::run(resources, &mut resolver, &options, &|live| {
        flags.connect(live)
    })?;
    let warnings = engine_output.diagnostics.into_result()?;
    if !engine_output.found_rules {
        // This warning goes only to stderr, and is not added to the ResourceList's `results`.
        output::print_diagnostics(&input::build_no_rules_error().into_warning().into());
    }
    Ok(FunctionOutput {
        resources: engine_output.resources,
        warnings,
    })
}

fn run_composition(
    args: &InputArgs,
    resources: Vec<Resource>,
    resolver: LayerResolver,
) -> Result<FunctionOutput, Diagnostics> {
    let flags = &args.flags;
    let options = BuildOptions {
        run_options: flags.to_run_options(),
        permissions: args.exec.to_permissions(),
        connect: &|live| flags.connect(live),
    };
    let BuildOutput {
        resources,
        warnings,
        ..
    } = compose::run_as_function(resources, resolver, &options)?;
    Ok(FunctionOutput {
        resources,
        warnings,
    })
}
