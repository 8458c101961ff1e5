//! JSONPath parsing, selection and field creation over [`Node`](crate::yaml::Node) trees.
//!
//! All rule syntaxes use one dialect: RFC 9535 plus the notations of kpt and kubectl. It differs
//! from the RFC in three results, all of which are kpt's: `[?(@.x)]` tests truthiness, `['1']` also
//! selects a list element, and a list has a `.length`. This module has no knowledge of resources.
//!
//! [`JsonPath`] is the entry point. [`PathPattern`] describes what a path can select without
//! evaluating it, and [`format_stable_path`] converts a node's location back into a JSONPath.

mod create;
mod error;
mod iregexp;
mod parse;
mod path;
mod pattern;
mod select;
mod stable_path;
mod syntax;

pub use path::JsonPath;
pub use pattern::{PathPattern, PatternSegment, patterns_overlap};
pub use select::{Match, PartialMatch};
pub use stable_path::{find_element_name, format_stable_path};
