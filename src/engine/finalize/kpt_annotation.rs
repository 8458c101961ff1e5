//! Rewrites kpt's annotation so that `kpt live apply` accepts it and stores the same values.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::context::PassContext;
use crate::engine::model::{KptEntryResult, KptEntryValue};
use crate::engine::target::{TargetState, TargetStates};
use crate::jsonpath::{JsonPath, format_stable_path};
use crate::krm::{ObjectRef, ResourceIndex};
use crate::rules::{RuleSyntax, SourceKind};
use crate::yaml::{Map, Node, NodePath, Text, Value};

/// The facts about the whole group that decide whether kpt can evaluate an entry.
pub(super) struct KptContext<'c> {
    pass: &'c PassContext<'c>,
    /// The resources on a cycle of references. kpt rejects those even if the fields differ.
    cyclic_resources: FxHashSet<ResourceIndex>,
}

/// One entry of the annotation.
#[derive(PartialEq)]
struct KptEntry {
    source: ObjectRef,
    /// The version in which kpt reads a deferred source. Empty for the preferred one.
    api_version: Text,
    source_path: Text,
    target_path: Text,
    token: Option<Text>,
}

impl<'c> KptContext<'c> {
    /// Analyzes the references between `targets`.
    pub fn new(pass: &'c PassContext<'c>, targets: &TargetStates) -> Self {
        let mut edges = Vec::new();
        for (target_index, target) in targets {
            for source in target.kpt_entries.iter().filter_map(|entry| entry.source) {
                if source != *target_index && targets.contains_key(&source) {
                    edges.push((source, *target_index));
                }
            }
        }
        Self {
            pass,
            cyclic_resources: find_cyclic_resources(edges),
        }
    }

    /// Returns the entries that kpt should see on `target`, or `None` if the authored annotation is
    /// correct as it is. With `cleanup`, only deferred entries remain.
    pub fn rewrite_annotation(
        &self,
        target_index: ResourceIndex,
        target: &TargetState,
    ) -> Option<Vec<Node>> {
        let mut lists = target.object_rules.lists.iter();
        let list = lists.find(|list| list.syntax == RuleSyntax::KptAnnotation);
        let mut results: Vec<&KptEntryResult> = target.kpt_entries.iter().collect();
        let comment_paths: FxHashSet<&NodePath> = results
            .iter()
            .filter(|result| result.is_from_comment())
            .map(|result| &result.target_path)
            .collect();
        // A comment supersedes the entry that kpt's own function has generated from it.
        results.retain(|result| {
            result.is_from_comment() || !comment_paths.contains(&result.target_path)
        });
        if self.pass.options().cleanup {
            results.retain(|result| result.written.is_none());
        }
        results.sort_by_key(|result| (result.is_from_comment(), result.assigned.rule_index));

        let mut entries = Vec::with_capacity(results.len());
        let mut is_unchanged = comment_paths.is_empty();
        for result in results {
            if let Some(authored) = KptEntry::from_result(result)
                && let Some(entry) = self.normalize_entry(result, target_index, target)
            {
                is_unchanged &= entry == authored;
                entries.push(entry);
            }
        }
        if is_unchanged && entries.len() == list.map_or(0, |list| list.rules.len()) {
            return None;
        }
        Some(entries.into_iter().map(KptEntry::into_node).collect())
    }

    /// Returns the entry with the final source name and with paths that kpt can parse. `None` if
    /// kpt would fail on the entry, or would store another value.
    fn normalize_entry(
        &self,
        result: &KptEntryResult,
        target_index: ResourceIndex,
        target: &TargetState,
    ) -> Option<KptEntry> {
        let rule = result.assigned.rule;
        let mut entry = KptEntry::from_result(result)?;
        if let Some(source_index) = result.source {
            self.set_final_source_name(source_index, &mut entry.source);
        }
        if let Some(written) = &result.written {
            let source_index = result.source?;
            let is_cyclic = source_index == target_index
                || (self.cyclic_resources.contains(&source_index)
                    && self.cyclic_resources.contains(&target_index));
            if is_cyclic
                || !self.is_source_readable(source_index, &entry.source, written, target)
                || !is_idempotent(result, written, &target.editor.node)
            {
                return None;
            }
        }
        let source_path = rule.sources[result.source_index].path.as_ref()?;
        if !source_path.is_kpt_compatible() {
            entry.source_path = self.rewrite_source_path(result, source_path)?;
        }
        let authored_path = rule.target_path();
        if authored_path
            .is_none_or(|path| !path.is_kpt_compatible() || path.filter_overlaps_result())
        {
            entry.target_path = format_stable_path(&target.editor.node, &result.target_path).into();
        }
        Some(entry)
    }

    fn set_final_source_name(&self, source_index: ResourceIndex, reference: &mut ObjectRef) {
        let id = &self.pass.resources[source_index].id;
        reference.group = id.group().into();
        reference.kind = id.kind.clone();
        reference.name = id.name.clone();
        if id.needs_hash()
            && let Some(hashed_name) = self.pass.hashed_names.get(&source_index)
        {
            reference.name = hashed_name;
        }
        if !id.namespace.is_empty() {
            reference.namespace = id.namespace.clone();
        }
    }

    /// Whether kpt finds the source field in the cluster by `reference`.
    fn is_source_readable(
        &self,
        source_index: ResourceIndex,
        reference: &ObjectRef,
        written: &KptEntryValue,
        target: &TargetState,
    ) -> bool {
        let source = &self.pass.resources[source_index];
        let is_cluster_scoped = source.id.is_known_cluster_scoped()
            || (!source.id.is_built_in() && !target.id().namespace.is_empty());
        // The API server never returns `stringData`.
        let source_key = written
            .source_path
            .as_ref()
            .and_then(|path| path.get_key(0));
        !source.is_local_config()
            && (!reference.namespace.is_empty() || is_cluster_scoped)
            && source_key != Some("stringData")
    }

    /// Returns an equivalent of `path` in kpt's dialect. A deferred entry keeps its path if there
    /// is no equivalent, and a finished entry is then dropped.
    fn rewrite_source_path(&self, result: &KptEntryResult, path: &JsonPath) -> Option<Text> {
        let node_path = match (path.to_node_path(), &result.written) {
            (Some(node_path), _) => node_path,
            (None, Some(written)) => written.source_path.clone()?,
            (None, None) => return Some(path.as_str().into()),
        };
        Some(match result.source {
            Some(index) => format_stable_path(&self.pass.resources[index].node, &node_path).into(),
            None => node_path.to_string().into(),
        })
    }
}

impl KptEntry {
    /// Returns the entry as its author wrote it.
    fn from_result(result: &KptEntryResult) -> Option<Self> {
        let rule = result.assigned.rule;
        let source = &rule.sources[result.source_index];
        let SourceKind::Object(reference) = &source.kind else {
            return None;
        };
        let mut api_version = Text::default();
        if result.written.is_none() && !reference.group.is_empty() && !source.version.is_empty() {
            api_version = format!("{}/{}", reference.group, source.version).into();
        }
        Some(Self {
            source: reference.clone(),
            api_version,
            source_path: source.path.as_ref()?.as_str().into(),
            target_path: rule.target_path().map_or_default(JsonPath::as_str).into(),
            token: result.token.clone(),
        })
    }

    fn into_node(self) -> Node {
        let mut source_ref = Map::default();
        insert_unless_empty(&mut source_ref, "group", self.source.group);
        insert_unless_empty(&mut source_ref, "apiVersion", self.api_version);
        insert_unless_empty(&mut source_ref, "kind", self.source.kind);
        insert_unless_empty(&mut source_ref, "name", self.source.name);
        insert_unless_empty(&mut source_ref, "namespace", self.source.namespace);
        let mut entry = Map::default();
        entry.insert("sourceRef", source_ref);
        insert_unless_empty(&mut entry, "sourcePath", self.source_path);
        insert_unless_empty(&mut entry, "targetPath", self.target_path);
        insert_unless_empty(&mut entry, "token", self.token.unwrap_or_default());
        entry.into()
    }
}

fn insert_unless_empty(map: &mut Map, key: &str, text: Text) {
    if !text.is_empty() {
        map.insert(key, text);
    }
}

/// Whether kpt leaves `rendered_target` unchanged when it evaluates the entry again.
fn is_idempotent(result: &KptEntryResult, written: &KptEntryValue, rendered_target: &Node) -> bool {
    let Some(current) = rendered_target.get_by_path(&result.target_path) else {
        return false;
    };
    match &result.assigned.rule.token {
        Some(token) => current
            .as_str()
            .is_some_and(|text| !text.contains(token.as_str())),
        None => *current == written.value && round_trips_through_kpt(&written.value),
    }
}

/// kpt rounds large integers, corrupts two control characters, and converts unquoted dates to
/// timestamps.
fn round_trips_through_kpt(value: &Node) -> bool {
    match &value.value {
        Value::Int(integer) => integer.unsigned_abs() <= 1 << 53,
        Value::BigInt(_) => false,
        Value::String(text) => {
            let is_date = value.is_unquoted()
                && text.starts_with(|character: char| character.is_ascii_digit())
                && text.get(4..5) == Some("-");
            !is_date && !text.contains(['\u{7f}', '\u{85}'])
        }
        _ => value
            .children()
            .all(|(_, child)| round_trips_through_kpt(child)),
    }
}

/// A directed edge, from the first resource to the second.
type Edge = (ResourceIndex, ResourceIndex);

/// Returns the resources that are on a cycle of `edges`, or on a path between two cycles.
fn find_cyclic_resources(edges: Vec<Edge>) -> FxHashSet<ResourceIndex> {
    let reachable_edges = keep_edges_reachable_from_cycles(edges);
    let reversed_edges = reachable_edges.into_iter().map(|(from, to)| (to, from));
    let cyclic_edges = keep_edges_reachable_from_cycles(reversed_edges.collect());
    cyclic_edges.into_iter().map(|(_, to)| to).collect()
}

/// Repeatedly removes the edges that start at a resource without incoming edges.
fn keep_edges_reachable_from_cycles(mut edges: Vec<Edge>) -> Vec<Edge> {
    let mut incoming_counts = FxHashMap::<ResourceIndex, usize>::default();
    let mut successors = FxHashMap::<ResourceIndex, Vec<ResourceIndex>>::default();
    for (from, to) in &edges {
        *incoming_counts.entry(*to).or_default() += 1;
        successors.entry(*from).or_default().push(*to);
    }
    let mut roots: Vec<ResourceIndex> = successors.keys().copied().collect();
    roots.retain(|resource| !incoming_counts.contains_key(resource));
    while let Some(root) = roots.pop() {
        for successor in successors.remove(&root).unwrap_or_default() {
            let incoming_count = incoming_counts.entry(successor).or_default();
            *incoming_count -= 1;
            if *incoming_count == 0 {
                roots.push(successor);
            }
        }
    }
    edges.retain(|(from, _)| successors.contains_key(from));
    edges
}
