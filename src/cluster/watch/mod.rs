//! `remediate --watch`: keeps targets correct while they, their sources and the input change.
//!
//! [`run_until_shutdown`] evaluates and writes on the calling thread. The watches, the Lease, the
//! Events and the HTTP endpoints are background tasks, which send it messages.

mod backoff;
mod endpoints;
mod events;
mod lease;
mod logging;
mod main_loop;
mod message;
mod metrics;
mod reload;
mod session;
mod shutdown;
mod versions;
mod watcher;

pub use main_loop::{WatchOptions, run_until_shutdown};
pub use reload::Reloader;
pub use versions::WatchScope;
