//! Searches the strings and keys of a target for tokens, template tags and references to variables.

use std::collections::BTreeSet;

use super::locate::{find_skipped_paths, is_field_skipped};
use super::state::TargetState;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::engine::coerce::decode_base64_field;
use crate::engine::errors;
use crate::engine::model::{
    FieldRef, InterpolatedString, is_below_any, is_exempt_annotation, is_writable_key,
};
use crate::krm::{Resource, annotations, fields};
use crate::record::EntryContent;
use crate::rules::Rule;
use crate::template;
use crate::yaml::{Node, NodePath, PathSegment, Text};

/// A string field that contains a token or template tags.
pub struct FieldMatch {
    pub field: FieldRef,
    /// The authored text of the field, if it is a Jinja template.
    pub template: Option<Text>,
    /// Whether the token is in the last key of the field's path, instead of in its value.
    pub is_key: bool,
}

/// Finds the strings that contain the token of `rule`, or template tags if it has no token.
///
/// This runs before any write, so inserted text is never searched. `is_rule_token` says whether a
/// text is the token of any rule for `target`. The error may be only a warning.
pub fn find_fields_with_token<'a>(
    target: &mut TargetState<'a>,
    rule: &'a Rule,
    is_rule_token: impl Fn(&str) -> bool,
) -> Result<Vec<FieldMatch>, Diagnostic> {
    let token = rule.token.as_deref();
    target.search_tokens.push(token);
    let root = &target.editor.node;
    let mut matches = Vec::new();
    let mut visit = |path: &NodePath, node: &Node| {
        if is_exempt_annotation(path) {
            return;
        }
        if let Some(field_match) = match_string(target, path, node, token)
            && !is_field_skipped(target, path)
            && !target.previous.is_inserted_text(path)
        {
            matches.push(field_match);
        }
        if let Some(token) = token
            && get_authored_key(target, path).is_some_and(|key| key.contains(token))
            && !is_field_skipped(target, path)
        {
            matches.push(FieldMatch {
                field: target.editor.create_field_ref(path.clone()),
                template: None,
                is_key: true,
            });
        }
    };
    let index = target.token_index.as_ref();
    match index.and_then(|index| index.get_paths(token?)) {
        Some(paths) => {
            for path in paths {
                if let Some(node) = root.get_by_path(path) {
                    visit(path, node);
                }
            }
        }
        None => root.walk(&mut NodePath::default(), &mut |path, node| {
            visit(path, node)
        }),
    }

    match token {
        None => check_no_templated_key(root, &find_skipped_paths(target).collect())?,
        Some(token) if matches.is_empty() && !rule.optional => {
            let skipped_paths = find_skipped_paths(target).collect();
            check_token_is_skipped(target, token, &skipped_paths, is_rule_token)?;
        }
        Some(_) => {}
    }
    Ok(matches)
}

/// Returns the last key of `path`, if tokens in it are replaced.
fn get_authored_key<'p>(target: &TargetState, path: &'p NodePath) -> Option<&'p Text> {
    match path.split_last()? {
        (PathSegment::Key(key), map_path)
            if is_writable_key(path) && !target.previous.is_inserted_text(map_path) =>
        {
            Some(key)
        }
        _ => None,
    }
}

/// Whether `text` contains `token`, or template tags if `token` is `None`.
pub fn contains_token_or_tags(text: &str, token: Option<&str>) -> bool {
    match token {
        Some(token) => text.contains(token),
        None => template::has_tags(text),
    }
}

fn match_string(
    target: &TargetState,
    path: &NodePath,
    node: &Node,
    token: Option<&str>,
) -> Option<FieldMatch> {
    let is_base64 = token.is_some() && fields::is_base64(target.id(), path);
    let is_indexed_match = token.is_some_and(|token| {
        let offsets = target.get_token_offsets(path);
        offsets.is_some_and(|offsets| offsets.get(token).is_some())
    });
    let mut value = node.clone();
    if is_base64
        && !is_indexed_match
        && let Some(decoded) = decode_base64_field(target.id(), path, node)
    {
        value = decoded;
    }
    let mut template = None;
    if let Some(recorded) = target.previous.fields.get(path)
        && let Some(string) = &recorded.retained_string
    {
        // Only the authored part of a field with retained values is searched.
        let is_match = match token {
            Some(token) => string.contains_token(token),
            None => {
                matches!(recorded.entry.content, EntryContent::Template { .. })
                    || string.literals().any(template::has_tags)
            }
        };
        if !is_match {
            return None;
        }
        if token.is_none() {
            template = Some(string.to_authored_text().into());
        }
    } else if !is_indexed_match && !contains_token_or_tags(value.as_str()?, token) {
        return None;
    } else if token.is_none() {
        template = value.as_text().cloned();
    }
    let mut field = target.editor.create_field_ref(path.clone());
    field.is_base64 = is_base64;
    Some(FieldMatch {
        field,
        template,
        is_key: false,
    })
}

/// Checks that a skipped field accounts for `token`, which no other field contains.
///
/// An overlay that skips a field has often replaced the token in it, which leaves no evidence. That
/// is only a warning, unless another field has what looks like a misspelling of `token`.
fn check_token_is_skipped(
    target: &TargetState,
    token: &str,
    skipped_paths: &BTreeSet<NodePath>,
    is_rule_token: impl Fn(&str) -> bool,
) -> Result<(), Diagnostic> {
    let mut is_in_skipped_field = false;
    let mut similar_token = None;
    let root = &target.editor.node;
    root.walk(&mut NodePath::default(), &mut |path, node| {
        if node.is_collection() || is_exempt_annotation(path) {
            return;
        }
        if is_below_any(path, skipped_paths) {
            is_in_skipped_field |= match_string(target, path, node, Some(token)).is_some();
        } else if similar_token.is_none()
            && let Some(text) = node.as_str()
        {
            similar_token = errors::find_similar_token(token, text)
                .filter(|candidate| !is_rule_token(candidate));
        }
    });
    if is_in_skipped_field {
        return Ok(());
    }

    let id = target.id();
    let mut diagnostic = Diagnostic::error(format!("the token `{token}` does not occur in {id}"))
        .with_kind(DiagnosticKind::NotFound);
    match similar_token {
        Some(similar_token) => {
            diagnostic =
                diagnostic.with_sensitive_help(Some(format!("did you mean `{similar_token}`?")));
        }
        None if !skipped_paths.is_empty() => {
            let note = format!("a field in `{}` may have contained it", annotations::SKIP);
            diagnostic = diagnostic.with_note(note).into_warning();
        }
        None => {}
    }
    Err(diagnostic.with_help("if that is expected, set `optional: true`"))
}

fn check_no_templated_key(
    root: &Node,
    skipped_paths: &BTreeSet<NodePath>,
) -> Result<(), Diagnostic> {
    let mut templated_key = None;
    root.walk(&mut NodePath::default(), &mut |path, _| {
        if templated_key.is_none()
            && let Some(PathSegment::Key(key)) = path.last()
            && template::has_tags(key)
            && !is_below_any(path, skipped_paths)
        {
            templated_key = Some(key.clone());
        }
    });
    let Some(key) = templated_key else {
        return Ok(());
    };
    let help = "only values of an annotated object are templates; for keys, use an ObjectTemplate";
    Err(
        Diagnostic::error(format!("the key `{key}` contains template tags"))
            .into_sensitive("a key contains template tags")
            .with_help(help),
    )
}

/// A string or a key of a resource.
pub struct SearchedString {
    pub field: FieldRef,
    /// Whether `string` is the last key of the field's path, instead of its value.
    pub is_key: bool,
    /// The content, decoded if it is in a base64 field, with the values that a previous run
    /// retained.
    pub string: InterpolatedString,
}

/// Returns the authored strings and keys of `target` that `is_match` accepts, unless it skips them.
pub fn find_strings(target: &TargetState, is_match: impl Fn(&str) -> bool) -> Vec<SearchedString> {
    let skipped_paths: BTreeSet<NodePath> = find_skipped_paths(target).collect();
    let mut strings = Vec::new();
    target
        .editor
        .node
        .walk(&mut NodePath::default(), &mut |path, node| {
            if is_exempt_annotation(path) || is_below_any(path, &skipped_paths) {
                return;
            }
            let decoded = decode_base64_field(target.id(), path, node);
            let string = match (
                target.previous.get_retained_string(path),
                decoded.as_ref().unwrap_or(node).as_text(),
            ) {
                (Some(retained), _) if is_match(&retained.to_authored_text()) => {
                    Some(retained.clone())
                }
                (None, Some(text)) if is_match(text) && !target.previous.is_inserted_text(path) => {
                    Some(InterpolatedString::new(text))
                }
                _ => None,
            };
            if let Some(string) = string {
                let mut field = target.editor.create_field_ref(path.clone());
                field.is_base64 = decoded.is_some();
                strings.push(SearchedString {
                    field,
                    is_key: false,
                    string,
                });
            }
            if get_authored_key(target, path).is_some_and(|key| is_match(key)) {
                strings.push(SearchedString {
                    field: target.editor.create_field_ref(path.clone()),
                    is_key: true,
                    string: target.keys.load(path),
                });
            }
        });
    strings
}

/// Returns the text of each string and key of `resource` that `is_match` accepts. It is a superset
/// of what [`find_strings`] finds in a resource that has no render record.
pub fn find_texts(resource: &Resource, is_match: impl Fn(&str) -> bool) -> Vec<Text> {
    let mut texts = Vec::new();
    resource
        .node
        .walk(&mut NodePath::default(), &mut |path, node| {
            let decoded = decode_base64_field(&resource.id, path, node);
            let value = decoded.as_ref().unwrap_or(node).as_str();
            for text in value
                .into_iter()
                .chain(path.last().and_then(PathSegment::as_key))
            {
                if is_match(text) && !is_exempt_annotation(path) {
                    texts.push(text.into());
                }
            }
        });
    texts
}
