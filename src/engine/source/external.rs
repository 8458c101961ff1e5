//! Selects source fields in a snapshot or a cluster. What the stream declares takes precedence.

use std::borrow::Cow;

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::context::PassContext;
use crate::engine::errors::{RulePath, build_no_match_error};
use crate::engine::model::{
    ExternalRead, ObjectRequest, ReadError, SourceBinding, SourceMatches, Task, build_read_patterns,
};
use crate::jsonpath::{JsonPath, PatternSegment, patterns_overlap};
use crate::krm::{ObjectRef, ResourceId, ResourceIndex, annotations, fields, readiness};
use crate::rules::{Operation, RuleSyntax, SourceSpec};
use crate::yaml::{Node, NodePath, Text};

/// One read from the external sources.
pub(super) struct ExternalQuery<'q, 'a> {
    pub reference: ObjectRef,
    /// The API version without the group. Empty for any version.
    pub version: Text,
    pub path: &'a JsonPath,
    /// The paths below each match that the task reads.
    pub subpaths: &'q [NodePath],
    pub stream_version: Option<StreamVersion<'q>>,
}

/// The version of the resource that the stream declares.
#[derive(Clone, Copy)]
pub(super) struct StreamVersion<'q> {
    pub root: &'q Node,
    /// Set if the path matches in the stream, but some subpath is missing there. The two versions
    /// are then merged.
    pub partial_match: Option<ResourceIndex>,
}

/// Queries each external source in order. Returns `None` if none of them has the resource.
pub(super) fn select_external_fields<'a>(
    context: &PassContext,
    task: &Task,
    query: &ExternalQuery<'_, 'a>,
) -> Result<Option<SourceMatches<'a>>, ReadError> {
    let request = build_request(context, task, &query.reference, &query.version);
    if context.options().trace {
        let read = ExternalRead {
            request: request.clone(),
            patterns: build_read_patterns(query.path, query.subpaths),
            is_in_stream: query.stream_version.is_some(),
        };
        record_read(context, &read);
    }
    let mut last_error = None;
    for external_source in context.input.external_sources {
        let Some(observed) = external_source.get_object(&request)? else {
            continue;
        };
        match select_in_observed(task, query, observed) {
            Ok(matches) => return Ok(Some(matches)),
            Err(error) => last_error = Some(error),
        }
    }
    last_error.map_or(Ok(None), Err)
}

/// Records every resource that the unfinished `task` may request once its sources exist.
pub fn record_potential_reads(context: &PassContext, task: &Task) {
    if !context.options().trace {
        return;
    }
    for (source, binding) in task.rule().sources.iter().zip(&task.sources) {
        let request = match binding {
            SourceBinding::External(reference) => {
                build_request(context, task, reference, &source.version)
            }
            SourceBinding::Stream(index) if !context.resources[*index].is_local_config() => {
                let id = &context.resources[*index].id;
                build_request(
                    context,
                    task,
                    &id.to_object_ref(),
                    &select_version(source, id),
                )
            }
            _ => continue,
        };
        let read = ExternalRead {
            request,
            patterns: Vec::new(),
            is_in_stream: binding.resource_index().is_some(),
        };
        record_read(context, &read);
    }
}

/// Returns the version that `source` names, or else that of `declared`, its resource in the stream.
pub(super) fn select_version(source: &SourceSpec, declared: &ResourceId) -> Text {
    if source.version.is_empty() {
        return declared.version().into();
    }
    source.version.clone()
}

/// Returns the source `path` of `task` with the key that the user wrote it under.
pub(super) fn describe_source_path<'a>(task: &Task, path: &'a JsonPath) -> RulePath<'a> {
    let key = match task.syntax() {
        RuleSyntax::Template => "jsonPath",
        _ => "sourcePath",
    };
    let span = task.find_span("sourcePath");
    RulePath { key, path, span }
}

fn build_request(
    context: &PassContext,
    task: &Task,
    reference: &ObjectRef,
    version: &Text,
) -> ObjectRequest {
    let service_account = match &task.rule().operation {
        Operation::Render(matrix) | Operation::Generate(matrix) => matrix.service_account.clone(),
        _ => None,
    };
    ObjectRequest {
        reference: reference.clone(),
        version: version.clone(),
        fallback_namespace: context.resources[task.target].id.namespace.clone(),
        service_account,
    }
}

fn record_read(context: &PassContext, read: &ExternalRead) {
    for external_source in context.input.external_sources {
        external_source.record_read(read);
    }
}

fn select_in_observed<'a>(
    task: &Task,
    query: &ExternalQuery<'_, 'a>,
    mut root: Node,
) -> Result<SourceMatches<'a>, ReadError> {
    let path = query.path;
    let not_ready_reason = readiness::find_not_ready_reason(&root);
    annotations::remove(&mut root, annotations::is_control_annotation);
    let id = ResourceId::from_node(&root);
    if let Some(reason) = not_ready_reason {
        if reads_status(query, &root) {
            let diagnostic = Diagnostic::error(format!(
                "`{path}` of {id} is not ready to be read: {reason}"
            ))
            .with_kind(DiagnosticKind::NotFound)
            .with_span(task.find_span("sourcePath"));
            return Err(ReadError::NotReady(diagnostic));
        }
        root.remove("status");
    }

    let mut resource_index = None;
    if let Some(stream_version) = query.stream_version {
        resource_index = stream_version.partial_match;
        remove_superseded_data(&id, &mut root, stream_version);
        reorder_like_stream(&mut root, stream_version.root);
        if resource_index.is_some() {
            root = root.merge(stream_version.root);
        }
    }
    let matches = path.select(&root);
    if matches.is_empty() {
        let diagnostic = build_no_match_error(describe_source_path(task, path), &root, &id)
            .with_note("the object in the cluster or snapshot was also searched");
        // Another version has other fields, which a `default` must not hide.
        if !query.version.is_empty() && query.version != id.version() {
            let help = format!(
                "the snapshot has it in version {}; save it in version {} with \
                 `krm-splice snapshot`",
                id.version(),
                query.version
            );
            return Err(ReadError::Invalid(diagnostic.with_help(help)));
        }
        return Err(ReadError::FieldNotFound(diagnostic));
    }
    Ok(SourceMatches {
        id: Cow::Owned(id),
        resource_index,
        root,
        path,
        matches,
        is_from_cluster: true,
    })
}

/// Whether `query` reads a field of `status`, or may do so once that field exists.
fn reads_status(query: &ExternalQuery, root: &Node) -> bool {
    let matches = query.path.select(root);
    if matches.is_empty() {
        let status = [PatternSegment::Child("status".into())];
        let patterns = build_read_patterns(query.path, query.subpaths);
        return patterns
            .iter()
            .any(|pattern| patterns_overlap(pattern, &status));
    }
    matches.iter().any(|matched| {
        let mut subpaths = query.subpaths.iter();
        subpaths.any(|subpath| {
            matched
                .path
                .join_segments(subpath)
                .overlaps_keys(&["status"])
        })
    })
}

/// Removes the data of an `observed` ConfigMap or Secret that the stream replaces. No server adds
/// keys to these maps, so a key that the stream lacks is left over from an earlier apply.
fn remove_superseded_data(id: &ResourceId, observed: &mut Node, stream_version: StreamVersion) {
    if fields::get_base64_map_key(id).is_none() {
        return;
    }
    let string_data = stream_version.root.get("stringData");
    for (key, _) in string_data.into_iter().flat_map(Node::entries) {
        observed.entry("data").remove(key);
    }
    if stream_version.partial_match.is_none() {
        return;
    }
    for map_key in ["data", "binaryData"] {
        let declared_map = stream_version.root.get(map_key);
        if declared_map.is_some_and(|map| map.child_count() > 0) {
            observed.remove(map_key);
        }
    }
}

/// Sorts the named list elements of `observed` as in `declared`, so that an index in a path selects
/// the element that the stream has at that index.
fn reorder_like_stream(observed: &mut Node, declared: &Node) {
    let declared_items = declared.items();
    if declared_items.iter().all(|item| item.get("name").is_some())
        && let Some(observed_items) = observed.as_list_mut()
    {
        let mut reordered = Vec::with_capacity(declared_items.len());
        for declared_item in declared_items {
            let name = declared_item.get("name");
            let index = observed_items
                .iter()
                .position(|item| item.get("name") == name);
            reordered.push(match index {
                Some(index) => observed_items.remove(index),
                None => declared_item.clone(),
            });
        }
        observed_items.splice(..0, reordered);
    }
    for (segment, declared_child) in declared.children() {
        if declared_child.is_collection()
            && let Some(observed_child) = observed.get_by_path_mut(&[segment])
        {
            reorder_like_stream(observed_child, declared_child);
        }
    }
}
