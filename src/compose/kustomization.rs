//! [`build_kustomization`]: the equivalent of `kustomize build`, with all rules evaluated.
//!
//! kustomize runs once, without krm-splice's function configs. The rules are then evaluated in
//! this process, as if the function were the last transformer of the top layer.

use std::path::Path;

use super::kustomization_file::read_kustomization;
use super::kustomize::{self, KustomizeOutput};
#[cfg(feature = "cluster")]
use super::options::PreparedBuild;
use super::options::{BuildOptions, BuildOutput};
use super::program::Program;
use super::sort_order::SortOptions;
use crate::config::{self, Live};
use crate::diagnostic::{Diagnostic, DiagnosticKind, Diagnostics};
use crate::fs::canonicalize;
use crate::krm::{Resource, annotations};
use crate::layers::{self, BuildReplay};
use crate::pipeline::{self, Host, Invocation, LayerResolver};

/// Builds the kustomization at `location`, which is a directory or a remote reference.
///
/// The resources are those that kustomize would print, in its order. No file of the user is
/// modified. A config's `live` is an error unless `options` enable it too.
pub fn build_kustomization(
    location: &Path,
    options: &BuildOptions,
) -> Result<BuildOutput, Diagnostics> {
    let mut replay = BuildReplay::default();
    let kustomize_output = run_kustomize(location, &mut replay, options)?;
    let mut sort_options = SortOptions::default();
    if let Some(file) = layers::find_kustomization_file(location) {
        sort_options = SortOptions::read(&read_kustomization(&file)?)?;
    }
    let warnings = collect_function_warnings(&replay);
    let connect = |live: &Live| {
        if !options.run_options.live {
            return Err(build_live_not_allowed_error());
        }
        (options.connect)(live)
    };
    let mut resolver = create_resolver(location, &mut replay, options);
    let run_options = options.to_final_run_options();
    let mut engine_output = pipeline::run(
        kustomize_output.resources,
        &mut resolver,
        &run_options,
        &connect,
    )?;
    engine_output.diagnostics = engine_output.diagnostics.into_result()?;

    let mut output = BuildOutput::new(engine_output, warnings);
    output.kustomize_stderr = kustomize_output.stderr;
    remove_build_state(&mut output.resources);
    sort_options.sort(&mut output.resources);
    Ok(output)
}

/// Runs kustomize as [`build_kustomization`] does, and reads the rules without evaluating them.
#[cfg(feature = "cluster")]
pub fn prepare_kustomization(
    location: &Path,
    options: &BuildOptions,
) -> Result<PreparedBuild, Diagnostics> {
    let mut replay = BuildReplay::default();
    let resources = run_kustomize(location, &mut replay, options)?.resources;
    PreparedBuild::new(
        resources,
        &mut create_resolver(location, &mut replay, options),
        options,
    )
}

/// Builds `location`. Unless it is remote, `replay` is set to its replay.
fn run_kustomize(
    location: &Path,
    replay: &mut BuildReplay,
    options: &BuildOptions,
) -> Result<KustomizeOutput, Diagnostic> {
    if !location.exists() && layers::is_remote(&location.to_string_lossy()) {
        return kustomize::build_remote(location, &options.permissions);
    }
    *replay = kustomize::replay_kustomization(location)?;
    kustomize::build_directory(&canonicalize(location)?, replay, &options.permissions)
}

fn create_resolver<'a>(
    location: &Path,
    replay: &'a mut BuildReplay,
    options: &BuildOptions,
) -> LayerResolver<'a> {
    let invocation = Invocation {
        host: if location.exists() {
            Host::Kustomize(location.into())
        } else {
            Host::Other(None)
        },
        config: find_function_config(replay),
        in_place: false,
    };
    LayerResolver::new(invocation, options.run_options.root.clone(), replay).after_build()
}

/// Removes the local-config resources and the transient annotations, which are not applied.
pub(super) fn remove_build_state(resources: &mut Vec<Resource>) {
    resources.retain(|resource| !resource.is_local_config());
    for resource in resources {
        annotations::remove(&mut resource.node, annotations::is_transient);
    }
}

/// Returns the last `Splice` that the top layer runs. Its settings apply to the whole build.
pub fn find_function_config(replay: &BuildReplay) -> Option<Resource> {
    let invocation = replay.invocations.iter().rfind(|invocation| {
        invocation.is_root
            && invocation
                .config
                .id()
                .is_kind(config::GROUP, config::SPLICE)
    })?;
    Some(invocation.config.resource.clone())
}

/// Warns where evaluating the rules at the end differs from running the function in its position.
fn collect_function_warnings(replay: &BuildReplay) -> Diagnostics {
    let mut warnings = Diagnostics::default();
    let mut splice_layer = None;
    for invocation in &replay.invocations {
        let config = &invocation.config.resource;
        let layer = invocation.working_directory.as_ref();
        if config.id.is_kind(config::GROUP, config::SPLICE) {
            splice_layer = layer;
            if layer.is_some() && has_flags(config) {
                let message = format!("`build` ignores the `args` of {}", config.id);
                let warning = Diagnostic::error(message).with_span(config.span());
                warnings.push(warning.with_help("pass them to `build`").into_warning());
            }
        } else if config.id.group() != config::GROUP && layer.is_some() && layer == splice_layer {
            let message = format!(
                "{} is listed after a Splice, but runs before the substitutions",
                config.id
            );
            let help = "`build` evaluates all rules last; to run a function on their results, \
                        make it a step of a Composition";
            let warning = Diagnostic::error(message).with_span(config.span());
            warnings.push(warning.with_help(help).into_warning());
        }
    }
    warnings
}

/// Whether the function annotation of `config` passes flags to the program.
fn has_flags(config: &Resource) -> bool {
    let annotation = config
        .function_annotation()
        .and_then(|key| config.annotation_text(key));
    match annotation.map(Program::from_annotation) {
        Some(Ok(Program::Exec(exec))) => exec.args.iter().any(|arg| arg.starts_with('-')),
        _ => false,
    }
}

fn build_live_not_allowed_error() -> Diagnostic {
    Diagnostic::error("the kustomization's Splice sets `live`, but cluster access is not enabled")
        .with_kind(DiagnosticKind::PermissionDenied)
        .with_help("pass `--live` to allow it")
}
