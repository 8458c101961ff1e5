//! [`TemplateError`], a MiniJinja error split into the parts that can and cannot leak Secret data.

use std::error::Error as _;

use minijinja::{Error, ErrorKind};

use super::operand_check::OperandError;
use super::operator_limit::OperatorLimitError;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::limits::MAX_TEMPLATE_FUEL;

/// The length in bytes of the longest expression that a message quotes.
const MAX_QUOTED_EXPRESSION_LENGTH: usize = 200;

/// The reason why a template or an expression failed to compile or run.
#[derive(Debug)]
pub struct TemplateError {
    kind: DiagnosticKind,
    /// The type of the error and its line. It never quotes the template or a variable.
    redacted_summary: String,
    /// The type of the error, and the expression at which it occurred.
    summary: String,
    /// MiniJinja's description, which can contain the value of a variable.
    detail: Option<String>,
    help: Option<&'static str>,
    /// Whether the cause is an undefined variable or attribute.
    pub is_undefined: bool,
}

impl TemplateError {
    /// Converts an `error` that occurred in the template or expression `source`.
    pub(super) fn new(error: &Error, source: &str) -> Self {
        let cause = find_root_cause(error);
        let description = describe_cause(cause);
        let redacted_summary = match error.line() {
            Some(line_number) => format!("{description} on line {line_number}"),
            None => description.clone(),
        };
        let summary = match find_quotable_expression(error, cause, source) {
            Some(expression) => format!("{description} at `{expression}`"),
            None => redacted_summary.clone(),
        };
        Self {
            kind: classify_cause(cause),
            redacted_summary,
            summary,
            detail: cause.detail().map(String::from),
            help: OperandError::from_error(cause).map(OperandError::get_help),
            is_undefined: cause.kind() == ErrorKind::UndefinedError,
        }
    }

    /// Converts the error into a diagnostic without a span.
    pub fn into_diagnostic(self) -> Diagnostic {
        let message = match self.detail {
            Some(detail) => format!("{}: {detail}", self.summary),
            None => self.summary,
        };
        Diagnostic::error(message)
            .into_sensitive(&self.redacted_summary)
            .with_kind(self.kind)
            .with_optional_help(self.help.map(String::from))
    }
}

/// Returns the innermost MiniJinja error in the source chain of `error`.
fn find_root_cause(error: &Error) -> &Error {
    let mut cause = error;
    while let Some(inner) = cause.source().and_then(|source| source.downcast_ref()) {
        cause = inner;
    }
    cause
}

fn describe_cause(cause: &Error) -> String {
    if cause.kind() == ErrorKind::OutOfFuel {
        format!("template evaluation exceeds the limit of {MAX_TEMPLATE_FUEL} fuel units")
    } else if is_recursion_error(cause) {
        "template evaluation exceeds the recursion limit".into()
    } else {
        cause.kind().to_string()
    }
}

fn classify_cause(cause: &Error) -> DiagnosticKind {
    let exceeds_operator_limit = cause
        .source()
        .is_some_and(|source| source.is::<OperatorLimitError>());
    if exceeds_operator_limit || is_recursion_error(cause) {
        return DiagnosticKind::LimitExceeded;
    }
    match cause.kind() {
        ErrorKind::OutOfFuel => DiagnosticKind::LimitExceeded,
        ErrorKind::SyntaxError => DiagnosticKind::Syntax,
        ErrorKind::UndefinedError => DiagnosticKind::NotFound,
        _ => DiagnosticKind::InvalidInput,
    }
}

/// MiniJinja has no [`ErrorKind`] for its recursion limit, so this checks the message.
fn is_recursion_error(cause: &Error) -> bool {
    cause
        .detail()
        .is_some_and(|detail| detail.contains("recursion limit"))
}

/// Returns the part of `source` that `error` points at, if the message should quote it.
fn find_quotable_expression<'a>(error: &Error, cause: &Error, source: &'a str) -> Option<&'a str> {
    // The range of a syntax error can cover literal text, which may be Secret data. The expression
    // at which the fuel runs out is arbitrary.
    if error.kind() == ErrorKind::SyntaxError || cause.kind() == ErrorKind::OutOfFuel {
        return None;
    }
    let expression = source.get(error.range()?)?;
    if expression.len() > MAX_QUOTED_EXPRESSION_LENGTH {
        return None;
    }
    Some(expression)
}
