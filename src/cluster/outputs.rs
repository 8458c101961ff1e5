//! Finds the objects in a cluster that an `ObjectTemplate` generated earlier, and no longer does.
//!
//! Each output has an annotation that names its template. Annotations cannot be queried, so the
//! collections that the templates write to are listed.

use std::collections::{BTreeSet, HashSet};

use super::api::{Collection, Connection, ObjectKey};
use super::reconcile::is_exempt;
use super::report::{Outcome, TargetReport};
use super::target::{FailedObjects, find_generated_objects, find_generating_template};
use crate::diagnostic::Diagnostics;
use crate::engine::EngineOutput;
use crate::krm::{ObjectRef, Resource, ResourceId};
use crate::yaml::{KUBECTL_BOOLEANS, Node};
use crate::{rules, template};

/// The templates of one evaluation, and the locations of their outputs.
#[derive(Default, PartialEq)]
pub(super) struct TemplateOutputs {
    /// The templates whose outputs are all known, since they neither failed nor are suspended.
    expanded_templates: HashSet<ObjectRef>,
    /// Every object that the input declares or generates in one of `collections`.
    current_objects: HashSet<ObjectRef>,
    /// The collections that any template writes to, as far as its text and its outputs show.
    pub collections: BTreeSet<Collection>,
}

impl TemplateOutputs {
    /// Resolves the outputs of the templates in `output`. A kind that is not served is skipped.
    pub fn resolve(connection: &Connection, output: &EngineOutput) -> Self {
        let client = &connection.client;
        let failed = FailedObjects::new(output);
        let mut resolved = Self::default();
        let mut output_ids = Vec::new();
        for template in &output.resources {
            if !rules::is_local_object_template(template) {
                continue;
            }
            output_ids.extend(list_literal_outputs(template));
            if !failed.contains(template) && !is_suspended(template) {
                resolved
                    .expanded_templates
                    .insert(template.id.to_object_ref());
            }
        }
        let generated = find_generated_objects(output).into_iter();
        output_ids.extend(generated.map(|index| output.resources[index].id.clone()));
        let keys = connection.map_concurrently(&output_ids, |id| client.resolve_target(id));
        resolved
            .collections
            .extend(keys.into_iter().flatten().map(|key| key.collection));

        for Resource { id, .. } in &output.resources {
            for collection in &resolved.collections {
                let namespace = collection.namespace.as_ref();
                if collection.is_kind(id.group(), &id.kind)
                    && namespace.is_none_or(|name| name == client.select_namespace(&id.namespace))
                {
                    resolved.current_objects.insert(ObjectRef {
                        namespace: namespace.cloned().unwrap_or_default(),
                        ..id.to_object_ref()
                    });
                }
            }
        }
        resolved
    }

    /// Whether some template was expanded, even to no objects.
    pub fn has_expanded_templates(&self) -> bool {
        !self.expanded_templates.is_empty()
    }

    /// Returns the former outputs in the cluster. A failed listing adds a warning to `diagnostics`.
    pub fn find_obsolete(
        &self,
        connection: &Connection,
        diagnostics: &mut Diagnostics,
    ) -> Vec<TargetReport> {
        let listings = connection.map_concurrently(&self.collections, |collection| {
            connection.client.list_metadata(collection)
        });
        let mut reports = Vec::new();
        for (collection, listing) in self.collections.iter().zip(listings) {
            let listing = listing.map_err(|error| {
                let context = "former outputs of templates were not searched";
                error.with_context(context).into_warning()
            });
            for object in diagnostics.collect_result(listing).unwrap_or_default() {
                let resource = Resource::new(object);
                if self.is_obsolete(collection, &resource) {
                    let key = ObjectKey {
                        collection: collection.clone(),
                        name: resource.id.name,
                    };
                    reports.push(TargetReport::new(
                        key,
                        Some(resource.node),
                        Outcome::Obsolete,
                    ));
                }
            }
        }
        reports
    }

    fn is_obsolete(&self, collection: &Collection, live: &Resource) -> bool {
        let Some(template) = find_generating_template(live) else {
            return false;
        };
        let template_without_namespace = ObjectRef {
            namespace: Default::default(),
            ..template.clone()
        };
        let reference = ObjectRef {
            group: collection.group.clone(),
            kind: collection.kind.clone(),
            ..live.id.to_object_ref()
        };
        let is_ours = self.expanded_templates.contains(&template)
            || self
                .expanded_templates
                .contains(&template_without_namespace);
        is_ours && !self.current_objects.contains(&reference) && !is_exempt(&live.node)
    }
}

/// Returns the kinds and namespaces that the `object` templates of `template` contain as literals.
fn list_literal_outputs(template: &Resource) -> Vec<ResourceId> {
    let entries = template.node.get_by_keys(&["spec", "templates"]);
    let mut ids = Vec::new();
    for entry in entries.map_or_default(Node::items) {
        let mut id = entry.get("object").map_or_default(ResourceId::from_node);
        // The name is only needed to resolve the collection.
        id.name = template.id.name.clone();
        if id.namespace.is_empty() {
            id.namespace = template.id.namespace.clone();
        }
        let parts = [&id.api_version, &id.kind, &id.namespace];
        if !id.kind.is_empty() && !parts.into_iter().any(|part| template::has_tags(part)) {
            ids.push(id);
        }
    }
    ids
}

fn is_suspended(template: &Resource) -> bool {
    let suspend = template.node.get_by_keys(&["spec", "suspend"]).cloned();
    suspend.unwrap_or_default().with_booleans(&KUBECTL_BOOLEANS) == true.into()
}
