//! Provenance: which layer wrote each value of a resource. It does not evaluate substitutions.
//!
//! A layer is the directory of a kustomization, kpt package or Composition, and a relative path is
//! resolved against the layer that wrote it. kustomize does not tell a function where its config
//! came from. [`replay_kustomization`] therefore replays the build from its files, without running
//! any program, in enough detail to compute each resource's name and the last layer that wrote each
//! value. [`load_composition`] and [`replay_steps`] do the same for a Composition.
//!
//! [`BuildReplay`] is the state of a replay, and [`Provenance`] is the result for one config.
//!
//! Each file imports only files from the rows above it:
//!
//! | Files | Job |
//! |---|---|
//! | `catalog`, `key_case`, `kinds`, `layer`, `patch`, `references` | Types and pure helpers |
//! | `documents`, `replacement_paths` | The file that a node is from; the paths of `replacements` |
//! | `tracked` | A resource with layer IDs |
//! | `build_log`, `kind_config` | Snapshots of each layer; `configurations`, `crds` and `vars` |
//! | `provenance`, `step_list` | Queries on a tracked resource; edits to a list of steps |
//! | `path_fields` | The fields of a config that contain paths |
//! | `include_budget`, `layer_cache` | The cost and the configs of layers that are included again |
//! | `state` | [`BuildReplay`] |
//! | `builtin_patches`, `composition`, `functions` | Patches; Composition imports; function runs |
//! | `builtin_fields`, `builtin_generators`, `builtin_replacements` | One group of builtins each |
//! | `builtins` | The other builtins, and the order of all of them |
//! | `replay` | The recursive traversal of kustomizations and steps |

mod build_log;
mod builtin_fields;
mod builtin_generators;
mod builtin_patches;
mod builtin_replacements;
mod builtins;
pub mod catalog;
mod composition;
mod documents;
mod functions;
mod include_budget;
mod key_case;
mod kind_config;
mod kinds;
mod layer;
mod layer_cache;
mod patch;
pub mod path_fields;
mod provenance;
mod references;
mod replacement_paths;
mod replay;
mod state;
mod step_list;
mod tracked;

pub use build_log::{SpliceRun, format_layer_name};
pub use composition::{
    Composition, CompositionSpec, add_catalog, expand_accumulator_path, load_composition,
    merge_composition,
};
pub use documents::AuthoredNode;
pub use functions::parse_stream_catalogs;
pub use kinds::{COMPOSITION_GROUP, is_accumulator, is_composition};
pub use layer::LayerLevel;
pub use layer_cache::LayerCache;
pub use provenance::Provenance;
pub use references::{
    LayerReference, find_composition_file, find_kustomization_file, has_manifest_extension,
    is_inline_yaml, is_remote,
};
pub use replacement_paths::find_field;
pub use replay::{replay_composition, replay_kustomization, replay_steps};
pub use state::{BuildReplay, FunctionInvocation, KindConfiguration, build_cycle_error};
pub use tracked::TrackedResource;
