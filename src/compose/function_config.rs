//! Runs a Composition that a host passes to krm-splice as its function config.
//!
//! The host determines which method of [`CompositionRunner`] applies.

use super::options::{BuildOptions, BuildOutput};
use super::runner::CompositionRunner;
use crate::diagnostic::Diagnostics;
use crate::krm::Resource;
use crate::layers::{self, Composition};
use crate::pipeline::{Host, LayerResolver};

/// Runs the Composition that is the config of `resolver`, with `input` as its first step's input.
pub fn run_as_function(
    mut input: Vec<Resource>,
    mut resolver: LayerResolver,
    options: &BuildOptions,
) -> Result<BuildOutput, Diagnostics> {
    let config = resolver.track_config()?;
    let is_under_kustomize = matches!(resolver.host, Host::Kustomize(_));
    if is_under_kustomize {
        // kustomize passes a generator its own config as input.
        let config_ref = config.id().to_object_ref();
        input.retain(|resource| resource.id.to_object_ref() != config_ref);
    }
    let composition = Composition {
        input: resolver.track_input(&input)?,
        ..layers::merge_composition(resolver.replay, &config)?
    };

    let runner = CompositionRunner::new(resolver.replay, options).with_in_place(resolver.in_place);
    if is_under_kustomize {
        runner.run_under_kustomize(composition, input)
    } else if resolver.in_place {
        runner.run_in_place(composition, input, config.id())
    } else {
        runner.run_standalone(composition, input)
    }
}
