//! Builds the kustomization or Composition that the argument of a command names.

use std::path::Path;

use super::args::InputArgs;
use super::output;
use crate::compose::{self, BuildOptions, BuildOutput, CompositionRunner};
#[cfg(feature = "cluster")]
use crate::compose::{OnMissingSource, PreparedBuild};
use crate::diagnostic::Diagnostics;
use crate::fs::read_source_file;
use crate::krm::Stream;
use crate::layers::{self, BuildReplay};
#[cfg(feature = "cluster")]
use crate::pipeline::Precedence;
use crate::pipeline::RunOptions;

/// The two kinds of input that require a build.
#[derive(Clone, Copy)]
pub(super) enum BuildKind {
    Kustomization,
    Composition,
}

impl BuildKind {
    /// Returns the kind of the build at `path`. `None` for any other file or directory.
    pub fn detect(path: &Path) -> Option<Self> {
        if layers::find_composition_file(path).is_some() || contains_composition(path) {
            return Some(Self::Composition);
        }
        layers::find_kustomization_file(path).map(|_| Self::Kustomization)
    }

    /// Builds `path`, and passes on the messages of kustomize.
    pub fn run(self, path: &Path, options: &BuildOptions) -> Result<BuildOutput, Diagnostics> {
        let build_output = match self {
            Self::Kustomization => compose::build_kustomization(path, options)?,
            Self::Composition => {
                let mut replay = BuildReplay::default();
                let composition = layers::load_composition(&mut replay, path, "")?;
                CompositionRunner::new(&mut replay, options).run_for_apply(composition)?
            }
        };
        if !build_output.kustomize_stderr.is_empty() {
            output::print_to_stderr(&build_output.kustomize_stderr);
        }
        Ok(build_output)
    }

    /// Builds `path` up to its final evaluation.
    #[cfg(feature = "cluster")]
    pub fn prepare(
        self,
        path: &Path,
        options: &BuildOptions,
        on_missing_source: OnMissingSource,
    ) -> Result<PreparedBuild, Diagnostics> {
        match self {
            Self::Kustomization => compose::prepare_kustomization(path, options),
            Self::Composition => {
                let mut replay = BuildReplay::default();
                let composition = layers::load_composition(&mut replay, path, "")?;
                CompositionRunner::new(&mut replay, options).prepare(composition, on_missing_source)
            }
        }
    }
}

/// Returns the build that `args` name. A kpt package is read as it is, whatever else it contains.
pub(super) fn find_build(args: &InputArgs) -> Option<(BuildKind, &Path)> {
    let path = args.config.as_deref()?;
    if path.join("Kptfile").is_file() {
        return None;
    }
    Some((BuildKind::detect(path)?, path))
}

/// Runs the build that `args` name, if there is one, and records each write in its `trace`.
pub(super) fn build_with_trace(args: &InputArgs) -> Result<Option<BuildOutput>, Diagnostics> {
    let Some((kind, path)) = find_build(args) else {
        return Ok(None);
    };
    let options = BuildOptions {
        run_options: RunOptions {
            trace: true,
            ..args.flags.to_run_options()
        },
        permissions: args.exec.to_permissions(),
        connect: &|live| args.flags.connect(live),
    };
    kind.run(path, &options).map(Some)
}

/// Prepares the build that `args` name, if there is one, for a command that needs a cluster.
#[cfg(feature = "cluster")]
pub(super) fn prepare_for_cluster(
    args: &InputArgs,
    on_missing_source: OnMissingSource,
) -> Result<Option<PreparedBuild>, Diagnostics> {
    let Some((kind, path)) = find_build(args) else {
        return Ok(None);
    };
    // The earlier `Splice` steps of a Composition read the cluster too.
    let options = BuildOptions {
        run_options: RunOptions {
            live: true,
            precedence: Precedence::Cluster,
            // Only a traced step reports its external reads.
            trace: true,
            ..args.flags.to_run_options()
        },
        permissions: args.exec.to_permissions(),
        connect: &|live| args.flags.connect(live),
    };
    kind.prepare(path, &options, on_missing_source).map(Some)
}

/// Whether `path` is a regular file with a Composition. A pipe is not read, since that empties it.
fn contains_composition(path: &Path) -> bool {
    path.is_file()
        && read_source_file(path)
            .and_then(Stream::parse)
            .is_ok_and(|stream| {
                stream
                    .roots()
                    .any(|root| root.get_str("kind") == "Composition")
            })
}
