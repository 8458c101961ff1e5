//! The results of parsing: a [`ParsedStream`] of [`Document`]s, or a [`SyntaxError`].

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceFile, SourceSpan, Span};
use crate::limits;
use crate::yaml::tree::Node;

/// The documents of one text.
#[derive(Clone, Debug, Default)]
pub struct ParsedStream {
    pub documents: Vec<Document>,
    /// The aliases of all documents, in source order.
    pub(in crate::yaml) aliases: Vec<Alias>,
    /// The number of bytes that the aliases of the last document expand to.
    pub(super) alias_byte_count: usize,
    pub(super) has_anchor_or_merge_key: bool,
    /// `None` if the whole text was parsed.
    pub(in crate::yaml) deferral: Option<Deferral>,
}

/// The state of the values of a stream that are parsed when they are read.
#[derive(Clone, Debug)]
pub(in crate::yaml) struct Deferral {
    /// The key that these values have.
    pub key: &'static str,
    /// Whether one of them was read, and could not be parsed on its own.
    pub(super) has_failed: Arc<AtomicBool>,
}

impl ParsedStream {
    /// Whether a deferred value was read as an empty map, because it cannot be parsed on its own.
    /// Every result from this stream must then be computed again from a complete parse.
    pub fn needs_complete_parse(&self) -> bool {
        let deferral = self.deferral.as_ref();
        deferral.is_some_and(|deferral| deferral.has_failed.load(Ordering::Relaxed))
    }

    /// Iterates over the byte range of each alias, paired with that of the node it refers to.
    pub fn aliases(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.aliases
            .iter()
            .map(|alias| (alias.span.range(), alias.anchored_node.span.range()))
    }
}

/// One YAML document or top-level JSON value.
#[derive(Clone, Debug)]
pub struct Document {
    pub root: Node,
    /// The offset of the document, including its `---` marker.
    pub(in crate::yaml) start: usize,
    /// The text between the start and end markers.
    pub(in crate::yaml) body: Span,
}

impl Document {
    /// Returns the offset of the next `---` or `...` marker, or else the length of the text.
    pub fn end(&self) -> usize {
        self.body.end()
    }

    /// Whether the document starts with `---`.
    pub(in crate::yaml) fn has_start_marker(&self) -> bool {
        self.start != self.body.start()
    }
}

/// One occurrence of `*name`.
#[derive(Clone, Debug)]
pub struct Alias {
    pub span: Span,
    /// The node that has the anchor `&name`.
    pub anchored_node: Node,
}

/// The reason why a text cannot be parsed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    pub message: String,
    /// The byte offset of the error in the parsed text.
    pub offset: usize,
    kind: DiagnosticKind,
}

impl SyntaxError {
    /// Creates an error at the byte `offset`.
    pub fn new(message: impl Into<String>, offset: usize) -> Self {
        Self {
            message: message.into(),
            offset,
            kind: DiagnosticKind::Syntax,
        }
    }

    fn limit_exceeded(message: String, offset: usize) -> Self {
        Self {
            kind: DiagnosticKind::LimitExceeded,
            ..Self::new(message, offset)
        }
    }

    /// Creates the error for a node that exceeds [`limits::MAX_NESTING_DEPTH`].
    pub(super) fn nesting_limit_exceeded(offset: usize) -> Self {
        let limit = limits::MAX_NESTING_DEPTH;
        let message = format!("YAML nesting depth exceeds the limit of {limit} levels");
        Self::limit_exceeded(message, offset)
    }

    /// Creates the error for aliases that expand to more than [`limits::MAX_VALUE_BYTES`].
    pub(super) fn alias_limit_exceeded(offset: usize) -> Self {
        let limit = limits::format_byte_count(limits::MAX_VALUE_BYTES);
        let message =
            format!("the expanded size of YAML aliases exceeds the limit of {limit} per document");
        Self::limit_exceeded(message, offset)
    }

    /// Converts the error of parsing all of `file` to a diagnostic that has only its position.
    ///
    /// Without a tree, any line may be Secret data, so none is quoted.
    pub fn into_file_diagnostic(self, file: &Arc<SourceFile>) -> Diagnostic {
        self.into_diagnostic(&SourceSpan::new(file).without_snippet())
    }

    /// Converts the error to a diagnostic. `source` identifies the text that was parsed.
    pub fn into_diagnostic(self, source: &SourceSpan) -> Diagnostic {
        Diagnostic::error(self.message)
            .with_kind(self.kind)
            .with_span(source.with_span(Span::new(self.offset, self.offset)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn into_diagnostic_distinguishes_limits_from_syntax() {
        let cases = [
            (SyntaxError::new("invalid YAML", 0), DiagnosticKind::Syntax),
            (
                SyntaxError::nesting_limit_exceeded(0),
                DiagnosticKind::LimitExceeded,
            ),
            (
                SyntaxError::alias_limit_exceeded(0),
                DiagnosticKind::LimitExceeded,
            ),
        ];
        for (error, expected) in cases {
            assert_eq!(error.into_diagnostic(&SourceSpan::default()).kind, expected);
        }
    }
}
