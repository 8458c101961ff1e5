//! The commands and their arguments, starting from [`Cli`].
//!
//! clap turns the doc comments of `Cli`, of its commands, and of fields and `ValueEnum` variants
//! into the `--help` text.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

#[cfg(feature = "cluster")]
use super::flags::AccessFlags;
use super::flags::{ExecFlags, RunFlags};

/// The name of the executable.
pub(super) const PROGRAM_NAME: &str = "krm-splice";

const EXAMPLES: &str = "\
Examples:
  krm-splice build overlays/prod                 build a kustomization or a Composition
  krm-splice check overlays/prod                 verify that all of its rules succeed
  krm-splice explain overlays/prod               show the source of each value
  krm-splice < resources.yaml                    apply the rules in annotations and comments
  krm-splice splice.yaml < resources.yaml        also apply the rules of a config";

/// Copies values into Kubernetes resources while they are rendered.
///
/// With no command it is a KRM function: it reads a ResourceList, a List or a plain YAML or JSON
/// stream on stdin, and writes the same form to stdout.
#[derive(Parser)]
#[command(name = PROGRAM_NAME, version, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub function: InputArgs,
    /// Report errors through stdout, since Helm 4 discards the stderr of a post-renderer
    #[arg(long)]
    pub helm: bool,
}

/// The subcommands.
#[derive(Subcommand)]
pub(super) enum Command {
    /// Fail if running the function would change a value, report an error or find no rules
    Check(InputArgs),
    /// Show each target with its source, value and layer
    Explain(ExplainArgs),
    /// List the local files that a kustomization, kpt package or Composition passes to functions
    Files(FilesArgs),
    /// Create a self-contained copy that builds to the same output
    Localize(LocalizeArgs),
    /// Build a kustomization or a Composition, with all substitutions applied
    Build(BuildArgs),
    /// Rewrite the vars and replacements of kustomizations as rules, and verify the output
    Migrate(MigrateArgs),
    /// Show how a cluster differs in the fields that rules write
    #[cfg(feature = "cluster")]
    Drift(DriftArgs),
    /// Correct the fields that rules write in a cluster
    #[cfg(feature = "cluster")]
    Remediate(RemediateArgs),
    /// Print the fields that rules read from a cluster, as a file for `observed`
    #[cfg(feature = "cluster")]
    Snapshot(SnapshotArgs),
    /// Print the Roles and bindings that `remediate --watch` needs
    #[cfg(feature = "cluster")]
    Rbac(RbacArgs),
    /// Put the tokens back into a rendered stream, and remove what rendering added
    Unrender,
    /// Print the JSON Schema of the configs and the annotation, for editors
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages to a directory
    ManPages { directory: PathBuf },
}

/// The arguments of every command that evaluates a directory or the stream on stdin.
#[derive(Args)]
#[group(skip)]
pub(super) struct InputArgs {
    /// A file with a Splice, a PathResolver or a Composition, whose paths are relative to it. A
    /// command also takes, in place of stdin, the directory of a kustomization, Composition, kpt
    /// package or plain manifests
    #[arg(value_name = "CONFIG|DIR")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub flags: RunFlags,
    #[command(flatten)]
    pub exec: ExecFlags,
}

/// The arguments of `krm-splice explain`.
#[derive(Args)]
pub(super) struct ExplainArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// The output format
    #[arg(long, default_value = "text")]
    pub format: ExplainFormat,
}

/// The output formats of `krm-splice explain`.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum ExplainFormat {
    Text,
    Json,
    Mermaid,
}

/// The arguments of `krm-splice files`.
#[derive(Args)]
pub(super) struct FilesArgs {
    /// The directory of a kustomization, kpt package or Composition
    #[arg(value_name = "DIR", default_value = ".")]
    pub directory: PathBuf,
    /// Also list the files that the host itself reads
    #[arg(long = "all")]
    pub include_host_files: bool,
    /// The output format
    #[arg(long, default_value = "text")]
    pub format: FilesFormat,
}

/// The output formats of `krm-splice files`.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum FilesFormat {
    Text,
    Json,
}

/// The arguments of `krm-splice localize`.
#[derive(Args)]
pub(super) struct LocalizeArgs {
    /// The directory of a kustomization, kpt package or Composition
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    /// The directory to create, with the same layout as `--scope`
    #[arg(value_name = "OUT")]
    pub output_directory: PathBuf,
    /// A directory that contains every layer [default: DIR]
    #[arg(long, value_name = "DIR")]
    pub scope: Option<PathBuf>,
}

/// The arguments of `krm-splice build`.
#[derive(Args)]
pub(super) struct BuildArgs {
    /// The directory of a kustomization or Composition, a Composition file, or a URL for kustomize
    #[arg(value_name = "DIR", default_value = ".")]
    pub path: PathBuf,
    /// Write to this file, or to one file for each object if it is an existing directory
    #[arg(
        short,
        long = "output",
        value_name = "PATH",
        conflicts_with = "show_steps"
    )]
    pub output_path: Option<PathBuf>,
    /// Print a Composition's merged steps and the layer of each path, without running the steps
    #[arg(long)]
    pub show_steps: bool,
    #[command(flatten)]
    pub flags: RunFlags,
    #[command(flatten)]
    pub exec: ExecFlags,
}

/// The arguments of `krm-splice migrate`.
#[derive(Args)]
pub(super) struct MigrateArgs {
    /// The kustomizations that you build. The local layers below them are migrated too
    #[arg(value_name = "DIR", required = true)]
    pub directories: Vec<PathBuf>,
    /// Print the edits as a diff and verify them, but change no file
    #[arg(long)]
    pub dry_run: bool,
    /// Migrate even if the output changes
    #[arg(long)]
    pub accept_changes: bool,
    /// Do not require the overlays in or below this directory to be named
    #[arg(long = "ignore-overlay", value_name = "DIR")]
    pub ignored_overlays: Vec<PathBuf>,
    #[command(flatten)]
    pub flags: RunFlags,
    #[command(flatten)]
    pub exec: ExecFlags,
}

/// The arguments of `krm-splice drift`.
#[cfg(feature = "cluster")]
#[derive(Args)]
pub(super) struct DriftArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// The output format
    #[arg(long, default_value = "text")]
    pub format: DriftFormat,
}

/// The output formats of `krm-splice drift`.
#[cfg(feature = "cluster")]
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum DriftFormat {
    Text,
    Json,
}

/// The arguments of `krm-splice remediate`.
#[cfg(feature = "cluster")]
#[derive(Args)]
#[command(mut_arg("lease", |lease| lease.requires("watch")))]
pub(super) struct RemediateArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// Keep running, and correct targets whenever they, their sources or the files in DIR change
    #[arg(long)]
    pub watch: bool,
    /// Serve /healthz, /readyz and /metrics on this host and port
    #[arg(long, value_name = "ADDRESS", requires = "watch")]
    pub listen: Option<String>,
    #[command(flatten)]
    pub access: AccessFlags,
}

/// The arguments of `krm-splice snapshot`.
#[cfg(feature = "cluster")]
#[derive(Args)]
pub(super) struct SnapshotArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// Print nothing, and exit with 1 if this snapshot is stale
    #[arg(long, value_name = "FILE")]
    pub check: Option<PathBuf>,
}

/// The arguments of `krm-splice rbac`.
#[cfg(feature = "cluster")]
#[derive(Args)]
pub(super) struct RbacArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// The ServiceAccount that runs `remediate --watch`
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pub service_account: crate::cluster::NamespacedName,
    #[command(flatten)]
    pub access: AccessFlags,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn help_describes_command_instead_of_flattened_struct() {
        let command = Cli::command();
        command.clone().debug_assert();
        for command in command.get_subcommands().chain([&command]) {
            let about = command.get_about().unwrap().to_string();
            assert!(!about.starts_with("The "), "{about}");
        }
    }
}
