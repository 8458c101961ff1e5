//! Serializes nodes as YAML or JSON.
//!
//! `block` and `inline` write the two YAML styles, `json` and `go_yaml` write the output of Go
//! programs, and `quoting`, `go_scalar` and `float` format single scalars. Only a whole document
//! ends with a line break; in an edit, the surrounding text supplies it.

mod block;
mod float;
mod go_scalar;
mod go_yaml;
mod inline;
mod json;
mod quoting;

pub use block::{BlockEmitter, INDENT_WIDTH, to_document, to_document_quoted};
pub use go_yaml::to_go_yaml;
pub use inline::{to_inline, to_inline_keeping_quotes, to_json, write_inline, write_key};
pub use json::{to_go_json, to_plain_string};
pub use quoting::{Syntax, can_be_literal, can_be_plain};
