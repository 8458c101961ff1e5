//! Detects whether the JSON patch that saves the name history may have changed the build's output.
//!
//! The conversion to JSON and back rounds an integer beyond 53 bits, and reformats an unquoted
//! number or date. kustomize's own output does the latter too, so it matters only where kustomize
//! converts the scalar to a string: in an annotation, or as the value of one of the `vars`.

use std::collections::BTreeSet;

use super::history::SAVED_ANNOTATIONS_FIELD;
use crate::krm::Resource;
use crate::layers::{self, BuildReplay};
use crate::yaml::{Node, NodePath, Text, Value};

/// The least magnitude at which a 64-bit float cannot represent every integer.
const MIN_INEXACT_INTEGER: u64 = 1 << 53;
/// Part of the warning that kustomize prints for each layer that has `vars`.
const VARS_WARNING: &str = "'vars' is deprecated";

/// What is known about the `vars` of a build before it runs.
pub(super) enum KnownVars {
    /// The `fieldPath` of every var.
    FieldPaths(BTreeSet<Text>),
    /// The build has a layer that was not replayed.
    Incomplete,
}

impl KnownVars {
    /// Returns the `vars` of the build that `replay` has replayed.
    pub fn from_replay(replay: &BuildReplay) -> Self {
        if replay.remote_references.is_empty() {
            Self::FieldPaths(replay.kind_config.list_variable_paths())
        } else {
            Self::Incomplete
        }
    }
}

/// Whether a build without the patch may give values other than those in `outputs`.
///
/// `stderr` is that of the build which gave `outputs`.
pub(super) fn may_have_changed_scalars(
    outputs: &[Resource],
    stderr: &str,
    vars: &KnownVars,
) -> bool {
    let may_have_changed_var = match vars {
        KnownVars::FieldPaths(paths) => !paths.iter().all(|path| is_exact_field(outputs, path)),
        KnownVars::Incomplete => stderr.contains(VARS_WARNING),
    };
    may_have_changed_var || outputs.iter().any(may_have_changed_resource)
}

/// Whether a resource in `outputs` has `field_path`, and it is an exact string in all that have it.
fn is_exact_field(outputs: &[Resource], field_path: &str) -> bool {
    let values: Vec<&Node> = outputs
        .iter()
        .filter_map(|output| layers::find_field(&output.node, field_path))
        .collect();
    !values.is_empty() && values.into_iter().all(is_exact_string)
}

/// Whether `output` was patched, and has an inexact annotation or a large number.
fn may_have_changed_resource(output: &Resource) -> bool {
    let Some(annotations) = output.node.get(SAVED_ANNOTATIONS_FIELD) else {
        return false;
    };
    let mut has_large_number = false;
    output.node.walk(&mut NodePath::default(), &mut |_, node| {
        has_large_number |= is_large_number(node);
    });
    has_large_number
        || annotations
            .entries()
            .any(|(_, value)| !is_exact_string(value))
}

/// Whether `node` is a string that cannot be the JSON form of an unquoted date or time.
fn is_exact_string(node: &Node) -> bool {
    node.as_str().is_some_and(|text| !is_json_timestamp(text))
}

/// Whether `text` has the shape in which Go writes a time as JSON.
fn is_json_timestamp(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', ..]
    )
}

fn is_large_number(node: &Node) -> bool {
    match &node.value {
        Value::Int(integer) => integer.unsigned_abs() >= MIN_INEXACT_INTEGER,
        Value::Float(float) => float.abs() >= MIN_INEXACT_INTEGER as f64,
        Value::BigInt(_) => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    #[test]
    fn var_source_is_exact_only_if_it_is_a_string_other_than_a_timestamp() {
        let object = "{data: {text: a, mode: 493, day: '2020-01-01T00:00:00Z'}, list: [b]}";
        let outputs = [Resource::new(yaml::parse_single_document(object).unwrap())];
        for (field_path, expected) in [
            ("data.text", false),
            ("list.0", false),
            ("data.mode", true),
            ("data.day", true),
            ("data.absent", true),
        ] {
            let vars = KnownVars::FieldPaths([field_path.into()].into());
            let actual = may_have_changed_scalars(&outputs, "", &vars);
            assert_eq!(actual, expected, "{field_path}");
        }
    }
}
