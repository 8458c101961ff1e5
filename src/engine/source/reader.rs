//! [`SourceReader`] selects the fields of a source resource: in the stream first, and then in the
//! external sources.

use std::borrow::Cow;
use std::cell::Cell;

use super::external::{self, ExternalQuery, StreamVersion};
use super::normalize;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::context::PassContext;
use crate::engine::errors::build_no_match_in_resource_error;
use crate::engine::model::{ReadError, SourceBinding, SourceMatches, Taint, Task, taint};
use crate::engine::target::TargetStates;
use crate::jsonpath::{JsonPath, Match};
use crate::krm::{ObjectRef, ResourceIndex, fields};
use crate::record::GeneratedBy;
use crate::rules::{RuleSyntax, SourceKind, SourceSpec};
use crate::yaml::{Node, NodePath, Text};

/// Reads resources for one task. It only borrows, and is created for each run of a task.
pub struct SourceReader<'r, 'a> {
    pub context: &'a PassContext<'a>,
    /// The targets of the group, which are read with the writes so far.
    pub targets: &'r mut TargetStates<'a>,
    /// The generated resources whose content, and therefore whose name hash, is final.
    pub hash_ready_resources: &'r [ResourceIndex],
    /// Set once the task reads Secret data. Its diagnostics are then redacted.
    pub is_tainted: &'r Cell<bool>,
}

impl<'a> SourceReader<'_, 'a> {
    /// Returns the resource `index` with the writes so far.
    pub fn get_current_node(&mut self, index: ResourceIndex) -> Result<Node, Diagnostic> {
        normalize::get_current_node(self.context, self.targets, index)
    }

    /// Evaluates the path of the source `source_index` of `task`. `subpaths` are the paths below
    /// each match that the task reads.
    pub fn select_source_fields(
        &mut self,
        task: &Task<'a>,
        source_index: usize,
        subpaths: &[NodePath],
    ) -> Result<SourceMatches<'a>, ReadError> {
        let source = &task.rule().sources[source_index];
        let Some(path) = &source.path else {
            return Err(Diagnostic::error("the source is not an object reference").into());
        };
        let index = match &task.sources[source_index] {
            SourceBinding::Stream(index) => *index,
            SourceBinding::External(requested) => {
                let query = ExternalQuery {
                    reference: ObjectRef::clone(requested),
                    version: source.version.clone(),
                    path,
                    subpaths,
                    stream_version: None,
                };
                return external::select_external_fields(self.context, task, &query)?
                    .ok_or_else(|| self.build_not_found_error(task, source, requested));
            }
            SourceBinding::Ambiguous(diagnostic) => {
                let span = task.find_span(match source.kind {
                    SourceKind::Selector(_) => "sourceSelector",
                    _ => "sourceRef",
                });
                return Err(Diagnostic::clone(diagnostic).with_span(span).into());
            }
            SourceBinding::LocalUnavailable | SourceBinding::Inline => {
                return Err(ReadError::SourceUnavailable);
            }
        };

        let in_stream = self.select_in_stream(task, source_index, index, path, subpaths)?;
        if let Some(matches) =
            self.complete_externally(task, source, index, &in_stream, subpaths)?
        {
            return Ok(matches);
        }
        if !in_stream.matches.is_empty() {
            return Ok(in_stream);
        }
        // A `default` must not hide that `stringData` has the key which is missing in `data`.
        if (source.default.is_some() || source.optional)
            && let Some(node_path) = path.to_node_path()
        {
            check_not_shadowed(task, &in_stream, &node_path, &Node::default())?;
        }
        Err(ReadError::FieldNotFound(build_no_match_in_resource_error(
            external::describe_source_path(task, path),
            &in_stream.root,
            &self.context.resources[index],
        )))
    }

    /// Returns the Secrets that `subpaths` of the matches of `source` expose or derive from.
    pub fn find_taints(&self, source: &SourceMatches, subpaths: &[NodePath]) -> Vec<Taint> {
        let taints = self.collect_taints(source, subpaths);
        self.is_tainted
            .update(|is_tainted| is_tainted || !taints.is_empty());
        taints
    }

    fn collect_taints(&self, source: &SourceMatches, subpaths: &[NodePath]) -> Vec<Taint> {
        let mut taints = self.find_generated_resource_taints(source);
        let target = source
            .resource_index
            .and_then(|index| self.targets.get(&index));
        if !source.id.is_secret() && target.is_none() {
            return taints;
        }
        let mut exposes_secret = taint::filter_reads_secret_data(&source.id, source.path);
        for matched in &source.matches {
            for subpath in subpaths {
                let path = matched.path.join_segments(subpath);
                exposes_secret |= taint::exposes_secret_data(&source.id, &source.root, &path);
                if exposes_secret {
                    let own_taint = Taint {
                        secret: source.id.clone().into_owned(),
                        is_from_cluster: source.is_from_cluster,
                        is_allowed: self.context.options().allowed_secrets.contains(&source.id),
                    };
                    taint::add_taints(&mut taints, &[own_taint]);
                }
                if let Some(target) = target {
                    let string_data_path = fields::get_string_data_path(&source.id, &path);
                    for read_path in string_data_path.iter().chain([&path]) {
                        let read_path = target.keys.truncate_at_written_map(read_path);
                        taint::add_taints(
                            &mut taints,
                            &target.previous.find_retained_taints(read_path),
                        );
                        for (_, write) in target.find_overlapping_writes(read_path) {
                            taint::add_taints(&mut taints, &write.taints);
                        }
                    }
                }
            }
        }
        taints
    }

    /// Returns the taints of the `ObjectTemplate` that generated `source`, if one did.
    fn find_generated_resource_taints(&self, source: &SourceMatches) -> Vec<Taint> {
        if !self.context.template_taints.is_empty()
            && let Some(index) = source.resource_index
            && let Some(generated_by) = GeneratedBy::parse(&self.context.resources[index])
            && let Some(taints) = self
                .context
                .template_taints
                .get(generated_by.template_name())
        {
            return taints.clone();
        }
        Vec::new()
    }

    fn get_final_name(&mut self, index: ResourceIndex) -> Result<Text, ReadError> {
        let id = &self.context.resources[index].id;
        if id.needs_hash() && !self.hash_ready_resources.contains(&index) {
            return Err(ReadError::NameHashPending(index));
        }
        Ok(normalize::compute_final_name(
            self.context,
            self.targets,
            index,
        )?)
    }

    /// Evaluates `path` on the resource `index`. Unlike elsewhere, the matches may be empty.
    fn select_in_stream(
        &mut self,
        task: &Task,
        source_index: usize,
        index: ResourceIndex,
        path: &'a JsonPath,
        subpaths: &[NodePath],
    ) -> Result<SourceMatches<'a>, ReadError> {
        let context = self.context;
        let resource = &context.resources[index];
        resource.check_no_duplicate_key()?;
        let id = &resource.id;
        let mut root = self.get_current_node(index)?;
        normalize::normalize_metadata(&mut root, id, path, subpaths, || {
            self.get_final_name(index)
        })?;
        // kluctl's controller reads a Secret from the API server.
        let reads_stored_secret = id.is_secret() && task.syntax() == RuleSyntax::Template;
        if reads_stored_secret {
            normalize::merge_string_data(&mut root);
        }
        let mut matches = task
            .get_source_path(source_index)
            .unwrap_or(path)
            .select(&root);
        for matched in &mut matches {
            normalize::resolve_references(context, index, &root, matched, subpaths, |referent| {
                self.get_final_name(referent)
            })?;
        }
        let source = SourceMatches {
            id: Cow::Borrowed(id),
            resource_index: Some(index),
            root,
            path,
            matches,
            is_from_cluster: false,
        };
        if id.is_secret() && !reads_stored_secret {
            for matched in &source.matches {
                for subpath in subpaths {
                    if let Some(node) = matched.node.get_by_path(subpath) {
                        let node_path = matched.path.join_segments(subpath);
                        check_not_shadowed(task, &source, &node_path, node)?;
                    }
                }
            }
        }
        Ok(source)
    }

    /// Queries the external sources, if the stream's version of the resource `index` lacks
    /// something that `task` reads.
    fn complete_externally(
        &mut self,
        task: &Task,
        source: &SourceSpec,
        index: ResourceIndex,
        in_stream: &SourceMatches<'a>,
        subpaths: &[NodePath],
    ) -> Result<Option<SourceMatches<'a>>, ReadError> {
        let resource = &self.context.resources[index];
        if self.context.input.external_sources.is_empty() || resource.is_local_config() {
            return Ok(None);
        }
        let mut partial_match = None;
        if !in_stream.matches.is_empty() {
            let mut matches = in_stream.matches.iter();
            if task.syntax() != RuleSyntax::Template
                || matches.all(|matched| has_scalar_at_each_subpath(matched, subpaths))
            {
                return Ok(None);
            }
            partial_match = Some(index);
        }
        // The matches have their name references resolved, and the root does not.
        let mut root = in_stream.root.clone();
        for matched in &in_stream.matches {
            if let Some(node) = root.get_by_path_mut(&matched.path) {
                *node = matched.node.clone();
            }
        }
        let query = ExternalQuery {
            reference: ObjectRef {
                name: self.get_final_name(index)?,
                ..resource.id.to_object_ref()
            },
            version: external::select_version(source, &resource.id),
            path: in_stream.path,
            subpaths,
            stream_version: Some(StreamVersion {
                root: &root,
                partial_match,
            }),
        };
        external::select_external_fields(self.context, task, &query)
    }

    /// `requested` is the reference of `source`, with the name and namespace in the render record.
    fn build_not_found_error(
        &self,
        task: &Task,
        source: &SourceSpec,
        requested: &ObjectRef,
    ) -> ReadError {
        let reference = match &source.kind {
            SourceKind::Object(reference) => reference,
            _ => requested,
        };
        if source.optional {
            let message = format!("the optional source {reference} was not found");
            return ReadError::FieldNotFound(Diagnostic::error(message));
        }
        let hint = if requested.name == reference.name {
            self.context.lookup.suggest_reference_fix(reference)
        } else {
            Some(format!("a previous run resolved it to {requested}"))
        };
        let diagnostic = if self.context.input.external_sources.is_empty() {
            Diagnostic::error(format!(
                "the source {reference} was not found in the stream"
            ))
            .with_optional_help(hint)
            .with_help("add it to the stream, or read it from a cluster with `observed` or `live`")
        } else {
            Diagnostic::error(format!(
                "the source {reference} was not found in the stream or the cluster"
            ))
            .with_optional_help(hint)
            .with_help("check its group, kind, name and namespace, or create it first")
        };
        diagnostic
            .with_kind(DiagnosticKind::NotFound)
            .with_span(task.find_span("sourceRef"))
            .into()
    }
}

/// A template that reads a collection may read keys that only the cluster has.
fn has_scalar_at_each_subpath(matched: &Match, subpaths: &[NodePath]) -> bool {
    subpaths.iter().all(|subpath| {
        let node = matched.node.get_by_path(subpath);
        node.is_some_and(|node| !node.is_collection())
    })
}

fn check_not_shadowed(
    task: &Task,
    source: &SourceMatches,
    path: &NodePath,
    value: &Node,
) -> Result<(), Diagnostic> {
    fields::check_not_shadowed(&source.id, &source.root, path, value)
        .map_err(|diagnostic| diagnostic.with_span(task.find_span("sourcePath")))
}
