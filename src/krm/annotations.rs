//! The annotation keys that hosts and krm-splice define, and accessors for `metadata.annotations`.
//!
//! A host is the program that runs the function, such as kustomize or kpt.

use crate::yaml::{Node, Text};

/// Marks an object that configures the build and is not applied to a cluster.
pub const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
/// Marks a function config, and specifies the image or program to run.
pub const FUNCTION: &str = "config.kubernetes.io/function";
/// The older key for [`FUNCTION`].
pub const LEGACY_FUNCTION: &str = "config.k8s.io/function";
/// The prefix of the annotations that a host adds for the duration of a build.
pub const INTERNAL: &str = "internal.config.kubernetes.io/";
/// The prefix of the ID that kpt adds for a function with `selectors` or `exclude`.
const KPT_INTERNAL: &str = "internal.config.k8s.io/";
/// The file name that Helm 4 adds while a post-renderer runs.
const HELM_FILE_NAME: &str = "postrenderer.helm.sh/postrender-filename";
/// The path of the file that contains the object.
pub const PATH: &str = "internal.config.kubernetes.io/path";
/// The older key for [`PATH`].
pub const LEGACY_PATH: &str = "config.kubernetes.io/path";
/// The index of the object's document in its file.
pub const INDEX: &str = "internal.config.kubernetes.io/index";
/// The older key for [`INDEX`].
const LEGACY_INDEX: &str = "config.kubernetes.io/index";
/// The ID with which a host matches an object in a function's output to the input.
pub const ID: &str = "internal.config.kubernetes.io/id";
/// The older key for [`ID`].
pub const LEGACY_ID: &str = "config.k8s.io/id";
/// The ID with which kustomize tracks an object through a plugin.
pub const KUSTOMIZE_ID: &str = "kustomize.config.k8s.io/id";
/// The directory of the kpt package that contains the object.
pub const PACKAGE_PATH: &str = "internal.config.kubernetes.io/package-path";
/// The names that the object had before kustomize renamed it: comma-separated, oldest first.
pub const PREVIOUS_NAMES: &str = "internal.config.kubernetes.io/previousNames";
/// The namespace for each of [`PREVIOUS_NAMES`].
pub const PREVIOUS_NAMESPACES: &str = "internal.config.kubernetes.io/previousNamespaces";
/// The kind for each of [`PREVIOUS_NAMES`].
pub const PREVIOUS_KINDS: &str = "internal.config.kubernetes.io/previousKinds";
/// The `namePrefix` values that kustomize applied: comma-separated, innermost layer first.
pub const PREFIXES: &str = "internal.config.kubernetes.io/prefixes";
/// The `nameSuffix` values that kustomize applied: comma-separated, innermost layer first.
pub const SUFFIXES: &str = "internal.config.kubernetes.io/suffixes";
/// Has the value `enabled` if kustomize will append a content hash to the name.
pub const NEEDS_HASH: &str = "internal.config.kubernetes.io/needsHashSuffix";
/// `<computed name>=<actual name>`, where kustomize hashed other content than it printed.
pub const PINNED_NAME: &str = "internal.config.kubernetes.io/pinnedName";
/// Set by a generator to make kustomize append a content hash to the name.
pub const NEEDS_HASH_REQUEST: &str = "kustomize.config.k8s.io/needs-hash";
/// The `behavior` of the kustomize generator that produced the object.
const GENERATOR_BEHAVIOR: &str = "internal.config.kubernetes.io/generatorBehavior";
/// Marks a Helm hook.
pub const HELM_HOOK: &str = "helm.sh/hook";
/// The copy of the whole object that `kubectl apply` stores.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// kpt's list of substitutions.
pub const APPLY_TIME_MUTATION: &str = "config.kubernetes.io/apply-time-mutation";

/// The prefix of the annotations that krm-splice defines.
pub const ANNOTATION_PREFIX: &str = "krm-splice.dev/";
/// The list of substitutions in the native syntax.
pub const SUBSTITUTIONS: &str = "krm-splice.dev/substitutions";
/// The render record, which lets a later run render the object again.
pub const RENDERED: &str = "krm-splice.dev/rendered";
/// Starts the key of the part of the render record that describes one field.
pub const FIELD_ENTRY_PREFIX: &str = "rendered.krm-splice.dev/";
/// The JSONPaths of the fields that rules must not write.
pub const SKIP: &str = "krm-splice.dev/skip";
/// Identifies the `ObjectTemplate` that generated the object.
pub const GENERATED_BY: &str = "krm-splice.dev/generated-by";
/// The JSONPaths of the fields of a function config that contain file paths.
pub const LOCAL_FILE_PATHS: &str = "krm-splice.dev/local-file-paths";

/// Returns whether a host adds the annotation `key` during a build and removes it afterwards.
pub fn is_transient(key: &str) -> bool {
    const TRANSIENT_KEYS: [&str; 5] = [
        LEGACY_PATH,
        LEGACY_INDEX,
        LEGACY_ID,
        KUSTOMIZE_ID,
        HELM_FILE_NAME,
    ];
    key.starts_with(INTERNAL) || key.starts_with(KPT_INTERNAL) || TRANSIENT_KEYS.contains(&key)
}

/// Returns whether kustomize uses the annotation `key` to track renames and name hashes.
pub fn is_name_history(key: &str) -> bool {
    const NAME_HISTORY_KEYS: [&str; 8] = [
        PINNED_NAME,
        PREVIOUS_NAMES,
        PREVIOUS_NAMESPACES,
        PREVIOUS_KINDS,
        PREFIXES,
        SUFFIXES,
        NEEDS_HASH,
        GENERATOR_BEHAVIOR,
    ];
    NAME_HISTORY_KEYS.contains(&key)
}

/// Returns whether the annotation `key` configures rendering. Rules neither read nor write those.
pub fn is_control_annotation(key: &str) -> bool {
    is_transient(key)
        || key == APPLY_TIME_MUTATION
        || key.starts_with(ANNOTATION_PREFIX)
        || is_render_record(key)
}

/// Whether the annotation is a part of the render record.
pub fn is_render_record(key: &str) -> bool {
    key == RENDERED || key.starts_with(FIELD_ENTRY_PREFIX)
}

/// Returns the node at `metadata.annotations` of `object`.
pub fn get_all(object: &Node) -> Option<&Node> {
    object.get_by_keys(&["metadata", "annotations"])
}

/// Returns the keys and values of the annotations of `object`, in document order.
pub fn iter(object: &Node) -> impl Iterator<Item = (&Text, &Node)> {
    get_all(object).into_iter().flat_map(Node::entries)
}

/// Returns the value of the annotation `key` of `object`.
pub fn get<'a>(object: &'a Node, key: &str) -> Option<&'a Node> {
    get_all(object)?.get(key)
}

/// Sets the annotation `key` to `value`. If it has that value already, `object` is not modified.
pub fn set(object: &mut Node, key: &str, value: impl Into<Node>) {
    let value = value.into();
    if get(object, key) != Some(&value) {
        object
            .entry("metadata")
            .entry("annotations")
            .entry(key)
            .set(value);
    }
}

/// Removes the annotations whose key `should_remove` accepts, and the map if it becomes empty.
pub fn remove(object: &mut Node, should_remove: impl Fn(&str) -> bool) {
    // Mutable access copies a shared tree, so check first whether there is anything to remove.
    if !iter(object).any(|(key, _)| should_remove(key)) {
        return;
    }
    let metadata = object.entry("metadata");
    if let Some(annotations) = metadata.entry("annotations").as_map_mut() {
        annotations.retain(|key| !should_remove(key));
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
}
