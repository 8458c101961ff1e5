//! File system reads that are bounded in size and confined to a layer.
//!
//! A layer is the directory of a kustomization, kpt package or Composition. The `layers` module
//! determines which layer a path belongs to; this module only receives that directory.
//!
//! - [`read_source_file`] and [`read_text`] read UTF-8 input up to the input size limit.
//! - [`resolve_within_layer`] rejects a path that resolves outside its layer.
//! - [`expand_path`] and [`load_local_path`] list and read the files of a directory or glob.
//! - [`to_display_path`] formats a path for a message.

mod confine;
mod expand;
mod paths;
mod read;

pub use confine::resolve_within_layer;
pub use expand::{expand_path, load_local_path};
pub use paths::{canonicalize, to_display_path};
pub use read::{read_source_file, read_text};
