//! Operations on the steps of a Composition: defaults, `transformerOverrides`, the duplicate check
//! and `transformerOrder`. None of them reads a file.

use std::collections::HashMap;

use heck::ToKebabCase;
use schemars::JsonSchema;
use serde::Deserialize;

use super::kinds::BUILTIN_API_VERSION;
use super::patch::{ListMerge, apply_strategic_merge};
use super::tracked::TrackedResource;
use crate::diagnostic::{Diagnostic, DiagnosticKind, format_name_list, format_suggestion};
use crate::krm::{Resource, ResourceId};
use crate::yaml::Text;

/// An element of `transformerOrder`. The optional fields distinguish steps with the same name.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct OrderEntry {
    #[schemars(with = "String")]
    name: Text,
    #[schemars(with = "Option<String>")]
    kind: Option<Text>,
    #[schemars(with = "Option<String>")]
    namespace: Option<Text>,
    #[schemars(with = "Option<String>")]
    api_version: Option<Text>,
}

impl OrderEntry {
    fn matches(&self, id: &ResourceId) -> bool {
        self.name == id.name
            && self.kind.as_ref().is_none_or(|kind| *kind == id.kind)
            && self
                .namespace
                .as_ref()
                .is_none_or(|namespace| *namespace == id.namespace)
            && self
                .api_version
                .as_ref()
                .is_none_or(|version| *version == id.api_version)
    }
}

/// Sets a missing `apiVersion` to `builtin`, and a missing name to the kind in kebab case.
pub(super) fn apply_step_defaults(mut step: Resource) -> Result<Resource, Diagnostic> {
    if step.id.kind.is_empty() {
        return Err(Diagnostic::error("the step has no `kind` field").with_span(step.span()));
    }
    if step.id.api_version.is_empty() {
        step.node.entry("apiVersion").set(BUILTIN_API_VERSION);
    }
    if step.id.name.is_empty() {
        let name = step.id.kind.to_kebab_case();
        step.node.entry("metadata").entry("name").set(name);
    }
    step.id = ResourceId::from_node(&step.node);
    Ok(step)
}

/// Merges `step_override`, an element of `transformerOverrides`, into the step that it names.
pub(super) fn apply_override(
    imported_steps: &mut [TrackedResource],
    step_override: &TrackedResource,
) -> Result<(), Diagnostic> {
    let Some(step_index) = find_overridden_step(imported_steps, step_override.id()) else {
        return Err(build_unmatched_override_error(
            imported_steps,
            step_override,
        ));
    };
    let step = &mut imported_steps[step_index];
    let patch = step_override
        .node()
        .clone()
        .with_layer_id(step_override.declaring_layer_id);

    // `runtime` is replaced as a whole, so that an override can switch from `container` to `exec`.
    let mut node = step.node().clone();
    if patch.get("runtime").is_some() {
        node.remove("runtime");
    }
    let Some(merged_node) = apply_strategic_merge(node, &patch, ListMerge::Replace) else {
        return Err(Diagnostic::error(format!(
            "`transformerOverrides` cannot delete the step {}",
            step_override.id()
        ))
        .with_span(step_override.resource.span()));
    };
    // The merged step has nodes from two files, so it has no source span in either.
    step.resource = Resource::new(merged_node);
    Ok(())
}

/// Fails if two steps have the same `apiVersion`, kind, namespace and name.
pub(super) fn check_no_duplicate_step(steps: &[TrackedResource]) -> Result<(), Diagnostic> {
    let mut steps_by_id = HashMap::new();
    for step in steps {
        let id = step.id();
        if let Some(first_step) = steps_by_id.insert((&id.api_version, id.to_object_ref()), step) {
            return Err(Diagnostic::error(format!(
                "duplicate step {id} in the merged Composition"
            ))
            .with_kind(DiagnosticKind::Conflict)
            .with_span(step.resource.span())
            .with_label(first_step.resource.span(), "first declared here")
            .with_help(
                "give each step a unique `metadata.name`; to include a layer twice, load it \
                 with a ResourceAccumulator",
            ));
        }
    }
    Ok(())
}

/// Returns `steps` in the given `order`, which must be empty or list every step exactly once.
pub(super) fn reorder_steps(
    steps: Vec<TrackedResource>,
    order: &[OrderEntry],
) -> Result<Vec<TrackedResource>, Diagnostic> {
    if order.is_empty() {
        return Ok(steps);
    }
    let mut remaining_steps = steps;
    let mut ordered_steps = Vec::new();
    for entry in order {
        let step_index = find_ordered_step(entry, &remaining_steps, &ordered_steps)?;
        ordered_steps.push(remaining_steps.remove(step_index));
    }
    if !remaining_steps.is_empty() {
        let names = format_name_list(remaining_steps.iter().map(|step| &step.id().name));
        return Err(
            Diagnostic::error(format!("`transformerOrder` omits these steps: {names}"))
                .with_help("list every step exactly once"),
        );
    }
    Ok(ordered_steps)
}

/// Returns the index of the step that `override_id` names. The namespace is compared only if
/// several steps have the same `apiVersion`, kind and name.
fn find_overridden_step(steps: &[TrackedResource], override_id: &ResourceId) -> Option<usize> {
    let candidates = find_step_indices(steps, |id| {
        id.api_version == override_id.api_version
            && id.kind == override_id.kind
            && id.name == override_id.name
    });
    if let [step_index] = candidates[..] {
        return Some(step_index);
    }
    candidates
        .into_iter()
        .find(|&step_index| steps[step_index].id().namespace == override_id.namespace)
}

/// Returns the index of the single step in `remaining_steps` that `entry` matches.
fn find_ordered_step(
    entry: &OrderEntry,
    remaining_steps: &[TrackedResource],
    ordered_steps: &[TrackedResource],
) -> Result<usize, Diagnostic> {
    let name = &entry.name;
    let error = match find_step_indices(remaining_steps, |id| entry.matches(id))[..] {
        [step_index] => return Ok(step_index),
        [] if ordered_steps.iter().any(|step| entry.matches(step.id())) => {
            Diagnostic::error(format!("`transformerOrder` lists the step `{name}` twice"))
        }
        [] => Diagnostic::error(format!(
            "the `transformerOrder` entry `{name}` matches no step"
        ))
        .with_kind(DiagnosticKind::NotFound),
        _ => Diagnostic::error(format!(
            "the `transformerOrder` entry `{name}` matches several steps; add its `kind` or \
             `namespace`"
        ))
        .with_kind(DiagnosticKind::Ambiguous),
    };
    let remaining_names = remaining_steps.iter().map(|step| step.id().name.as_str());
    Err(error.with_optional_help(format_suggestion(name, remaining_names)))
}

fn find_step_indices(
    steps: &[TrackedResource],
    is_match: impl Fn(&ResourceId) -> bool,
) -> Vec<usize> {
    (0..steps.len())
        .filter(|&index| is_match(steps[index].id()))
        .collect()
}

fn build_unmatched_override_error(
    imported_steps: &[TrackedResource],
    step_override: &TrackedResource,
) -> Diagnostic {
    let override_id = step_override.id();
    let step_ids = imported_steps.iter().map(TrackedResource::id);
    let same_kind_names = step_ids
        .clone()
        .filter(|id| id.kind == override_id.kind)
        .map(|id| id.name.as_str());
    let step_list = format_name_list(
        step_ids.map(|id| format!("{} {} ({})", id.kind, id.name, id.api_version)),
    );
    Diagnostic::error(format!(
        "the `transformerOverrides` entry {override_id} matches no imported step"
    ))
    .with_kind(DiagnosticKind::NotFound)
    .with_span(step_override.resource.span())
    .with_optional_help(format_suggestion(&override_id.name, same_kind_names))
    .with_help(format!(
        "`apiVersion`, `kind` and `metadata.name` must all match; the imported steps are: \
         {step_list}"
    ))
}

#[cfg(test)]
mod tests {
    use super::super::layer::{Layer, LayerId, LayerLevel};
    use super::*;
    use crate::diagnostic::SourceSpan;
    use crate::yaml::{deserialize_node, parse_single_document};

    /// Parses a YAML list of steps that the layer `layer_id` declares.
    fn parse_steps(text: &str, layer_id: LayerId) -> Vec<TrackedResource> {
        let layer = Layer {
            id: layer_id,
            directory: "layer".into(),
            ancestry: Text::default(),
            level: LayerLevel::Nested,
        };
        let list = parse_single_document(text).unwrap();
        list.items()
            .iter()
            .map(|node| apply_step_defaults(Resource::new(node.clone())).unwrap())
            .map(|step| TrackedResource::new(step, &layer))
            .collect()
    }

    #[test]
    fn reorder_requires_each_step_exactly_once() {
        let steps = parse_steps(
            "[{kind: A, metadata: {name: x}}, {kind: B, metadata: {name: x}}, {kind: SetTag}]",
            1,
        );
        let cases = [
            ("[]", Ok("A B SetTag")),
            (
                "[{name: set-tag}, {name: x, kind: B}, {name: x}]",
                Ok("SetTag B A"),
            ),
            ("[{name: x}]", Err(DiagnosticKind::Ambiguous)),
            ("[{name: z}]", Err(DiagnosticKind::NotFound)),
            (
                "[{name: set-tag}, {name: set-tag}]",
                Err(DiagnosticKind::InvalidInput),
            ),
            ("[{name: set-tag}]", Err(DiagnosticKind::InvalidInput)),
        ];
        for (order, expected) in cases {
            let order_node = parse_single_document(order).unwrap();
            let entries: Vec<OrderEntry> =
                deserialize_node(&order_node, &SourceSpan::default()).unwrap();
            let actual = match reorder_steps(steps.clone(), &entries) {
                Ok(steps) => {
                    let kinds: Vec<_> = steps.iter().map(|step| step.id().kind.as_str()).collect();
                    Ok(kinds.join(" "))
                }
                Err(error) => Err(error.kind),
            };
            assert_eq!(actual, expected.map(String::from), "{order}");
        }
    }

    #[test]
    fn override_merges_fields_and_replaces_runtime() {
        let mut steps = parse_steps("[{kind: A, a: x, b: x, runtime: {container: {}}}]", 1);
        let overrides = parse_steps("[{kind: A, b: z, runtime: {exec: {}}}]", 2);
        apply_override(&mut steps, &overrides[0]).unwrap();

        let step = &steps[0];
        let expected = parse_steps("[{kind: A, a: x, b: z, runtime: {exec: {}}}]", 1);
        assert_eq!(step.node(), expected[0].node());
        assert_eq!(step.get_writing_layer_id(step.node().get("a").unwrap()), 1);
        assert_eq!(step.get_writing_layer_id(step.node().get("b").unwrap()), 2);
    }

    #[test]
    fn override_needs_namespace_only_for_steps_with_same_name() {
        let steps = parse_steps(
            "
- {kind: A, metadata: {namespace: dev}}
- {kind: A, metadata: {namespace: prod}}
- {kind: B, metadata: {namespace: prod}}
",
            1,
        );
        let cases = [
            ("[{kind: A, metadata: {namespace: prod}}]", Some(1)),
            ("[{kind: A}]", None),
            ("[{kind: B}]", Some(2)),
            ("[{kind: B, apiVersion: example.com/v1}]", None),
        ];
        for (text, expected) in cases {
            let overrides = parse_steps(text, 2);
            assert_eq!(
                find_overridden_step(&steps, overrides[0].id()),
                expected,
                "{text}"
            );
        }
    }
}
