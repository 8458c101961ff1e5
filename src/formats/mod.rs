//! Parses and edits files and embedded documents: YAML, JSON, JSONC, TOML, INI, `.env` and
//! `.properties`.
//!
//! [`EmbeddedDocument`] exposes every format as a tree, and writes changes to that tree back into
//! the original text. [`escape_values`] prepares the values that replace tokens in such a text.
//! This module reads no environment variables and has no knowledge of resources.

mod document;
mod dotenv;
mod escape;
mod flat;
mod format;
mod ini;
mod jsonc;
mod jsonc_rewrite;
mod lexeme;
mod properties;
mod text_edit;
mod toml;
mod toml_rewrite;
mod yaml_json;

pub use document::{EmbeddedDocument, FLAT_KEYS_HELP};
pub use escape::{Insertion, TokenText, escape_values};
pub use format::Format;
