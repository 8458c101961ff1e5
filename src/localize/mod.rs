//! The local files of a build, for the `files` and `localize` commands.
//!
//! [`Inventory`] lists the files of a kustomization, kpt package or Composition without running any
//! function. [`copy_inventory`] copies them to a new directory that builds to the same output.
//!
//! Operating system failures have no source span, so they are `anyhow` errors with a context.

mod collector;
mod copy;
mod inventory;
mod kpt_package;
mod mirror;
mod os_errors;
pub mod package_files;

pub use copy::copy_inventory;
pub use inventory::Inventory;
pub use mirror::Mirror;
