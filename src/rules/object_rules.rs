//! Collects the rules that an object declares for itself, in every syntax, into [`ObjectRules`].

use super::model::RuleList;
use super::paths::parse_path_list;
use super::{comment, kluctl, kpt, splice};
use crate::diagnostic::{Diagnostic, Diagnostics, format_suggestion};
use crate::jsonpath::JsonPath;
use crate::krm::{Resource, annotations};
use crate::record::RenderRecord;
use crate::yaml::{Node, Text};

/// Every valid annotation key with the prefix [`annotations::ANNOTATION_PREFIX`].
const NATIVE_ANNOTATIONS: [&str; 5] = [
    annotations::SUBSTITUTIONS,
    annotations::SKIP,
    annotations::RENDERED,
    annotations::GENERATED_BY,
    annotations::LOCAL_FILE_PATHS,
];

/// The rules and the rendering state in one object's annotations, labels and comments.
#[derive(Debug, Default)]
pub struct ObjectRules {
    /// At most one list for each syntax.
    pub lists: Vec<RuleList>,
    /// What the previous run wrote, from `krm-splice.dev/rendered`.
    pub record: RenderRecord,
    /// The fields that rules must not write, from `krm-splice.dev/skip`.
    pub skip: Vec<JsonPath>,
    /// The text of kpt's annotation as the user wrote it, before any run rewrote it.
    pub original_annotation: Option<Text>,
    /// The errors and warnings from parsing. Invalid rules are omitted from `lists`.
    pub diagnostics: Diagnostics,
}

impl ObjectRules {
    /// Gives `node` kpt's annotation as its author wrote it, or none if comments had generated it.
    pub fn restore_kpt_annotation(&self, node: &mut Node) {
        let key = annotations::APPLY_TIME_MUTATION;
        if let Some(authored) = &self.original_annotation {
            annotations::set(node, key, authored.clone());
        } else if self.record.has_deferred_comments {
            annotations::remove(node, |other| other == key);
        }
    }
}

/// Returns whether `resource` has anything for [`parse_object_rules`] to parse.
///
/// This is a cheap test that rules out most objects of a stream.
pub fn has_rules(resource: &Resource) -> bool {
    annotations::iter(&resource.node).any(|(key, _)| is_rule_annotation(key))
        || kluctl::has_template_label(resource)
        || kluctl::is_local_object_template(resource)
        || comment::count_markers(resource) > 0
}

/// Parses the rules that `resource` declares for itself, its render record and its skip list.
pub fn parse_object_rules(resource: &Resource) -> ObjectRules {
    let mut diagnostics = Diagnostics::default();
    diagnostics.collect_result(resource.check_no_duplicate_key());
    check_annotation_keys(resource, &mut diagnostics);
    let record = diagnostics
        .collect_result(RenderRecord::from_resource(resource))
        .unwrap_or_default();
    let skip = diagnostics
        .collect_result(parse_path_list(resource, annotations::SKIP))
        .unwrap_or_default();

    let mut lists = Vec::new();
    let mut original_annotation = None;
    if let Some(annotation) = kpt::parse_annotation(resource, &record, &mut diagnostics) {
        original_annotation = Some(annotation.original_text);
        lists.push(annotation.list);
    }
    if let Some(list) = splice::parse_annotation(resource, &mut diagnostics) {
        lists.push(list);
    }
    if let Some(list) = comment::parse_comments(resource, &mut diagnostics) {
        lists.push(list);
    }
    match kluctl::parse_template(resource) {
        Ok(Some(list)) => lists.push(list),
        Ok(None) => {}
        Err(error) => diagnostics.push(error),
    }

    ObjectRules {
        lists,
        record,
        skip,
        original_annotation,
        diagnostics: diagnostics
            .into_iter()
            .map(|diagnostic| diagnostic.with_resource(resource.to_locator()))
            .collect(),
    }
}

fn is_rule_annotation(key: &str) -> bool {
    key == annotations::APPLY_TIME_MUTATION
        || key.starts_with(annotations::ANNOTATION_PREFIX)
        || annotations::is_render_record(key)
}

/// Reports unknown `krm-splice.dev/` annotations, since a misspelled key would silently do nothing.
fn check_annotation_keys(resource: &Resource, diagnostics: &mut Diagnostics) {
    for (key, _) in annotations::iter(&resource.node) {
        if key.starts_with(annotations::ANNOTATION_PREFIX)
            && !NATIVE_ANNOTATIONS.contains(&key.as_str())
        {
            diagnostics.push(
                Diagnostic::error(format!("unknown annotation `{key}`"))
                    .with_span(resource.find_span_by_keys(&["metadata", "annotations", key]))
                    .with_optional_help(format_suggestion(key, NATIVE_ANNOTATIONS)),
            );
        }
    }
}
