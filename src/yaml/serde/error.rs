//! [`DeserializeError`], which adds a span and a spelling suggestion to the errors of serde.

use std::fmt;

use serde::de::{self, Expected, Unexpected};

use crate::diagnostic::{Span, format_name_list, format_suggestion};
use crate::yaml::tree::Node;

/// The reason why a node does not match the requested type.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct DeserializeError {
    pub message: String,
    pub help: Option<String>,
    /// The span of the innermost node or key that caused the error.
    pub span: Option<Span>,
    /// The name of an unknown field, until the enclosing map resolves it to a span.
    unknown_key: Option<String>,
}

impl DeserializeError {
    /// Sets the span to that of `node`, or of its unknown key, unless the error already has one.
    pub(super) fn with_default_span(mut self, node: &Node) -> Self {
        let span = match (self.unknown_key.take(), node.as_map()) {
            (Some(key), Some(map)) => map.key_span(&key),
            _ => node.span,
        };
        self.span.get_or_insert(span);
        self
    }

    /// Creates the error for a `name` that is not in `valid_names`. `category` is a noun for it.
    pub(super) fn from_unknown_name(category: &str, name: &str, valid_names: &[&str]) -> Self {
        let help = format_suggestion(name, valid_names.iter().copied())
            .unwrap_or_else(|| format!("use one of: {}", format_name_list(valid_names)));
        Self {
            help: Some(help),
            ..de::Error::custom(format!("unknown {category} `{name}`"))
        }
    }
}

impl de::Error for DeserializeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            message: message.to_string(),
            help: None,
            span: None,
            unknown_key: None,
        }
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self {
            unknown_key: Some(field.into()),
            ..Self::from_unknown_name("field", field, expected)
        }
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::from_unknown_name("value", variant, expected)
    }

    /// Names only the type of `actual`, because its value may be Secret data.
    fn invalid_type(actual: Unexpected, expected: &dyn Expected) -> Self {
        let actual_type = match actual {
            Unexpected::Str(_) => "a string",
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            Unexpected::Unit => "null",
            _ => "a number",
        };
        // Replace serde's Rust terms with the YAML terms of the other messages.
        let description = expected.to_string();
        let expected_type = if description.starts_with("struct") {
            "a map"
        } else {
            &description.replace("sequence", "list")
        };
        Self::custom(format!("expected {expected_type}, found {actual_type}"))
    }
}
