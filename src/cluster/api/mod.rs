//! Requests to the API server: configuration, credentials, retries and discovery.
//!
//! Nothing here knows about rules. [`Connection`] is the entry point.

mod client;
mod connection;
mod credentials;
mod discovery;
mod errors;
mod kubeconfig;
mod object_key;
mod proxy;
mod transport;

pub use client::{Client, FIELD_MANAGER, WriteMode};
pub use connection::{Connection, FetchResult};
pub use errors::{Redaction, find_status_code, format_root_cause};
pub use object_key::{Collection, NamespacedName, ObjectKey, get_resource_version};
