//! [`LayerIndex`] finds the resources that a lower layer contained, by the names they had there.

use rustc_hash::{FxHashMap, FxHashSet};

use super::identity::ObjectRef;
use super::layer_history::LayerSnapshot;
use super::layer_rank::LayerRank;
use super::resource::Resource;
use super::resource_index::ResourceIndex;
use crate::yaml::Text;

/// An index over the layers below the current run.
#[derive(Default)]
pub(super) struct LayerIndex {
    members: FxHashMap<LayerAddress, LayerMembers>,
    /// The kinds and names of the resources whose layers are unknown.
    untracked_names: FxHashSet<(Text, Text)>,
}

/// The resources that had one address in one layer.
#[derive(Default)]
pub(super) struct LayerMembers {
    /// Those that are still in the stream, in stream order.
    pub retained: Vec<ResourceIndex>,
    /// The first of those that a higher layer deleted, as an index into the deleted resources.
    pub deleted: Option<usize>,
}

#[derive(PartialEq, Eq, Hash)]
struct LayerAddress {
    rank: LayerRank,
    /// Without a namespace if `is_any_namespace` is set.
    reference: ObjectRef,
    is_any_namespace: bool,
}

impl LayerIndex {
    /// Indexes the stream `resources`, and the `deleted` resources that are no longer in it.
    pub fn new(resources: &[Resource], deleted: &[Resource]) -> Self {
        let mut index = Self::default();
        for (resource_index, resource) in ResourceIndex::enumerate(resources) {
            if resource.layer_history.is_none() {
                let names = resource.id.names();
                let keys = names.map(|name| (resource.id.kind.clone(), name.clone()));
                index.untracked_names.extend(keys);
            }
            for address in list_addresses(resource) {
                let retained = &mut index.members.entry(address).or_default().retained;
                if retained.last() != Some(&resource_index) {
                    retained.push(resource_index);
                }
            }
        }
        for (deleted_index, resource) in deleted.iter().enumerate() {
            for address in list_addresses(resource) {
                let members = index.members.entry(address).or_default();
                members.deleted.get_or_insert(deleted_index);
            }
        }
        index
    }

    /// Whether a resource whose layers are unknown has had the kind and name of `reference`.
    pub fn has_untracked_match(&self, reference: &ObjectRef) -> bool {
        let key = (reference.kind.clone(), reference.name.clone());
        self.untracked_names.contains(&key)
    }

    /// Resolves `reference` in the layer of `referrer`, which supplies an omitted namespace.
    pub fn find(&self, reference: &ObjectRef, referrer: &LayerSnapshot) -> Option<&LayerMembers> {
        reference.search_namespaces(&referrer.id, |namespace| {
            self.members.get(&LayerAddress {
                rank: referrer.rank,
                reference: ObjectRef {
                    namespace: namespace.unwrap_or_default().into(),
                    ..reference.clone()
                },
                is_any_namespace: namespace.is_none(),
            })
        })
    }
}

/// Returns each address that `resource` had in each lower layer. Some are repeated.
fn list_addresses(resource: &Resource) -> Vec<LayerAddress> {
    let mut addresses = Vec::new();
    let snapshots = resource
        .layer_history
        .iter()
        .flat_map(|history| &history.snapshots);
    for LayerSnapshot { rank, id, .. } in
        snapshots.filter(|snapshot| snapshot.rank != LayerRank::TOP)
    {
        for name in id.names() {
            for namespace in id.namespaces().map(Some).chain([None]) {
                addresses.push(LayerAddress {
                    rank: *rank,
                    reference: ObjectRef {
                        name: name.clone(),
                        namespace: namespace.cloned().unwrap_or_default(),
                        ..id.to_object_ref()
                    },
                    is_any_namespace: namespace.is_none(),
                });
            }
        }
    }
    addresses
}
