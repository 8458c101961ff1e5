//! Infers the type of a field that has no schema from the end of its path.
//!
//! Custom kinds embed metadata, label selectors and containers at any depth.

use super::field_type::FieldType;
use crate::yaml::PathSegment;

/// Returns the type that `path` implies, if it ends like a string of metadata or of a container.
pub(super) fn infer_field_type(path: &[PathSegment]) -> Option<FieldType> {
    let [ancestors @ .., parent, field] = path else {
        return None;
    };
    let grandparent_key = ancestors.last().and_then(PathSegment::as_key);
    // An index has no key, so it is `None`.
    match (grandparent_key, parent.as_key(), field.as_key()) {
        (Some("metadata"), Some("labels" | "annotations"), Some(_)) => Some(FieldType::String),
        (_, Some("matchLabels" | "nodeSelector"), Some(_))
        | (_, Some("args" | "command"), None)
        | (Some("env"), None, Some("value")) => Some(FieldType::StringIfScalar),
        _ => None,
    }
}
