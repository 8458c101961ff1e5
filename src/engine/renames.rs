//! [`Renames`]: the resources whose name or namespace the rules change.
//!
//! Such a resource must be found by its new identity as well as its authored one, and references to
//! it must follow. So a pass that finds other renames than it assumed is evaluated again. Only the
//! [`ResourceId`] changes in between: the rules write the fields themselves, like any others.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::model::{Identity, IdentityChange};
use crate::diagnostic::{Diagnostic, DiagnosticKind, format_name_list};
use crate::krm::{self, Resource, ResourceId, ResourceIndex, annotations};
use crate::parallel;
use crate::record::RenderRecord;
use crate::rules::RuleList;

/// The renames that one pass assumes.
#[derive(Default)]
pub struct Renames {
    changes: BTreeMap<ResourceIndex, IdentityChange>,
    /// The IDs in the input, of the resources that have had another ID in some pass.
    input_ids: BTreeMap<ResourceIndex, ResourceId>,
    referents: BTreeMap<ResourceIndex, Referent>,
}

/// A renamed resource, as name references see it.
pub struct Referent {
    pub authored: Identity,
    /// The rule that writes the new name to a reference.
    pub name_rule: RuleList,
    /// The rule that writes the new namespace to a reference.
    pub namespace_rule: RuleList,
}

impl Renames {
    /// Starts from the renames of the previous run, and applies them to the IDs of `resources`.
    pub fn from_records(resources: &mut [Resource]) -> Self {
        let indexed_resources = Vec::from_iter(ResourceIndex::enumerate(resources));
        let chunks = parallel::map_chunks(&indexed_resources, |chunk| {
            let changes = chunk
                .iter()
                .filter_map(|&(index, resource)| Some((index, read_recorded_change(resource)?)));
            Vec::from_iter(changes)
        });
        let changes = chunks.into_iter().flatten().collect();
        let mut renames = Self::default();
        renames.replace_changes(changes, resources);
        renames
    }

    /// Whether the pass that found `changes` assumed exactly those.
    pub fn is_equal_to(&self, changes: &BTreeMap<ResourceIndex, IdentityChange>) -> bool {
        self.changes == *changes
    }

    /// Assumes `changes` from now on, and applies them to the IDs of `resources`.
    pub fn replace_changes(
        &mut self,
        changes: BTreeMap<ResourceIndex, IdentityChange>,
        resources: &mut [Resource],
    ) {
        for (index, input_id) in &self.input_ids {
            resources[*index].id = input_id.clone();
        }
        self.referents.clear();
        for (index, change) in &changes {
            let resource = &mut resources[*index];
            self.input_ids.insert(*index, resource.id.clone());
            let authored_id = build_id(resource, &change.authored);
            let mut id = build_id(resource, &change.rendered);
            if change.authored != change.rendered {
                add_authored_id(&mut id, &authored_id);
                let Identity { name, namespace } = change.rendered.clone();
                let referent = Referent {
                    authored: change.authored.clone(),
                    name_rule: RuleList::for_name_reference(name),
                    namespace_rule: RuleList::for_name_reference(namespace),
                };
                self.referents.insert(*index, referent);
            }
            resource.id = id;
        }
        self.changes = changes;
    }

    /// Whether any reference may have to follow.
    pub fn has_referents(&self) -> bool {
        !self.referents.is_empty()
    }

    /// Returns the resource `index`, if the rules rename or move it.
    pub fn get_referent(&self, index: ResourceIndex) -> Option<&Referent> {
        self.referents.get(&index)
    }

    /// Reports that no attempt found the renames that it assumed.
    pub fn build_unstable_error(&self, resources: &[Resource]) -> Diagnostic {
        let ids = self.input_ids.keys().map(|index| &resources[*index].id);
        Diagnostic::error("the names that the rules write depend on each other in a cycle")
            .with_kind(DiagnosticKind::Cycle)
            .with_note(format!("renamed objects: {}", format_name_list(ids)))
            .with_help("check that no new name changes what a selector or a reference matches")
    }

    /// Reports each renamed resource that has an empty name, or the identity of another resource.
    pub fn check_identities(&self, resources: &[Resource]) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        if self.changes.is_empty() {
            return diagnostics;
        }
        let mut resource_counts = FxHashMap::<_, usize>::default();
        for Resource { id, .. } in resources {
            *resource_counts
                .entry((id.to_object_ref(), &id.package))
                .or_default() += 1;
        }
        for (index, change) in &self.changes {
            let resource = &resources[*index];
            let id = &resource.id;
            let authored_id = build_id(resource, &change.authored);
            let message = if id.name.is_empty() {
                format!("the rules give {authored_id} a name that is empty or not a string")
            } else if resource_counts[&(id.to_object_ref(), &id.package)] > 1 {
                format!(
                    "the rules rename {authored_id} to {id}, but another object has that identity"
                )
            } else {
                continue;
            };
            diagnostics.push(
                Diagnostic::error(message)
                    .with_kind(DiagnosticKind::Conflict)
                    .with_span(resource.find_span_by_keys(&["metadata", "name"]))
                    .with_resource(resource.to_locator())
                    .with_help("give each object a name of its own"),
            );
        }
        diagnostics
    }
}

fn read_recorded_change(resource: &Resource) -> Option<IdentityChange> {
    // This test avoids parsing nearly all records.
    if !resource
        .annotation_text(annotations::RENDERED)?
        .contains("authoredName")
    {
        return None;
    }
    let record = RenderRecord::from_resource(resource).ok()?;
    let rendered = Identity::from_node(&resource.node);
    let authored = rendered.clone().with_fields(
        record.authored_name.as_ref(),
        record.authored_namespace.as_ref(),
    );
    Some(IdentityChange { authored, rendered })
}

/// Returns the ID that `resource` has with `identity` in its metadata.
fn build_id(resource: &Resource, identity: &Identity) -> ResourceId {
    let mut id = resource.id.clone();
    id.name = identity.name.clone();
    // The ID can have a default namespace where the metadata has none.
    if !identity.namespace.is_empty() && !id.is_known_cluster_scoped() {
        id.namespace = identity.namespace.clone();
    }
    id
}

/// Adds `authored_id` to the name history of `id`.
fn add_authored_id(id: &mut ResourceId, authored_id: &ResourceId) {
    let history = id.history.get_or_insert_default();
    let mut index = history.previous_ids.len();
    // In `build`, the last entry must remain the hashed name that kustomize wrote into references.
    if history.needs_hash && index > 1 {
        index -= 1;
    }
    history
        .previous_ids
        .insert(index, krm::to_previous_id(authored_id));
}
