//! Errors and warnings as callers of the library inspect them.

use std::fmt;

use crate::diagnostic::{self as internal, DiagnosticKind, Severity, SourcePosition};

/// The failure of a run, with every independent error. It displays as the program prints it.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    text: String,
    diagnostics: Vec<Diagnostic>,
}

/// One error or warning. It displays as the program prints it.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    details: internal::Diagnostic,
    position: Option<SourcePosition>,
}

/// Identifies the resource that a [`Diagnostic`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceRef<'a> {
    /// The `apiVersion` of the resource.
    pub api_version: &'a str,
    /// The `kind` of the resource.
    pub kind: &'a str,
    /// Its `metadata.name`.
    pub name: &'a str,
    /// Its `metadata.namespace`, which is empty if it has none.
    pub namespace: &'a str,
}

impl Error {
    /// Converts the diagnostics of a failed run.
    pub(super) fn new(diagnostics: internal::Diagnostics) -> Self {
        Self {
            text: diagnostics.to_string(),
            diagnostics: diagnostics.into_iter().map(Diagnostic::new).collect(),
        }
    }

    /// Returns the errors, and any warnings, in a stable order.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

impl Diagnostic {
    /// Wraps `details`, and resolves the position of its first span.
    pub(super) fn new(details: internal::Diagnostic) -> Self {
        let primary = details.spans.first();
        Self {
            position: primary.and_then(|primary| primary.span.line_and_column()),
            details,
        }
    }

    /// Returns the category of the cause.
    pub fn kind(&self) -> DiagnosticKind {
        self.details.kind
    }

    /// Returns whether this is an error or a warning.
    pub fn severity(&self) -> Severity {
        self.details.severity
    }

    /// Returns the one-line description of the problem.
    pub fn message(&self) -> &str {
        &self.details.message
    }

    /// Returns the suggested fix, if there is one.
    pub fn help(&self) -> Option<&str> {
        self.details.help.as_deref()
    }

    /// Returns the resource that the problem is in.
    pub fn resource(&self) -> Option<ResourceRef<'_>> {
        let resource = self.details.resource.as_ref()?;
        Some(ResourceRef {
            api_version: &resource.api_version,
            kind: &resource.kind,
            name: &resource.name,
            namespace: &resource.namespace,
        })
    }

    /// Returns the JSONPath of the field that was being written.
    pub fn field(&self) -> Option<&str> {
        self.details.field.as_deref()
    }

    /// Returns the name of the file to edit, which is `<input>` for the stream itself.
    pub fn file(&self) -> Option<&str> {
        self.position
            .as_ref()
            .map(|position| position.file.as_str())
    }

    /// Returns the line in [`Self::file`], counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.position.as_ref().map(|position| position.line)
    }

    /// Returns the column in [`Self::line`], counted in characters from 1.
    pub fn column(&self) -> Option<usize> {
        self.position.as_ref().map(|position| position.column)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        internal::Diagnostics::from(self.details.clone()).fmt(formatter)
    }
}
