//! Deserializes typed config from a tree, with errors that point into the source text.

mod deserializer;
mod error;
mod list_or_map;

pub use deserializer::{check_known_keys, deserialize_node};
pub use list_or_map::ListOrMap;
