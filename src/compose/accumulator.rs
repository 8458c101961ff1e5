//! Merges the resources that an accumulator step loads into the build's state.
//!
//! [`Accumulator`] detects duplicates. Loading each path is left to `runner`, because a path can be
//! another Composition.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::state::BuildState;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::krm::{ObjectRef, Resource};
use crate::layers::TrackedResource;
use crate::yaml;

/// Appends loaded resources to a [`BuildState`] for the duration of one step.
pub(super) struct Accumulator<'a> {
    state: &'a mut BuildState,
    /// The index in `state.resources` of each resource.
    indices: FxHashMap<ObjectRef, usize>,
    /// A loaded resource replaces a duplicate with a lower index. Other duplicates are errors.
    replaceable_count: usize,
}

/// What to do when a loaded resource is already in the step's input.
#[derive(Clone, Copy)]
pub(super) enum DuplicatePolicy {
    Reject,
    /// For an in-place run, whose input contains the resources that the previous run loaded.
    ReplaceInput,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(dead_code, reason = "it is deserialized only to validate the step")]
struct AccumulatorSchema {
    api_version: String,
    kind: String,
    metadata: IgnoredAny,
    paths: Vec<String>,
}

/// Fails if the accumulator `step` has a missing, unknown or mistyped field.
pub(super) fn validate_step(step: &TrackedResource) -> Result<(), Diagnostic> {
    yaml::deserialize_node::<AccumulatorSchema>(step.node(), &step.resource.span())?;
    Ok(())
}

impl<'a> Accumulator<'a> {
    /// Indexes the resources in `state`, which are the step's input.
    pub fn new(state: &'a mut BuildState, policy: DuplicatePolicy) -> Self {
        let indices = state
            .resources
            .iter()
            .enumerate()
            .map(|(index, resource)| (resource.id.to_object_ref(), index))
            .collect();
        let replaceable_count = match policy {
            DuplicatePolicy::Reject => 0,
            DuplicatePolicy::ReplaceInput => state.resources.len(),
        };
        Self {
            state,
            indices,
            replaceable_count,
        }
    }

    /// Merges `loaded`, the result of loading `path`, into the state.
    pub fn append(&mut self, mut loaded: BuildState, path: &str) -> Result<(), Diagnostic> {
        let state = &mut *self.state;
        // The two sets were built separately, so a rename in one was not applied to the other.
        let merges_renamed_resources = !state.resources.is_empty()
            && (has_name_history(&state.resources) || has_name_history(&loaded.resources));
        state.has_stale_references |= loaded.has_stale_references || merges_renamed_resources;
        state
            .kind_configurations
            .append(&mut loaded.kind_configurations);
        state.has_vars |= loaded.has_vars;

        state.resources.reserve(loaded.resources.len());
        self.indices.reserve(loaded.resources.len());
        for resource in loaded.resources {
            self.insert_resource(resource, path)?;
        }
        Ok(())
    }

    fn insert_resource(&mut self, resource: Resource, path: &str) -> Result<(), Diagnostic> {
        let resources = &mut self.state.resources;
        // The new index is never below `replaceable_count`, so an input is replaced at most once.
        let object_ref = resource.id.to_object_ref();
        match self.indices.insert(object_ref, resources.len()) {
            None => resources.push(resource),
            Some(_) if resource.id.name.is_empty() => resources.push(resource),
            Some(duplicate_index) if duplicate_index < self.replaceable_count => {
                resources[duplicate_index].replace_keeping_host_metadata(resource.node);
            }
            Some(_) => return Err(build_duplicate_error(&resource, path)),
        }
        Ok(())
    }
}

fn has_name_history(resources: &[Resource]) -> bool {
    resources
        .iter()
        .any(|resource| resource.id.history.is_some())
}

fn build_duplicate_error(resource: &Resource, path: &str) -> Diagnostic {
    let message = format!(
        "`{path}` loads {}, which is already in the build",
        resource.id
    );
    Diagnostic::error(message)
        .with_kind(DiagnosticKind::Conflict)
        .with_span(resource.span())
        .with_help("load the object only once, and modify it in a later step")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds a state with one ConfigMap.
    fn build_state(name: &str, data: &str) -> BuildState {
        let text = format!("{{kind: ConfigMap, metadata: {{name: '{name}'}}, data: {data}}}");
        let node = yaml::parse_single_document(&text).unwrap();
        BuildState::new(vec![Resource::new(node)])
    }

    #[test]
    fn append_applies_duplicate_policy() {
        use DuplicatePolicy::{Reject, ReplaceInput};
        for (input_name, loaded_name, policy, expected) in [
            ("a", "b", Reject, Ok(vec!["input", "loaded"])),
            ("", "", Reject, Ok(vec!["input", "loaded"])),
            ("a", "a", Reject, Err(DiagnosticKind::Conflict)),
            ("a", "a", ReplaceInput, Ok(vec!["loaded"])),
        ] {
            let mut state = build_state(input_name, "input");
            let loaded = build_state(loaded_name, "loaded");
            let result = Accumulator::new(&mut state, policy).append(loaded, "file.yaml");
            let nodes = state.resources.iter().map(|resource| &resource.node);
            let actual = match result {
                Ok(()) => Ok(nodes.map(|node| node.get_str("data")).collect()),
                Err(error) => Err(error.kind),
            };
            assert_eq!(actual, expected, "{input_name:?} and {loaded_name:?}");
        }
    }

    #[test]
    fn append_replaces_input_at_most_once() {
        let mut state = build_state("a", "input");
        let mut accumulator = Accumulator::new(&mut state, DuplicatePolicy::ReplaceInput);
        accumulator.append(build_state("a", "1"), "1.yaml").unwrap();
        let result = accumulator.append(build_state("a", "2"), "2.yaml");
        assert_eq!(result.unwrap_err().kind, DiagnosticKind::Conflict);
    }
}
