//! Jinja templates and expressions, with kluctl's filters and functions.
//!
//! An undefined variable is an error, fuel limits the work of each render, and a template has no
//! access to the clock, environment variables or files. This module has no knowledge of resources.
//!
//! [`render()`] and [`evaluate`] run a template or an expression. [`find_variable_paths`] reports
//! which variables a template can read, without running it.

mod analysis;
mod builtin_overrides;
mod environment;
mod error;
mod functions;
mod operand_check;
mod operator_limit;
mod python;
mod render;
mod slugify;
mod spelling;
mod values;

pub use analysis::{
    GLOBAL_VARIABLES, extract_statements, find_variable_paths, has_tags, reads_variable,
};
pub use error::TemplateError;
pub use render::{OutputSegment, evaluate, find_expression_spans, render};
