//! Computes the hash suffix that kustomize appends to generated ConfigMaps and Secrets.
//!
//! kustomize appends it after all functions have run, so a rule that reads `metadata.name` of such
//! an object needs the same hash in advance.

use super::annotations;
use super::identity::ResourceId;
use crate::encoding;
use crate::yaml::{Node, Text, to_go_json};

/// The top-level fields that can contribute to the hash of a generated object.
pub const HASHED_FIELDS: [&str; 4] = ["data", "binaryData", "stringData", "type"];

/// The number of digits in the suffix.
const HASH_LENGTH: usize = 10;

/// Returns the name that `object`, whose identity is `id`, has at the end of the build.
///
/// Returns `None` if the name gets a hash and the kind is neither ConfigMap nor Secret. Only
/// kustomize can compute the hash of other kinds.
pub fn compute_final_name(id: &ResourceId, object: &Node) -> Option<Text> {
    if !id.needs_hash() {
        return Some(id.name.clone());
    }
    let hash_input = match id.kind.as_str() {
        "ConfigMap" => build_hash_input(&id.kind, object, &["data"], "binaryData"),
        "Secret" => build_hash_input(&id.kind, object, &["data", "type"], "stringData"),
        _ => return None,
    };
    let digest = encoding::sha256_hex(to_go_json(&hash_input).as_bytes());
    let suffix: String = digest[..HASH_LENGTH].chars().map(encode_digit).collect();
    let name = format!("{}-{suffix}", id.name);
    let pin = annotations::get(object, annotations::PINNED_NAME).and_then(Node::as_str);
    match pin.and_then(|pin| pin.split_once('=')) {
        Some((computed_name, actual_name)) if computed_name == name => Some(actual_name.into()),
        _ => Some(name.into()),
    }
}

/// Makes [`compute_final_name`] return `actual_name` until the content of `object` changes.
///
/// kustomize substitutes `vars` after it hashes, so its output can differ from what it hashed.
pub fn pin_final_name(id: &ResourceId, object: &mut Node, actual_name: &str) {
    annotations::remove(object, |key| key == annotations::PINNED_NAME);
    if let Some(computed_name) = compute_final_name(id, object)
        && computed_name != actual_name
    {
        let pin = format!("{computed_name}={actual_name}");
        annotations::set(object, annotations::PINNED_NAME, pin);
    }
}

/// Builds the map whose JSON encoding kustomize hashes.
///
/// Each of `required_keys` is included, as the empty string if `object` has no value for it.
/// `optional_map_key` is included only if its value is a map.
fn build_hash_input(
    kind: &str,
    object: &Node,
    required_keys: &[&str],
    optional_map_key: &str,
) -> Node {
    // kustomize intends to hash the name too, but its lookup always yields the empty string.
    let mut hash_input = Node::from_iter([("kind", kind.into()), ("name", "".into())]);
    for key in required_keys {
        let value = match object.get(key) {
            Some(value) if !value.is_null() => value.clone(),
            _ => Node::from(""),
        };
        hash_input.entry(key).set(value);
    }
    if let Some(value) = object.get(optional_map_key)
        && value.as_map().is_some()
    {
        hash_input.entry(optional_map_key).set(value.clone());
    }
    hash_input
}

/// Replaces vowels and the digits that resemble them, as kustomize does so that no words appear.
fn encode_digit(hex_digit: char) -> char {
    match hex_digit {
        '0' => 'g',
        '1' => 'h',
        '3' => 'k',
        'a' => 'm',
        'e' => 't',
        _ => hex_digit,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    fn parse_object(fields: &str) -> Node {
        parse_single_document(&format!("{{metadata: {{name: app}}, {fields}}}")).unwrap()
    }

    /// The expected suffixes come from `kubectl kustomize`.
    #[test]
    fn compute_final_name_matches_kustomize() {
        let cases = [
            ("kind: ConfigMap", Some("app-6ct58987ht")),
            ("kind: ConfigMap, data: null", Some("app-6ct58987ht")),
            ("kind: ConfigMap, data: {a: b}", Some("app-4h2mbtbbt6")),
            (
                "kind: ConfigMap, data: {b: <x>, a: '1'}",
                Some("app-fdtb6gftgd"),
            ),
            (
                "kind: ConfigMap, binaryData: {blob: //4=}",
                Some("app-4fg6d4c5b8"),
            ),
            (
                "kind: Secret, type: Opaque, data: {a: Yg==}",
                Some("app-k695gkmbtk"),
            ),
            ("kind: Widget", None),
        ];
        for (fields, expected) in cases {
            let object = parse_object(fields);
            let mut id = ResourceId::from_node(&object);
            id.history.get_or_insert_default().needs_hash = true;
            let name = compute_final_name(&id, &object);
            assert_eq!(name.as_deref(), expected, "{fields}");
        }
    }

    #[test]
    fn compute_final_name_keeps_name_without_hash_annotation() {
        let object = parse_object("kind: ConfigMap, data: {a: b}");
        let name = compute_final_name(&ResourceId::from_node(&object), &object);
        assert_eq!(name.as_deref(), Some("app"));
    }
}
