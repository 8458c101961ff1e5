//! [`RunOptions`], the settings that the caller of a run passes.

use std::path::PathBuf;
use std::sync::Arc;

use super::environment::EnvironmentAccess;
use super::external::Precedence;
use crate::config::OnUnresolved;
use crate::diagnostic::SourceFile;

/// The caller's settings. Each one overrides the same setting in the function config.
#[derive(Clone, Default)]
pub struct RunOptions {
    /// The directory that local paths are relative to when the host does not say.
    pub root: Option<PathBuf>,
    /// Files with saved `kubectl get -o yaml` output.
    pub observed: Vec<PathBuf>,
    /// Like `observed`, for text that is already loaded.
    pub observed_sources: Vec<Arc<SourceFile>>,
    /// Whether to read from a cluster what the stream lacks.
    pub live: bool,
    /// Whether the snapshot or the cluster supplies a resource that both have.
    pub precedence: Precedence,
    /// The environment variables that `sourceEnv` may read.
    pub environment: EnvironmentAccess,
    pub on_unresolved: Option<OnUnresolved>,
    /// Whether to remove the annotations and resources that configure rendering.
    pub cleanup: bool,
    /// The namespace of resources that have none.
    pub namespace: Option<String>,
    /// Whether the caller only writes the resources back into their stream.
    pub emit_text_patches: bool,
    /// Whether the resources are kustomize's output with their name history, so that the run must
    /// add the name hashes and remove that history.
    pub finalize_names: bool,
    /// Whether to collect a trace of all writes.
    pub trace: bool,
}
