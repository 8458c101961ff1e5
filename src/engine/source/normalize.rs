//! Presents a source resource as it will be applied: with its final name and name references, and
//! without the annotations that configure rendering.

use super::variables;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::encoding;
use crate::engine::context::PassContext;
use crate::engine::model::{ReadError, taint};
use crate::engine::target::{TargetStates, escaping};
use crate::jsonpath::{JsonPath, Match, PatternSegment};
use crate::krm::{NameReferenceResolver, Resource, ResourceId, ResourceIndex, annotations, names};
use crate::yaml::{Node, NodePath, Text, to_plain_string};

/// Returns the resource `index` with the writes so far.
pub(super) fn get_current_node(
    context: &PassContext,
    targets: &mut TargetStates,
    index: ResourceIndex,
) -> Result<Node, Diagnostic> {
    match targets.get_mut(&index) {
        Some(target) => {
            escaping::flush_target(target)?;
            target.keys.apply_to(target.editor.node.clone())
        }
        None => Ok(context.resources[index].node.clone()),
    }
}

/// Returns the name of the resource `index`, with the hash that kustomize will append. All writes
/// to that resource must be finished.
pub fn compute_final_name(
    context: &PassContext,
    targets: &mut TargetStates,
    index: ResourceIndex,
) -> Result<Text, Diagnostic> {
    let id = &context.resources[index].id;
    if !id.needs_hash() {
        return Ok(id.name.clone());
    }
    if let Some(name) = context.hashed_names.get(&index) {
        return Ok(name);
    }
    match names::compute_final_name(id, &get_current_node(context, targets, index)?) {
        Some(name) => Ok(context.hashed_names.insert(index, name)),
        None => Err(Diagnostic::error(format!(
            "cannot compute the hash that kustomize will append to the name of {id}; only \
             ConfigMaps and Secrets are supported"
        ))
        .with_help("disable the name hash, or pipe the finished build through krm-splice")),
    }
}

/// Normalizes the parts of the metadata in `root` that `path` and `subpaths` may read. `root` is
/// the current content of the resource `id`, and `get_final_name` returns its hashed name.
pub(super) fn normalize_metadata(
    root: &mut Node,
    id: &ResourceId,
    path: &JsonPath,
    subpaths: &[NodePath],
    get_final_name: impl FnOnce() -> Result<Text, ReadError>,
) -> Result<(), ReadError> {
    if matches!(path.pattern().first(), Some(PatternSegment::Child(key)) if key != "metadata") {
        return Ok(());
    }
    if may_read_metadata_key(path, subpaths, "annotations") {
        annotations::remove(root, annotations::is_control_annotation);
    }
    if id.needs_hash() && may_read_metadata_key(path, subpaths, "name") {
        root.entry("metadata").entry("name").set(get_final_name()?);
    }
    let namespace = root.get_by_keys(&["metadata", "namespace"]);
    if !id.namespace.is_empty() && namespace.is_none_or(Node::is_null) {
        let metadata = root.entry("metadata");
        metadata.entry("namespace").set(id.namespace.clone());
    }
    Ok(())
}

/// Adds the `stringData` of the Secret `root` to its `data`, as the API server does.
pub(super) fn merge_string_data(root: &mut Node) {
    let string_data = root.get("stringData").cloned().unwrap_or_default();
    for (key, value) in string_data.entries() {
        // Ciphertext stays as it is, so that reading it is still an error.
        let encoded = if value.is_null() {
            Node::from("")
        } else if taint::check_not_encrypted(value).is_ok() {
            encoding::to_base64(to_plain_string(value).as_bytes()).into()
        } else {
            value.clone()
        };
        root.entry("data").entry(key).set(encoded);
    }
}

fn may_read_metadata_key(path: &JsonPath, subpaths: &[NodePath], key: &str) -> bool {
    let expected = ["metadata", key].map(|key| PatternSegment::Child(key.into()));
    subpaths.iter().any(|subpath| {
        let subpath_segments = subpath.iter().map(PatternSegment::from);
        let segments = path.pattern().iter().cloned().chain(subpath_segments);
        let mut pairs = segments.zip(&expected);
        pairs.all(|(segment, expected)| segment.may_overlap(expected))
    })
}

/// Updates the name references and `vars` in `subpaths` of `matched`, as kustomize will after the
/// function has run. `root` is the content of the resource `index`, which contains `matched`.
///
/// Fails if a later step of the build changes what is read.
pub(super) fn resolve_references(
    context: &PassContext,
    index: ResourceIndex,
    root: &Node,
    matched: &mut Match,
    subpaths: &[NodePath],
    mut get_final_name: impl FnMut(ResourceIndex) -> Result<Text, ReadError>,
) -> Result<(), ReadError> {
    let resource = &context.resources[index];
    let config = context.options().build.get_reference_config();
    if resource.layer_history.is_none() && !context.has_renamed_resources {
        return Ok(());
    }
    let read_paths: Vec<NodePath> = subpaths
        .iter()
        .map(|subpath| matched.path.join_segments(subpath))
        .collect();
    for path in &read_paths {
        check_not_changed_later(resource, path)?;
    }
    let is_read = |path: &NodePath| read_paths.iter().any(|read_path| read_path.overlaps(path));

    let mut resolved = root.clone();
    let resolver = NameReferenceResolver {
        config,
        lookup: &context.lookup,
        referrer: &resource.id,
    };
    let check_name = |referent: &Resource| {
        check_not_changed_later(referent, &NodePath::from_keys(&["metadata", "name"]))
    };
    if read_paths
        .iter()
        .any(|path| config.may_overlap_name_reference(root, path))
    {
        resolver.check_referents(root, is_read, check_name)?;
        resolver.update_references(&mut resolved, is_read, &mut get_final_name)?;
    }
    variables::expand_variables(context, &resource.id, &mut resolved, is_read, |referent| {
        check_name(&context.resources[referent])?;
        get_final_name(referent)
    })?;
    if !resolved.is_identical(root)
        && let Some(node) = resolved.get_by_path(&matched.path)
    {
        matched.node = node.clone();
    }
    Ok(())
}

/// Fails if a step that follows the last run of the function changes `path` in `resource`.
fn check_not_changed_later(resource: &Resource, path: &NodePath) -> Result<(), Diagnostic> {
    let Some(history) = &resource.layer_history else {
        return Ok(());
    };
    let is_changed = |path: &NodePath| history.is_changed_later(&resource.node, path);
    let reads_hash = resource.id.needs_hash() && path.overlaps_keys(&["metadata", "name"]);
    let mut hashed_paths = names::HASHED_FIELDS
        .iter()
        .map(|key| NodePath::from_keys(&[key]));
    if !is_changed(path) && !(reads_hash && hashed_paths.any(|path| is_changed(&path))) {
        return Ok(());
    }
    Err(Diagnostic::error(format!(
        "the rule reads `{path}` of {}, which a later transformer changes",
        resource.id
    ))
    .with_kind(DiagnosticKind::Conflict)
    .with_help("make the function the last entry of `transformers`, or run `krm-splice build`"))
}
