//! Helpers that leave keys with default values out of a stored annotation.

use std::collections::BTreeMap;

use crate::yaml::{Map, Node, Text};

/// Inserts `value` if it is present.
pub(super) fn insert_optional(map: &mut Map, key: &str, value: Option<impl Into<Node>>) {
    if let Some(value) = value {
        map.insert(key, value);
    }
}

/// Inserts `true` if `is_set`.
pub(super) fn insert_flag(map: &mut Map, key: &str, is_set: bool) {
    if is_set {
        map.insert(key, true);
    }
}

/// Inserts a list of `items`, unless there are none.
pub(super) fn insert_list(map: &mut Map, key: &str, items: impl Iterator<Item = impl Into<Node>>) {
    let items: Vec<Node> = items.map(Into::into).collect();
    if !items.is_empty() {
        map.insert(key, items);
    }
}

/// Inserts `declaredIn`, the name of the declaring resource for each token, unless it is empty.
pub(super) fn insert_declarers(map: &mut Map, declarers: &BTreeMap<Text, Text>) {
    if !declarers.is_empty() {
        let entries = declarers
            .iter()
            .map(|(token, name)| (token.clone(), name.clone().into()));
        map.insert("declaredIn", Node::from_iter(entries));
    }
}
