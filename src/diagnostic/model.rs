//! One error or warning: [`Diagnostic`], its builder methods and its parts.
//!
//! A diagnostic is created where a problem is detected. Callers add the span, the resource and
//! other context as it propagates.

use std::fmt;
use std::mem;
use std::ops::Deref;
use std::path::Path;

use super::sensitive::SensitiveText;
use super::span::SourceSpan;
use crate::limits;

/// An error or a warning about the user's input, with its location and a suggested fix.
///
/// The fields are those of [`DiagnosticData`]. They are boxed to keep `Result`s small.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Diagnostic(Box<DiagnosticData>);

/// The fields of a [`Diagnostic`], readable through `Deref`.
#[derive(Clone, Debug)]
pub struct DiagnosticData {
    pub kind: DiagnosticKind,
    pub severity: Severity,
    /// One line that states the cause.
    pub message: String,
    /// The object that the diagnostic is about.
    pub resource: Option<ResourceLocator>,
    /// The JSONPath of the affected field of `resource`.
    pub field: Option<String>,
    /// The first span is the primary one: the text that the user should edit.
    pub spans: Vec<LabeledSpan>,
    /// Additional facts, printed below the snippets.
    pub notes: Vec<String>,
    /// The suggested fix.
    pub help: Option<String>,
    sensitive: SensitiveText,
}

/// The coarse category of a diagnostic, for callers that handle some causes differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DiagnosticKind {
    /// A rule, config or value is invalid in a way that no other kind describes.
    InvalidInput,
    /// YAML, an embedded document, a JSONPath, a selector or a template cannot be parsed.
    Syntax,
    /// An object, field, token or file that a rule names does not exist.
    NotFound,
    /// A reference or a path matches several candidates where one is required.
    Ambiguous,
    /// Two rules write the same field, or a rendered field was edited.
    Conflict,
    /// Rules, templates or layers depend on themselves.
    Cycle,
    /// The input exceeds a documented limit.
    LimitExceeded,
    /// The run would copy Secret data, read a file or start a program without permission.
    PermissionDenied,
    /// The operating system, a child process or the cluster reported a failure.
    Io,
}

/// Whether a diagnostic fails the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The run fails.
    Error,
    /// The run continues.
    Warning,
}

/// A span with the text that is printed next to its underline.
#[derive(Clone, Debug)]
pub struct LabeledSpan {
    pub span: SourceSpan,
    /// Empty for no label.
    pub label: String,
}

/// Identifies the object that a diagnostic is about.
#[derive(Clone, Debug, Default)]
pub struct ResourceLocator {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// Empty if the object has no namespace.
    pub namespace: String,
    /// The object's file, from the host's path annotation.
    pub file: Option<String>,
    /// The index of the object's document in `file`.
    pub index_in_file: Option<i64>,
}

impl Diagnostic {
    /// Creates an error of the kind [`DiagnosticKind::InvalidInput`].
    pub fn error(message: impl Into<String>) -> Self {
        Self(Box::new(DiagnosticData {
            kind: DiagnosticKind::InvalidInput,
            severity: Severity::Error,
            message: message.into(),
            resource: None,
            field: None,
            spans: Vec::new(),
            notes: Vec::new(),
            help: None,
            sensitive: SensitiveText::default(),
        }))
    }

    /// Creates an error of the kind [`DiagnosticKind::Io`]: `cannot {action} {path}: {error}`.
    pub fn io_error(action: &str, path: &Path, error: impl fmt::Display) -> Self {
        Self::error(format!("cannot {action} {}: {error}", path.display()))
            .with_kind(DiagnosticKind::Io)
    }

    /// Sets the category, which is [`DiagnosticKind::InvalidInput`] by default.
    pub fn with_kind(mut self, kind: DiagnosticKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Lowers the severity to [`Severity::Warning`].
    pub fn into_warning(mut self) -> Self {
        self.0.severity = Severity::Warning;
        self
    }

    /// Appends `span` without a label.
    pub fn with_span(self, span: SourceSpan) -> Self {
        self.with_label(span, "")
    }

    /// Appends `span`, with `label` next to its underline.
    pub fn with_label(mut self, span: SourceSpan, label: impl Into<String>) -> Self {
        self.0.spans.push(LabeledSpan {
            span,
            label: label.into(),
        });
        self
    }

    /// Adds `span` only if there is no span yet, since an earlier one is more precise.
    pub fn with_default_span(self, span: SourceSpan) -> Self {
        if self.spans.is_empty() {
            self.with_span(span)
        } else {
            self
        }
    }

    /// Sets the affected object, unless it is already set.
    pub fn with_resource(mut self, resource: ResourceLocator) -> Self {
        self.0.resource.get_or_insert(resource);
        self
    }

    /// Sets the path of the affected field, unless it is already set.
    pub fn with_field(mut self, path: impl ToString) -> Self {
        self.0.field.get_or_insert_with(|| path.to_string());
        self
    }

    /// Appends a note.
    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// Sets the help text, unless it is already set.
    ///
    /// The first help text takes precedence because it comes from the code closest to the cause.
    pub fn with_help(self, help: impl Into<String>) -> Self {
        self.with_optional_help(Some(help.into()))
    }

    /// Like [`with_help`](Self::with_help), but does nothing if `help` is `None`.
    pub fn with_optional_help(mut self, help: Option<String>) -> Self {
        if self.0.help.is_none() {
            self.0.help = help;
        } else if self.0.sensitive.fallback_help.is_none() {
            self.0.sensitive.fallback_help = help;
        }
        self
    }

    /// Marks `text` as quoting the content of a value. [`Self::redact`] puts `replacement` in its
    /// place in the message, and drops each label, note and help text that contains it.
    pub fn with_sensitive_text(mut self, text: impl Into<String>, replacement: &str) -> Self {
        self.0.sensitive.add(text.into(), replacement.into());
        self
    }

    /// Marks all text so far as sensitive. The redacted message is `replacement`.
    pub fn into_sensitive(mut self, replacement: &str) -> Self {
        let data = &mut *self.0;
        data.sensitive.add(data.message.clone(), replacement.into());
        let labels = data.spans.iter().map(|labeled| &labeled.label);
        for text in labels.chain(&data.notes).chain(&data.help) {
            if !text.is_empty() {
                data.sensitive.add(text.clone(), String::new());
            }
        }
        self
    }

    /// Like [`Self::with_optional_help`], for a help text that quotes the content of a value.
    pub fn with_sensitive_help(self, help: Option<String>) -> Self {
        match help {
            Some(help) => self.with_sensitive_text(&help, "").with_help(help),
            None => self,
        }
    }

    /// Removes all sensitive text, because the values that it quotes derive from a Secret.
    pub fn redact(mut self) -> Self {
        let data = &mut *self.0;
        let sensitive = mem::take(&mut data.sensitive);
        sensitive.redact_message(&mut data.message);
        data.notes.retain(|note| !sensitive.occurs_in(note));
        for labeled in &mut data.spans {
            if sensitive.occurs_in(&labeled.label) {
                labeled.label.clear();
            }
        }
        let helps = [data.help.take(), sensitive.fallback_help.clone()];
        data.help = helps
            .into_iter()
            .flatten()
            .find(|help| !sensitive.occurs_in(help));
        self
    }

    /// Prefixes the message with `context`, which names what was being processed.
    pub fn with_context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Hides the source text of the spans added so far, because it may contain Secret data.
    ///
    /// Their file, line and column are still printed.
    pub fn without_snippet(mut self) -> Self {
        for labeled in &mut self.0.spans {
            labeled.span = mem::take(&mut labeled.span).without_snippet();
        }
        self
    }

    /// Replaces each span with the result of `convert`, and removes those without one.
    pub fn filter_map_spans(
        mut self,
        mut convert: impl FnMut(&SourceSpan) -> Option<SourceSpan>,
    ) -> Self {
        let spans = mem::take(&mut self.0.spans);
        for LabeledSpan { span, label } in spans {
            self.0
                .spans
                .extend(convert(&span).map(|span| LabeledSpan { span, label }));
        }
        self
    }

    /// Returns whether the severity is [`Severity::Error`].
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl Deref for Diagnostic {
    type Target = DiagnosticData;

    fn deref(&self) -> &DiagnosticData {
        &self.0
    }
}

/// Prints the whole chain of causes, as in `cannot read X: permission denied`.
#[cfg(feature = "cli")]
impl From<anyhow::Error> for Diagnostic {
    fn from(error: anyhow::Error) -> Self {
        Self::error(format!("{error:#}")).with_kind(DiagnosticKind::Io)
    }
}

/// Prints `Kind namespace/name`, or `Kind name` without a namespace.
impl fmt::Display for ResourceLocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            write!(f, "{} {}", self.kind, self.name)
        } else {
            write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
        }
    }
}

/// Returns the errors and then the warnings, at most [`limits::MAX_DIAGNOSTICS_SHOWN`] in total.
pub fn select_reported_diagnostics(
    diagnostics: &[Diagnostic],
) -> impl Iterator<Item = &Diagnostic> {
    let errors = diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.is_error());
    let warnings = diagnostics
        .iter()
        .filter(|diagnostic| !diagnostic.is_error());
    errors.chain(warnings).take(limits::MAX_DIAGNOSTICS_SHOWN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn io_error_sets_io_kind() {
        let error = Diagnostic::io_error("read", Path::new("app.yaml"), "permission denied");
        assert_eq!(error.kind, DiagnosticKind::Io);
        assert_eq!(error.message, "cannot read app.yaml: permission denied");
    }

    #[test]
    fn first_help_and_field_take_precedence() {
        let error = Diagnostic::error("message")
            .with_optional_help(None)
            .with_help("inner")
            .with_help("outer")
            .with_field("$.inner")
            .with_field("$.outer");
        assert_eq!(error.help.as_deref(), Some("inner"));
        assert_eq!(error.field.as_deref(), Some("$.inner"));
    }

    #[test]
    fn select_reported_diagnostics_keeps_errors_when_truncating() {
        let warning = Diagnostic::error("warning").into_warning();
        let mut diagnostics = vec![warning; limits::MAX_DIAGNOSTICS_SHOWN];
        diagnostics.push(Diagnostic::error("error"));

        let reported: Vec<_> = select_reported_diagnostics(&diagnostics).collect();
        assert_eq!(reported.len(), limits::MAX_DIAGNOSTICS_SHOWN);
        assert_eq!(reported[0].message, "error");
    }
}
