//! Support for running a Composition in place, as under kpt.
//!
//! The input then contains the resources that the previous run generated. They are marked with the
//! `generated-by` annotation, so [`PreviousOutputs`] can remove them before the steps run and
//! match them to the new outputs afterwards.

use std::collections::HashMap;

use crate::krm::{Resource, ResourceId, annotations};
use crate::pipeline::final_names::{add_previous_id, strip_hash_suffix};

/// The resources that the previous run of one Composition generated.
pub(super) struct PreviousOutputs {
    /// The value of the `generated-by` annotation on this Composition's outputs.
    marker: String,
    resources: Vec<Resource>,
}

impl PreviousOutputs {
    /// Removes the outputs of the Composition `composition_id` from `input`.
    pub fn extract(input: &mut Vec<Resource>, composition_id: &ResourceId) -> Self {
        let marker = format!("Composition:{}", composition_id.name);
        let package = &composition_id.package;
        let resources = input
            .extract_if(.., |resource| {
                // A subpackage can have a Composition with the same name.
                let is_in_package = package.is_empty() || resource.id.package == *package;
                is_in_package
                    && resource.annotation_text(annotations::GENERATED_BY) == Some(&marker)
            })
            .collect();
        Self { marker, resources }
    }

    /// Adds the previous hashed name to the name history of each generated resource in `outputs`.
    ///
    /// The package's files still refer to a generated resource by its previous hashed name.
    pub fn add_previous_names(&self, outputs: &mut [Resource]) {
        for output in outputs {
            if !output.id.needs_hash() {
                continue;
            }
            let predecessor = self
                .resources
                .iter()
                .find(|previous| is_hashed_form(&previous.id, &output.id));
            if let Some(predecessor) = predecessor {
                add_previous_id(&mut output.node, &predecessor.id);
            }
        }
    }

    /// Marks the resources in `outputs` that this run generated.
    ///
    /// One that has the ID of a previous output takes over that output's file and comments.
    pub fn mark_new_outputs(self, outputs: &mut [Resource]) {
        let mut predecessors: HashMap<_, _> = self
            .resources
            .into_iter()
            .map(|resource| (resource.id.to_object_ref(), resource))
            .collect();
        for output in outputs {
            let is_new = output.annotation(annotations::PATH).is_none()
                && output.annotation(annotations::GENERATED_BY).is_none();
            if !is_new {
                continue;
            }
            let marker = self.marker.as_str();
            annotations::set(&mut output.node, annotations::GENERATED_BY, marker);
            if let Some(mut predecessor) = predecessors.remove(&output.id.to_object_ref()) {
                predecessor.replace_keeping_host_metadata(output.node.clone());
                *output = predecessor;
            }
        }
    }
}

/// Whether `hashed` equals `unhashed` except for a hash suffix on its name.
fn is_hashed_form(hashed: &ResourceId, unhashed: &ResourceId) -> bool {
    hashed.kind == unhashed.kind
        && hashed.namespace == unhashed.namespace
        && strip_hash_suffix(&hashed.name) == Some(unhashed.name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    fn build_config_map(name: &str, entries: &[(&str, &str)]) -> Resource {
        let text = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
        let mut node = yaml::parse_single_document(&text).unwrap();
        for (key, value) in entries {
            annotations::set(&mut node, key, *value);
        }
        Resource::new(node)
    }

    #[test]
    fn is_hashed_form_requires_exact_suffix_length() {
        let unhashed = build_config_map("app", &[]);
        for (name, expected) in [
            ("app-0123456789", true),
            ("app", false),
            ("app-012345678", false),
            ("app-db-0123456789", false),
        ] {
            let hashed = build_config_map(name, &[]);
            assert_eq!(is_hashed_form(&hashed.id, &unhashed.id), expected, "{name}");
        }
    }

    #[test]
    fn new_output_takes_over_file_of_previous_output() {
        let marker = (annotations::GENERATED_BY, "Composition:main");
        let mut resources = vec![
            build_config_map("generated", &[marker, (annotations::PATH, "old.yaml")]),
            build_config_map("other", &[(annotations::GENERATED_BY, "Composition:other")]),
        ];
        let composition_id = ResourceId {
            name: "main".into(),
            ..ResourceId::default()
        };

        let previous_outputs = PreviousOutputs::extract(&mut resources, &composition_id);
        assert_eq!(resources.len(), 1);
        resources.push(build_config_map("generated", &[]));
        previous_outputs.mark_new_outputs(&mut resources);

        let markers: Vec<_> = resources
            .iter()
            .filter_map(|resource| resource.annotation_text(annotations::GENERATED_BY))
            .collect();
        assert_eq!(markers, ["Composition:other", "Composition:main"]);
        let path = resources[1].annotation_text(annotations::PATH);
        assert_eq!(path, Some("old.yaml"));
    }
}
