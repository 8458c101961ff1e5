//! Runs a function's container with docker or podman.
//!
//! The container runs as `nobody`, and has no network unless its config enables it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::authorization::AuthorizedFunction;
use super::cleanup;
use super::process::{self, ProcessOutput, Termination};
use super::program::{Container, Mount};
use crate::diagnostic::{Diagnostic, DiagnosticKind};

/// The container engines, in order of preference.
const ENGINES: [&str; 2] = ["docker", "podman"];
/// The environment that kustomize sets for every function container.
const DEFAULT_ENVIRONMENT: [&str; 2] = ["LOG_TO_STDERR=true", "STRUCTURED_RESULTS=true"];

/// Runs `container`, the program of `function`, with the first engine that is on PATH.
pub(super) fn run_container(
    container: &Container,
    function: &AuthorizedFunction,
    input: &str,
    timeout: Duration,
) -> Result<ProcessOutput, Diagnostic> {
    // Builds in separate PID namespaces can share one engine, so the process ID is not unique.
    let container_name = format!("krm-splice-{}", RandomState::new().hash_one(()));
    let arguments = build_run_arguments(container, &function.data_paths, &container_name)?;
    let Some(engine) = process::find_installed_program(&ENGINES) else {
        let message = "cannot run the step's container: neither docker nor podman is on PATH";
        return Err(Diagnostic::error(message)
            .with_kind(DiagnosticKind::Io)
            .with_help("install one of them, or give the step a `runtime.exec`"));
    };
    let mut signal_removal = build_remove_command(engine, &container_name);
    signal_removal.stdout(Stdio::null()).stderr(Stdio::null());
    let _registration = cleanup::register(move || drop(signal_removal.spawn()));

    let mut command = Command::new(engine);
    command.args(&arguments);
    command.current_dir(&function.working_directory);
    let output = process::run_command(&mut command, input, timeout)?;
    // Killing the engine's client leaves the container running.
    if matches!(output.termination, Termination::TimedOut(_)) {
        // The error to report is the timeout, even if the removal fails.
        let mut removal = build_remove_command(engine, &container_name);
        process::run_command(&mut removal, "", timeout).ok();
    }
    Ok(output)
}

fn build_remove_command(engine: &str, container_name: &str) -> Command {
    let mut command = Command::new(engine);
    command.args(["rm", "--force", container_name]);
    command
}

fn build_run_arguments(
    container: &Container,
    data_paths: &[PathBuf],
    container_name: &str,
) -> Result<Vec<String>, Diagnostic> {
    // The engine would parse an image that starts with `-` as an option.
    if container.image.is_empty() || container.image.starts_with('-') {
        let message = format!("invalid container image `{}`", container.image);
        let help = "`image` must not be empty or start with `-`";
        return Err(Diagnostic::error(message).with_help(help));
    }
    let network = if container.network { "host" } else { "none" };
    let common_arguments = [
        "run",
        "--rm",
        "-i",
        "--name",
        container_name,
        "--network",
        network,
        "--user",
        "nobody",
        "--security-opt=no-new-privileges",
    ];
    let mut arguments = Vec::from(common_arguments.map(String::from));
    let data_mounts = build_data_mounts(data_paths);
    for mount in container.mounts.iter().chain(&data_mounts) {
        arguments.extend(["--mount".into(), format_mount(mount)]);
    }
    let declared_environment = container.envs.iter().map(String::as_str);
    for variable in DEFAULT_ENVIRONMENT.into_iter().chain(declared_environment) {
        arguments.extend(["-e".into(), variable.into()]);
    }
    arguments.push(container.image.clone());
    Ok(arguments)
}

/// Mounts each of `data_paths` read-only at the same path, because the config contains host paths.
///
/// For a glob, the nearest existing ancestor directory is mounted.
fn build_data_mounts(data_paths: &[PathBuf]) -> Vec<Mount> {
    let existing_paths: BTreeSet<&str> = data_paths
        .iter()
        .filter_map(|path| path.ancestors().find(|ancestor| ancestor.exists()))
        .filter_map(|path| path.to_str())
        .collect();
    existing_paths
        .into_iter()
        .map(|path| Mount {
            mount_type: None,
            source: path.into(),
            target: path.into(),
            is_writable: false,
        })
        .collect()
}

/// Formats the value of a `--mount` option.
///
/// The engine parses it as one line of CSV. Fields are quoted so that a comma in a path cannot
/// start another option.
fn format_mount(mount: &Mount) -> String {
    let mut fields = Vec::new();
    for (key, value) in [
        ("type", mount.mount_type.as_deref().unwrap_or("bind")),
        ("source", mount.source.as_str()),
        ("target", mount.target.as_str()),
    ] {
        if value.contains([',', '"', '\n']) {
            fields.push(format!("\"{key}={}\"", value.replace('"', "\"\"")));
        } else if !value.is_empty() {
            fields.push(format!("{key}={value}"));
        }
    }
    if !mount.is_writable {
        fields.push("readonly".into());
    }
    fields.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::SourceSpan;
    use crate::yaml;

    #[test]
    fn format_mount_quotes_csv_fields() {
        for (text, expected) in [
            (
                "{src: /a, dst: /b}",
                "type=bind,source=/a,target=/b,readonly",
            ),
            ("{type: tmpfs, dst: /b, rw: true}", "type=tmpfs,target=/b"),
            (
                r#"{src: '/a,ro=false', dst: '/"b"'}"#,
                r#"type=bind,"source=/a,ro=false","target=/""b""",readonly"#,
            ),
        ] {
            let node = yaml::parse_single_document(text).unwrap();
            let mount: Mount = yaml::deserialize_node(&node, &SourceSpan::default()).unwrap();
            assert_eq!(format_mount(&mount), expected);
        }
    }

    #[test]
    fn build_run_arguments_isolates_container_by_default() {
        let container = Container {
            image: "fn".into(),
            envs: vec!["A=b".into()],
            ..Container::default()
        };
        let arguments = build_run_arguments(&container, &[], "test").unwrap();
        assert_eq!(
            arguments.join(" "),
            "run --rm -i --name test --network none --user nobody \
             --security-opt=no-new-privileges \
             -e LOG_TO_STDERR=true -e STRUCTURED_RESULTS=true -e A=b fn"
        );
    }

    #[test]
    fn build_run_arguments_rejects_invalid_image() {
        for image in ["", "--privileged"] {
            let container = Container {
                image: image.into(),
                ..Container::default()
            };
            let error = build_run_arguments(&container, &[], "test").unwrap_err();
            assert!(error.message.contains(&format!("`{image}`")), "{error}");
        }
    }

    #[test]
    fn build_data_mounts_mounts_parent_of_globs_once() {
        let directory = tempfile::tempdir().unwrap();
        let globs = ["*.txt", "*.json"].map(|glob| directory.path().join(glob));
        let path = directory.path().to_str().unwrap();
        let expected = Mount {
            mount_type: None,
            source: path.into(),
            target: path.into(),
            is_writable: false,
        };
        assert_eq!(build_data_mounts(&globs), [expected]);
    }
}
