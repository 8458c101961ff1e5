//! Determines which program a third-party step runs, and whether the caller allows it.
//!
//! A program may run if the caller passed `--enable-exec`, or if a trusted Catalog pins it by
//! digest. [`authorize_step`] returns an [`AuthorizedFunction`], which `function` then starts.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::permissions::Permissions;
use super::program::{Container, Exec, Program};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::encoding;
use crate::fs::to_display_path;
use crate::krm::annotations;
use crate::layers::catalog::{self, CatalogFunction, Platform};
use crate::layers::path_fields::{self, PathRole};
use crate::layers::{self, BuildReplay, Composition, Provenance, TrackedResource};
use crate::yaml::Node;

/// A third-party step that the caller allows to run.
pub(super) struct AuthorizedFunction {
    pub program: Program,
    /// The step as the function receives it: with absolute paths and without `runtime`.
    pub config: Node,
    /// The files, directories and globs that `config` names for the function to read.
    pub data_paths: Vec<PathBuf>,
    /// The directory of the layer that declares the step.
    pub working_directory: PathBuf,
}

/// Adds the functions of the trusted Catalogs to `composition`.
///
/// Every Catalog that `composition` lists must be trusted. A trusted Catalog need not be listed.
pub(super) fn load_trusted_catalogs(
    composition: &mut Composition,
    replay: &mut BuildReplay,
    permissions: &Permissions,
) -> Result<(), Diagnostic> {
    let listed_catalogs = std::mem::take(&mut composition.catalogs);
    for trusted_catalog in &permissions.trusted_catalogs {
        layers::add_catalog(replay, trusted_catalog, composition)?;
    }
    for listed_catalog in &listed_catalogs {
        if !composition.catalogs.contains(listed_catalog) {
            return Err(build_untrusted_catalog_error(listed_catalog));
        }
    }
    Ok(())
}

/// Resolves the paths and the program of `step`, and fails unless `permissions` allow the program.
///
/// `trusted_functions` are the entries of the trusted Catalogs.
pub(super) fn authorize_step(
    step: &TrackedResource,
    provenance: &Provenance,
    trusted_functions: &[CatalogFunction],
    permissions: &Permissions,
) -> Result<AuthorizedFunction, Diagnostic> {
    let catalog_entry = catalog::find_function(trusted_functions, step.id());
    let mut config = step.node().clone();
    let mut data_paths = Vec::new();
    for field in path_fields::find_config_paths(step.node(), catalog_entry)? {
        if field.role == PathRole::Executable && field.is_absolute() {
            continue;
        }
        let path = field.resolve(step.node(), provenance)?;
        field.set(&mut config, &path)?;
        if field.role == PathRole::Data {
            data_paths.push(path);
        }
    }

    let program = match (take_declared_program(step, &mut config)?, catalog_entry) {
        (Some(program), _) if permissions.enable_exec => program,
        (Some(program), Some(entry)) => verify_against_catalog(program, entry)?,
        (Some(_), None) => return Err(build_not_allowed_error()),
        (None, Some(entry)) => load_catalog_program(entry)?,
        (None, None) => return Err(build_missing_runtime_error(step)),
    };
    let working_directory = provenance.declaring_layer().unwrap_or(Path::new("."));
    Ok(AuthorizedFunction {
        program,
        config,
        data_paths,
        working_directory: working_directory.into(),
    })
}

/// Removes `runtime` from `config` and parses it, or else parses the function annotation.
///
/// `config` is the node of `step` with resolved paths.
fn take_declared_program(
    step: &TrackedResource,
    config: &mut Node,
) -> Result<Option<Program>, Diagnostic> {
    if let Some(runtime) = config.remove("runtime") {
        return Program::from_runtime(runtime).map(Some);
    }
    let Some(annotation_key) = step.resource.function_annotation() else {
        return Ok(None);
    };
    let annotation = annotations::get(config, annotation_key).and_then(Node::as_str);
    annotation.map(Program::from_annotation).transpose()
}

/// Allows a step's `declared` program only if it is the program that `catalog_entry` would run.
///
/// A container is returned with the image pinned to the Catalog's digest.
fn verify_against_catalog(
    declared: Program,
    catalog_entry: &CatalogFunction,
) -> Result<Program, Diagnostic> {
    match declared {
        Program::Container(container) => {
            let Program::Container(trusted) = load_catalog_program(catalog_entry)? else {
                return Err(build_not_allowed_error());
            };
            if !is_container_allowed(&container, &trusted) {
                return Err(build_not_allowed_error());
            }
            Ok(Program::Container(Container {
                image: trusted.image,
                ..container
            }))
        }
        Program::Exec(exec) => {
            // A variable such as LD_PRELOAD would run code that no digest covers. A path without
            // `/` is looked up on PATH, so it does not name the file that is hashed.
            if !exec.envs.is_empty() || !exec.path.contains('/') {
                return Err(build_not_allowed_error());
            }
            let Some(platform) = catalog_entry.find_current_platform() else {
                return Err(build_not_allowed_error());
            };
            verify_digest(Path::new(&exec.path), platform)?;
            Ok(Program::Exec(exec))
        }
    }
}

/// Whether `declared` has the image of `trusted`, and no further access to the host's network or
/// environment.
fn is_container_allowed(declared: &Container, trusted: &Container) -> bool {
    let is_same_image = declared.image == trusted.image
        || trusted.image.starts_with(&format!("{}@", declared.image));
    let inherits_variables = declared.envs.iter().any(|entry| !entry.contains('='));
    let adds_network = declared.network && !trusted.network;
    is_same_image && !inherits_variables && !adds_network
}

/// Returns the Catalog's executable for this platform, or else its container.
fn load_catalog_program(catalog_entry: &CatalogFunction) -> Result<Program, Diagnostic> {
    if let Some(platform) = catalog_entry.find_current_platform() {
        return load_catalog_exec(catalog_entry, platform).map(Program::Exec);
    }
    if let Some(container) = catalog_entry.runtime.get("container") {
        return parse_catalog_container(catalog_entry, container).map(Program::Container);
    }
    let catalog_path = to_display_path(&catalog_entry.catalog_file);
    let Platform { os, arch } = catalog::get_current_platform();
    let message = format!(
        "the Catalog {} has no container for the step's kind, and no executable for the platform \
         {os}/{arch}",
        catalog_path.display()
    );
    Err(Diagnostic::error(message).with_kind(DiagnosticKind::NotFound))
}

/// Locates the executable of `platform`, an item of `runtime.exec.platforms`, and verifies it.
fn load_catalog_exec(catalog_entry: &CatalogFunction, platform: &Node) -> Result<Exec, Diagnostic> {
    let uri = platform.get_str("uri");
    if uri.contains("://") {
        let message = format!(
            "the Catalog {} has the remote `uri` `{uri}`, but programs are never downloaded",
            to_display_path(&catalog_entry.catalog_file).display()
        );
        let help = "download the program, and set `uri` to its path relative to the Catalog";
        return Err(Diagnostic::error(message).with_help(help));
    }
    let executable = catalog_entry.directory().join(uri);
    verify_digest(&executable, platform)?;
    Ok(Exec {
        path: executable.display().to_string(),
        ..Exec::default()
    })
}

/// Parses the Catalog's `runtime.container`, whose image must have a digest.
fn parse_catalog_container(
    catalog_entry: &CatalogFunction,
    container: &Node,
) -> Result<Container, Diagnostic> {
    let image = container.get_str("image");
    let digest = container.get_str("sha256").trim_start_matches("sha256:");
    let pinned_image = if image.contains("@sha256:") {
        image.to_owned()
    } else if !digest.is_empty() {
        format!("{image}@sha256:{digest}")
    } else {
        let message = format!(
            "the Catalog {} has no sha256 digest for the image `{image}`",
            to_display_path(&catalog_entry.catalog_file).display()
        );
        return Err(Diagnostic::error(message)
            .with_kind(DiagnosticKind::PermissionDenied)
            .with_help("set `runtime.container.sha256` in the Catalog"));
    };
    Ok(Container {
        image: pinned_image,
        network: container.get("requireNetwork") == Some(&Node::from(true)),
        ..Container::default()
    })
}

/// Fails unless the digest of `executable` equals the `sha256` field of `platform`.
fn verify_digest(executable: &Path, platform: &Node) -> Result<(), Diagnostic> {
    let display_path = to_display_path(executable);
    let content = std::fs::read(executable)
        .with_context(|| format!("cannot read {}", display_path.display()))?;
    let actual = encoding::sha256_hex(&content);
    let expected = platform.get_str("sha256");
    if actual.eq_ignore_ascii_case(expected) {
        return Ok(());
    }
    let message = format!(
        "the sha256 digest of {} does not match its Catalog, so the program was not run",
        display_path.display()
    );
    let note = format!("expected `{expected}`, found `{actual}`");
    Err(Diagnostic::error(message)
        .with_kind(DiagnosticKind::PermissionDenied)
        .with_note(note)
        .with_help(
            "restore the program, or update `sha256` in the Catalog if the change is intended",
        ))
}

fn build_untrusted_catalog_error(catalog_path: &Path) -> Diagnostic {
    let path = to_display_path(catalog_path).display().to_string();
    Diagnostic::error(format!("the Catalog {path} is not trusted"))
        .with_kind(DiagnosticKind::PermissionDenied)
        .with_help(format!("review it, then pass `--trusted-catalog {path}`"))
}

fn build_not_allowed_error() -> Diagnostic {
    Diagnostic::error("the step runs an external program that is not authorized")
        .with_kind(DiagnosticKind::PermissionDenied)
        .with_help(
            "pass `--enable-exec` to krm-splice, or pass `--trusted-catalog` with a Catalog that \
             contains the program's sha256 digest",
        )
}

fn build_missing_runtime_error(step: &TrackedResource) -> Diagnostic {
    let id = step.id();
    let message = format!(
        "no runtime is defined for kind {} of {}",
        id.kind, id.api_version
    );
    Diagnostic::error(message)
        .with_span(step.resource.span())
        .with_help(
            "set `runtime` in the step, or list its kind in a Catalog and pass `--trusted-catalog`",
        )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::krm::Resource;
    use crate::yaml;

    const PINNED_CONTAINER: &str = "{container: {image: fn, sha256: abc}}";

    /// Builds the Catalog entry of `example.com/v1` `Example`, for a Catalog in `directory`.
    fn build_catalog_entry(directory: &Path, runtime: &str) -> CatalogFunction {
        let text = format!(
            "{{apiVersion: config.kubernetes.io/v1alpha1, kind: Catalog, spec: {{krmFunctions: \
             [{{group: example.com, names: {{kind: Example}}, \
             versions: [{{name: v1, runtime: {runtime}}}]}}]}}}}"
        );
        let node = yaml::parse_single_document(&text).unwrap();
        catalog::parse_functions(&node, &directory.join("catalog.yaml")).remove(0)
    }

    fn build_exec_runtime(uri: &str, content: &str) -> String {
        let Platform { os, arch } = catalog::get_current_platform();
        let digest = encoding::sha256_hex(content.as_bytes());
        let platform = format!("{{os: {os}, arch: {arch}, uri: '{uri}', sha256: '{digest}'}}");
        format!("{{exec: {{platforms: [{platform}]}}}}")
    }

    fn parse_program(runtime: &str) -> Program {
        Program::from_annotation(runtime).unwrap()
    }

    #[test]
    fn authorize_step_requires_enable_exec_without_catalog() {
        let directory = tempfile::tempdir().unwrap();
        let text = "{apiVersion: example.com/v1, kind: Example, runtime: {container: {image: fn}}}";
        let resource = Resource::new(yaml::parse_single_document(text).unwrap());
        let mut replay = BuildReplay::default();
        let step = replay.track_resource(resource, directory.path()).unwrap();
        let provenance = replay.get_provenance(&step);
        let mut permissions = Permissions::default();

        let result = authorize_step(&step, &provenance, &[], &permissions);
        assert_eq!(result.err().unwrap().kind, DiagnosticKind::PermissionDenied);

        permissions.enable_exec = true;
        let function = authorize_step(&step, &provenance, &[], &permissions).unwrap();
        assert_eq!(function.program, parse_program("{container: {image: fn}}"));
        assert_eq!(function.config.get("runtime"), None);
    }

    #[test]
    fn load_trusted_catalogs_rejects_untrusted_catalog() {
        let mut composition = Composition {
            catalogs: vec!["catalog.yaml".into()],
            ..Composition::default()
        };
        let permissions = Permissions {
            enable_exec: true,
            ..Permissions::default()
        };
        let mut replay = BuildReplay::default();
        let error = load_trusted_catalogs(&mut composition, &mut replay, &permissions).unwrap_err();
        assert_eq!(error.kind, DiagnosticKind::PermissionDenied);
    }

    #[test]
    fn verify_against_catalog_pins_container_image() {
        let entry = build_catalog_entry(Path::new("."), PINNED_CONTAINER);
        let expected = parse_program("{container: {image: 'fn@sha256:abc', envs: [A=b]}}");
        for image in ["fn", "fn@sha256:abc"] {
            let runtime = format!("{{container: {{image: '{image}', envs: [A=b]}}}}");
            let program = verify_against_catalog(parse_program(&runtime), &entry).unwrap();
            assert_eq!(program, expected, "{image}");
        }
    }

    #[test]
    fn verify_against_catalog_rejects_container_that_differs_from_catalog() {
        let entry = build_catalog_entry(Path::new("."), PINNED_CONTAINER);
        for runtime in [
            "{container: {image: other}}",
            "{container: {image: f}}",
            "{container: {image: 'fn@sha256:def'}}",
            "{container: {image: fn, network: true}}",
            "{container: {image: fn, envs: [TOKEN]}}",
            "{exec: {path: ./fn}}",
        ] {
            let error = verify_against_catalog(parse_program(runtime), &entry).unwrap_err();
            assert_eq!(error.kind, DiagnosticKind::PermissionDenied, "{runtime}");
        }
    }

    #[test]
    fn verify_against_catalog_checks_digest_path_and_environment_of_exec() {
        let directory = tempfile::tempdir().unwrap();
        let trusted_path = directory.path().join("fn");
        let modified_path = directory.path().join("modified");
        std::fs::write(&trusted_path, "trusted").unwrap();
        std::fs::write(&modified_path, "modified").unwrap();
        let entry = build_catalog_entry(directory.path(), &build_exec_runtime("fn", "trusted"));

        let denied = Err(DiagnosticKind::PermissionDenied);
        for (path, envs, expected) in [
            (trusted_path.as_path(), "[]", Ok(())),
            (trusted_path.as_path(), "[LD_PRELOAD=library.so]", denied),
            (modified_path.as_path(), "[]", denied),
            (Path::new("fn"), "[]", denied),
        ] {
            let runtime = format!("{{exec: {{path: '{}', envs: {envs}}}}}", path.display());
            let actual = match verify_against_catalog(parse_program(&runtime), &entry) {
                Ok(_) => Ok(()),
                Err(error) => Err(error.kind),
            };
            assert_eq!(actual, expected, "{runtime}");
        }
    }

    #[test]
    fn load_catalog_program_rejects_unusable_entries() {
        let remote_exec = build_exec_runtime("https://example.com/fn", "");
        for (runtime, expected) in [
            ("{container: {image: fn}}", DiagnosticKind::PermissionDenied),
            ("{exec: {platforms: []}}", DiagnosticKind::NotFound),
            (remote_exec.as_str(), DiagnosticKind::InvalidInput),
        ] {
            let entry = build_catalog_entry(Path::new("."), runtime);
            let error = load_catalog_program(&entry).unwrap_err();
            assert_eq!(error.kind, expected, "{runtime}");
        }
    }
}
