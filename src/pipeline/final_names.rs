//! Gives resources their final names and references when kustomize has run before the rules.
//!
//! kustomize has already written each hashed name into the references and `vars` that use it. That
//! name, the *referenced name*, is the last entry of the resource's name history. It contains a
//! hash, so it identifies its uses in any string, whichever configuration made kustomize write it.

use std::collections::{BTreeSet, HashMap};

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::EngineOutput;
use crate::krm::{
    NameReferenceResolver, ObjectRef, ReferenceConfig, Resource, ResourceId, ResourceIndex,
    ResourceLookup, annotations, get_effective_namespace, names,
};
use crate::yaml::{Node, NodePath, Text};

/// The length of the suffix that kustomize adds to a generated name: a dash and ten characters.
const HASH_SUFFIX_LENGTH: usize = 11;
/// The greatest number of evaluations. Each resource whose hashed content contains another hashed
/// name can require one more.
const MAX_EVALUATION_COUNT: usize = 16;

/// The final names of the generated resources, by referenced name.
#[derive(Default)]
struct Renames {
    by_referenced_name: HashMap<Text, FinalNames>,
    /// The lengths of the referenced names with each hash suffix.
    name_lengths: HashMap<Text, BTreeSet<usize>>,
    /// One of the resources whose final name differs from its referenced name.
    first_renamed: Option<ResourceId>,
}

/// The final names of the resources that share a referenced name, as copies of one base do.
#[derive(Default)]
struct FinalNames {
    by_namespace: HashMap<Text, Text>,
    distinct: BTreeSet<Text>,
}

/// Calls `evaluate` on `input` until all references use the names that result, and returns its
/// output with those names and without name history.
///
/// The references are updated in the input, so that a rule which reads one gets the final value.
pub(super) fn evaluate_with_final_names(
    mut input: Vec<Resource>,
    config: &ReferenceConfig,
    evaluate: impl Fn(Vec<Resource>) -> EngineOutput,
) -> EngineOutput {
    if input.iter().all(|resource| resource.id.history.is_none()) {
        return evaluate(input);
    }
    let mut output = evaluate(input.clone());
    let mut evaluation_count = 1;
    let result = loop {
        let renames = Renames::collect(&output.resources);
        match &renames.first_renamed {
            None => break check_unhashable_resources(&input, &output.resources),
            Some(id) if evaluation_count == MAX_EVALUATION_COUNT => {
                break Err(build_cycle_error(id));
            }
            Some(_) => {}
        }
        if let Err(error) = renames.apply(&mut input) {
            break Err(error);
        }
        output = evaluate(input.clone());
        evaluation_count += 1;
    };
    output.diagnostics.collect_result(result);

    // A diagnostic names a generated resource without its hash, so it would no longer identify it.
    if output.diagnostics.has_errors() {
        for (index, resource) in ResourceIndex::enumerate(&output.resources) {
            if resource.id.needs_hash() {
                output.incomplete_resources.insert(index);
            }
        }
    }
    resolve_written_references(&input, &mut output, config, NameOwner::ThisRun);
    for resource in &mut output.resources {
        apply_final_name(resource);
    }
    output
}

/// What gives the references their final names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameOwner {
    /// kustomize has finished, and has not seen what the rules wrote.
    ThisRun,
    /// kustomize continues after this run. It updates a namespace only beside a previous name.
    Kustomize,
}

/// Updates the references in `output` that rules wrote or generated.
pub(super) fn resolve_written_references(
    input: &[Resource],
    output: &mut EngineOutput,
    config: &ReferenceConfig,
    name_owner: NameOwner,
) {
    let original_nodes = index_nodes(input);
    let lookup = ResourceLookup::new(&output.resources);
    let mut updates = Vec::new();
    for &index in &output.targets {
        let Resource { id, node, .. } = &output.resources[index];
        let original = original_nodes.get(&id.to_object_ref());
        let is_written = |path: &NodePath| {
            original.is_none_or(|original| original.get_by_path(path) != node.get_by_path(path))
        };
        let resolver = NameReferenceResolver {
            config,
            lookup: &lookup,
            referrer: id,
        };
        let mut resolved = node.clone();
        if name_owner == NameOwner::ThisRun {
            let Ok(()) = resolver.update_references(&mut resolved, is_written, |referent| {
                Ok::<_, !>(get_final_name(&output.resources[referent]))
            });
        }
        for (path, namespace) in resolver.find_outdated_namespaces(node, is_written) {
            if let Some(field) = resolved.get_by_path_mut(&path) {
                field.set(namespace);
            }
        }
        updates.push((index, resolved));
    }
    for (index, node) in updates {
        output.resources[index].node = node;
    }
}

fn index_nodes(resources: &[Resource]) -> HashMap<ObjectRef, &Node> {
    resources
        .iter()
        .map(|resource| (resource.id.to_object_ref(), &resource.node))
        .collect()
}

/// For a kind whose hash only kustomize can compute, this is the name that kustomize gave it.
fn get_final_name(Resource { id, node, .. }: &Resource) -> Text {
    names::compute_final_name(id, node)
        .unwrap_or_else(|| get_referenced_name(id).unwrap_or(&id.name).clone())
}

fn build_cycle_error(id: &ResourceId) -> Diagnostic {
    Diagnostic::error(format!("the name hash of {id} depends on itself"))
        .with_kind(DiagnosticKind::Cycle)
        .with_help("set `disableNameSuffixHash: true` in the generator's `options`")
}

/// Replaces each referenced name in `resources` whose hash is out of date.
pub fn update_referenced_names(resources: &mut [Resource]) -> Result<(), Diagnostic> {
    let renames = Renames::collect(resources);
    if renames.first_renamed.is_some() {
        renames.apply(resources)?;
    }
    Ok(())
}

/// Resets the name of `object`, an output of kustomize, if its annotations request a hash.
///
/// The hashed name is added to the name history, because references now use it.
pub fn remove_name_hash(object: &mut Node) {
    let hashed_id = ResourceId::from_node(object);
    if !hashed_id.needs_hash() {
        return;
    }
    let Some(name) = strip_hash_suffix(&hashed_id.name) else {
        return;
    };
    let unhashed_id = ResourceId {
        name: name.into(),
        ..hashed_id.clone()
    };
    object.entry("metadata").entry("name").set(name);
    add_previous_id(object, &unhashed_id);
    add_previous_id(object, &hashed_id);
    names::pin_final_name(&unhashed_id, object, &hashed_id.name);
}

/// Appends `previous_id` to the name history of `object`, so that kustomize updates the
/// references that use the previous name.
pub fn add_previous_id(object: &mut Node, previous_id: &ResourceId) {
    for (key, value) in [
        (annotations::PREVIOUS_NAMES, previous_id.name.as_str()),
        (
            annotations::PREVIOUS_NAMESPACES,
            get_effective_namespace(&previous_id.namespace),
        ),
        (annotations::PREVIOUS_KINDS, previous_id.kind.as_str()),
    ] {
        let history = match annotations::get(object, key).and_then(Node::as_str) {
            Some(history) => format!("{history},{value}"),
            None => value.to_owned(),
        };
        annotations::set(object, key, history);
    }
}

/// Returns the hashed name that references to `id` use, if kustomize has written one.
pub fn get_referenced_name(id: &ResourceId) -> Option<&Text> {
    let name = &id.previous_ids().last()?.name;
    if id.needs_hash() && strip_hash_suffix(name).is_some() {
        Some(name)
    } else {
        None
    }
}

/// Returns `name` without its hash suffix, or `None` if it has no suffix of that shape.
pub fn strip_hash_suffix(name: &str) -> Option<&str> {
    let (base, suffix) = name.split_at_checked(name.len().checked_sub(HASH_SUFFIX_LENGTH)?)?;
    if suffix.rfind('-') == Some(0) {
        Some(base)
    } else {
        None
    }
}

/// Sets the hashed name of `resource`, and removes its name history.
fn apply_final_name(resource: &mut Resource) {
    if resource.id.history.is_none() {
        return;
    }
    if resource.id.needs_hash() {
        let name = get_final_name(resource);
        resource
            .node
            .entry("metadata")
            .entry("name")
            .set(name.clone());
        resource.id.name = name;
    }
    annotations::remove(&mut resource.node, annotations::is_name_history);
    resource.id.history = None;
}

/// Fails if the rules changed a resource whose hash only kustomize can compute.
fn check_unhashable_resources(input: &[Resource], output: &[Resource]) -> Result<(), Diagnostic> {
    let original_nodes = index_nodes(input);
    for Resource { id, node, .. } in output {
        if id.needs_hash()
            && original_nodes.get(&id.to_object_ref()) != Some(&node)
            && names::compute_final_name(id, node).is_none()
        {
            let message = format!(
                "cannot update the name hash of {id}; only ConfigMaps and Secrets are supported"
            );
            return Err(Diagnostic::error(message).with_help("disable the name hash"));
        }
    }
    Ok(())
}

impl Renames {
    fn collect(resources: &[Resource]) -> Self {
        let mut renames = Self::default();
        for resource in resources {
            let id = &resource.id;
            let Some(referenced_name) = get_referenced_name(id) else {
                continue;
            };
            let final_name = get_final_name(resource);
            if final_name != *referenced_name {
                renames.first_renamed.get_or_insert_with(|| id.clone());
            }
            let suffix = &referenced_name[referenced_name.len() - HASH_SUFFIX_LENGTH..];
            let lengths = renames.name_lengths.entry(suffix.into()).or_default();
            lengths.insert(referenced_name.len());

            let entry = renames.by_referenced_name.entry(referenced_name.clone());
            let final_names = entry.or_default();
            let namespace = get_effective_namespace(&id.namespace).into();
            final_names
                .by_namespace
                .insert(namespace, final_name.clone());
            final_names.distinct.insert(final_name);
        }
        renames
    }

    /// Replaces the referenced names in every string of `resources`, name histories included.
    fn apply(&self, resources: &mut [Resource]) -> Result<(), Diagnostic> {
        for resource in resources {
            let mut edits = Vec::new();
            resource
                .node
                .walk(&mut NodePath::default(), &mut |path, node| {
                    if let Some(text) = node.as_str()
                        && let Some(result) = self.replace_names(text, resource, path).transpose()
                    {
                        edits.push((path.clone(), result));
                    }
                });
            for (path, result) in edits {
                if let Some(node) = resource.node.get_by_path_mut(&path) {
                    node.set(result?);
                }
            }
            if resource.id.needs_hash() {
                resource.id.history = ResourceId::from_node(&resource.node).history;
            }
        }
        Ok(())
    }

    /// Returns `text`, the string at `path` in `referrer`, with final names. `None` if it has them.
    fn replace_names(
        &self,
        text: &str,
        referrer: &Resource,
        path: &NodePath,
    ) -> Result<Option<String>, Diagnostic> {
        let mut replaced = String::new();
        let mut copied_length = 0;
        for (dash_offset, _) in text.match_indices('-') {
            let end = dash_offset + HASH_SUFFIX_LENGTH;
            let candidate = text.get(copied_length..end).unwrap_or_default();
            let Some((name, final_names)) = self.find_trailing_name(candidate) else {
                continue;
            };
            let final_name = final_names.select(name, referrer, path)?;
            if final_name != name {
                replaced += &text[copied_length..end - name.len()];
                replaced += final_name;
                copied_length = end;
            }
        }
        if copied_length == 0 {
            return Ok(None);
        }
        Ok(Some(replaced + &text[copied_length..]))
    }

    /// Returns the longest referenced name that `text` ends with.
    fn find_trailing_name<'a>(&self, text: &'a str) -> Option<(&'a str, &FinalNames)> {
        let get_tail = |length| text.get(text.len().checked_sub(length)?..);
        let lengths = self.name_lengths.get(get_tail(HASH_SUFFIX_LENGTH)?)?;
        lengths.iter().rev().find_map(|&length| {
            let name = get_tail(length)?;
            Some((name, self.by_referenced_name.get(name)?))
        })
    }
}

impl FinalNames {
    /// Returns the final name for the use of `referenced_name` at `path` in `referrer`.
    ///
    /// If copies in several namespaces get different names, a `namespace` field next to the
    /// reference selects one, or else the referrer's namespace does.
    fn select(
        &self,
        referenced_name: &str,
        referrer: &Resource,
        path: &NodePath,
    ) -> Result<&str, Diagnostic> {
        if self.distinct.len() == 1
            && let Some(name) = self.distinct.first()
        {
            return Ok(name);
        }
        let parent = path
            .split_last()
            .and_then(|(_, parent_path)| referrer.node.get_by_path(parent_path));
        let namespace = match parent.map_or_default(|parent| parent.get_str("namespace")) {
            "" if referrer.id.is_known_cluster_scoped() => "",
            "" => get_effective_namespace(&referrer.id.namespace),
            namespace => namespace,
        };
        if let Some(name) = self.by_namespace.get(namespace) {
            return Ok(name);
        }
        let message = format!(
            "`{path}` of {} refers to `{referenced_name}`, whose copies in several namespaces get \
             different name hashes from the substitutions",
            referrer.id
        );
        Err(Diagnostic::error(message)
            .with_kind(DiagnosticKind::Ambiguous)
            .with_help("give the copies different names, or disable their name hash"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    /// The hash of a ConfigMap without data.
    const OLD_HASH: &str = "6ct58987ht";
    /// The hash of a ConfigMap with the data `{a: b}`.
    const NEW_HASH: &str = "4h2mbtbbt6";

    fn parse_node(text: &str) -> Node {
        yaml::parse_single_document(&text.replace("OLD", OLD_HASH)).unwrap()
    }

    /// Builds a ConfigMap that kustomize generated without data, and that now has `data`.
    fn build_generated(name: &str, namespace: &str, data: &str) -> Resource {
        let mut node = parse_node(&format!(
            "{{kind: ConfigMap, metadata: {{name: {name}-OLD, namespace: {namespace}}}}}"
        ));
        annotations::set(&mut node, annotations::NEEDS_HASH, "enabled");
        remove_name_hash(&mut node);
        node.entry("data").set(parse_node(data));
        Resource::new(node)
    }

    #[test]
    fn update_referenced_names_selects_copy_by_name_and_namespace() {
        for (kind, namespace, spec, expected) in [
            ("Pod", "a", "{name: app-OLD}", Ok("{name: app-NEW}")),
            ("Pod", "b", "{name: app-OLD}", Ok("{name: app-OLD}")),
            ("Pod", "a", "[x-app-OLD]", Ok("[x-app-OLD]")),
            ("Pod", "a", "-é=app-OLD,app-OLD/", Ok("-é=app-NEW,app-NEW/")),
            (
                "Node",
                "''",
                "{name: app-OLD, namespace: a}",
                Ok("{name: app-NEW, namespace: a}"),
            ),
            (
                "ClusterRole",
                "''",
                "[app-OLD]",
                Err(DiagnosticKind::Ambiguous),
            ),
        ] {
            let referrer =
                format!("kind: {kind}\nmetadata: {{namespace: {namespace}}}\nspec: {spec}");
            let mut resources = [
                Resource::new(parse_node(&referrer)),
                build_generated("app", "a", "{a: b}"),
                build_generated("app", "b", "null"),
                build_generated("x-app", "a", "null"),
            ];
            let actual = match update_referenced_names(&mut resources) {
                Ok(()) => Ok(resources[0].node.get("spec").unwrap().clone()),
                Err(error) => Err(error.kind),
            };
            let expected = expected.map(|text| parse_node(&text.replace("NEW", NEW_HASH)));
            assert_eq!(actual, expected, "{spec} in {namespace}");
        }
    }
}
