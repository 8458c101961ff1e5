//! Runs the `kustomize` program, and returns its output in the state before the end of a build.
//!
//! The output has its name history and its local-config resources, and generated names have no
//! hash. Separate builds therefore behave like the layers of one build.

use std::path::Path;
use std::process::Command;

use super::file_parts::{remove_part_suffixes, split_large_files};
use super::history;
use super::kustomization_file::{check_not_empty, get_list, read_kustomization};
use super::permissions::Permissions;
use super::process::{self, ProcessOutput};
use super::scalar_changes::{KnownVars, may_have_changed_scalars};
use super::temp_layer::TempLayer;
use super::tree_copy::TreeCopy;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::krm::{Resource, Stream};
use crate::layers::{self, BuildReplay};
use crate::yaml::{self, Node, NodePath, Value};

/// The `GOGC` of kustomize, unless the caller sets one. Go's default of 100 halves the memory, and
/// takes a third longer.
const GARBAGE_COLLECTION_PERCENT: &str = "400";

/// The result of a successful run of kustomize.
pub(super) struct KustomizeOutput {
    /// In the order of loading.
    pub resources: Vec<Resource>,
    /// What kustomize and its plugins wrote to stderr, such as deprecation warnings.
    pub stderr: String,
}

/// A temporary kustomization that saves its history.
struct Build<'a> {
    directory: &'a Path,
    /// Removed from kustomize's messages, so that they name the user's files instead of copies.
    hidden_path_prefix: Option<&'a Path>,
    vars: KnownVars,
}

/// Replays the kustomization in `directory`, to find its files and its function configs.
pub fn replay_kustomization(directory: &Path) -> Result<BuildReplay, Diagnostic> {
    let mut replay = BuildReplay::default();
    // kustomize has yet to apply its load restrictions, so no file's content may be shown.
    layers::replay_kustomization(&mut replay, directory).map_err(Diagnostic::without_snippet)?;
    Ok(replay)
}

/// Builds the kustomization in the canonical `directory`, without krm-splice's function configs.
///
/// `replay` is the result of [`replay_kustomization`].
pub(super) fn build_directory(
    directory: &Path,
    replay: &BuildReplay,
    permissions: &Permissions,
) -> Result<KustomizeOutput, Diagnostic> {
    if let Some(file) = layers::find_kustomization_file(directory) {
        check_not_empty(&file)?;
    }
    let copy = TreeCopy::create(directory, replay, permissions)?;
    let copied_directory = copy.map_path(directory)?;
    // `buildMetadata` puts the names of files into the output, relative to the top layer. kustomize
    // reads it only from that layer.
    let has_build_metadata = has_items(&copied_directory, "buildMetadata")?;
    if !has_build_metadata {
        split_large_files(&copy, replay)?;
    }
    let mut wrapper = None;
    // An additional layer takes longer, but hides the saved history from validators.
    if !has_build_metadata && has_items(&copied_directory, "validators")? {
        let layer = TempLayer::new(None)?;
        let reference = layer.get_relative_path(&copied_directory)?;
        write_top_layer(&layer, include_layer(&reference))?;
        wrapper = Some(layer);
    } else {
        copy.edit_kustomization(directory, |kustomization, directory| {
            Ok(history::save_history(kustomization, directory)?)
        })?;
    }
    copy.link_remaining_files(permissions)?;

    let top_directory = wrapper
        .as_ref()
        .map_or(&*copied_directory, TempLayer::directory);
    let build = Build {
        directory: top_directory,
        hidden_path_prefix: Some(copy.root()),
        vars: KnownVars::from_replay(replay),
    };
    build.run(permissions)
}

/// Like [`build_directory`], for a caller that needs only the resources.
pub fn build_with_history(
    directory: &Path,
    permissions: &Permissions,
) -> Result<Vec<Resource>, Diagnostic> {
    let replay = replay_kustomization(directory)?;
    Ok(build_directory(directory, &replay, permissions)?.resources)
}

/// Returns what kustomize prints for `directory` itself: final names, and no history.
pub fn build_unmodified(
    directory: &Path,
    permissions: &Permissions,
) -> Result<Vec<Resource>, Diagnostic> {
    Ok(parse_output(run_program(directory, permissions)?)?.resources)
}

/// Builds the kustomization at the remote `reference`, which kustomize fetches.
pub(super) fn build_remote(
    reference: &Path,
    permissions: &Permissions,
) -> Result<KustomizeOutput, Diagnostic> {
    build_layer(
        &TempLayer::new(None)?,
        include_layer(reference),
        permissions,
    )
}

/// Builds `kustomization` in `layer`.
pub(super) fn build_layer(
    layer: &TempLayer,
    kustomization: Node,
    permissions: &Permissions,
) -> Result<KustomizeOutput, Diagnostic> {
    write_top_layer(layer, kustomization)?;
    let build = Build {
        directory: layer.directory(),
        hidden_path_prefix: None,
        vars: KnownVars::Incomplete,
    };
    build.run(permissions)
}

impl Build<'_> {
    fn run(&self, permissions: &Permissions) -> Result<KustomizeOutput, Diagnostic> {
        let mut output = self.run_once(permissions)?;
        if may_have_changed_scalars(&output.resources, &output.stderr, &self.vars) {
            history::stop_saving_history(self.directory)?;
            let mut exact_output = self.run_once(permissions)?;
            history::copy_saved_history(&output.resources, &mut exact_output.resources)?;
            output = exact_output;
        }
        for resource in &mut output.resources {
            history::restore_history(resource);
        }
        Ok(output)
    }

    fn run_once(&self, permissions: &Permissions) -> Result<KustomizeOutput, Diagnostic> {
        let mut output = run_program(self.directory, permissions)?;
        if let Some(prefix) = self.hidden_path_prefix {
            let stderr = output.stderr.replace(&*prefix.to_string_lossy(), "");
            output.stderr = remove_part_suffixes(&stderr);
        }
        parse_output(output)
    }
}

/// Whether the kustomization in `directory` has a list `key` that is not empty.
fn has_items(directory: &Path, key: &str) -> Result<bool, Diagnostic> {
    let Some(file) = layers::find_kustomization_file(directory) else {
        return Ok(false);
    };
    let kustomization = read_kustomization(&file)?.node;
    Ok(!get_list(&kustomization, key).is_empty())
}

/// Returns a kustomization with `reference` as its only resource.
fn include_layer(reference: &Path) -> Node {
    let references = vec![Node::from(reference.display().to_string())];
    Node::from_iter([("resources", references.into())])
}

fn write_top_layer(layer: &TempLayer, mut kustomization: Node) -> anyhow::Result<()> {
    history::save_history(&mut kustomization, layer.directory())?;
    layer.write_kustomization(&kustomization)
}

/// Runs `kustomize build`, or `kubectl kustomize` if only that is installed.
fn run_program(directory: &Path, permissions: &Permissions) -> Result<ProcessOutput, Diagnostic> {
    let Some(program) = process::find_installed_program(&["kustomize", "kubectl"]) else {
        let message = "cannot run kustomize: neither kustomize nor kubectl is on PATH";
        return Err(Diagnostic::error(message)
            .with_kind(DiagnosticKind::Io)
            .with_help("install one of them; kustomizations and builtin steps require it"));
    };
    let mut command = Command::new(program);
    if program == "kubectl" {
        // kubectl has no `--enable-exec`, and would skip exec functions silently.
        command.arg("kustomize");
    } else if permissions.enable_exec {
        command.args(["build", "--enable-alpha-plugins", "--enable-exec"]);
    } else {
        command.arg("build");
    }
    command.args(&permissions.kustomize_flags);
    if permissions.enable_exec || permissions.enable_helm {
        command.arg("--enable-helm");
    }
    if std::env::var_os("GOGC").is_none() {
        command.env("GOGC", GARBAGE_COLLECTION_PERCENT);
    }
    command.arg(directory);
    Ok(process::run_command(&mut command, "", permissions.timeout)?)
}

fn parse_output(output: ProcessOutput) -> Result<KustomizeOutput, Diagnostic> {
    if let Err(error) = output.check_success("kustomize") {
        if output.stderr.contains("plugins disabled") {
            return Err(error.with_help(
                "to run other programs, pass `--enable-exec` to krm-splice; this requires \
                 kustomize on PATH, not only kubectl",
            ));
        }
        return Err(error);
    }
    let stdout = output.stdout?;
    let mut resources = Stream::parse(stdout.clone())?.resources();
    for resource in &mut resources {
        restore_long_strings(&mut resource.node, &stdout.text);
    }
    Ok(KustomizeOutput {
        resources,
        stderr: output.stderr,
    })
}

/// Converts the integers in `object` that kustomize printed as strings back to strings.
///
/// kustomize does not quote a string such as `0x` and 30 digits, which exceeds 64 bits.
fn restore_long_strings(object: &mut Node, source_text: &str) {
    let mut strings = Vec::new();
    object.walk(&mut NodePath::default(), &mut |path, node| {
        if matches!(node.value, Value::BigInt(_))
            && let Some(raw_text) = source_text.get(node.span().range())
            && yaml::to_plain_string(node) != raw_text
        {
            strings.push((path.clone(), raw_text));
        }
    });
    for (path, raw_text) in strings {
        if let Some(node) = object.get_by_path_mut(&path) {
            node.set(raw_text);
        }
    }
}
