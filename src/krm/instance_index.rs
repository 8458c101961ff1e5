//! [`InstanceIndex`] finds a resource among many copies of it without ranking all of them.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::identity::ResourceId;
use super::resource_index::ResourceIndex;

/// Resources by a hash of their address, namespace, package and outermost name affixes.
#[derive(Default)]
pub(super) struct InstanceIndex(FxHashMap<InstanceKey, Vec<ResourceIndex>>);

#[derive(PartialEq, Eq, Hash)]
struct InstanceKey {
    address: u64,
    /// The number of prefixes and suffixes that `hash` covers.
    affix_count: usize,
    hash: u64,
}

impl InstanceIndex {
    /// Adds the resource `index`, which has the identity `id`, as one of those at `address`.
    pub fn insert(&mut self, address: u64, id: &ResourceId, index: ResourceIndex) {
        for key in list_keys(address, id) {
            self.0.entry(key).or_default().push(index);
        }
    }

    /// Returns those candidates at `address` in the namespace and package of `referrer` that share
    /// the most affixes with it, in stream order. No other candidate can have a higher rank.
    pub fn find_closest(
        &self,
        address: u64,
        referrer: &ResourceId,
        is_candidate: impl Fn(&ResourceIndex) -> bool,
    ) -> Vec<ResourceIndex> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut keys = list_keys(address, referrer);
        keys.sort_by_key(|key| key.affix_count);
        let mut closest = Vec::new();
        for level in keys
            .chunk_by(|left, right| left.affix_count == right.affix_count)
            .rev()
        {
            let indexes = level.iter().filter_map(|key| self.0.get(key)).flatten();
            closest.extend(indexes.copied().filter(&is_candidate));
            if !closest.is_empty() {
                break;
            }
        }
        closest.sort_unstable();
        closest.dedup();
        closest
    }
}

/// Returns a key for each choice of outermost prefixes and outermost suffixes of `id`.
fn list_keys(address: u64, id: &ResourceId) -> Vec<InstanceKey> {
    let [all_prefixes, all_suffixes] = id.affixes();
    let mut keys = Vec::new();
    for prefixes in (0..=all_prefixes.len()).map(|start| &all_prefixes[start..]) {
        for suffixes in (0..=all_suffixes.len()).map(|start| &all_suffixes[start..]) {
            keys.push(InstanceKey {
                address,
                affix_count: prefixes.len() + suffixes.len(),
                hash: FxBuildHasher.hash_one((&id.namespace, &id.package, prefixes, suffixes)),
            });
        }
    }
    keys
}
