//! Order-preserving parallel maps, and a [`Cache`] that threads share.
//!
//! Small inputs are processed on the calling thread, so a small run never starts the thread pool.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// Inputs with fewer items are processed sequentially.
const MIN_PARALLEL_ITEMS: usize = 256;

/// The average size from which items are processed in parallel, however few they are.
const MIN_LARGE_ITEM_BYTES: usize = 16 << 10;

/// The maximum number of items in one rayon job.
///
/// By default, rayon creates jobs so large that one thread finishes long before the others.
const CHUNK_SIZE: usize = 32;

/// Applies `map_item` to each of `items`, and returns the results in input order.
pub fn map<T: Send, R: Send>(items: Vec<T>, map_item: impl Fn(T) -> R + Sync + Send) -> Vec<R> {
    if items.len() < MIN_PARALLEL_ITEMS {
        return items.into_iter().map(map_item).collect();
    }
    items
        .into_par_iter()
        .with_max_len(CHUNK_SIZE)
        .map(map_item)
        .collect()
}

/// Like [`map`], for a function that can fail. The error is that of the first item that has one.
pub fn try_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    map_item: impl Fn(&T) -> Result<R, E> + Sync + Send,
) -> Result<Vec<R>, E> {
    map(items.iter().collect(), map_item).into_iter().collect()
}

/// Applies `map_chunk` to consecutive chunks of `items`, and returns the results in input order.
///
/// Use this where one result per chunk is cheaper than one per item. A small or empty input is
/// passed as a single chunk.
pub fn map_chunks<T: Sync, R: Send>(
    items: &[T],
    map_chunk: impl Fn(&[T]) -> R + Sync + Send,
) -> Vec<R> {
    if items.len() < MIN_PARALLEL_ITEMS {
        return vec![map_chunk(items)];
    }
    items
        .par_chunks(CHUNK_SIZE)
        .with_max_len(1)
        .map(map_chunk)
        .collect()
}

/// Like [`map_chunks`], for `items` that stand for `byte_count` bytes of input together.
///
/// A few large items are worth several threads too, so each of those is a chunk of its own.
pub fn map_sized_chunks<T: Sync, R: Send>(
    items: &[T],
    byte_count: usize,
    map_chunk: impl Fn(&[T]) -> R + Sync + Send,
) -> Vec<R> {
    if items.len() > 1 && byte_count / items.len() >= MIN_LARGE_ITEM_BYTES {
        return items.par_chunks(1).with_max_len(1).map(map_chunk).collect();
    }
    map_chunks(items, map_chunk)
}

/// A thread-safe map of computed values.
///
/// No lock is held between [`get`](Self::get) and [`insert`](Self::insert), so two threads may
/// compute the value for the same key.
pub struct Cache<K, V>(Mutex<FxHashMap<K, V>>);

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// Returns a clone of the value for `key`.
    pub fn get(&self, key: &K) -> Option<V> {
        self.lock().get(key).cloned()
    }

    /// Stores a clone of `value` under `key`, and returns `value`.
    pub fn insert(&self, key: K, value: V) -> V {
        self.lock().insert(key, value.clone());
        value
    }

    fn lock(&self) -> MutexGuard<'_, FxHashMap<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_and_map_chunks_preserve_order() {
        for item_count in [0, MIN_PARALLEL_ITEMS - 1, MIN_PARALLEL_ITEMS, 1000] {
            let items: Vec<usize> = (0..item_count).collect();
            assert_eq!(map(items.clone(), |item| item), items);
            assert_eq!(map_chunks(&items, <[usize]>::to_vec).concat(), items);
            let chunks = map_sized_chunks(&items, usize::MAX, <[usize]>::to_vec);
            assert_eq!(chunks.concat(), items);
        }
    }
}
