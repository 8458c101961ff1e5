//! Errors and warnings as data.
//!
//! A [`Diagnostic`] has a message, [`SourceSpan`]s, notes and a help text. [`Diagnostics`] collects
//! those of one run. The same values feed the terminal output and the `results` of a ResourceList,
//! which the `krm` module builds.

mod collection;
mod model;
mod sensitive;
mod span;
mod suggest;
mod terminal;

pub use collection::Diagnostics;
pub use model::{
    Diagnostic, DiagnosticKind, ResourceLocator, Severity, select_reported_diagnostics,
};
pub use span::{SourceFile, SourcePosition, SourceSpan, Span};
pub use suggest::{
    MAX_COMPARED_NAMES, find_closest_match, format_name_list, format_suggestion, is_one_edit_away,
};
