//! Describes the differences between two builds, field by field and without Secret data.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::krm::{Resource, fields};
use crate::yaml::{self, Node, NodePath, PathSegment};

const REDACTED: &str = "(redacted)";

/// Which values a description must not show.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Redaction {
    /// The data of Secrets.
    SecretData,
    /// All values, because rules copy Secret data, or parts of it, into other objects.
    AllValues,
}

/// Returns the lines that describe how `after` differs from `before`. They are empty if both have
/// the same objects, in any order.
pub(super) fn describe_differences(
    before: &[Resource],
    after: &[Resource],
    redaction: Redaction,
) -> Vec<String> {
    let mut report = Report {
        redaction,
        lines: Vec::new(),
    };
    let mut unmatched_after = BTreeMap::<_, VecDeque<_>>::new();
    for resource in after {
        let same_identity = unmatched_after.entry(resource.id.to_object_ref());
        same_identity.or_default().push_back(resource);
    }
    let mut unmatched_before = Vec::new();
    for old in before {
        let same_identity = unmatched_after.get_mut(&old.id.to_object_ref());
        match same_identity.and_then(VecDeque::pop_front) {
            Some(new) => report.compare_objects(old, new),
            None => unmatched_before.push(old),
        }
    }

    // A changed name or name hash is shown as a change of one object.
    let mut added_objects = Vec::from_iter(unmatched_after.into_values().flatten());
    for old in unmatched_before {
        match added_objects
            .iter()
            .position(|new| new.id.kind == old.id.kind)
        {
            Some(index) => report.compare_objects(old, added_objects.remove(index)),
            None => report.lines.push(format!("{} is missing", old.id)),
        }
    }
    for new in added_objects {
        report.lines.push(format!("{} is new", new.id));
    }
    report.lines
}

struct Report {
    redaction: Redaction,
    lines: Vec<String>,
}

impl Report {
    fn compare_objects(&mut self, old: &Resource, new: &Resource) {
        let mut paths = Vec::new();
        find_changed_paths(
            Some(&old.node),
            Some(&new.node),
            &NodePath::default(),
            &mut paths,
        );
        for path in paths {
            let old_text = self.format_field(old, &path);
            let new_text = self.format_field(new, &path);
            self.lines.push(format!("{} {path}", old.id));
            self.lines.push(format!("  - {old_text}"));
            self.lines.push(format!("  + {new_text}"));
        }
    }

    fn format_field(&self, resource: &Resource, path: &NodePath) -> String {
        let Some(value) = resource.node.get_by_path(path) else {
            return "(absent)".into();
        };
        let is_secret = resource.id.is_secret()
            && fields::SECRET_FIELDS
                .iter()
                .any(|keys| path.overlaps_keys(keys));
        if is_secret || self.redaction == Redaction::AllValues {
            return REDACTED.into();
        }
        yaml::to_json(value)
    }
}

/// Appends the innermost paths below `path` at which `old` and `new` differ to `changed_paths`.
fn find_changed_paths(
    old: Option<&Node>,
    new: Option<&Node>,
    path: &NodePath,
    changed_paths: &mut Vec<NodePath>,
) {
    if old == new {
        return;
    }
    let Some((old, new)) = old
        .zip(new)
        .filter(|(old, new)| old.is_collection() && old.type_name() == new.type_name())
    else {
        changed_paths.push(path.clone());
        return;
    };
    let children = old.children().chain(new.children());
    let segments: BTreeSet<PathSegment> = children.map(|(segment, _)| segment).collect();
    for segment in segments {
        let step = [segment];
        let child_path = path.join_segments(&step);
        find_changed_paths(
            old.get_by_path(&step),
            new.get_by_path(&step),
            &child_path,
            changed_paths,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_resources(text: &str) -> Vec<Resource> {
        let list = yaml::parse_single_document(text).unwrap();
        list.items().iter().cloned().map(Resource::new).collect()
    }

    #[test]
    fn describe_differences_lists_changed_fields() {
        let a = "{kind: A, metadata: {name: a}, spec: [1]}";
        let b = "{kind: B, metadata: {name: b}}";
        let cases: [(String, &[&str]); 4] = [
            (format!("[{b}, {a}]"), &[]),
            (format!("[{a}, {a}]"), &["B b is missing", "A a is new"]),
            (
                format!("[{}, {b}]", a.replace('1', "'1'")),
                &["A a $.spec[0]", "  - 1", "  + \"1\""],
            ),
            (
                format!("[{a}, {}]", b.replace(": b", ": c")),
                &["B b $.metadata.name", "  - \"b\"", "  + \"c\""],
            ),
        ];
        let before = parse_resources(&format!("[{a}, {b}]"));
        for (after, expected) in cases {
            assert_eq!(
                describe_differences(&before, &parse_resources(&after), Redaction::SecretData),
                expected
            );
        }
    }

    #[test]
    fn describe_differences_redacts_secret_data_and_its_copies() {
        let build = |encoded: &str, copy: &str| {
            parse_resources(&format!(
                "- {{apiVersion: v1, kind: Secret, metadata: {{name: s}}, \
                 data: {{k: {encoded}}}}}\n\
                 - {{kind: A, metadata: {{name: a}}, url: 'user:{copy}'}}"
            ))
        };
        for (redaction, expected_count) in [(Redaction::SecretData, 2), (Redaction::AllValues, 4)] {
            let lines = describe_differences(&build("b2xk", "ol"), &build("bmV3", "ne"), redaction);
            assert_eq!(lines.len(), 6);
            assert_eq!(lines.join("\n").matches(REDACTED).count(), expected_count);
        }
    }
}
