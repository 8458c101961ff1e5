//! [`OrderedMap`], a map with string keys that preserves insertion order and the span of each key.
//!
//! Most maps have only a few entries and are searched linearly; only large ones get a hash index.
//! The map is generic over its value so that this file does not depend on `Node`, which contains
//! maps.

use std::collections::{HashMap, HashSet};

use super::text::Text;
use crate::diagnostic::Span;

/// The entry count from which a map has a hash index.
const MIN_INDEXED_ENTRIES: usize = 32;

/// A map with unique keys in insertion order. Equality ignores the order.
#[derive(Clone, Debug, Default)]
pub struct OrderedMap<V> {
    entries: Vec<MapEntry<V>>,
    metadata: Option<Box<MapMetadata>>,
}

/// A key with its value.
#[derive(Clone, Debug)]
pub struct MapEntry<V> {
    pub key: Text,
    /// [`Span::NONE`] for a key that was added after parsing or inherited through a merge key.
    pub key_span: Span,
    pub value: V,
}

/// A value of an [`OrderedMap`].
pub trait MapValue: Default {
    /// Overwrites this value with `new`. [`OrderedMap::insert`] calls it for an existing key.
    fn assign(&mut self, new: Self);
}

/// Data that few maps need. It is boxed to keep all other maps small.
#[derive(Clone, Debug, Default)]
struct MapMetadata {
    /// Up to date only while the map has at least [`MIN_INDEXED_ENTRIES`] entries.
    index_by_key: HashMap<Text, usize>,
    /// The first key that the source text repeats, with the span of its second occurrence.
    duplicate_key: Option<(Text, Span)>,
}

impl<V: MapValue> OrderedMap<V> {
    /// Creates a map from `entries` in source order, which may contain duplicate keys.
    pub(in crate::yaml) fn from_parsed_entries(entries: Vec<MapEntry<V>>) -> Self {
        // Most maps are small and have unique keys, so they can use `entries` as it is.
        if entries.len() < MIN_INDEXED_ENTRIES && !contains_duplicate_key(&entries) {
            return Self {
                entries,
                metadata: None,
            };
        }
        let mut map = Self {
            entries: Vec::with_capacity(entries.len()),
            metadata: None,
        };
        for entry in entries {
            map.insert_parsed_entry(entry);
        }
        map
    }

    /// Returns the number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether the map has no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Iterates over the keys and values in order.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &V)> {
        self.entries.iter().map(|entry| (&entry.key, &entry.value))
    }

    /// Iterates over the keys in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.key.as_str())
    }

    /// Returns the value of `key`.
    pub fn get(&self, key: &str) -> Option<&V> {
        let index = self.find_index(key)?;
        Some(&self.entries[index].value)
    }

    /// Returns the value of `key` for modification.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        let index = self.find_index(key)?;
        Some(&mut self.entries[index].value)
    }

    /// Returns the span of `key`, or [`Span::NONE`] if the map's source text does not contain it.
    pub fn key_span(&self, key: &str) -> Span {
        self.find_index(key)
            .map_or(Span::NONE, |index| self.entries[index].key_span)
    }

    /// Sets `key` to `value`. An existing key keeps its index and span; a new key is appended.
    pub fn insert(&mut self, key: impl Into<Text>, value: impl Into<V>) {
        let key = key.into();
        match self.get_mut(&key) {
            Some(existing) => existing.assign(value.into()),
            None => self.push_entry(MapEntry {
                key,
                key_span: Span::NONE,
                value: value.into(),
            }),
        }
    }

    /// Removes `key` and returns its value. The other entries keep their order.
    pub fn remove(&mut self, key: &str) -> Option<V> {
        let index = self.find_index(key)?;
        let removed = self.entries.remove(index);
        if let Some(metadata) = &mut self.metadata
            && self.entries.len() >= MIN_INDEXED_ENTRIES
        {
            metadata.remove_key(key, index);
        }
        Some(removed.value)
    }

    /// Removes the entries for whose key `predicate` returns false.
    pub fn retain(&mut self, mut predicate: impl FnMut(&str) -> bool) {
        self.entries.retain(|entry| predicate(&entry.key));
        self.rebuild_index();
    }

    /// Replaces each key for which `get_new_key` returns one. An entry keeps its index and span.
    ///
    /// If two keys would be equal, the map stays unchanged and the error is that key.
    pub fn rename_keys(&mut self, get_new_key: impl Fn(&Text) -> Option<Text>) -> Result<(), Text> {
        let keys: Vec<Text> = self
            .entries
            .iter()
            .map(|entry| get_new_key(&entry.key).unwrap_or_else(|| entry.key.clone()))
            .collect();
        let mut distinct_keys = HashSet::with_capacity(keys.len());
        if let Some(duplicate) = keys.iter().find(|key| !distinct_keys.insert(*key)) {
            return Err(duplicate.clone());
        }
        for (entry, key) in self.entries.iter_mut().zip(keys) {
            entry.key = key;
        }
        self.rebuild_index();
        Ok(())
    }

    /// Returns the value of `key`, after appending the default value if `key` is absent.
    pub(super) fn get_or_insert_default(&mut self, key: &str) -> &mut V {
        let index = match self.find_index(key) {
            Some(index) => index,
            None => {
                self.push_entry(MapEntry {
                    key: key.into(),
                    key_span: Span::NONE,
                    value: V::default(),
                });
                self.len() - 1
            }
        };
        &mut self.entries[index].value
    }

    /// Returns the entries in order, with their key spans.
    pub(in crate::yaml) fn entries(&self) -> &[MapEntry<V>] {
        &self.entries
    }

    /// Returns the entries for modification. Changing a `key` would invalidate the hash index.
    pub(in crate::yaml) fn entries_mut(&mut self) -> &mut [MapEntry<V>] {
        &mut self.entries
    }

    /// Whether each key of this map occurs exactly once in its source text, and `other` has the
    /// same keys in the same order.
    pub(in crate::yaml) fn has_same_source_keys(&self, other: &Self) -> bool {
        let mut pairs = self.entries.iter().zip(&other.entries);
        self.len() == other.len()
            && self.duplicate_key().is_none()
            && pairs.all(|(left, right)| left.key_span != Span::NONE && left.key == right.key)
    }

    /// Adds an `entry` from the source text. As in kubectl, the last value of a duplicate key wins.
    pub(in crate::yaml) fn insert_parsed_entry(&mut self, entry: MapEntry<V>) {
        let Some(index) = self.find_index(&entry.key) else {
            self.push_entry(entry);
            return;
        };
        let metadata = self.metadata.get_or_insert_default();
        if metadata.duplicate_key.is_none() {
            metadata.duplicate_key = Some((entry.key.clone(), entry.key_span));
        }
        self.entries[index] = entry;
    }

    /// Returns the first key that the source text repeats, with the span of its second occurrence.
    pub(in crate::yaml) fn duplicate_key(&self) -> Option<(&Text, Span)> {
        let (key, span) = self.metadata.as_ref()?.duplicate_key.as_ref()?;
        Some((key, *span))
    }

    #[inline]
    fn find_index(&self, key: &str) -> Option<usize> {
        match &self.metadata {
            Some(metadata) if self.len() >= MIN_INDEXED_ENTRIES => metadata.find_index(key),
            _ => self.entries.iter().position(|entry| entry.key == key),
        }
    }

    /// Appends `entry`, whose key must be absent.
    fn push_entry(&mut self, entry: MapEntry<V>) {
        let index = self.len();
        if index >= MIN_INDEXED_ENTRIES {
            let metadata = self.metadata.get_or_insert_default();
            metadata.index_by_key.insert(entry.key.clone(), index);
        }
        self.entries.push(entry);
        if self.len() == MIN_INDEXED_ENTRIES {
            self.rebuild_index();
        }
    }

    fn rebuild_index(&mut self) {
        if self.len() < MIN_INDEXED_ENTRIES {
            return;
        }
        let keys = self.entries.iter().map(|entry| entry.key.clone());
        self.metadata.get_or_insert_default().index_by_key = keys.zip(0..).collect();
    }
}

impl<V: MapValue + PartialEq> PartialEq for OrderedMap<V> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len()
            && self
                .iter()
                .all(|(key, value)| other.get(key) == Some(value))
    }
}

impl MapMetadata {
    /// Cold, so that the hash lookup is not inlined into every linear search.
    #[cold]
    fn find_index(&self, key: &str) -> Option<usize> {
        self.index_by_key.get(key).copied()
    }

    /// Removes `key`, whose entry was at `removed_index`, without hashing the other keys again.
    fn remove_key(&mut self, key: &str, removed_index: usize) {
        self.index_by_key.remove(key);
        if removed_index < self.index_by_key.len() {
            for index in self.index_by_key.values_mut() {
                *index -= usize::from(*index > removed_index);
            }
        }
    }
}

/// Takes quadratic time and allocates nothing, so it suits only short `entries`.
fn contains_duplicate_key<V>(entries: &[MapEntry<V>]) -> bool {
    (1..entries.len()).any(|index| {
        entries[..index]
            .iter()
            .any(|previous| previous.key == entries[index].key)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    impl MapValue for usize {
        fn assign(&mut self, new: Self) {
            *self = new;
        }
    }

    /// Builds a map in which the value and the span of each key are its index in `keys`.
    fn build_map(keys: &[impl AsRef<str>]) -> OrderedMap<usize> {
        let entries = keys.iter().enumerate().map(|(index, key)| MapEntry {
            key: key.as_ref().into(),
            key_span: Span::new(index, index + 1),
            value: index,
        });
        OrderedMap::from_parsed_entries(entries.collect())
    }

    fn generate_keys(count: usize) -> Vec<String> {
        (0..count).map(|index| format!("key{index}")).collect()
    }

    #[test]
    fn insert_keeps_index_and_span_of_existing_key() {
        let mut map = build_map(&["b", "a"]);
        map.insert("b", 7_usize);
        map.insert("c", 8_usize);
        assert_eq!(Vec::from_iter(map.keys()), ["b", "a", "c"]);
        assert_eq!(map.get("b"), Some(&7));
        assert_eq!(map.key_span("b"), Span::new(0, 1));
        assert_eq!(map.key_span("c"), Span::NONE);
    }

    #[test]
    fn lookup_is_correct_after_remove_and_insert_around_index_threshold() {
        for count in MIN_INDEXED_ENTRIES - 2..MIN_INDEXED_ENTRIES + 3 {
            let keys = generate_keys(count);
            let mut map = build_map(&keys);
            assert_eq!(map.remove("key0"), Some(0));
            assert_eq!(map.get("key1"), Some(&1));
            map.retain(|key| key != "key1");
            map.insert("inserted", 100_usize);
            *map.get_or_insert_default("defaulted") += 1;

            assert_eq!(map.len(), count);
            assert_eq!(map.get("key0"), None);
            assert_eq!(map.get("key1"), None);
            assert_eq!(map.get("inserted"), Some(&100));
            assert_eq!(map.get("defaulted"), Some(&1));
            for (index, key) in keys.iter().enumerate().skip(2) {
                assert_eq!(map.get(key), Some(&index), "{key} of {count}");
            }
        }
    }

    #[test]
    fn duplicate_key_keeps_last_value_and_reports_second_occurrence() {
        for count in [2, MIN_INDEXED_ENTRIES + 1] {
            let mut keys = generate_keys(count);
            keys.extend(["key1", "key0", "key1"].map(String::from));
            let map = build_map(&keys);
            assert_eq!(map.len(), count);
            assert_eq!(map.get("key1"), Some(&(count + 2)));
            let expected_span = Span::new(count, count + 1);
            assert_eq!(map.duplicate_key(), Some((&"key1".into(), expected_span)));
        }
    }

    #[test]
    fn equality_ignores_key_order() {
        let mut map = OrderedMap::<usize>::default();
        map.insert("b", 1_usize);
        map.insert("a", 0_usize);
        assert_eq!(map, build_map(&["a", "b"]));
        assert_ne!(map, build_map(&["b", "a"]));
        assert_ne!(map, build_map(&["a", "b", "c"]));
    }

    #[test]
    fn has_same_source_keys_requires_unique_parsed_keys_in_order() {
        let map = build_map(&["a", "b"]);
        let mut extended = build_map(&["a"]);
        extended.insert("b", 1_usize);
        assert!(map.has_same_source_keys(&extended));
        assert!(!extended.has_same_source_keys(&map));
        assert!(!map.has_same_source_keys(&build_map(&["b", "a"])));
        assert!(!build_map(&["a", "b", "a"]).has_same_source_keys(&map));
    }
}
