//! Carries the name history and the local-config resources past the end of a kustomize build.
//!
//! kustomize ends every build by hashing generated names, and by dropping both. [`save_history`]
//! adds a last transformer that copies the annotations to a separate field, and
//! [`restore_history`] turns an output back into what a function in that position would receive.
//!
//! Only a JSON patch can copy a field, and its conversion to JSON changes a few kinds of scalars.
//! If `scalar_changes` finds a sign of that, the values come from a second build without the patch.

use std::path::Path;

use super::kustomization_file::find_key;
use super::temp_files::write_file;
use crate::diagnostic::Diagnostic;
use crate::krm::{Resource, annotations};
use crate::pipeline::final_names;
use crate::yaml::Node;

/// The file with the configs of the added transformers.
const TRANSFORMERS_FILE: &str = ".krm-splice-history.yaml";
/// The top-level field to which the annotations are copied.
pub(super) const SAVED_ANNOTATIONS_FIELD: &str = "krmSpliceSaved";
/// The list of the transformers that ran, which `buildMetadata` can enable.
const TRANSFORMATIONS_ANNOTATION: &str = "alpha.config.kubernetes.io/transformations";
/// Resources of this kind are large and never get a prefix, so their history is not saved.
const SKIPPED_KIND: &str = "CustomResourceDefinition";

/// Makes `kustomization`, which will be written to `directory`, save the history of its resources.
///
/// It also disables kustomize's sort, which takes quadratic time.
pub(super) fn save_history(kustomization: &mut Node, directory: &Path) -> anyhow::Result<()> {
    write_file(&directory.join(TRANSFORMERS_FILE), &format_transformers())?;
    let key = find_key(kustomization, "transformers");
    let mut transformers = kustomization.get_items(&key).to_vec();
    transformers.push(TRANSFORMERS_FILE.into());
    kustomization.entry(&key).set(transformers);

    let key = find_key(kustomization, "sortOptions");
    let sort_options = Node::from_iter([("order", "fifo".into())]);
    kustomization.entry(&key).set(sort_options);
    Ok(())
}

/// Makes the kustomization that [`save_history`] prepared only keep its local-config resources.
pub(super) fn stop_saving_history(directory: &Path) -> anyhow::Result<()> {
    let key = annotations::LOCAL_CONFIG;
    let config = format!(
        "apiVersion: builtin\n\
         kind: PatchTransformer\n\
         metadata: {{name: krm-splice-history}}\n\
         target: {{annotationSelector: {key}}}\n\
         patch: '{{kind: Any, metadata: {{name: any, annotations: {{{key}: \"false\"}}}}}}'\n"
    );
    write_file(&directory.join(TRANSFORMERS_FILE), &config)
}

/// Copies the saved annotations of `outputs` to `exact_outputs`, the result of the second build.
pub(super) fn copy_saved_history(
    outputs: &[Resource],
    exact_outputs: &mut [Resource],
) -> Result<(), Diagnostic> {
    let get_kind = |resource: &Resource| resource.id.kind.clone();
    if !outputs
        .iter()
        .map(get_kind)
        .eq(exact_outputs.iter().map(get_kind))
    {
        let message = "two runs of kustomize yielded different lists of objects";
        return Err(Diagnostic::error(message).with_help("make the build's plugins deterministic"));
    }
    for (output, exact_output) in outputs.iter().zip(exact_outputs) {
        if let Some(saved_annotations) = output.node.get(SAVED_ANNOTATIONS_FIELD) {
            let field = exact_output.node.entry(SAVED_ANNOTATIONS_FIELD);
            field.set(saved_annotations.clone());
        }
    }
    Ok(())
}

/// Restores the annotations that the build removed from `output`, and removes its name hash.
pub(super) fn restore_history(output: &mut Resource) {
    let mut object = output.node.clone();
    let saved_annotations = object.remove(SAVED_ANNOTATIONS_FIELD).unwrap_or_default();
    for (key, value) in saved_annotations.entries() {
        if annotations::is_transient(key) || key.as_str() == annotations::LOCAL_CONFIG {
            annotations::set(&mut object, key, value.clone());
        }
    }
    remove_added_transformations(&mut object);
    if !object.is_identical(&output.node) {
        final_names::remove_name_hash(&mut object);
        output.replace_with(object);
    }
}

/// Formats the configs of the transformers, whose selectors are disjoint.
///
/// A patch converts its targets to JSON and back, so it selects only those with something to save.
/// Unlike `patches`, `PatchJson6902Transformer` does not add an entry to the name history, which
/// would change how kustomize resolves name references.
fn format_transformers() -> String {
    use annotations::{LOCAL_CONFIG, NEEDS_HASH, PREVIOUS_NAMES};

    let copy = format!(
        r#"{{"op": "copy", "from": "/metadata/annotations", "path": "/{SAVED_ANNOTATIONS_FIELD}"}}"#
    );
    let escaped_key = LOCAL_CONFIG.replace('/', "~1");
    let copy_and_keep =
        format!(r#"{copy}, {{"op": "remove", "path": "/metadata/annotations/{escaped_key}"}}"#);
    let other_kinds = build_negated_pattern(SKIPPED_KIND);
    let patches = [
        (
            other_kinds.as_str(),
            format!("!{LOCAL_CONFIG},{PREVIOUS_NAMES},!{NEEDS_HASH}"),
            &copy,
        ),
        (".*", format!("!{LOCAL_CONFIG},{NEEDS_HASH}"), &copy),
        (".*", LOCAL_CONFIG.into(), &copy_and_keep),
    ];
    let mut configs = String::new();
    for (index, (kinds, selector, operations)) in patches.iter().enumerate() {
        configs += &format!(
            "---\n\
             apiVersion: builtin\n\
             kind: PatchJson6902Transformer\n\
             metadata: {{name: krm-splice-history-{index}}}\n\
             target: {{name: '.*', kind: '{kinds}', annotationSelector: '{selector}'}}\n\
             jsonOp: '[{operations}]'\n"
        );
    }
    configs
}

/// Returns a regular expression for every string but `word`, which consists of letters.
fn build_negated_pattern(word: &str) -> String {
    let mut alternatives = vec![format!("{word}.+")];
    for (offset, letter) in word.char_indices() {
        alternatives.push(format!("{}([^{letter}].*)?", &word[..offset]));
    }
    format!("({})", alternatives.join("|"))
}

/// Removes the added transformers from the end of the [`TRANSFORMATIONS_ANNOTATION`] of `object`.
fn remove_added_transformations(object: &mut Node) {
    let Some(list) = annotations::get(object, TRANSFORMATIONS_ANNOTATION).and_then(Node::as_str)
    else {
        return;
    };
    match list.split_once(&format!("- configuredIn: {TRANSFORMERS_FILE}\n")) {
        Some(("", _)) => annotations::remove(object, |key| key == TRANSFORMATIONS_ANNOTATION),
        Some((authored, _)) => {
            let authored = Node::from(authored);
            annotations::set(object, TRANSFORMATIONS_ANNOTATION, authored);
        }
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;
    use crate::yaml;

    const GENERATED_OUTPUT: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: app-6ct58987ht}
krmSpliceSaved:
  config.kubernetes.io/local-config: 'true'
  internal.config.kubernetes.io/needsHashSuffix: enabled
";

    #[test]
    fn build_negated_pattern_rejects_only_word() {
        let pattern = Regex::new(&format!("^{}$", build_negated_pattern("Pod"))).unwrap();
        let matches = ["Pod", "Po", "Pods", "Pad", "Job"].map(|kind| pattern.is_match(kind));
        assert_eq!(matches, [false, true, true, true, true]);
    }

    #[test]
    fn restore_history_removes_hash_and_restores_local_config() {
        let mut resource = Resource::new(yaml::parse_single_document(GENERATED_OUTPUT).unwrap());
        restore_history(&mut resource);
        assert_eq!(resource.id.name.as_str(), "app");
        let history = resource.annotation_text(annotations::PREVIOUS_NAMES);
        assert_eq!(history, Some("app,app-6ct58987ht"));
        assert!(resource.is_local_config());
        assert_eq!(resource.node.get(SAVED_ANNOTATIONS_FIELD), None);
    }
}
