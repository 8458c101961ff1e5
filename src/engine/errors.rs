//! Diagnostics that several stages report, mainly the explanation of a path that matched nothing.

use std::fmt::Display;

use crate::diagnostic::{
    Diagnostic, DiagnosticKind, MAX_COMPARED_NAMES, SourceSpan, find_closest_match,
    format_name_list, format_suggestion,
};
use crate::formats::{EmbeddedDocument, FLAT_KEYS_HELP};
use crate::jsonpath::{JsonPath, Match, PartialMatch};
use crate::krm::{ObjectRef, Resource, ResourceId, ResourceIndex, fields};
use crate::limits;
use crate::rules::LocalFiles;
use crate::yaml::{Node, NodePath, PathSegment, Value};

/// The maps that contain the data of a ConfigMap or a Secret.
const DATA_MAP_KEYS: [&str; 3] = ["stringData", "data", "binaryData"];

/// Reports that `name` is not among `files`, the `localFilePaths` of `owner`.
pub fn build_unknown_file_error(name: &str, files: &LocalFiles, owner: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "sourceFile `{name}` is not an entry of `localFilePaths` in {owner}"
    ))
    .with_kind(DiagnosticKind::NotFound)
    .with_optional_help(format_suggestion(
        name,
        files.keys().map(|key| key.as_str()),
    ))
    .with_help(format!(
        "declare it there; declared entries: {}",
        format_name_list(files.keys())
    ))
}

/// A JSONPath as a rule declares it.
pub struct RulePath<'a> {
    /// The key of the rule that contains the path, such as `sourcePath`.
    pub key: &'a str,
    pub path: &'a JsonPath,
    pub span: SourceSpan,
}

/// Explains why `rule_path` matched nothing in `root`, which is a version of `resource`.
pub fn build_no_match_in_resource_error(
    rule_path: RulePath,
    root: &Node,
    resource: &Resource,
) -> Diagnostic {
    let partial_match = rule_path.path.find_partial_match(root);
    let deepest_span =
        resource.find_span(|original| original.get_by_path(&partial_match.deepest_match.path));
    let help = suggest_resource_fix(&rule_path, root, &resource.id);
    explain_partial_match(rule_path, &partial_match, &resource.id, deepest_span, help)
}

/// Returns the fix for a missing namespace, or for a key that is in another data map of `root`.
fn suggest_resource_fix(rule_path: &RulePath, root: &Node, id: &ResourceId) -> Option<String> {
    let path = rule_path.path.to_node_path()?;
    let keys: Option<Vec<&str>> = path.iter().map(PathSegment::as_key).collect();
    match keys?[..] {
        ["metadata", "namespace"] if rule_path.key != "targetPath" => Some(
            "if the kind is namespaced, set `namespace:` in the kustomization, or pass \
             `--namespace NAME` (under Helm, `--post-renderer-args=--namespace=NAME`)"
                .into(),
        ),
        [map_key, key] if DATA_MAP_KEYS.contains(&map_key) => {
            fields::get_base64_map_key(id)?;
            let mut map_keys = DATA_MAP_KEYS.into_iter();
            let actual = map_keys.find(|other| root.get_by_keys(&[other, key]).is_some())?;
            let corrected = NodePath::from_keys(&[actual, key]);
            Some(format!("the key is in `{actual}`; try `{corrected}`"))
        }
        _ => None,
    }
}

/// Explains why `rule_path` matched nothing in `root`, which has no source text to point at.
pub fn build_no_match_error(rule_path: RulePath, root: &Node, name: impl Display) -> Diagnostic {
    let partial_match = rule_path.path.find_partial_match(root);
    explain_partial_match(rule_path, &partial_match, name, SourceSpan::default(), None)
}

/// Explains why `rule_path` matched nothing in an embedded `document`.
pub fn build_no_match_in_document_error(
    rule_path: RulePath,
    document: &EmbeddedDocument,
    name: impl Display,
) -> Diagnostic {
    let keys = rule_path.path.to_node_path();
    let mut diagnostic = build_no_match_error(rule_path, document.main_document(), name);
    let message = diagnostic.message.clone();
    diagnostic = diagnostic.into_sensitive(&message);
    if document.format.is_flat() && keys.is_some_and(|keys| keys.len() > 1) {
        diagnostic = diagnostic.with_help(FLAT_KEYS_HELP);
    }
    if document.is_single_string() {
        diagnostic = diagnostic.with_help(
            "the text is one string, without fields; if it has another format, set `sourceFormat` \
             or `targetFormat`",
        );
    }
    diagnostic
}

/// Says how far the path matched, what is there, and what was probably intended, unless `help`
/// says that already.
fn explain_partial_match(
    RulePath { key, path, span }: RulePath,
    partial_match: &PartialMatch,
    name: impl Display,
    deepest_span: SourceSpan,
    help: Option<String>,
) -> Diagnostic {
    let Match {
        path: deepest_path,
        node,
    } = &partial_match.deepest_match;
    let problem = match &node.value {
        Value::Map(_) if partial_match.missing_key.is_some() => "has no such key",
        Value::Map(_) => "has no such entry",
        Value::List(_) => "has no such element",
        _ => "is a scalar and has no children",
    };
    let content = match &node.value {
        Value::Map(map) => format!("keys here: {}", format_name_list(map.keys())),
        Value::List(items) => format!("`{deepest_path}` is a list of {}", items.len()),
        _ => format!("`{deepest_path}` is {}", node.type_name()),
    };
    let segment_span = span.narrow_to(path.as_str(), partial_match.segment_range.clone());
    Diagnostic::error(format!("{key} `{path}` matched nothing in {name}"))
        .with_kind(DiagnosticKind::NotFound)
        .with_label(segment_span, format!("`{deepest_path}` {problem}"))
        .with_label(deepest_span, content)
        .with_optional_help(help.or_else(|| suggest_path(path, partial_match)))
}

/// Suggests a corrected `path`, if the missing key is misspelled or contains dots.
fn suggest_path(path: &JsonPath, partial_match: &PartialMatch) -> Option<String> {
    let missing_key = partial_match.missing_key.as_ref()?;
    let segment_range = partial_match.segment_range.clone();
    let entries = partial_match.deepest_match.node.entries();
    let keys: Vec<&str> = entries
        .take(MAX_COMPARED_NAMES)
        .map(|(key, _)| key.as_str())
        .collect();

    let rest = path.as_str()[segment_range.start..].trim_start_matches('.');
    for key in &keys {
        if key.contains('.') && rest.starts_with(key) {
            let key_end = path.as_str().len() - rest.len() + key.len();
            let corrected = path.replace_segment(segment_range.start..key_end, key);
            return Some(format!("a key with dots needs brackets; try `{corrected}`"));
        }
    }
    if partial_match.deepest_match.node.get(missing_key).is_some() {
        let corrected = path.replace_segment(segment_range, missing_key);
        return Some(format!(
            "an index selects only list elements; try `{corrected}`"
        ));
    }
    let suggestion = find_closest_match(missing_key, keys)?;
    let corrected = path.replace_segment(segment_range, suggestion);
    if suggestion.eq_ignore_ascii_case(missing_key) {
        return Some(format!("keys are case-sensitive; try `{corrected}`"));
    }
    Some(format!("try `{corrected}`"))
}

/// Takes the only element out of `matches`, which `path` selected in the source `source_name`.
pub fn require_single_match(
    matches: &mut Vec<Match>,
    path: &JsonPath,
    source_name: impl Display,
    find_span: impl Fn() -> SourceSpan,
) -> Result<Match, Diagnostic> {
    if matches.len() == 1 {
        return Ok(matches.remove(0));
    }
    let matched_paths = format_name_list(matches.iter().map(|matched| &matched.path));
    let note = format!("matches: {matched_paths}");
    Err(Diagnostic::error(format!(
        "`{path}` matched {} fields in {source_name}, expected one",
        matches.len()
    ))
    .with_kind(DiagnosticKind::Ambiguous)
    .with_span(find_span())
    .with_sensitive_text(&note, "")
    .with_note(note)
    .with_help("narrow the path with an index or a filter"))
}

/// Reports that `reference` matches all of `candidates`. `role` is `source` or `target`.
pub fn build_ambiguous_reference_error(
    role: &str,
    reference: &ObjectRef,
    candidates: &[ResourceIndex],
    resources: &[Resource],
) -> Diagnostic {
    let names = format_name_list(candidates.iter().map(|index| &resources[*index].id));
    Diagnostic::error(format!(
        "the {role} {reference} is ambiguous: {} objects match",
        candidates.len()
    ))
    .with_kind(DiagnosticKind::Ambiguous)
    .with_note(format!("matches: {names}"))
    .with_help("specify its namespace or its current name, or remove the duplicate")
}

/// Reports a value that exceeds the size limit or the nesting limit.
pub fn build_value_too_large_error() -> Diagnostic {
    Diagnostic::error(format!(
        "the value exceeds the limit of {} or of {} nesting levels",
        limits::format_byte_count(limits::MAX_VALUE_BYTES),
        limits::MAX_NESTING_DEPTH
    ))
    .with_kind(DiagnosticKind::LimitExceeded)
}

/// Attributes `diagnostic` to `target`. For a Secret it redacts the text, and removes the source
/// snippets, since the rule may contain the literal value that it writes.
pub fn add_target_context(diagnostic: Diagnostic, target: &Resource) -> Diagnostic {
    let diagnostic = diagnostic.with_resource(target.to_locator());
    if target.id.is_secret() {
        return diagnostic.redact().without_snippet();
    }
    diagnostic
}

/// Finds a substring of `text` that has the first and last character of `token`, and is similar.
pub fn find_similar_token<'t>(token: &str, text: &'t str) -> Option<&'t str> {
    const MAX_CANDIDATES: usize = 1000;
    let first_char = token.chars().next()?;
    let last_char = token.chars().next_back()?;
    let mut candidates = Vec::new();
    for (start, _) in text.match_indices(first_char).take(MAX_CANDIDATES) {
        let body_start = start + first_char.len_utf8();
        let mut body = text[body_start..].char_indices().take(token.len() + 2);
        if let Some((body_length, _)) = body.find(|(_, character)| *character == last_char) {
            candidates.push(&text[start..body_start + body_length + last_char.len_utf8()]);
        }
    }
    find_closest_match(token, candidates)
}
