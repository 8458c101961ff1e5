//! The data model: [`Node`] and its [`Value`], the ordered [`Map`], and [`NodePath`].
//!
//! [`layout`] finds lines and columns in the source text that the spans of nodes refer to.

mod booleans;
mod deferred;
pub mod layout;
mod list;
mod map;
mod node;
mod notation;
mod path;
mod text;

pub use booleans::{KUBECTL_BOOLEANS, PYTHON_BOOLEANS};
pub use deferred::MaybeDeferred;
pub use node::{Entry, Map, Node, Style, Value};
pub use notation::{Notation, Spelling, TagKind};
pub use path::{NodePath, PathSegment, quote_key};
pub use text::Text;
