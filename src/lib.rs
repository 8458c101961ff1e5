//! A KRM function that copies values into Kubernetes resources while they are rendered.
//!
//! The main product is the `krm-splice` program, and `docs/architecture.md` maps its code. The
//! library runs the same function over text. With `default-features = false` it has none of the
//! program's dependencies.
//!
//! ```
//! let stream = "\
//! kind: Service
//! metadata: {name: db}
//! spec: {port: 5432}
//! ---
//! kind: Client
//! metadata: {name: app}
//! spec:
//!   port: 0 # apply-time-mutation: ${/Service/db:$.spec.port}
//! ";
//! assert_eq!(krm_splice::render(stream)?, stream.replace("port: 0", "port: 5432"));
//! # Ok::<(), krm_splice::Error>(())
//! ```
//!
//! [`Renderer`] takes options, and returns warnings. An [`Error`] has a [`Diagnostic`] for each
//! independent problem. `docs/library.md` has an example of both.

#![deny(missing_docs)]
// The lower modules also serve the commands, which only the `cli` and `cluster` features compile.
// Builds with both features still report unused code.
#![cfg_attr(not(feature = "cluster"), allow(dead_code, unused_imports))]

mod api;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "cli")]
mod compose;
mod config;
mod diagnostic;
mod encoding;
mod engine;
mod formats;
mod fs;
mod jsonpath;
mod krm;
mod layers;
mod limits;
#[cfg(feature = "cli")]
mod localize;
#[cfg(feature = "cli")]
mod migrate;
mod parallel;
mod pipeline;
mod record;
mod rules;
mod schema;
mod template;
mod yaml;

pub use api::{Diagnostic, Error, RenderOutput, Renderer, ResourceRef, render};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
pub use config::OnUnresolved;
pub use diagnostic::{DiagnosticKind, Severity};

/// Runs the example in the library guide as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryGuide;
