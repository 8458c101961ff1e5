//! [`ResourceIndex`], the index of a resource in the stream that is being evaluated.

use std::ops::{Index, IndexMut};

use super::resource::Resource;

/// The index of a resource in a slice of resources. Indexes compare in stream order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceIndex(usize);

impl ResourceIndex {
    /// Returns each resource of `resources` with its index.
    pub fn enumerate(resources: &[Resource]) -> impl Iterator<Item = (Self, &Resource)> {
        let indexed = resources.iter().enumerate();
        indexed.map(|(index, resource)| (Self(index), resource))
    }

    /// Returns every valid index of `resources`, in stream order.
    pub fn list_all(resources: &[Resource]) -> Vec<Self> {
        (0..resources.len()).map(Self).collect()
    }

    /// Returns the plain number, to index a table that has one entry for each resource.
    pub fn to_usize(self) -> usize {
        self.0
    }
}

impl Index<ResourceIndex> for [Resource] {
    type Output = Resource;

    fn index(&self, index: ResourceIndex) -> &Resource {
        &self[index.0]
    }
}

impl IndexMut<ResourceIndex> for [Resource] {
    fn index_mut(&mut self, index: ResourceIndex) -> &mut Resource {
        &mut self[index.0]
    }
}

impl Index<ResourceIndex> for Vec<Resource> {
    type Output = Resource;

    fn index(&self, index: ResourceIndex) -> &Resource {
        &self[index.0]
    }
}

impl IndexMut<ResourceIndex> for Vec<Resource> {
    fn index_mut(&mut self, index: ResourceIndex) -> &mut Resource {
        &mut self[index.0]
    }
}
