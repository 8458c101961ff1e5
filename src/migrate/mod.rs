//! Rewrites the `vars` and `replacements` of kustomizations as `Splice`s, and verifies the result.
//!
//! [`Migration::plan`] computes a `ChangeSet` and modifies no file. [`Verifier`] applies it to a
//! temporary copy and compares the builds. Only `ChangeSet::apply` writes to the user's files.
//!
//! The conversion does not emulate kustomize. It inspects the objects that the real kustomize
//! builds for each declaring layer, and the verification rejects whatever it still gets wrong.
//!
//! | Files | Job |
//! |---|---|
//! | `yaml_file`, `kustomization`, `graph`, `comments`, `declarations` | Read the layers |
//! | `field_path`, `selection`, `transform`, `targets` | Translate the parts of a declaration |
//! | `splice`, `replacements`, `vars`, `unexpanded` | Build and serialize a `Splice` |
//! | `repository` | Find the other kustomizations of the Git repository |
//! | `changes`, `layer_editor`, `plan` | Compute and apply the edits |
//! | `difference`, `verify` | Compare the builds |

mod changes;
mod comments;
mod declarations;
mod difference;
mod field_path;
mod graph;
mod kustomization;
mod layer_editor;
mod plan;
mod replacements;
mod repository;
mod selection;
mod splice;
mod targets;
mod transform;
mod unexpanded;
mod vars;
mod verify;
mod yaml_file;

pub use plan::Migration;
pub use verify::{Outcome, Verifier};
