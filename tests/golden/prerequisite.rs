//! [`Prerequisite`], the external tools that a golden test needs.

use std::env;

use anyhow::{Result, bail};

/// What a test needs in addition to bash and the built binary.
#[derive(Clone, Copy, PartialEq)]
pub enum Prerequisite {
    None,
    /// The programs that run KRM functions, such as kustomize and kpt.
    Hosts,
    /// A local API server, which `tests/with-cluster` starts.
    Cluster,
}

impl Prerequisite {
    /// Returns the label that the test runner prints before the test's name.
    pub fn label(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Hosts => "hosts",
            Self::Cluster => "cluster",
        }
    }

    /// Fails if a required tool is not on `PATH`.
    pub fn check_tools_installed(self) -> Result<()> {
        let required_tools: &[&str] = match self {
            Self::None => &[],
            Self::Hosts => &[
                "kustomize",
                "kpt",
                "kubectl",
                "helm",
                "yq",
                "helm3",
                "kustomize-5.4",
            ],
            Self::Cluster => &["kustomize", "kpt", "kubectl", "etcd", "kube-apiserver"],
        };
        let search_path = env::var_os("PATH").unwrap_or_default();
        for tool in required_tools {
            if !env::split_paths(&search_path).any(|directory| directory.join(tool).is_file()) {
                bail!("{tool} is not on PATH; `.ci/install-hosts DIR` installs it");
            }
        }
        Ok(())
    }
}
