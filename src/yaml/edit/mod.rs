//! Turns the difference between a parsed tree and its modified clone into minimal text edits.
//!
//! The entry points are [`rewrite_stream`], [`extract_document`] and [`TextPatch::from_diff`]. Each
//! runs the `Editor` of `editor`, which walks both trees and uses `pairing` to match their
//! children. [`RewrittenText`] applies the edits. Bytes outside an edit are copied, never
//! serialized again.

mod context;
mod editor;
mod extract;
mod output;
mod pairing;
mod patch;
mod rewrite;
mod text_edit;
mod trivia;
mod verbatim;

pub use context::looks_like_json;
pub use extract::extract_document;
pub use output::RewrittenText;
pub use patch::TextPatch;
pub use rewrite::rewrite_stream;
pub use trivia::find_trailing_comment;
