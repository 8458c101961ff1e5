//! The command line: parses the arguments, runs one command and returns its exit code.
//!
//! Results go to stdout, and diagnostics and progress messages go to stderr. `args` and `flags`
//! define the syntax, and each command has its own file.

mod args;
mod build;
mod build_input;
mod build_output;
mod check;
#[cfg(feature = "cluster")]
mod cluster_input;
mod directory;
mod dispatch;
#[cfg(feature = "cluster")]
mod drift;
mod explain;
mod files;
mod flags;
mod function;
mod input;
mod localize;
mod manifest;
mod migrate;
mod output;
#[cfg(feature = "cluster")]
mod rbac;
#[cfg(feature = "cluster")]
mod remediate;
#[cfg(feature = "cluster")]
mod snapshot;
mod unrender;

pub use dispatch::main;
