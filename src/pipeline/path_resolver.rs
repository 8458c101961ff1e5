//! `kind: PathResolver`: makes the paths in the configs of other functions absolute, so that they
//! work from any overlay.

use std::path::Path;

use super::layer_resolver::LayerResolver;
use crate::config::{self, PathResolverSpec};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::krm::Resource;
use crate::layers::catalog::{self, CatalogFunction};
use crate::layers::{TrackedResource, path_fields};

/// Rewrites the relative paths in each function config among `resources`.
pub(super) fn make_config_paths_absolute(
    resources: &mut [Resource],
    resolver: &mut LayerResolver,
) -> Result<(), Diagnostics> {
    if let Some(config) = resolver.config() {
        config::check_kind(config)?;
        config::read_spec::<PathResolverSpec>(config)?;
    }
    if resolver.in_place {
        return Err(Diagnostic::error(
            "PathResolver does not run in place under kpt: it would write this machine's paths \
             into the package",
        )
        .with_help("use it in a kustomization, or run the functions from a Composition")
        .into());
    }
    let functions: Vec<CatalogFunction> = resources
        .iter()
        .flat_map(|resource| catalog::parse_functions(&resource.node, Path::new("")))
        .collect();
    let mut diagnostics = Diagnostics::default();
    for resource in resources {
        if TrackedResource::is_third_party_config(resource)
            && let Err(diagnostic) = make_paths_absolute(resource, &functions, resolver)
        {
            diagnostics.push(diagnostic.with_resource(resource.to_locator()));
        }
    }
    diagnostics.into_result()?;
    Ok(())
}

fn make_paths_absolute(
    config: &mut Resource,
    functions: &[CatalogFunction],
    resolver: &mut LayerResolver,
) -> Result<(), Diagnostic> {
    let function = catalog::find_function(functions, &config.id);
    let fields = path_fields::find_config_paths(&config.node, function)?;
    if !fields.iter().all(|field| field.is_absolute()) {
        let provenance = resolver.resolve_provenance(config);
        config.node = path_fields::make_absolute(&config.node, function, &provenance)?;
    }
    Ok(())
}
