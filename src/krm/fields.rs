//! The fields that have a special meaning: Secret data, base64 maps and the identity of an object.
//!
//! The `schema` module has the types of fields.

use super::annotations;
use super::identity::ResourceId;
use crate::diagnostic::Diagnostic;
use crate::yaml::{Node, NodePath};

/// The keys of the fields of a Secret that contain secret data.
pub const SECRET_FIELDS: [&[&str]; 3] = [
    &["data"],
    &["stringData"],
    &["metadata", "annotations", annotations::LAST_APPLIED],
];

/// The keys of the fields that make up a [`ResourceId`].
const IDENTITY_FIELDS: [&[&str]; 4] = [
    &["apiVersion"],
    &["kind"],
    &["metadata", "name"],
    &["metadata", "namespace"],
];

/// Returns the key of the top-level map whose values are base64, if the object `id` has one.
pub fn get_base64_map_key(id: &ResourceId) -> Option<&'static str> {
    if id.is_secret() {
        Some("data")
    } else if id.is_kind("", "ConfigMap") {
        Some("binaryData")
    } else {
        None
    }
}

/// Returns whether the field at `path` in the object `id` is encoded as base64.
pub fn is_base64(id: &ResourceId, path: &NodePath) -> bool {
    path.len() == 2 && get_base64_map_key(id).is_some_and(|key| path.get_key(0) == Some(key))
}

/// Returns whether the object `id` is a Secret, and `path` is in its `data` or `stringData`.
pub fn is_secret_data(id: &ResourceId, path: &NodePath) -> bool {
    id.is_secret() && matches!(path.get_key(0), Some("data" | "stringData"))
}

/// Returns the path in `stringData` that supplies the value at `path`, if `path` is in the `data`
/// of the Secret `id`.
pub fn get_string_data_path(id: &ResourceId, path: &NodePath) -> Option<NodePath> {
    if !id.is_secret() || path.get_key(0) != Some("data") {
        return None;
    }
    Some(NodePath::from_keys(&["stringData"]).join_segments(&path[1..]))
}

/// Returns whether a write to `path` can change the `apiVersion`, kind, name or namespace.
pub fn overlaps_identity(path: &NodePath) -> bool {
    IDENTITY_FIELDS.iter().any(|keys| path.overlaps_keys(keys))
}

/// Returns whether `path` is `metadata.name` or `metadata.namespace`.
pub fn is_name_or_namespace(path: &NodePath) -> bool {
    path.len() == 2 && overlaps_identity(path)
}

/// Returns the key of the annotation that `path` selects or lies in.
pub fn get_annotation_key(path: &NodePath) -> Option<&str> {
    if !path.overlaps_keys(&["metadata", "annotations"]) {
        return None;
    }
    path.get_key(2)
}

/// Checks that `path` selects no key of a Secret's `data` that its `stringData` also has.
///
/// Kubernetes merges `stringData` over `data`, so the value in `data` never reaches the cluster.
/// `value` is the node that is read or written at `path` in `object`.
pub fn check_not_shadowed(
    id: &ResourceId,
    object: &Node,
    path: &NodePath,
    value: &Node,
) -> Result<(), Diagnostic> {
    if !id.is_secret() || path.get_key(0) != Some("data") {
        return Ok(());
    }
    let is_shadowed = |key: &&str| object.get_by_keys(&["stringData", key]).is_some();
    let is_whole_map = path.len() == 1;
    let shadowed_key = if is_whole_map {
        value
            .entries()
            .map(|(key, _)| key.as_str())
            .find(is_shadowed)
    } else {
        path.get_key(1).filter(is_shadowed)
    };
    let Some(key) = shadowed_key else {
        return Ok(());
    };
    let message =
        format!("the key `{key}` in the `data` of {id} is overridden by its `stringData`");
    Err(Diagnostic::error(message)
        .with_help("select the key under `stringData`, or remove it from `data` or `stringData`"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jsonpath::JsonPath;
    use crate::yaml::parse_single_document;

    fn build_id(kind: &str) -> ResourceId {
        ResourceId {
            api_version: "v1".into(),
            kind: kind.into(),
            ..ResourceId::default()
        }
    }

    fn parse_path(text: &str) -> NodePath {
        JsonPath::parse(text).unwrap().to_node_path().unwrap()
    }

    #[test]
    fn is_base64_matches_only_values_of_encoded_maps() {
        let cases = [
            ("Secret", "$.data.key", true),
            ("Secret", "$.data", false),
            ("Secret", "$.stringData.key", false),
            ("ConfigMap", "$.binaryData.key", true),
            ("ConfigMap", "$.data.key", false),
        ];
        for (kind, path, expected) in cases {
            let actual = is_base64(&build_id(kind), &parse_path(path));
            assert_eq!(actual, expected, "{kind} {path}");
        }
    }

    #[test]
    fn overlaps_identity_includes_ancestors() {
        let cases = [
            ("$", true),
            ("$.kind", true),
            ("$.metadata", true),
            ("$.metadata.namespace", true),
            ("$.metadata.labels", false),
            ("$.spec.kind", false),
        ];
        for (path, expected) in cases {
            assert_eq!(overlaps_identity(&parse_path(path)), expected, "{path}");
        }
    }

    #[test]
    fn get_annotation_key_requires_path_inside_annotations() {
        let cases = [
            ("$.metadata.annotations.owner", Some("owner")),
            ("$.metadata.annotations.owner[0]", Some("owner")),
            ("$.metadata.annotations", None),
            ("$.metadata.labels.owner", None),
        ];
        for (path, expected) in cases {
            assert_eq!(get_annotation_key(&parse_path(path)), expected, "{path}");
        }
    }

    #[test]
    fn check_not_shadowed_rejects_data_keys_in_string_data() {
        let object = parse_single_document("{data: {a: x, b: x}, stringData: {b: y}}").unwrap();
        let cases = [
            ("Secret", "$.data.a", true),
            ("Secret", "$.data.b", false),
            ("Secret", "$.data", false),
            ("Secret", "$.stringData.b", true),
            ("ConfigMap", "$.data.b", true),
        ];
        for (kind, path, is_valid) in cases {
            let path = parse_path(path);
            let value = object.get_by_path(&path).unwrap();
            let result = check_not_shadowed(&build_id(kind), &object, &path, value);
            assert_eq!(result.is_ok(), is_valid, "{kind} {path}");
        }
    }
}
