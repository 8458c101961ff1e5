//! One whole run of the function: reads its configs and files, evaluates the stream, and fetches
//! what the stream lacks. It knows nothing of command-line flags.

mod authored_spans;
mod environment;
mod external;
pub mod final_names;
mod host;
mod kpt_config;
mod layer_resolver;
mod options;
mod path_resolver;
mod replayed_run;
mod run;
mod run_config;
mod spelling;
mod splice_loader;

#[cfg(feature = "cli")]
pub use environment::EnvironmentAccess;
#[cfg(feature = "cluster")]
pub use external::Precedence;
pub use external::{Cluster, Connect};
pub use host::{Host, Invocation};
pub use layer_resolver::LayerResolver;
pub use options::RunOptions;
pub use run::run;
pub use run_config::RunConfig;
pub use splice_loader::RUN_SETTINGS;
