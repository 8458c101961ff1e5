//! [`FieldRef`], the address of one writable value in a resource.

use std::fmt;

use crate::krm::{annotations, fields};
use crate::rules;
use crate::yaml::NodePath;

/// A node of a resource, or a node of the document that one of its strings contains.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldRef {
    /// The path from the root of the resource.
    pub path: NodePath,
    /// Whether the string at `path` is decoded on reading and encoded on writing.
    pub is_base64: bool,
    /// The path inside the embedded document. It starts with the index of a YAML document.
    pub embedded_path: Option<NodePath>,
    /// Whether the resource is a Secret, where even the keys of an embedded document are secret.
    pub is_secret: bool,
}

impl FieldRef {
    /// Returns `path` followed by `embedded_path`. Two fields overlap if the full path of one
    /// starts with that of the other.
    pub fn to_full_path(&self) -> NodePath {
        match &self.embedded_path {
            Some(embedded_path) => self.path.join_segments(embedded_path),
            None => self.path.clone(),
        }
    }
}

impl fmt::Display for FieldRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.embedded_path {
            Some(_) if self.is_secret => write!(formatter, "{path} > (masked)"),
            Some(embedded) => write!(formatter, "{path} > {}", NodePath::from(&embedded[1..])),
            None => path.fmt(formatter),
        }
    }
}

/// Whether `path` is in an annotation that configures rendering or is a copy of the resource. Those
/// are never searched for tokens.
pub fn is_exempt_annotation(path: &NodePath) -> bool {
    fields::get_annotation_key(path).is_some_and(|key| {
        annotations::is_control_annotation(key)
            || rules::is_kluctl_annotation(key)
            || key == annotations::LAST_APPLIED
    })
}
