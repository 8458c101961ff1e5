//! Builds kustomizations and Compositions. This is the only module that starts other programs.
//!
//! [`build_kustomization`] is the equivalent of `kustomize build`. [`CompositionRunner`] runs a
//! Composition that `layers` has loaded, and [`run_as_function`] runs one that a host passes as the
//! function config. [`Permissions`] controls which programs a build may start.

mod accumulator;
mod authorization;
mod cleanup;
mod container;
mod file_parts;
mod function;
mod function_config;
mod history;
mod in_place;
mod kustomization;
mod kustomization_file;
mod kustomize;
mod kustomize_step;
mod options;
mod permissions;
mod process;
mod program;
mod runner;
mod scalar_changes;
mod sort_order;
mod state;
mod temp_files;
mod temp_layer;
mod tree_copy;

pub use cleanup::delay_cleanup;
pub use function_config::run_as_function;
pub use kustomization::{build_kustomization, find_function_config};
pub use kustomization_file::{PLUGIN_FIELDS, find_key, get_list};
pub use kustomize::{build_unmodified, build_with_history, replay_kustomization};
pub use options::{BuildOptions, BuildOutput};
pub use permissions::Permissions;
pub use runner::CompositionRunner;
pub use tree_copy::TreeCopy;
#[cfg(feature = "cluster")]
pub use {
    cleanup::disable_exit_on_signal,
    kustomization::prepare_kustomization,
    options::{OnMissingSource, PreparedBuild},
};
