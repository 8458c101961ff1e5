//! The Kubernetes resource model and the KRM function protocol.
//!
//! A [`Stream`] parses the input into [`Resource`]s and writes them back. Each resource has a
//! [`ResourceId`], which includes the names it had before kustomize renamed it. [`ResourceLookup`]
//! finds resources by [`ObjectRef`] or [`Selector`]. This module does not know about substitutions.

mod ancestry;
pub mod annotations;
mod binding;
mod build_context;
mod counterpart;
mod disambiguation;
mod field_spec;
pub mod fields;
mod identity;
mod image_edit;
mod instance_index;
pub mod json_pointer;
mod labels;
mod layer_edit;
mod layer_history;
mod layer_index;
mod layer_rank;
mod lookup;
mod name_references;
pub mod names;
pub mod readiness;
mod reference_config;
mod resource;
mod resource_index;
mod results;
mod scalars;
mod selector;
mod serialize;
mod shape;
mod stream;

pub use ancestry::LayerAncestry;
pub use binding::{Binding, Referrer, bind_reference};
pub use build_context::BuildContext;
pub use counterpart::{find_counterpart, find_counterpart_path, has_same_key};
pub use field_spec::{FieldSpec, KindFilter};
pub use identity::{
    ObjectRef, PreviousId, ResourceId, get_api_group, get_api_version, get_effective_namespace,
};
pub use image_edit::ImageEdit;
pub use layer_edit::{EditKind, LayerEdit};
pub use layer_history::{FieldChange, LayerHistory, LayerSnapshot, RenderState};
pub use layer_rank::LayerRank;
pub use lookup::{LookupResult, ResourceLookup};
pub use name_references::{NameReferenceResolver, to_previous_id};
pub use reference_config::{ReferenceConfig, Variable};
pub use resource::{Resource, ResourceUpdate, collect_schemas};
pub use resource_index::ResourceIndex;
pub use results::to_results;
pub use scalars::{is_flag_set, read_string};
pub use selector::{Selector, SelectorSpec};
pub use serialize::{join_documents, to_plain_stream, to_resource_list};
pub use stream::Stream;
