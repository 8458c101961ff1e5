//! Updates the fields that contain the name of another resource, as kustomize does after all
//! functions have run. A rule that reads such a field must compute the final value itself.
//!
//! The choice of the referent follows kustomize's `api/filters/nameref/nameref.go`. It differs from
//! the binding of a rule's reference: only previous names count, and layers do not.

use std::collections::BTreeMap;

use super::field_spec::{FieldSpec, KindFilter};
use super::identity::{PreviousId, ResourceId, get_effective_namespace};
use super::lookup::ResourceLookup;
use super::reference_config::ReferenceConfig;
use super::resource::Resource;
use super::resource_index::ResourceIndex;
use crate::yaml::{Node, NodePath, PathSegment, Text, to_plain_string};

/// The namespace that kustomize records for a resource of a cluster-scoped kind.
const NO_NAMESPACE: &str = "_non_namespaceable_";

/// Updates the name references of one resource.
pub struct NameReferenceResolver<'a> {
    pub config: &'a ReferenceConfig,
    pub lookup: &'a ResourceLookup<'a>,
    /// The identity of the resource that contains the references.
    pub referrer: &'a ResourceId,
}

/// One name in a referring field.
struct NameReference<'a> {
    referent: &'a KindFilter,
    field: &'a FieldSpec,
    /// The path of a scalar, or of a map with a `name` and an optional `namespace`.
    path: NodePath,
}

impl NameReferenceResolver<'_> {
    /// Updates the references in `object` whose paths `is_read` accepts. `get_final_name` returns
    /// the name that a resource has at the end of the build.
    pub fn update_references<Error>(
        &self,
        object: &mut Node,
        is_read: impl Fn(&NodePath) -> bool,
        mut get_final_name: impl FnMut(ResourceIndex) -> Result<Text, Error>,
    ) -> Result<(), Error> {
        let original = object.clone();
        for reference in self.find_references(&original) {
            let Some(node) = object.get_by_path(&reference.path) else {
                continue;
            };
            let is_map = node.as_map().is_some();
            let is_key_read = |key: &str| {
                is_read(
                    &reference
                        .path
                        .join_segments(&[PathSegment::Key(key.into())]),
                )
            };
            let is_needed = if is_map {
                is_key_read("name") || is_key_read("namespace")
            } else {
                is_read(&reference.path)
            };
            if !is_needed {
                continue;
            }
            let Some(referent) = self.select_referent(&reference, node, &original) else {
                continue;
            };
            let name = get_final_name(referent)?;
            let namespace = &self.lookup.get_resource(referent).id.namespace;
            let Some(node) = object.get_by_path_mut(&reference.path) else {
                continue;
            };
            if !is_map {
                node.set(name);
                continue;
            }
            node.entry("name").set(name);
            if !namespace.is_empty() {
                node.entry("namespace").set(namespace.clone());
            }
        }
        Ok(())
    }

    /// Returns the `namespace` fields of `object` that are out of date beside a `name` that a rule
    /// wrote, each with the current namespace of its referent.
    ///
    /// A rule writes a referent's current name, and kustomize follows only previous names.
    pub fn find_outdated_namespaces(
        &self,
        object: &Node,
        is_written: impl Fn(&NodePath) -> bool,
    ) -> Vec<(NodePath, Text)> {
        let mut updates = Vec::new();
        for reference in self.find_references(object) {
            let join_key = |key: &str| {
                reference
                    .path
                    .join_segments(&[PathSegment::Key(key.into())])
            };
            if let Some(node) = object.get_by_path(&reference.path)
                && is_written(&join_key("name"))
                && !is_written(&join_key("namespace"))
                && self.select_referent(&reference, node, object).is_none()
                && let Some(referent) = self.find_by_previous_namespace(&reference, node, object)
            {
                updates.push((join_key("namespace"), referent.namespace.clone()));
            }
        }
        updates
    }

    /// Returns the only resource that has the name in the map `node`, and has been in its
    /// namespace.
    fn find_by_previous_namespace(
        &self,
        reference: &NameReference,
        node: &Node,
        object: &Node,
    ) -> Option<&ResourceId> {
        let name = node.get_str("name");
        let namespace = node.get("namespace")?.as_str()?;
        let mut candidates = Vec::new();
        for index in self.lookup.find_by_name(name) {
            let id = &self.lookup.get_resource(index).id;
            if id.name == name
                && !id.namespace.is_empty()
                && reference.referent.matches(id)
                && self.is_visible(id, object)
                && id.namespaces().any(|other| other == namespace)
            {
                candidates.push(id);
            }
        }
        match candidates[..] {
            [id] => Some(id),
            _ => None,
        }
    }

    /// Calls `check` for each resource that has the name in a reference whose path `is_read`
    /// accepts. If a later step renames that resource, kustomize updates the reference too.
    pub fn check_referents<Error>(
        &self,
        object: &Node,
        is_read: impl Fn(&NodePath) -> bool,
        check: impl Fn(&Resource) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for reference in self.find_references(object) {
            if let Some(node) = object.get_by_path(&reference.path)
                && is_read(&reference.path)
            {
                for resource in self.lookup.find_same_name_resources(&get_name(node)) {
                    if reference.referent.matches(&resource.id)
                        && self.is_visible(&resource.id, object)
                    {
                        check(resource)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the path of each reference in `object` that names a resource by a previous name,
    /// with that resource. The path leads to a scalar, or to a map with a `name` and maybe a
    /// `namespace`.
    pub fn find_outdated_references(&self, object: &Node) -> BTreeMap<NodePath, ResourceIndex> {
        let mut referents = BTreeMap::new();
        for reference in self.find_references(object) {
            if let Some(node) = object.get_by_path(&reference.path)
                && let Some(referent) = self.select_referent(&reference, node, object)
            {
                referents.entry(reference.path).or_insert(referent);
            }
        }
        referents
    }

    /// Returns the references in `object`, in the order in which kustomize updates them. A field
    /// that can refer to several kinds occurs once for each.
    fn find_references(&self, object: &Node) -> Vec<NameReference<'_>> {
        let mut references = Vec::new();
        for group in &self.config.name_references {
            for field in &group.fields {
                for field_path in field.find_paths(self.referrer, object) {
                    let paths = match object.get_by_path(&field_path).and_then(Node::as_list) {
                        Some(items) => (0..items.len())
                            .map(|index| field_path.join_segments(&[PathSegment::Index(index)]))
                            .collect(),
                        None => vec![field_path],
                    };
                    references.extend(paths.into_iter().map(|path| NameReference {
                        referent: &group.referent,
                        field,
                        path,
                    }));
                }
            }
        }
        references
    }

    /// Returns the resource that `node`, the current value of `reference` in `object`, refers to.
    fn select_referent(
        &self,
        reference: &NameReference,
        node: &Node,
        object: &Node,
    ) -> Option<ResourceIndex> {
        let name = get_name(node);
        let get_id = |index: &ResourceIndex| &self.lookup.get_resource(*index).id;
        let role_kind = find_role_kind(reference.field, object);
        let mut candidates: Vec<ResourceIndex> = self.lookup.find_by_name(&name).collect();
        candidates.retain(|index| {
            let id = get_id(index);
            has_previous_name(id, &name)
                && has_previous_kind(id, reference.referent)
                && role_kind
                    .as_ref()
                    .is_none_or(|kind| has_previous_kind(id, kind))
                && self.is_visible(id, object)
                && (id.kind == "ServiceAccount" || self.is_in_scope(id))
        });
        if !candidates.is_empty()
            && let Some(namespace) = node.get("namespace").map(to_plain_string)
        {
            // The current namespace counts only if no resource at all started in `namespace`.
            let is_original = self.lookup.find_by_namespace(&namespace).any(|resource| {
                get_original_namespace(&resource.id) == namespace
                    && self.is_visible(&resource.id, object)
            });
            let get_namespace = if is_original {
                get_original_namespace
            } else {
                get_current_namespace
            };
            candidates.retain(|index| get_namespace(get_id(index)) == namespace);
        }
        for empty_affixes in [EmptyAffixes::MatchAny, EmptyAffixes::MatchEmpty] {
            if candidates.len() > 1 {
                candidates
                    .retain(|index| has_same_affixes(get_id(index), self.referrer, empty_affixes));
            }
        }
        // kustomize fails the build unless all remaining candidates have the same name.
        candidates.first().copied()
    }

    /// Whether `id` is in the referrer's namespace, or either of them is cluster-scoped.
    fn is_in_scope(&self, id: &ResourceId) -> bool {
        is_cluster_scoped(self.referrer)
            || is_cluster_scoped(id)
            || get_current_namespace(id) == get_current_namespace(self.referrer)
    }

    /// A RoleBinding also sees the namespaces of the ServiceAccounts among its subjects.
    fn is_visible(&self, id: &ResourceId, object: &Node) -> bool {
        self.is_in_scope(id)
            || (self.referrer.kind == "RoleBinding"
                && object.get_items("subjects").iter().any(|subject| {
                    subject.get_str("kind") == "ServiceAccount"
                        && subject.get("namespace").and_then(Node::as_text) == Some(&id.namespace)
                }))
    }
}

/// Returns the entry that kustomize adds to the name history of `id` before it renames or moves it.
pub fn to_previous_id(id: &ResourceId) -> PreviousId {
    PreviousId {
        kind: id.kind.clone(),
        name: id.name.clone(),
        namespace: get_current_namespace(id).into(),
    }
}

/// Returns the name in `reference`, which is a scalar or a map.
fn get_name(reference: &Node) -> Text {
    to_plain_string(reference.get("name").unwrap_or(reference))
}

/// How a name without prefixes, or without suffixes, compares to another name.
#[derive(Clone, Copy, PartialEq)]
enum EmptyAffixes {
    MatchAny,
    MatchEmpty,
}

/// Whether the outermost prefixes and suffixes of one name are all those of the other.
fn has_same_affixes(left: &ResourceId, right: &ResourceId, empty_affixes: EmptyAffixes) -> bool {
    let mut pairs = left.affixes().into_iter().zip(right.affixes());
    pairs.all(|(left, right)| {
        if left.is_empty() || right.is_empty() {
            return empty_affixes == EmptyAffixes::MatchAny || left == right;
        }
        left.ends_with(right) || right.ends_with(left)
    })
}

/// Returns the group and kind that `roleRef` states, if `field` is its name and it states both.
fn find_role_kind(field: &FieldSpec, object: &Node) -> Option<KindFilter> {
    if !field.ends_with(&["roleRef", "name"]) {
        return None;
    }
    let role = object.get("roleRef")?;
    Some(KindFilter {
        group: role.get("apiGroup")?.as_text()?.clone(),
        version: Text::default(),
        kind: role.get("kind")?.as_text()?.clone(),
    })
}

/// The hash that kustomize will append makes the current name a previous one.
fn has_previous_name(id: &ResourceId, name: &str) -> bool {
    (id.needs_hash() && id.name == name)
        || id
            .previous_ids()
            .iter()
            .any(|previous| previous.name == name)
}

fn has_previous_kind(id: &ResourceId, filter: &KindFilter) -> bool {
    let mut previous_ids = id.previous_ids().iter();
    (id.needs_hash() && filter.matches(id))
        || previous_ids.any(|previous| filter.matches_kind(id, &previous.kind))
}

/// The name history shows the scope that kustomize assumes, also for kinds that are newer than its
/// schema or that come from an `openapi` file.
fn is_cluster_scoped(id: &ResourceId) -> bool {
    match id.previous_ids().last() {
        Some(previous) => previous.namespace == NO_NAMESPACE,
        None => id.is_known_cluster_scoped(),
    }
}

fn get_current_namespace(id: &ResourceId) -> &str {
    if is_cluster_scoped(id) {
        return NO_NAMESPACE;
    }
    get_effective_namespace(&id.namespace)
}

fn get_original_namespace(id: &ResourceId) -> &str {
    match id.previous_ids().first() {
        Some(original) => &original.namespace,
        None => get_current_namespace(id),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::krm::PreviousId;
    use crate::yaml::{parse_single_document, to_json};

    /// Creates a resource that kustomize renamed from `a` to `new-a` and moved to `shop`.
    fn create_renamed_resource(api_version: &str, kind: &str) -> Resource {
        let metadata = "{name: new-a, namespace: shop}";
        let text = format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {metadata}}}");
        let mut resource = Resource::new(parse_single_document(&text).unwrap());
        let history = resource.id.history.get_or_insert_default();
        history.previous_ids.push(PreviousId {
            kind: kind.into(),
            name: "a".into(),
            namespace: "default".into(),
        });
        resource
    }

    #[test]
    fn update_references_changes_only_fields_that_kustomize_updates() {
        let resources = [
            create_renamed_resource("v1", "Secret"),
            create_renamed_resource("v1", "ServiceAccount"),
            create_renamed_resource("rbac.authorization.k8s.io/v1", "Role"),
        ];
        let lookup = ResourceLookup::new(&resources);
        let cases = [
            (
                "Pod",
                "spec: {initContainers: [envFrom: [secretRef: {name: a}]]}",
                true,
            ),
            ("Pod", "spec: {volumes: [configMap: {name: a}]}", false),
            (
                "Job",
                "spec: {template: {spec: {serviceAccountName: a}}}",
                true,
            ),
            (
                "ReplicaSet",
                "spec: {template: {spec: {serviceAccountName: a}}}",
                false,
            ),
            ("Role", "rules: [resourceNames: [b, a]]", true),
            (
                "RoleBinding",
                "subjects: [{name: a, namespace: default}]",
                true,
            ),
            (
                "RoleBinding",
                "subjects: [{name: a, namespace: other}]",
                false,
            ),
            ("RoleBinding", "roleRef: {kind: ClusterRole, name: a}", true),
            (
                "RoleBinding",
                "roleRef: {apiGroup: '', kind: ClusterRole, name: a}",
                false,
            ),
            ("Widget", "spec: {serviceAccountName: a}", false),
        ];
        for (kind, fields, is_updated) in cases {
            let text = format!(
                "{{apiVersion: rbac.authorization.k8s.io/v1, kind: {kind}, \
                 metadata: {{namespace: shop}}, {fields}}}"
            );
            let mut object = parse_single_document(&text).unwrap();
            let resolver = NameReferenceResolver {
                config: ReferenceConfig::get_default(),
                lookup: &lookup,
                referrer: &ResourceId::from_node(&object),
            };
            let get_name = |index| Ok::<_, !>(lookup.get_resource(index).id.name.clone());
            let Ok(()) = resolver.update_references(&mut object, |_| true, get_name);
            assert_eq!(to_json(&object).contains("new-a"), is_updated, "{text}");
        }
    }
}
