//! Looks up the ancestors and descendants of a path in a sorted map or set of paths.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::yaml::{NodePath, PathSegment};

/// Returns the entries of `map` at `path` and below it.
pub fn find_descendants<'m, V>(
    map: &'m BTreeMap<NodePath, V>,
    path: &'m [PathSegment],
) -> impl Iterator<Item = (&'m NodePath, &'m V)> {
    map.range::<[PathSegment], _>((Bound::Included(path), Bound::Unbounded))
        .take_while(move |(key, _)| key.starts_with(path))
}

/// Returns the entries of `map` above `path`, at it and below it, in that order.
pub fn find_overlapping<'m, V>(
    map: &'m BTreeMap<NodePath, V>,
    path: &'m [PathSegment],
) -> impl Iterator<Item = (&'m NodePath, &'m V)> {
    let ancestor_count = if map.is_empty() { 0 } else { path.len() };
    (0..ancestor_count)
        .filter_map(|depth| map.get_key_value(&path[..depth]))
        .chain(find_descendants(map, path))
}

/// Removes the entries of `map` at `path` and below it.
pub fn remove_descendants<V>(map: &mut BTreeMap<NodePath, V>, path: &[PathSegment]) {
    let keys: Vec<_> = find_descendants(map, path)
        .map(|(key, _)| key.clone())
        .collect();
    for key in &keys {
        map.remove(key);
    }
}

/// Whether `path` is one of `ancestors`, or is below one.
pub fn is_below_any(path: &[PathSegment], ancestors: &BTreeSet<NodePath>) -> bool {
    !ancestors.is_empty() && (0..=path.len()).any(|depth| ancestors.contains(&path[..depth]))
}
