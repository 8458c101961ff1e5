//! The flags that several commands share, and their conversion to the options of other modules.
//!
//! clap turns the doc comments of the fields into the `--help` text.

use std::path::PathBuf;
use std::time::Duration;

#[cfg(feature = "cluster")]
use crate::cluster::{Connection, MissingTargets, NamespacedName, WatchOptions};
use crate::compose::Permissions;
use crate::config::{Live, OnUnresolved};
use crate::diagnostic::Diagnostic;
use crate::pipeline::{Cluster, EnvironmentAccess, RunOptions};

const LOAD_RESTRICTORS: [&str; 2] = ["LoadRestrictionsRootOnly", "LoadRestrictionsNone"];

/// The flags that control how rules are evaluated.
#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// The base directory for paths when the host provides none, as in a pipe or a container
    /// [default: the environment variable KRM_SPLICE_ROOT]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Read sources that are not in the stream from saved `kubectl get -o yaml` output
    #[arg(long, value_name = "FILE")]
    observed: Vec<PathBuf>,
    /// Read sources that are not in the stream from a cluster
    #[arg(long)]
    live: bool,
    /// Allow `sourceEnv` to read this environment variable
    #[arg(long = "allow-env", value_name = "NAME")]
    allowed_variables: Vec<String>,
    /// The kubeconfig file for the cluster connection
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context for the cluster connection
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The action to take when a source object exists but its field does not
    #[arg(long, value_name = "ACTION")]
    on_unresolved: Option<OnUnresolved>,
    /// Remove krm-splice's annotations and local-config objects, and the resolved entries of kpt's
    /// annotation
    #[arg(long)]
    cleanup: bool,
    /// The default namespace for objects without `metadata.namespace`
    #[arg(long, value_name = "NAME", overrides_with = "namespace")]
    namespace: Option<String>,
}

/// The flags that control the programs that a build starts.
#[derive(clap::Args)]
pub(super) struct ExecFlags {
    /// Allow a kustomization or Composition to run other programs and containers
    #[arg(long)]
    enable_exec: bool,
    /// A Catalog whose programs may run if their digests match
    #[arg(long = "trusted-catalog", value_name = "FILE")]
    trusted_catalogs: Vec<PathBuf>,
    /// The timeout for each program that a build runs
    #[arg(long = "timeout", value_name = "SECONDS", default_value_t = 300)]
    timeout_seconds: u32,
    #[command(flatten)]
    kustomize: KustomizeFlags,
}

/// The flags that are passed on to kustomize.
#[derive(clap::Args)]
struct KustomizeFlags {
    /// Allow kustomize to run Helm for `helmCharts`
    #[arg(long)]
    enable_helm: bool,
    /// Whether a kustomization may load files from outside its directory
    #[arg(long, value_name = "MODE", value_parser = LOAD_RESTRICTORS)]
    load_restrictor: Option<String>,
    /// The Helm executable
    #[arg(long, value_name = "PROGRAM")]
    helm_command: Option<String>,
    /// The Kubernetes version that Helm assumes
    #[arg(long, value_name = "VERSION")]
    helm_kube_version: Option<String>,
    /// An API version that Helm assumes to be available
    #[arg(long, value_name = "API_VERSION")]
    helm_api_versions: Vec<String>,
    /// Has no effect; `--enable-exec` enables plugins
    #[arg(long = "enable-alpha-plugins", hide = true)]
    _enable_alpha_plugins: bool,
}

/// The flags of `remediate` that need additional permissions, and which `rbac` therefore shares.
#[cfg(feature = "cluster")]
#[derive(clap::Args)]
pub(super) struct AccessFlags {
    /// Create the targets that do not exist, as for a first install
    #[arg(long)]
    create_missing: bool,
    /// Write only while holding this Lease, so that several replicas can run
    #[arg(long, value_name = "NAMESPACE/NAME")]
    lease: Option<NamespacedName>,
}

#[cfg(feature = "cluster")]
impl AccessFlags {
    /// Converts the flags to the options of a watcher that has no HTTP endpoints.
    pub fn to_watch_options(&self) -> WatchOptions {
        WatchOptions {
            missing_targets: if self.create_missing {
                MissingTargets::Create
            } else {
                MissingTargets::Report
            },
            lease: self.lease.clone(),
            listen_address: None,
        }
    }
}

impl RunFlags {
    /// Converts the flags to options. An empty `--namespace` counts as not given.
    pub fn to_run_options(&self) -> RunOptions {
        let namespace = self.namespace.clone();
        RunOptions {
            root: self.root.clone().or_else(get_root_from_environment),
            observed: self.observed.clone(),
            live: self.live,
            environment: EnvironmentAccess::Listed(self.allowed_variables.clone()),
            on_unresolved: self.on_unresolved,
            cleanup: self.cleanup,
            namespace: namespace.filter(|namespace| !namespace.is_empty()),
            ..RunOptions::default()
        }
    }

    /// Opens a connection. `--context` takes precedence over the context in the config's `live`.
    #[cfg(feature = "cluster")]
    pub fn open_connection(&self, live: Option<&Live>) -> Result<Connection, Diagnostic> {
        let config_context = live.and_then(|live| live.context.as_deref());
        let context = self.context.as_deref().or(config_context);
        Connection::open(self.kubeconfig.as_deref(), context)
    }

    /// Opens the connection from which `pipeline` reads live objects.
    #[cfg(feature = "cluster")]
    pub fn connect(&self, live: &Live) -> Result<Box<dyn Cluster>, Diagnostic> {
        Ok(Box::new(self.open_connection(Some(live))?))
    }

    /// Always fails, because this build has no cluster client.
    #[cfg(not(feature = "cluster"))]
    pub fn connect(&self, _live: &Live) -> Result<Box<dyn Cluster>, Diagnostic> {
        let message =
            "cannot read live objects: krm-splice was built without the `cluster` feature";
        let help = "reinstall krm-splice with its default features, or use `--observed`";
        Err(Diagnostic::error(message).with_help(help))
    }
}

impl ExecFlags {
    /// Converts the flags to the permissions of a build.
    pub fn to_permissions(&self) -> Permissions {
        Permissions {
            enable_exec: self.enable_exec,
            enable_helm: self.kustomize.enable_helm,
            kustomize_flags: self.kustomize.to_arguments(),
            trusted_catalogs: self.trusted_catalogs.clone(),
            timeout: Duration::from_secs(self.timeout_seconds.into()),
        }
    }
}

impl KustomizeFlags {
    /// Returns the flags that have values, as arguments of `kustomize build`.
    fn to_arguments(&self) -> Vec<String> {
        let mut arguments = Vec::new();
        for (name, values) in [
            ("load-restrictor", self.load_restrictor.as_slice()),
            ("helm-command", self.helm_command.as_slice()),
            ("helm-kube-version", self.helm_kube_version.as_slice()),
            ("helm-api-versions", self.helm_api_versions.as_slice()),
        ] {
            arguments.extend(values.iter().map(|value| format!("--{name}={value}")));
        }
        arguments
    }
}

/// kustomize passes no arguments to a container, so the image sets this variable for `--root`.
fn get_root_from_environment() -> Option<PathBuf> {
    let directory = std::env::var_os("KRM_SPLICE_ROOT")?;
    if directory.is_empty() {
        return None;
    }
    Some(directory.into())
}
