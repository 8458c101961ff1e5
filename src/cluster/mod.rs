//! Everything that needs a cluster. This is the only module that opens a network connection.
//!
//! [`Connection`] fetches source objects for the engine, which decides what the targets contain.
//! Each module imports only the ones above it:
//!
//! | Module                           | Job                                                    |
//! |----------------------------------|--------------------------------------------------------|
//! | `api`                            | Kubeconfig, credentials, discovery and requests        |
//! | `fields`                         | Find, compare and patch the fields of a live object    |
//! | `input`, `target`, `report`      | What is evaluated, what may be written, and the result |
//! | `reconcile`, `outputs`           | Check one target; find former outputs of templates     |
//! | `reduce`                         | Keep only the fields of a live object that rules read  |
//! | `drift`, `snapshot`, `watch`     | The commands, except for their input and output        |
//! | `rbac`                           | The permissions that `watch` needs                     |

mod api;
mod drift;
mod fields;
mod input;
mod outputs;
mod rbac;
mod reconcile;
mod reduce;
mod report;
mod snapshot;
mod target;
mod watch;

pub use api::{Connection, NamespacedName};
pub use drift::{detect_drift, remediate_once};
pub use input::ClusterInput;
pub use rbac::build_rbac_objects;
pub use report::TargetReport;
pub use snapshot::{list_stale_objects, take_snapshot};
pub use target::MissingTargets;
pub use watch::{Reloader, WatchOptions, run_until_shutdown};
