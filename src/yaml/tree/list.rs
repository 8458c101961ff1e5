//! [`IndexedList`], the items of a YAML sequence, with an index to find them by a field.
//!
//! The index is built on first use. Every method that can change an item goes through this file,
//! which keeps the index complete.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::ops::Deref;
use std::sync::{Mutex, PoisonError};

use super::text::Text;

/// The item count from which a list is indexed.
const MIN_INDEXED_ITEMS: usize = 32;

/// The items of a list. It dereferences to a slice.
#[derive(Debug)]
pub struct IndexedList<T> {
    items: Vec<T>,
    /// One index for each field that was searched. Few lists have any, so they are boxed.
    field_indexes: Mutex<Option<Box<FieldIndexes>>>,
}

/// An item of an [`IndexedList`].
pub trait ListItem {
    /// Returns the value that the map `keys` lead to.
    fn get_field(&self, keys: &[Text]) -> Option<&Self>;

    /// Returns a text that is the same for all equal values, or `None` if the value is not indexed.
    fn to_index_key(&self) -> Option<Text>;
}

type FieldIndexes = HashMap<Vec<Text>, FieldIndex>;

#[derive(Debug)]
struct FieldIndex {
    /// The items in which the field has, or once had, each value.
    indexes_by_value: HashMap<Text, BTreeSet<usize>>,
    /// The items that were added or possibly changed since the last search.
    pending_indexes: Vec<usize>,
}

impl<T: ListItem> IndexedList<T> {
    /// Returns the ascending indexes of a superset of the items whose field at `keys` is `value`.
    /// Returns `None` if the list is short enough to scan, or `value` has no index key.
    pub fn find_candidates(&self, keys: &[&Text], value: &T) -> Option<Vec<usize>> {
        if self.items.len() < MIN_INDEXED_ITEMS {
            return None;
        }
        let index_key = value.to_index_key()?;
        let keys: Vec<Text> = keys.iter().copied().cloned().collect();
        let mut field_indexes = self
            .field_indexes
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let entry = field_indexes.get_or_insert_default().entry(keys.clone());
        let field_index = entry.or_insert_with(|| FieldIndex {
            indexes_by_value: HashMap::new(),
            pending_indexes: (0..self.items.len()).collect(),
        });
        for index in mem::take(&mut field_index.pending_indexes) {
            if let Some(text) = self.items[index].get_field(&keys).and_then(T::to_index_key) {
                let indexes = field_index.indexes_by_value.entry(text);
                indexes.or_default().insert(index);
            }
        }
        let indexes = field_index.indexes_by_value.get(&index_key);
        Some(indexes.into_iter().flatten().copied().collect())
    }

    /// Returns the item at `index` for modification.
    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        if index < self.items.len() {
            self.mark_pending(index);
        }
        self.items.get_mut(index)
    }

    /// Appends `item`.
    pub fn push(&mut self, item: T) {
        self.mark_pending(self.items.len());
        self.items.push(item);
    }

    /// Returns the items for any modification, and drops the index.
    pub fn as_vec_mut(&mut self) -> &mut Vec<T> {
        self.field_indexes = Mutex::default();
        &mut self.items
    }

    fn mark_pending(&mut self, index: usize) {
        if let Some(field_indexes) = self
            .field_indexes
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
        {
            for field_index in field_indexes.values_mut() {
                field_index.pending_indexes.push(index);
            }
        }
    }
}

impl<T> From<Vec<T>> for IndexedList<T> {
    fn from(items: Vec<T>) -> Self {
        Self {
            items,
            field_indexes: Mutex::default(),
        }
    }
}

impl<T: Clone> Clone for IndexedList<T> {
    fn clone(&self) -> Self {
        self.items.clone().into()
    }
}

impl<T: PartialEq> PartialEq for IndexedList<T> {
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}

impl<T> Deref for IndexedList<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}
