//! Records an exec or container function's invocation, and replays its predictable effects.
//!
//! No function is run. Only the output of a `PathResolver` is computed.

use std::path::Path;

use super::catalog::{self, CatalogFunction};
use super::kinds::is_composition;
use super::path_fields;
use super::state::{BuildReplay, FunctionInvocation};
use super::tracked::TrackedResource;
use crate::config;
use crate::krm::RenderState;
use crate::yaml::Text;

/// Records `invocation` with `stream` as its input, and marks the layers that it makes opaque.
///
/// `layer_ancestry` is the ancestry of the layer that runs the function.
pub(super) fn replay_function(
    replay: &mut BuildReplay,
    mut invocation: FunctionInvocation,
    layer_ancestry: &Text,
    stream: &mut [TrackedResource],
) {
    let config_id = invocation.config.id();
    let is_native = config_id.group() == config::GROUP;
    let is_path_resolver = config_id.is_kind(config::GROUP, config::PATH_RESOLVER);
    if is_native || is_composition(config_id) {
        for resource in stream.iter() {
            if invocation.is_root || TrackedResource::may_declare_paths(&resource.resource) {
                invocation.input.push(resource.clone());
            }
        }
        invocation.opaque_layers = replay.opaque_layers.clone();
    }
    if config_id.is_kind(config::GROUP, config::SPLICE) && !stream.is_empty() {
        // A step of a Composition sees the resources of all layers that its earlier steps loaded.
        let scope = match invocation.working_directory {
            Some(_) => layer_ancestry.clone(),
            None => Text::default(),
        };
        replay.log.add_splice_run(&invocation.config, scope, stream);
    }
    replay.invocations.push(invocation);

    // krm-splice creates resources only for an `ObjectTemplate`. A third-party function can create
    // any, and can also rename and edit its input.
    if !is_native
        || stream
            .iter()
            .any(|resource| resource.id().kind == "ObjectTemplate")
    {
        replay.mark_layer_opaque(layer_ancestry);
    }
    if !is_native {
        for resource in stream.iter_mut() {
            replay.mark_layer_opaque(&resource.ancestry);
            resource.render_state = RenderState::Unrecorded;
        }
    }
    if is_path_resolver {
        replay_path_resolver(replay, stream);
    }
}

/// Returns the entries of all Catalogs in `stream`, for their schemas. They have no file path.
pub fn parse_stream_catalogs(stream: &[TrackedResource]) -> Vec<CatalogFunction> {
    stream
        .iter()
        .flat_map(|resource| catalog::parse_functions(resource.node(), Path::new("")))
        .collect()
}

/// Makes the paths of the third-party configs in `stream` absolute.
fn replay_path_resolver(replay: &BuildReplay, stream: &mut [TrackedResource]) {
    let functions = parse_stream_catalogs(stream);
    for config in stream
        .iter_mut()
        .filter(|tracked| TrackedResource::is_third_party_config(&tracked.resource))
    {
        let function = catalog::find_function(&functions, config.id());
        let provenance = replay.get_provenance(config);
        match path_fields::make_absolute(config.node(), function, &provenance) {
            Ok(resolved_node) => {
                config.resource.node = resolved_node;
                config.has_resolved_paths = true;
            }
            // The real run of the `PathResolver` reports this error.
            Err(_) => config.has_resolved_paths = false,
        }
    }
}
