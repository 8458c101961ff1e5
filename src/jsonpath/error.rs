//! [`PathError`], the error of the JSONPath parser, and its conversion to a diagnostic.

use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceSpan};

/// The reason why a string is not an accepted JSONPath.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct PathError {
    /// The error message, which does not quote the path.
    pub message: String,
    /// The byte offset of the error in the path.
    pub offset: usize,
    /// [`DiagnosticKind::Syntax`] or [`DiagnosticKind::LimitExceeded`].
    pub(super) kind: DiagnosticKind,
}

impl PathError {
    /// Converts the error into a diagnostic that points at its offset in `path`.
    ///
    /// `field_name` is the config field that contains `path`, and `span` covers that field's value.
    pub fn into_diagnostic(self, field_name: &str, path: &str, span: SourceSpan) -> Diagnostic {
        let message = format!(
            "{field_name} `{path}` is not a valid JSONPath: {}",
            self.message
        );
        Diagnostic::error(message)
            .with_kind(self.kind)
            .with_span(span.narrow_to(path, self.offset..self.offset))
    }
}
