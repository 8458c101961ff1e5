//! Normalizes the letter case of a kustomization's keys, which kustomize reads case-insensitively.

use std::mem;

use crate::yaml::{Map, Node};

/// The keys that the replay reads, at any depth, separated by spaces.
const KNOWN_KEYS: &str = "kind resources bases components generators transformers validators \
    configurations crds openapi vars namespace namePrefix nameSuffix labels pairs commonLabels \
    commonAnnotations patches patchesStrategicMerge patchesJson6902 path patch target options \
    allowNameChange allowKindChange replacements targets select reject fieldPaths group version \
    name labelSelector annotationSelector configMapGenerator secretGenerator behavior files envs \
    env helmCharts helmGlobals helmChartInflationGenerator chartHome configHome valuesFile \
    additionalValuesFiles generatorOptions annotations literals images newName newTag digest \
    tagSuffix replicas count includeSelectors includeTemplates fields fieldSpecs create source \
    fieldPath delimiter index objref fieldref apiVersion paths jsonOp prefix suffix unsetOnly \
    sourceValue imageTag imageTags replica metadata";

/// The keys whose values are user data, in which letter case is significant.
const USER_DATA_KEYS: [&str; 4] = ["pairs", "commonLabels", "commonAnnotations", "valuesInline"];

/// Rewrites each of [`KNOWN_KEYS`] in `node` to its documented letter case.
pub(super) fn normalize_key_case(mut node: Node) -> Node {
    if let Some(items) = node.as_list_mut() {
        for item in items {
            *item = normalize_key_case(mem::take(item));
        }
    }
    if node.as_map().is_none() {
        return node;
    }

    let mut normalized = Map::default();
    for (key, child) in node.entries() {
        let key = normalize_key(key);
        let is_metadata_map = matches!(key, "labels" | "annotations") && child.as_map().is_some();
        if is_metadata_map || USER_DATA_KEYS.contains(&key) {
            normalized.insert(key, child.clone());
        } else {
            normalized.insert(key, normalize_key_case(child.clone()));
        }
    }
    normalized.into()
}

fn normalize_key(key: &str) -> &str {
    KNOWN_KEYS
        .split(' ')
        .find(|known_key| known_key.eq_ignore_ascii_case(key))
        .unwrap_or(key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn normalize_changes_only_known_keys() {
        let cases = [
            ("{NAMEPREFIX: Name}", "{namePrefix: Name}"),
            (
                "{Patches: [{Target: {KIND: A}}]}",
                "{patches: [{target: {kind: A}}]}",
            ),
            ("{commonlabels: {Name: a}}", "{commonLabels: {Name: a}}"),
            ("{Images: [{Name: a}]}", "{images: [{name: a}]}"),
        ];
        for (input, expected) in cases {
            let actual = normalize_key_case(parse_single_document(input).unwrap());
            assert_eq!(actual, parse_single_document(expected).unwrap(), "{input}");
        }
    }
}
