//! The executable or container that implements a third-party step.
//!
//! [`Runtime`] is the schema of a step's `runtime` field and of its function annotation.
//! [`Program`] is the validated form. `authorization` decides whether a program may run.

use serde::Deserialize;

use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceSpan};
use crate::yaml::{self, Node};

/// What to start for a third-party step.
#[derive(Debug, PartialEq)]
pub(super) enum Program {
    Exec(Exec),
    Container(Container),
}

/// A local executable.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(super) struct Exec {
    pub path: String,
    #[serde(default)]
    pub args: Vec<String>,
    /// `NAME=value` entries. An entry without `=` is ignored.
    #[serde(default)]
    pub envs: Vec<String>,
}

/// A container image and its run options.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Container {
    pub image: String,
    /// Whether the container uses the host's network. Otherwise it has no network.
    pub network: bool,
    /// `NAME=value` entries. An entry without `=` passes on the caller's value of that variable.
    pub envs: Vec<String>,
    pub mounts: Vec<Mount>,
}

/// A mount of a container.
#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(super) struct Mount {
    /// The engine's mount type. The default is `bind`.
    #[serde(rename = "type")]
    pub mount_type: Option<String>,
    #[serde(rename = "src", default)]
    pub source: String,
    #[serde(rename = "dst")]
    pub target: String,
    #[serde(rename = "rw", default)]
    pub is_writable: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Runtime {
    exec: Option<Exec>,
    container: Option<Container>,
}

impl Program {
    /// Parses the value of a `runtime` field. If it has both keys, `container` takes precedence.
    pub fn from_runtime(mut node: Node) -> Result<Self, Diagnostic> {
        // `deferFailure` has no effect here: a failed step fails the build either way.
        node.remove("deferFailure");
        let runtime: Runtime = yaml::deserialize_node(&node, &SourceSpan::default())
            .map_err(|error| error.with_context("invalid `runtime`"))?;
        if let Some(container) = runtime.container {
            return Ok(Self::Container(container));
        }
        if let Some(exec) = runtime.exec {
            return Ok(Self::Exec(exec));
        }
        Err(Diagnostic::error(
            "`runtime` must contain `exec` or `container`",
        ))
    }

    /// Parses the YAML text of a function annotation, which has the schema of a `runtime` field.
    pub fn from_annotation(annotation: &str) -> Result<Self, Diagnostic> {
        let node = yaml::parse_single_document(annotation).map_err(|error| {
            Diagnostic::error(format!("cannot parse the function annotation: {error}"))
                .with_kind(DiagnosticKind::Syntax)
        })?;
        Self::from_runtime(node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_annotation_prefers_container_and_ignores_defer_failure() {
        let annotation = "{exec: {path: ./fn}, container: {image: fn}, deferFailure: true}";
        let expected = Program::Container(Container {
            image: "fn".into(),
            ..Container::default()
        });
        assert_eq!(Program::from_annotation(annotation).unwrap(), expected);
    }

    #[test]
    fn from_annotation_rejects_invalid_runtime() {
        for (annotation, expected) in [
            ("{}", "`container`"),
            ("{starlark: {}}", "starlark"),
            ("{exec: {}}", "path"),
            ("{exec: [", "annotation"),
        ] {
            let error = Program::from_annotation(annotation).unwrap_err();
            assert!(error.message.contains(expected), "{annotation}: {error}");
        }
    }
}
