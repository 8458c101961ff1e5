//! [`Permissions`]: the caller's restrictions on the programs that a build starts.

use std::path::PathBuf;
use std::time::Duration;

/// The programs that a build may start, and how long each may run.
#[derive(Clone, Default)]
pub struct Permissions {
    /// Allows any program or container, and enables kustomize's plugins and Helm.
    pub enable_exec: bool,
    /// Allows kustomize to run Helm, even without `enable_exec`.
    pub enable_helm: bool,
    /// Further arguments of `kustomize build`, such as `--load-restrictor=LoadRestrictionsNone`.
    pub kustomize_flags: Vec<String>,
    /// Catalog files whose programs may run without `enable_exec` if their digests match.
    pub trusted_catalogs: Vec<PathBuf>,
    /// The time after which a child process is killed.
    pub timeout: Duration,
}
