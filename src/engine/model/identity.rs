//! [`IdentityChange`]: the name and the namespace of a resource before and after the rules.

use crate::yaml::{Node, Text};

/// `metadata.name` and `metadata.namespace`. A field that is absent is the empty string.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub name: Text,
    pub namespace: Text,
}

/// The identity of a resource whose name or namespace a rule writes, or wrote in an earlier run.
#[derive(Clone, Debug, PartialEq)]
pub struct IdentityChange {
    pub authored: Identity,
    pub rendered: Identity,
}

impl Identity {
    /// Reads the identity of the resource `root`.
    pub fn from_node(root: &Node) -> Self {
        let metadata = root.get("metadata");
        let read_field = |key| metadata.map_or("", |metadata| metadata.get_str(key)).into();
        Self {
            name: read_field("name"),
            namespace: read_field("namespace"),
        }
    }

    /// Returns `self` with the fields that are set replaced.
    pub fn with_fields(self, name: Option<&Text>, namespace: Option<&Text>) -> Self {
        Self {
            name: name.cloned().unwrap_or(self.name),
            namespace: namespace.cloned().unwrap_or(self.namespace),
        }
    }
}
