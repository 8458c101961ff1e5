//! The entry point of the pipeline.

use super::authored_spans::relocate_spans;
use super::external::Connect;
use super::layer_resolver::LayerResolver;
use super::options::RunOptions;
use super::path_resolver;
use super::run_config::RunConfig;
use crate::config;
use crate::diagnostic::Diagnostics;
use crate::engine::EngineOutput;
use crate::krm::Resource;

/// Runs the function config of `resolver` over `resources`. Without a config, only the rules in
/// the stream apply.
///
/// `Err` means that nothing was evaluated. Errors of the evaluation itself are in the output.
pub fn run(
    mut resources: Vec<Resource>,
    resolver: &mut LayerResolver,
    options: &RunOptions,
    connect: &Connect,
) -> Result<EngineOutput, Diagnostics> {
    if let Some(config) = resolver.config()
        && config.id.is_kind(config::GROUP, config::PATH_RESOLVER)
    {
        path_resolver::make_config_paths_absolute(&mut resources, resolver)
            .map_err(|errors| relocate_spans(errors, &resources, resolver))?;
        return Ok(EngineOutput {
            resources,
            found_rules: true,
            ..EngineOutput::default()
        });
    }
    let run_config = RunConfig::read(&mut resources, resolver, options)
        .map_err(|errors| relocate_spans(errors, &resources, resolver))?;
    let cluster = run_config.live.as_ref().map(connect).transpose()?;
    let mut output = run_config.evaluate(resources, cluster.as_deref());
    output.diagnostics = relocate_spans(output.diagnostics, &output.resources, resolver);
    run_config.remove_config_resources(&mut output.resources);
    Ok(output)
}
