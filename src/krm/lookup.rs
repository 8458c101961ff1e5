//! [`ResourceLookup`] finds the resources that a reference or a selector matches, without scanning
//! the stream.

use std::hash::BuildHasher;
use std::sync::OnceLock;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::disambiguation::{self, OwnerQuery};
use super::identity::{ObjectRef, ResourceId, get_effective_namespace};
use super::instance_index::InstanceIndex;
use super::layer_index::LayerIndex;
use super::resource::Resource;
use super::resource_index::ResourceIndex;
use super::selector::{NamePrefix, Selector};
use crate::diagnostic::{
    MAX_COMPARED_NAMES, find_closest_match, format_name_list, format_suggestion,
};
use crate::parallel::Cache;
use crate::yaml::{Node, Text, to_plain_string};

/// The number of resources at one address from which [`InstanceIndex`] is used.
const MIN_INDEXED_COPY_COUNT: usize = 8;

/// Indexes over one stream. Those that only some lookups need are built on first use.
pub struct ResourceLookup<'a> {
    resources: &'a [Resource],
    /// Sorted by a hash of the kind, name and namespace, for each name and namespace that a
    /// resource has had.
    by_address: Vec<(u64, ResourceIndex)>,
    /// Sorted by name, for each current or previous name.
    by_name: OnceLock<Vec<(Text, ResourceIndex)>>,
    by_kind: OnceLock<FxHashMap<Text, Vec<ResourceIndex>>>,
    /// Keyed by [`hash_namespace`] and [`hash_label`].
    by_attribute: OnceLock<FxHashMap<u64, Vec<ResourceIndex>>>,
    /// The resources that a kustomize layer deleted before they reached the stream.
    deleted_resources: &'a [Resource],
    by_layer: OnceLock<LayerIndex>,
    by_instance: OnceLock<InstanceIndex>,
    possible_owners: Cache<OwnerQuery, Vec<ResourceIndex>>,
}

/// The resources that one reference matches.
#[derive(Debug, PartialEq)]
pub enum LookupResult {
    Found(ResourceIndex),
    Missing,
    /// Several resources match equally well.
    Ambiguous(Vec<ResourceIndex>),
}

impl<'a> ResourceLookup<'a> {
    /// Indexes `resources` by kind, name and namespace.
    pub fn new(resources: &'a [Resource]) -> Self {
        let mut by_address = Vec::with_capacity(resources.len());
        for (index, Resource { id, .. }) in ResourceIndex::enumerate(resources) {
            for namespace in id.namespaces() {
                for name in id.names() {
                    by_address.push((hash_address(&id.kind, name, namespace), index));
                }
            }
        }
        by_address.sort_unstable();
        by_address.dedup();
        Self {
            resources,
            by_address,
            by_name: OnceLock::new(),
            by_kind: OnceLock::new(),
            by_attribute: OnceLock::new(),
            deleted_resources: &[],
            by_layer: OnceLock::new(),
            by_instance: OnceLock::new(),
            possible_owners: Cache::default(),
        }
    }

    /// Adds the resources that a kustomize layer deleted. No reference or selector finds them.
    pub fn with_deleted_resources(mut self, deleted_resources: &'a [Resource]) -> Self {
        self.deleted_resources = deleted_resources;
        self
    }

    /// The resources that a kustomize layer deleted.
    pub fn deleted_resources(&self) -> &'a [Resource] {
        self.deleted_resources
    }

    /// Returns the resource `index` of the stream.
    pub fn get_resource(&self, index: ResourceIndex) -> &'a Resource {
        &self.resources[index]
    }

    /// Resolves `reference`. `referrer` supplies an omitted namespace and breaks ties.
    pub fn find(&self, reference: &ObjectRef, referrer: &ResourceId) -> LookupResult {
        self.find_among(reference, referrer, |_| true)
    }

    /// Like [`Self::find`], among the resources that `is_eligible` accepts.
    pub fn find_among(
        &self,
        reference: &ObjectRef,
        referrer: &ResourceId,
        is_eligible: impl Fn(&Resource) -> bool,
    ) -> LookupResult {
        let is_eligible = |index: &ResourceIndex| is_eligible(&self.resources[*index]);
        let result = reference.search_namespaces(referrer, |namespace| match namespace {
            Some(namespace) => {
                let closest = self.find_closest_copies(reference, namespace, referrer, is_eligible);
                if !closest.is_empty() {
                    return self.choose_candidate(closest.into_iter(), reference, referrer);
                }
                let candidates = self.find_by_address(reference, namespace);
                self.choose_candidate(candidates.filter(is_eligible), reference, referrer)
            }
            None => {
                let candidates = self
                    .find_by_name(&reference.name)
                    .filter(|index| self.resources[*index].id.kind == reference.kind);
                self.choose_candidate(candidates.filter(is_eligible), reference, referrer)
            }
        });
        result.unwrap_or(LookupResult::Missing)
    }

    /// Returns the resources that `selector` matches, in stream order.
    pub fn select(&self, selector: &Selector) -> Vec<ResourceIndex> {
        let mut candidates = self.find_selector_candidates(selector);
        candidates.sort_unstable();
        candidates.dedup();
        candidates.retain(|index| {
            let resource = &self.resources[*index];
            selector.matches(&resource.id, &resource.node)
        });
        candidates
    }

    /// Returns the resources whose current or previous name is `name`.
    pub fn find_same_name_resources(&self, name: &str) -> impl Iterator<Item = &'a Resource> {
        self.find_by_name(name).map(|index| &self.resources[index])
    }

    /// Returns the resources with the name in `query` that `matched` can belong with.
    pub(super) fn find_possible_owners(
        &self,
        query: &OwnerQuery,
        matched: &ResourceId,
    ) -> Vec<ResourceIndex> {
        if let Some(owners) = self.possible_owners.get(query) {
            return owners;
        }
        let copies = self.find_by_name(&query.name);
        let owners = copies.filter(|copy| query.may_be_owner(matched, &self.resources[*copy].id));
        self.possible_owners.insert(query.clone(), owners.collect())
    }

    /// Returns help for a `reference` that matches nothing, if a similar resource exists.
    pub fn suggest_reference_fix(&self, reference: &ObjectRef) -> Option<String> {
        let same_name: Vec<&ResourceId> = self
            .find_same_name_resources(&reference.name)
            .map(|resource| &resource.id)
            .collect();
        let mut namespaces = Vec::new();
        for id in same_name.iter().filter(|id| id.kind == reference.kind) {
            if id.group() != reference.group {
                return Some(format!(
                    "a resource with that kind and name exists in the API group `{}`; set `group` \
                     to it",
                    id.group()
                ));
            }
            namespaces.push(match id.namespace.as_str() {
                "" => "(none)",
                namespace => namespace,
            });
        }
        if !namespaces.is_empty() {
            return Some(format!(
                "a resource with that kind and name exists in another namespace: {}; check \
                 `namespace`",
                format_name_list(namespaces)
            ));
        }
        format_suggestion(&reference.kind, same_name.iter().map(|id| id.kind.as_str()))
            .or_else(|| self.suggest_similar_name(&reference.kind, &reference.name))
    }

    /// Suggests a similar name of that `kind`, or a similar kind if the stream lacks `kind`.
    pub fn suggest_similar_name(&self, kind: &str, name: &str) -> Option<String> {
        let Some(same_kind) = self.get_kind_index().get(kind) else {
            return format_suggestion(kind, self.get_kind_index().keys().map(Text::as_str));
        };
        let names = same_kind
            .iter()
            .take(MAX_COMPARED_NAMES)
            .flat_map(|index| self.resources[*index].id.names());
        let suggestion = find_closest_match(name, names.map(Text::as_str))?;
        Some(format!("did you mean {kind} `{suggestion}`?"))
    }

    /// Returns a superset of the matches of `selector`, from the index that narrows it most.
    fn find_selector_candidates(&self, selector: &Selector) -> Vec<ResourceIndex> {
        let mut candidate_lists: Vec<&[ResourceIndex]> = Vec::new();
        if let Some(kind) = selector.literal_kind() {
            let same_kind = self.get_kind_index().get(kind);
            candidate_lists.push(same_kind.map_or_default(Vec::as_slice));
        }
        if let Some(namespace) = selector.literal_namespace() {
            candidate_lists.push(self.find_by_attribute(hash_namespace(namespace)));
        }
        for (key, value) in selector.required_labels() {
            candidate_lists.push(self.find_by_attribute(hash_label(key, value)));
        }
        let shortest = candidate_lists.into_iter().min_by_key(|list| list.len());

        if let Some(NamePrefix {
            prefix,
            is_whole_name,
        }) = selector.name_prefix()
        {
            let named = self.find_name_range(prefix, |name| {
                name == prefix || (!is_whole_name && name.starts_with(prefix))
            });
            if shortest.is_none_or(|shortest| named.len() <= shortest.len()) {
                return named.iter().map(|(_, index)| *index).collect();
            }
        }
        match shortest {
            Some(shortest) => shortest.to_vec(),
            None => ResourceIndex::list_all(self.resources),
        }
    }

    /// Picks the best of `candidates` in the group of `reference`. `None` if there is no candidate.
    pub(super) fn choose_candidate(
        &self,
        candidates: impl Iterator<Item = ResourceIndex>,
        reference: &ObjectRef,
        referrer: &ResourceId,
    ) -> Option<LookupResult> {
        let mut candidates =
            candidates.filter(|index| self.resources[*index].id.group() == reference.group);
        let first = candidates.next()?;
        let Some(second) = candidates.next() else {
            return Some(LookupResult::Found(first));
        };
        let mut best: Vec<_> = [first, second].into_iter().chain(candidates).collect();
        let get_rank = |index: &ResourceIndex| {
            disambiguation::rank_candidate(&self.resources[*index], referrer)
        };
        let best_rank = best.iter().map(get_rank).max()?;
        best.retain(|index| get_rank(index) == best_rank);
        Some(match best[..] {
            [index] => LookupResult::Found(index),
            _ => LookupResult::Ambiguous(best),
        })
    }

    /// Returns the resources that have had the kind and name of `reference`, and `namespace`.
    fn find_by_address(
        &self,
        reference: &ObjectRef,
        namespace: &str,
    ) -> impl Iterator<Item = ResourceIndex> {
        let address = hash_address(&reference.kind, &reference.name, namespace);
        let start = self.by_address.partition_point(|(hash, _)| *hash < address);
        self.by_address[start..]
            .iter()
            .take_while(move |(hash, _)| *hash == address)
            .map(|(_, index)| *index)
            // Different addresses can have the same hash.
            .filter(move |index| has_address(&self.resources[*index].id, reference, namespace))
    }

    /// Returns the best candidates among many copies at one address. The result is empty if there
    /// are few copies, or if none is in the namespace and package of `referrer`.
    fn find_closest_copies(
        &self,
        reference: &ObjectRef,
        namespace: &str,
        referrer: &ResourceId,
        is_eligible: impl Fn(&ResourceIndex) -> bool,
    ) -> Vec<ResourceIndex> {
        // A Namespace is ranked by its name, which the index does not cover.
        if reference.kind == "Namespace" {
            return Vec::new();
        }
        let by_instance = self.by_instance.get_or_init(|| {
            let mut by_instance = InstanceIndex::default();
            for copies in self.by_address.chunk_by(|left, right| left.0 == right.0) {
                if copies.len() >= MIN_INDEXED_COPY_COUNT {
                    for (address, index) in copies {
                        by_instance.insert(*address, &self.resources[*index].id, *index);
                    }
                }
            }
            by_instance
        });
        let address = hash_address(&reference.kind, &reference.name, namespace);
        by_instance.find_closest(address, referrer, |index| {
            let id = &self.resources[*index].id;
            has_address(id, reference, namespace)
                && id.group() == reference.group
                && is_eligible(index)
        })
    }

    /// Returns the resources that are or were in `namespace`.
    pub(super) fn find_by_namespace(&self, namespace: &str) -> impl Iterator<Item = &'a Resource> {
        let indexes = self.find_by_attribute(hash_namespace(namespace));
        indexes.iter().map(|index| &self.resources[*index])
    }

    /// Returns the index over the lower layers, which is built on first use.
    pub(super) fn get_layer_index(&self) -> &LayerIndex {
        self.by_layer
            .get_or_init(|| LayerIndex::new(self.resources, self.deleted_resources))
    }

    /// Returns the indexes of the resources whose current or previous name is `name`.
    pub(super) fn find_by_name(&self, name: &str) -> impl Iterator<Item = ResourceIndex> {
        let entries = self.find_name_range(name, |candidate| candidate == name);
        entries.iter().map(|(_, index)| *index)
    }

    /// Returns the entries of the name index from `first_name` on, while `is_in_range` holds.
    fn find_name_range(
        &self,
        first_name: &str,
        is_in_range: impl Fn(&str) -> bool,
    ) -> &[(Text, ResourceIndex)] {
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = Vec::new();
            for (index, resource) in ResourceIndex::enumerate(self.resources) {
                by_name.extend(resource.id.names().map(|name| (name.clone(), index)));
            }
            by_name.sort_unstable();
            by_name.dedup();
            by_name
        });
        let rest = &by_name[by_name.partition_point(|(name, _)| name.as_str() < first_name)..];
        &rest[..rest.partition_point(|(name, _)| is_in_range(name))]
    }

    fn find_by_attribute(&self, attribute_hash: u64) -> &[ResourceIndex] {
        let by_attribute = self.by_attribute.get_or_init(|| {
            let mut by_attribute = FxHashMap::<_, Vec<_>>::default();
            for (index, Resource { id, node, .. }) in ResourceIndex::enumerate(self.resources) {
                for namespace in id.namespaces() {
                    let hash = hash_namespace(namespace);
                    by_attribute.entry(hash).or_default().push(index);
                }
                let labels = node.get_by_keys(&["metadata", "labels"]);
                for (key, value) in labels.into_iter().flat_map(Node::entries) {
                    let hash = hash_label(key, &to_plain_string(value));
                    by_attribute.entry(hash).or_default().push(index);
                }
            }
            by_attribute
        });
        let indexes = by_attribute.get(&attribute_hash);
        indexes.map_or_default(Vec::as_slice)
    }

    fn get_kind_index(&self) -> &FxHashMap<Text, Vec<ResourceIndex>> {
        self.by_kind.get_or_init(|| {
            let mut by_kind = FxHashMap::<_, Vec<_>>::default();
            for (index, Resource { id, .. }) in ResourceIndex::enumerate(self.resources) {
                by_kind.entry(id.kind.clone()).or_default().push(index);
            }
            by_kind
        })
    }
}

/// Whether `id` has had the kind and name of `reference`, and `namespace`.
fn has_address(id: &ResourceId, reference: &ObjectRef, namespace: &str) -> bool {
    id.kind == reference.kind
        && id.names().any(|name| *name == reference.name)
        && id.namespaces().any(|candidate| candidate == namespace)
}

fn hash_address(kind: &str, name: &str, namespace: &str) -> u64 {
    FxBuildHasher.hash_one((kind, name, namespace))
}

/// To a selector, a resource without a namespace is in `default`.
fn hash_namespace(namespace: &str) -> u64 {
    FxBuildHasher.hash_one(("namespace", get_effective_namespace(namespace)))
}

fn hash_label(key: &str, value: &str) -> u64 {
    FxBuildHasher.hash_one(("label", key, value))
}
