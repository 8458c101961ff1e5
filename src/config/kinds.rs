//! The kinds `Splice` and `PathResolver`, and the functions that read their `spec`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::any_value::AnyValue;
use super::substitution::Substitution;
use super::variables::VariablesSpec;
use crate::diagnostic::{Diagnostic, format_suggestion};
use crate::krm::Resource;
use crate::yaml::{self, ListOrMap, Node};

/// The API group of the config kinds.
pub const GROUP: &str = "krm-splice.dev";
/// The only supported `apiVersion` of the config kinds.
pub const API_VERSION: &str = "krm-splice.dev/v1alpha1";
/// The kind whose `spec` is a [`SpliceSpec`].
pub const SPLICE: &str = "Splice";
/// Names the function config in a help text, also for a user of `build` who has none yet.
pub const FUNCTION_CONFIG_PHRASE: &str = "the function config (with kustomize, a Splice that the \
                                          outermost kustomization lists under `transformers`)";
/// The kind whose `spec` is a [`PathResolverSpec`].
pub const PATH_RESOLVER: &str = "PathResolver";

// The top-level fields that all config kinds share.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "all fields except `spec` are read through `ResourceId`"
)]
pub(super) struct ConfigObject<Spec: Default> {
    api_version: String,
    kind: String,
    #[serde(default)]
    metadata: AnyValue,
    #[serde(default)]
    spec: Spec,
}

/// Copies values into resources.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SpliceSpec {
    /// Files, directories or globs, each relative to the layer that sets it.
    /// A map gives each entry a name. In a list, the name of an entry is its path.
    #[serde(default)]
    pub local_file_paths: ListOrMap<String>,
    /// The rules: a list, or a map by name so that an overlay can patch single entries.
    #[serde(default, rename = "substitutions")]
    #[schemars(with = "ListOrMap<Option<Substitution>>")]
    _substitutions: ListOrMap<AnyValue>,
    /// Named values that replace `${NAME}` or `$(NAME)` in every object.
    #[serde(default, rename = "variables")]
    #[schemars(with = "Option<VariablesSpec>")]
    _variables: AnyValue,
    /// What to do when a source object exists but the source field does not.
    pub on_unresolved: Option<OnUnresolved>,
    /// `namespace/name` globs of the Secrets whose data may be copied to other kinds or namespaces.
    pub allow_secret_copy: Option<Vec<String>>,
    /// The name of a `localFilePaths` entry that contains `kubectl get -o yaml` output.
    pub observed: Option<String>,
    /// Read sources that are not in the input from a cluster. If omitted, no connection is made.
    pub live: Option<Live>,
    /// Remove krm-splice's annotations and local-config objects from the output,
    /// and the resolved entries of kpt's annotation.
    pub cleanup: Option<bool>,
}

/// What to do with a rule whose source field does not exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "camelCase")]
pub enum OnUnresolved {
    /// Stop with an error
    #[default]
    Fail,
    /// Keep the entry in kpt's annotation, for `kpt live apply` to resolve
    Defer,
}

/// The cluster to read sources from.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Live {
    /// The kubeconfig context to use. Defaults to the current context.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub context: Option<String>,
}

/// Makes the paths in other functions' configs absolute. It has no settings.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PathResolverSpec {}

/// The `data` of a ConfigMap that is used as the function config. All values are strings.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ConfigMapData {
    on_unresolved: Option<OnUnresolved>,
    /// Comma-separated globs.
    allow_secret_copy: Option<String>,
    cleanup: Option<BooleanString>,
}

/// The string `true` or `false`.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum BooleanString {
    True,
    False,
}

/// Checks that `resource`, an object of [`GROUP`], has a supported `apiVersion` and `kind`.
///
/// Ignoring an unknown object would silently leave its targets without values.
pub fn check_kind(resource: &Resource) -> Result<(), Diagnostic> {
    let id = &resource.id;
    if id.api_version != API_VERSION {
        let message = format!("unknown apiVersion `{}`", id.api_version);
        return Err(Diagnostic::error(message)
            .with_span(resource.find_span_by_keys(&["apiVersion"]))
            .with_help(format!("use `{API_VERSION}`")));
    }
    if id.kind != SPLICE && id.kind != PATH_RESOLVER {
        let help = format_suggestion(&id.kind, [SPLICE, PATH_RESOLVER])
            .unwrap_or_else(|| format!("use `{SPLICE}` or `{PATH_RESOLVER}`"));
        return Err(Diagnostic::error(format!("unknown kind `{}`", id.kind))
            .with_span(resource.find_span_by_keys(&["kind"]))
            .with_help(help));
    }
    Ok(())
}

/// Deserializes the `spec` of a config object. Unknown and duplicate keys are errors.
pub fn read_spec<Spec: Default + DeserializeOwned>(
    resource: &Resource,
) -> Result<Spec, Diagnostic> {
    resource.check_no_duplicate_key()?;
    let config: ConfigObject<Spec> = yaml::deserialize_node(&resource.node, &resource.span())
        .map_err(|error| error.with_resource(resource.to_locator()))?;
    Ok(config.spec)
}

/// Reads the settings from the ConfigMap that kpt builds for an inline `configMap:`.
pub fn read_config_map(config_map: &Resource) -> Result<SpliceSpec, Diagnostic> {
    let null = Node::default();
    let data_node = config_map.node.get("data").unwrap_or(&null);
    let data: ConfigMapData = yaml::deserialize_node(data_node, &config_map.span())?;
    Ok(SpliceSpec {
        on_unresolved: data.on_unresolved,
        allow_secret_copy: data.allow_secret_copy.as_deref().map(split_globs),
        cleanup: data.cleanup.map(|cleanup| cleanup == BooleanString::True),
        ..SpliceSpec::default()
    })
}

fn split_globs(globs: &str) -> Vec<String> {
    globs.split(',').map(|glob| glob.trim().into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_resource(text: &str) -> Resource {
        Resource::new(yaml::parse_single_document(text).unwrap())
    }

    #[test]
    fn read_config_map_converts_strings() {
        let config_map = parse_resource(
            "data: {onUnresolved: defer, allowSecretCopy: 'a/*, b/c', cleanup: 'true'}",
        );
        let spec = read_config_map(&config_map).unwrap();
        assert_eq!(spec.on_unresolved, Some(OnUnresolved::Defer));
        assert_eq!(spec.allow_secret_copy.unwrap(), ["a/*", "b/c"]);
        assert_eq!(spec.cleanup, Some(true));
    }
}
