//! Loads the input of the commands that need a cluster, and opens their connection.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::args::InputArgs;
use super::{build_input, input};
use crate::cluster::{ClusterInput, Connection};
use crate::compose::{OnMissingSource, PreparedBuild};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::layers::BuildReplay;
use crate::localize::Inventory;
use crate::pipeline::{LayerResolver, RunConfig};

/// Reads the directory that `args` name, or else stdin and the config.
///
/// `checked_snapshot` is the file of `snapshot --check`, which is not part of a directory's input.
pub(super) fn load(
    args: &InputArgs,
    checked_snapshot: Option<&Path>,
) -> Result<ClusterInput, Diagnostics> {
    load_input(args, checked_snapshot, OnMissingSource::Fail)
}

/// Like [`load`], for a command that uses only the identities of sources and targets.
pub(super) fn load_without_values(args: &InputArgs) -> Result<ClusterInput, Diagnostics> {
    load_input(args, None, OnMissingSource::SkipStep)
}

fn load_input(
    args: &InputArgs,
    checked_snapshot: Option<&Path>,
    on_missing_source: OnMissingSource,
) -> Result<ClusterInput, Diagnostics> {
    let PreparedBuild {
        resources,
        mut run_config,
        has_external_reads,
    } = match build_input::prepare_for_cluster(args, on_missing_source)? {
        Some(build) => build,
        None => read_unbuilt_input(args, checked_snapshot)?,
    };
    run_config.configure_for_cluster();
    Ok(ClusterInput {
        resources,
        run_config,
        has_source_values: has_external_reads,
        no_rules_warning: input::build_no_rules_error().into_warning(),
    })
}

/// Whether the input that `args` name includes stdin, which can be read only once.
pub(super) fn reads_stdin(args: &InputArgs) -> bool {
    input::get_directory(args).is_none() && build_input::find_build(args).is_none()
}

/// Returns the files and directories that the input is read from.
pub(super) fn list_input_paths(args: &InputArgs) -> Vec<PathBuf> {
    let mut paths = args.flags.to_run_options().observed;
    paths.extend(args.config.clone());
    // If the layers cannot be read, loading the input reports that.
    if let Some((_, path)) = build_input::find_build(args)
        && let Ok(inventory) = Inventory::from_directory(path)
    {
        let files = inventory.replay.used_files.iter();
        let layers: BTreeSet<_> = files.filter_map(|file| file.parent()).collect();
        paths.extend(layers.into_iter().map(PathBuf::from));
    }
    paths
}

fn read_unbuilt_input(
    args: &InputArgs,
    checked_snapshot: Option<&Path>,
) -> Result<PreparedBuild, Diagnostics> {
    let options = args.flags.to_run_options();
    let mut snapshot_files = options.observed.clone();
    snapshot_files.extend(checked_snapshot.map(Path::to_path_buf));
    let input = input::load_input(args, &snapshot_files)?;
    let mut resources = input.resources;
    let mut replay = BuildReplay::default();
    let mut resolver = LayerResolver::new(input.invocation, input.root_directory, &mut replay);
    // The output goes to the cluster, even if the stream has a host's path annotations.
    resolver.in_place = false;
    let run_config = RunConfig::read(&mut resources, &mut resolver, &options)?;
    Ok(PreparedBuild {
        resources,
        run_config,
        has_external_reads: false,
    })
}

/// Opens the connection that the flags in `args` and the config of `input` select.
pub(super) fn connect(args: &InputArgs, input: &ClusterInput) -> Result<Connection, Diagnostic> {
    args.flags.open_connection(input.run_config.live.as_ref())
}
