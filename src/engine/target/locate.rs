//! Finds the fields of a target that the paths of a rule address, and checks that they are
//! writable.

use super::state::TargetState;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::errors::{self, RulePath};
use crate::engine::model::{FieldRef, Task};
use crate::jsonpath::{JsonPath, PatternSegment};
use crate::krm::{annotations, fields};
use crate::rules::FieldSelector;
use crate::yaml::{NodePath, PathSegment};

/// Returns the fields that `task` addresses, after creating them if its rule has `create`.
///
/// The result is empty, without an error, if the rule is optional or its fields are skipped.
pub fn resolve_target_fields(
    task: &Task,
    target: &mut TargetState,
) -> Result<Vec<FieldRef>, Diagnostic> {
    let FieldSelector::Path { path, inner } = &task.rule().fields else {
        return match task.field.as_deref() {
            Some(field) if !is_field_skipped(target, &field.path) => {
                check_writable(task, target, &field.path)?;
                Ok(vec![field.clone()])
            }
            _ => Ok(Vec::new()),
        };
    };
    let path = task.target_path().unwrap_or(path);
    if is_path_skipped(target, path) {
        return Ok(Vec::new());
    }
    let node_paths = select_target_paths(task, path, target)?;
    let mut fields = Vec::with_capacity(node_paths.len());
    for node_path in node_paths {
        check_writable(task, target, &node_path)
            .map_err(|diagnostic| diagnostic.with_span(task.find_span("targetPath")))?;
        let mut field = target.editor.create_field_ref(node_path);
        field.is_base64 =
            task.syntax().decodes_base64() && fields::is_base64(target.id(), &field.path);
        let Some(inner_path) = inner else {
            fields.push(field);
            continue;
        };
        let embedded_paths = select_embedded_paths(task, inner_path, target, &field)
            .map_err(|diagnostic| diagnostic.with_field(&field.path))?;
        for embedded_path in embedded_paths {
            fields.push(FieldRef {
                embedded_path: Some(embedded_path),
                ..field.clone()
            });
        }
    }
    Ok(fields)
}

/// Whether `krm-splice.dev/skip` covers all that `path` can match, even if it matches nothing now.
pub fn is_path_skipped(target: &TargetState, path: &JsonPath) -> bool {
    target.object_rules.skip.iter().any(|skip| {
        let is_exact =
            !skip.as_str().contains("..") && !skip.pattern().contains(&PatternSegment::Any);
        skip.as_str() == path.as_str() || (is_exact && path.pattern().starts_with(skip.pattern()))
    })
}

/// Returns the fields that `krm-splice.dev/skip` currently matches.
pub fn find_skipped_paths(target: &TargetState) -> impl Iterator<Item = NodePath> {
    let skip_paths = target.object_rules.skip.iter();
    skip_paths
        .flat_map(|skip| skip.select(&target.editor.node))
        .map(|matched| matched.path)
}

/// Whether `krm-splice.dev/skip` matches the field at `path`, or one that contains it.
pub(super) fn is_field_skipped(target: &TargetState, path: &NodePath) -> bool {
    let mut skip_paths = target.object_rules.skip.iter();
    skip_paths.any(|skip| skip.selects_prefix_of(&target.editor.node, path))
}

/// Evaluates the `targetPath` of `task`.
fn select_target_paths(
    task: &Task,
    path: &JsonPath,
    target: &mut TargetState,
) -> Result<Vec<NodePath>, Diagnostic> {
    let rule = task.rule();
    let mut before_creation = None;
    if rule.create {
        if !target.object_rules.skip.is_empty() {
            before_creation = Some(target.editor.node.clone());
        }
        path.create_missing(&mut target.editor.node);
    }
    let matches = path.select(&target.editor.node).into_iter();
    let mut node_paths: Vec<NodePath> = matches.map(|matched| matched.path).collect();
    node_paths.extend(target.previous.find_selected_paths(path));
    node_paths.sort();
    node_paths.dedup();
    if rule.create {
        let mut created_paths = node_paths.clone();
        if node_paths.is_empty() && !rule.optional {
            created_paths.extend(path.to_node_path());
        }
        for created_path in &created_paths {
            check_not_below_scalar(target, created_path)
                .map_err(|diagnostic| diagnostic.with_span(task.find_span("targetPath")))?;
        }
    }
    check_match_count(task, path, target, node_paths.len())?;

    let (skipped_paths, kept_paths): (Vec<_>, Vec<_>) = node_paths
        .into_iter()
        .partition(|node_path| is_field_skipped(target, node_path));
    // Undo the creation of skipped fields.
    if let Some(before_creation) = before_creation {
        for skipped_path in &skipped_paths {
            if before_creation.get_by_path(skipped_path).is_none()
                && let Some((PathSegment::Key(key), parent_path)) = skipped_path.split_last()
                && let Some(parent) = target.editor.node.get_by_path_mut(parent_path)
            {
                parent.remove(key);
            }
        }
        if kept_paths.is_empty() {
            target.editor.node = before_creation;
        }
    }
    Ok(kept_paths)
}

/// Fails if `path` is a new field below one that the schema of `target` declares as a scalar.
fn check_not_below_scalar(target: &TargetState, path: &NodePath) -> Result<(), Diagnostic> {
    let authored_root = target.editor.get_authored_node();
    if authored_root.get_by_path(path).is_some() || is_field_skipped(target, path) {
        return Ok(());
    }
    let schema = target.id().find_schema(target.schemas);
    for depth in 1..path.len() {
        let ancestor = NodePath::from(&path[..depth]);
        let Some(field_type) = schema
            .get_field_type(&ancestor)
            .filter(|field_type| field_type.is_scalar())
        else {
            continue;
        };
        let (map_path, segments) = path.split_at(depth - 1);
        let keys: Option<Vec<&str>> = segments.iter().map(PathSegment::as_key).collect();
        let help = match keys {
            Some(keys) if schema.has_elements(map_path) => {
                let key = PathSegment::Key(keys.join(".").into());
                let corrected = NodePath::from(map_path).join_segments(&[key]);
                format!("a key with dots needs brackets; try `{corrected}`")
            }
            _ => format!("write `{ancestor}` itself"),
        };
        return Err(Diagnostic::error(format!(
            "cannot create `{path}` in {}, because `{ancestor}` must be {}",
            target.id(),
            field_type.describe()
        ))
        .with_help(help));
    }
    Ok(())
}

fn check_match_count(
    task: &Task,
    path: &JsonPath,
    target: &TargetState,
    match_count: usize,
) -> Result<(), Diagnostic> {
    let rule = task.rule();
    if match_count == 0 && !rule.optional {
        let rule_path = RulePath {
            key: "targetPath",
            path,
            span: task.find_span("targetPath"),
        };
        let root = &target.editor.node;
        let mut diagnostic =
            errors::build_no_match_in_resource_error(rule_path, root, target.resource());
        if task.syntax().is_native() && !rule.create && rule.token.is_none() {
            diagnostic = diagnostic.with_help("to add the field, set `create: true`");
        }
        return Err(diagnostic);
    }
    if match_count > 1 && !task.syntax().allows_multiple_targets() {
        return Err(Diagnostic::error(format!(
            "targetPath `{path}` matched {match_count} fields in {}, expected one",
            target.id()
        ))
        .with_kind(DiagnosticKind::Ambiguous)
        .with_span(task.find_span("targetPath"))
        .with_help(format!(
            "narrow the path with a filter, or move the entry to `{}`, which allows \
             several matches",
            annotations::SUBSTITUTIONS
        )));
    }
    Ok(())
}

/// Evaluates the `targetInnerPath` of `task` in the document that `field` contains.
fn select_embedded_paths(
    task: &Task,
    path: &JsonPath,
    target: &mut TargetState,
    field: &FieldRef,
) -> Result<Vec<NodePath>, Diagnostic> {
    let id = target.id();
    if let Some(format) = task.rule().target_format {
        target.editor.declare_format(&field.path, format)?;
    }
    let mut document = target.editor.open_document(field)?;
    let is_single_document = document.documents.items().len() == 1;
    if task.rule().create && (is_single_document || document.select(path).is_empty()) {
        let editable = target.editor.open_document_mut(field)?;
        editable.create_missing(path);
        document = editable;
    }
    let matches = document.select(path).into_iter();
    let embedded_paths: Vec<NodePath> = matches.map(|matched| matched.path).collect();
    // The root of a document is not a field, and neither is the `length` of a list.
    let is_not_field =
        |path: &NodePath| path.len() == 1 || document.documents.get_by_path(path).is_none();
    if embedded_paths.iter().any(is_not_field) {
        return Err(Diagnostic::error(format!(
            "targetInnerPath `{path}` matches a document root or a list length, which \
             cannot be written"
        ))
        .with_span(task.find_span("targetInnerPath")));
    }
    if !embedded_paths.is_empty() || task.rule().optional {
        return Ok(embedded_paths);
    }
    let key = "targetInnerPath";
    let span = task.find_span(key);
    let rule_path = RulePath { key, path, span };
    Err(errors::build_no_match_in_document_error(
        rule_path, document, id,
    ))
}

/// Fails if `task` may not write the node at `path` of `target`.
pub fn check_writable(
    task: &Task,
    target: &TargetState,
    path: &NodePath,
) -> Result<(), Diagnostic> {
    target.resource().check_no_duplicate_key()?;
    let root = &target.editor.node;
    let build_error = |problem: &str, help: &str| {
        Diagnostic::error(format!(
            "cannot write `{path}` of {}: {problem}",
            target.id()
        ))
        .with_field(path)
        .with_help(help)
    };
    if root.get("sops").is_some() {
        return Err(build_error(
            "the object is encrypted with SOPS, and any edit would break its checksum",
            "decrypt it before this function runs",
        ));
    }
    if fields::overlaps_identity(path)
        && !(task.syntax().is_native() && fields::is_name_or_namespace(path))
    {
        return Err(build_error(
            "the field is or contains `apiVersion`, `kind`, the name or the namespace",
            "write only the name or the namespace, with a Splice or `krm-splice.dev/substitutions`",
        ));
    }
    if fields::get_annotation_key(path).is_some_and(annotations::is_control_annotation) {
        return Err(build_error(
            "that annotation configures rendering",
            "write another field",
        ));
    }
    if root.get_by_path(path).is_none() {
        return Err(build_error(
            "the length of a list is read-only",
            "write the list itself",
        ));
    }
    Ok(())
}
