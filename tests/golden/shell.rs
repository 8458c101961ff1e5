//! [`TestDirectory`], a temporary directory in which bash scripts run with the built binary.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{Context, Result};
use regex::Regex;
use tempfile::TempDir;

use crate::prerequisite::Prerequisite;

/// The directory that contains `Cargo.toml`. Scripts read it from `$PROJECT`.
pub const PROJECT_ROOT: &str = env!("CARGO_MANIFEST_DIR");
const BINARY_PATH: &str = env!("CARGO_BIN_EXE_krm-splice");

/// Precedes every script.
const SCRIPT_PRELUDE: &str = r#"set -euo pipefail
kbuild() { kustomize build --enable-alpha-plugins --enable-exec "$@"; }
"#;

/// Matches a status line of kpt. Group 1 is the line without its duration.
static KPT_STATUS_LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)^(\[(?:PASS|FAIL)\] ".*") in [0-9.]+m?s$"#).unwrap());

/// The working directory of one test. It is deleted on drop.
pub struct TestDirectory {
    path: PathBuf,
    _parent: TempDir,
}

/// The result of a script, with normalized output.
pub struct ScriptOutput {
    pub stdout: String,
    pub stderr: String,
    /// -1 if a signal terminated the script.
    pub exit_code: i32,
}

impl TestDirectory {
    /// Creates an empty directory.
    pub fn create() -> Result<Self> {
        let parent = tempfile::tempdir().context("cannot create a temporary directory")?;
        let canonical_parent = fs::canonicalize(parent.path())
            .with_context(|| format!("cannot resolve {}", parent.path().display()))?;
        // Messages can contain the name of the directory, so it is the same in every run.
        let path = canonical_parent.join("case");
        fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self {
            path,
            _parent: parent,
        })
    }

    /// Writes `content` to `relative_path`, and creates the parent directories.
    pub fn write_file(&self, relative_path: &str, content: &str) -> Result<()> {
        let path = self.path.join(relative_path);
        if let Some(directory) = path.parent() {
            fs::create_dir_all(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
        }
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Runs `script` with bash in this directory, with the built binary first on `PATH`.
    ///
    /// For [`Prerequisite::Cluster`], the script gets its own API server and kubeconfig. Any other
    /// script gets an empty kubeconfig.
    pub fn run_script(&self, script: &str, prerequisite: Prerequisite) -> Result<ScriptOutput> {
        let launcher = if prerequisite == Prerequisite::Cluster {
            format!("{PROJECT_ROOT}/tests/with-cluster")
        } else {
            "env".to_owned()
        };
        let output = Command::new(&launcher)
            .args(["bash", "-c", &format!("{SCRIPT_PRELUDE}{script}")])
            .current_dir(&self.path)
            .env("PATH", build_search_path()?)
            .env("KUBECONFIG", "/dev/null")
            .env("PROJECT", PROJECT_ROOT)
            .env("LC_ALL", "C")
            .env("HELM_DATA_HOME", self.path.with_file_name("helm"))
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run {launcher} in {}", self.path.display()))?;
        let stdout = String::from_utf8(output.stdout).context("stdout is not UTF-8")?;
        let stderr = String::from_utf8(output.stderr).context("stderr is not UTF-8")?;
        Ok(ScriptOutput {
            stdout: self.normalize_output(&stdout),
            stderr: self.normalize_output(&stderr),
            exit_code: output.status.code().unwrap_or(-1),
        })
    }

    /// Removes what differs between runs: the path of this directory and the durations from kpt.
    fn normalize_output(&self, output: &str) -> String {
        let output = output.replace(&self.path.display().to_string(), "$PWD");
        KPT_STATUS_LINE.replace_all(&output, "$1").into_owned()
    }
}

/// Returns the inherited `PATH`, preceded by the directory of the built binary.
fn build_search_path() -> Result<String> {
    let binary_directory = Path::new(BINARY_PATH)
        .parent()
        .with_context(|| format!("{BINARY_PATH} has no parent directory"))?;
    let inherited_path = env::var("PATH").unwrap_or_default();
    Ok(format!("{}:{inherited_path}", binary_directory.display()))
}
