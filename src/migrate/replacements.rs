//! Converts `replacements` to the rules of a `Splice`.

use std::collections::BTreeMap;

use super::declarations::Declaration;
use super::field_path::PathRole;
use super::selection::{LayerObjects, Source, format_flow};
use super::splice::{Entry, SpliceDraft};
use super::targets::{TargetField, build_description, convert_target};
use super::transform::{FieldOptions, WrittenField, build_transform, reads_secret_data};
use super::yaml_file::{get_field, get_string};
use crate::compose::get_list;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::krm::{ObjectRef, ResourceId, fields};
use crate::yaml::{Node, NodePath, PathSegment};

/// Adds the rules for `replacements` to `draft`.
///
/// `builds` has the objects of each layer that the replacements are applied to. Only a Component
/// has more than one.
pub(super) fn convert_replacements(
    replacements: &[Declaration],
    builds: &[LayerObjects],
    draft: &mut SpliceDraft,
) -> Result<(), Diagnostics> {
    let mut converter = Converter {
        builds,
        draft,
        written_paths: BTreeMap::new(),
    };
    let mut diagnostics = Diagnostics::default();
    for replacement in replacements {
        if let Err(error) = converter.convert(replacement) {
            diagnostics.push(error.with_span(replacement.span.clone()));
        }
    }
    diagnostics.into_result()?;
    Ok(())
}

struct Converter<'c, 'a> {
    builds: &'c [LayerObjects<'a>],
    draft: &'c mut SpliceDraft,
    /// The fields that the rules so far write.
    written_paths: BTreeMap<ObjectRef, Vec<NodePath>>,
}

impl Converter<'_, '_> {
    /// Adds one rule for each run of target fields that need the same `transform`.
    fn convert(&mut self, replacement: &Declaration) -> Result<(), Diagnostic> {
        let mut target_fields = Vec::new();
        for target in get_list(&replacement.node, "targets") {
            target_fields.extend(convert_target(target, self.builds)?);
        }
        let source_node = get_field(&replacement.node, "source");
        let mut sources = Vec::new();
        if let Some(node) = source_node {
            let field_path = get_string(node, "fieldPath");
            for build in self.builds {
                sources.push(Source::resolve(node, field_path, PathRole::Source, build)?);
            }
        }
        let source = sources.first();
        let source_options = source_node.map(FieldOptions::read);
        let get_transform = |field: &TargetField| {
            build_transform(
                source,
                source_options.as_ref(),
                field.written_fields.first(),
            )
        };

        let mut comments = replacement.comments.clone();
        for fields in
            target_fields.chunk_by(|left, right| get_transform(left) == get_transform(right))
        {
            let name = choose_rule_name(source, &fields[0]);
            let mut rule = match source {
                Some(_) => self.build_source_fields(&sources, fields),
                None => {
                    let value = get_string(&replacement.node, "sourceValue");
                    Node::from_iter([("value", value.into())])
                }
            };
            if let Some(transform) = get_transform(&fields[0]) {
                self.draft.add_note(format!(
                    "added `transform: {transform}` to write the same value as the replacement"
                ));
                rule.entry("transform").set(transform);
            }
            let rule = rule.merge(&build_target_fields(fields));
            self.record_writes(source, fields);
            self.draft.rules.push(Entry {
                name,
                comments: std::mem::take(&mut comments),
                fields: rule,
            });
        }
        Ok(())
    }

    /// Returns the source fields of a rule that writes `fields`. `sources` has one element per
    /// build.
    fn build_source_fields(&self, sources: &[Source], fields: &[TargetField]) -> Node {
        let written_fields = fields.iter().flat_map(|field| &field.written_fields);
        let referrers: Vec<&ResourceId> = written_fields.map(|field| field.object_id).collect();
        let mut candidates = sources.iter().zip(self.builds).map(|(source, build)| {
            let mut referrers = referrers.clone();
            referrers.retain(|id| build.contains(id));
            source.to_rule_fields(build, &referrers)
        });
        let first_candidate = candidates.next().unwrap_or_default();
        // A namespace that any build needs is kept.
        candidates.fold(first_candidate, |merged, candidate| {
            candidate.merge(&merged)
        })
    }

    /// Records what the rule that copies `source` to `fields` requires of the `Splice`.
    fn record_writes(&mut self, source: Option<&Source>, fields: &[TargetField]) {
        for field in fields {
            if field.settings.is_optional {
                self.draft.add_note(format!(
                    "added `optional: true`, because {} matches no object",
                    format_flow(&field.settings.selector)
                ));
            }
            // Segments are written in order, also in objects that only a later build has.
            self.draft.is_ordered |= !field.settings.options.delimiter.is_empty();
        }
        let written_fields = || fields.iter().flat_map(|field| &field.written_fields);
        for written in written_fields() {
            let earlier_paths = self.written_paths.get(&written.object_id.to_object_ref());
            let mut earlier_paths = earlier_paths.into_iter().flatten();
            self.draft.is_ordered |= earlier_paths.any(|path| path.overlaps(&written.field.path));
            if let Some(source) = source.filter(|source| exposes_secret(source, written)) {
                let name = source.object.id.name.to_string();
                self.draft.copied_secrets.insert(name);
            }
        }
        for written in written_fields() {
            let paths = self.written_paths.entry(written.object_id.to_object_ref());
            paths.or_default().push(written.field.path.clone());
        }
    }
}

/// Returns the target fields of a rule: its only description, or `targets`.
fn build_target_fields(fields: &[TargetField]) -> Node {
    let groups = fields.chunk_by(|left, right| left.settings == right.settings);
    let mut descriptions: Vec<Node> = groups.map(build_description).collect();
    if descriptions.len() == 1 {
        return descriptions.remove(0);
    }
    Node::from_iter([("targets", descriptions.into())])
}

/// Whether copying `source` to `target` needs `allowSecretCopy`.
fn exposes_secret(source: &Source, target: &WrittenField) -> bool {
    let stays_secret = fields::is_secret_data(target.object_id, &target.field.path)
        && target.object_id.namespace == source.object.id.namespace;
    reads_secret_data(source) && !stays_secret
}

/// Names a rule after the key of its source in a ConfigMap or Secret, after another source's
/// object and key, or for a literal after the key of `target`.
fn choose_rule_name(source: Option<&Source>, target: &TargetField) -> String {
    let find_last_key = |path: &NodePath| {
        let key = path.iter().rev().find_map(PathSegment::as_key);
        key.map(str::to_owned)
    };
    let Some(source) = source else {
        let written = target.written_fields.first();
        let key = written.and_then(|written| find_last_key(&written.field.path));
        return key.unwrap_or_else(|| "value".into());
    };
    let Some(field) = &source.field else {
        return source.get_label().into();
    };
    let key = find_last_key(&field.path).unwrap_or_default();
    match field.path.get_key(0) {
        Some("data" | "stringData") if field.path.len() == 2 => key,
        _ => format!("{}-{key}", source.get_label().to_lowercase()),
    }
}
