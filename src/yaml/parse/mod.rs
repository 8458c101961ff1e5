//! Parses text into a [`ParsedStream`] of trees with exact byte spans.
//!
//! `stream` has the entry points. `builder` converts the events of `granit_parser` into nodes, and
//! `chunks` runs it on the ranges that `split` finds. `scalar` and `separators` interpret scalars
//! as kustomize and kpt do. For speed on large texts, `json` feeds `builder` from a JSON scanner,
//! and `deferral` postpones the parsing of values that are rarely read. Both use `omission`.

mod builder;
mod chunks;
mod deferral;
mod document;
mod json;
mod omission;
mod scalar;
mod separators;
mod split;
mod stream;

pub use deferral::parse_deferring;
pub use document::{Alias, ParsedStream, SyntaxError};
pub use scalar::{resolve_plain, with_spelling};
pub use stream::{check_no_duplicate_key, parse, parse_single_document};
