//! Finds, resolves and rewrites the fields of a function config or kustomization that are paths.
//!
//! [`find_config_paths`] returns a [`PathField`] for each of them.

use std::path::{Path, PathBuf};

use super::catalog::CatalogFunction;
use super::kinds::{BUILTIN_API_VERSION, is_accumulator, is_builtin, is_kustomization};
use super::provenance::Provenance;
use super::references::{is_inline_yaml, is_remote};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::formats::{EmbeddedDocument, Format};
use crate::fs::{expand_path, resolve_within_layer};
use crate::jsonpath::JsonPath;
use crate::krm::{ResourceId, annotations};
use crate::yaml::{self, Node, NodePath, PathSegment, Value};

/// A field of a config whose value is a path.
#[derive(Clone, Debug)]
pub struct PathField {
    pub role: PathRole,
    /// The path as it is written, without a `key=` prefix.
    pub path: String,
    /// The location of the field in the config.
    pub location: NodePath,
    /// If `location` is the function annotation, the location of the path in its embedded YAML.
    embedded_location: Option<NodePath>,
    /// The `key=` prefix of an element of a generator's `files`, or the empty string.
    key_prefix: String,
}

/// What a path refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathRole {
    /// A file, directory or glob that a function reads.
    Data,
    /// The program of an exec function.
    Executable,
    /// The source of a container's bind mount.
    Mount,
    /// A file of resources, or another layer.
    Resources,
}

/// The path fields of one builtin kind, as JSONPaths.
struct BuiltinPaths {
    kind: &'static str,
    /// The path fields, relative to a config of this kind.
    fields: &'static [&'static str],
    /// The fields of a kustomization that have the same structure. The empty string is its root.
    kustomization_parents: &'static [&'static str],
}

const GENERATOR_FIELDS: &[&str] = &["files[*]", "envs[*]", "env"];

const BUILTIN_PATHS: [BuiltinPaths; 8] = [
    BuiltinPaths {
        kind: "ConfigMapGenerator",
        fields: GENERATOR_FIELDS,
        kustomization_parents: &["configMapGenerator[*]"],
    },
    BuiltinPaths {
        kind: "SecretGenerator",
        fields: GENERATOR_FIELDS,
        kustomization_parents: &["secretGenerator[*]"],
    },
    BuiltinPaths {
        kind: "PatchTransformer",
        fields: &["path"],
        kustomization_parents: &["patches[*]"],
    },
    BuiltinPaths {
        kind: "PatchJson6902Transformer",
        fields: &["path"],
        kustomization_parents: &["patchesJson6902[*]"],
    },
    BuiltinPaths {
        kind: "PatchStrategicMergeTransformer",
        fields: &["paths[*]"],
        kustomization_parents: &[],
    },
    BuiltinPaths {
        kind: "ReplacementTransformer",
        fields: &["replacements[*].path"],
        kustomization_parents: &[""],
    },
    BuiltinPaths {
        kind: "ValueAddTransformer",
        fields: &["targetFilePath"],
        kustomization_parents: &[],
    },
    BuiltinPaths {
        kind: "HelmChartInflationGenerator",
        fields: &[
            "valuesFile",
            "additionalValuesFiles[*]",
            "chartHome",
            "configHome",
        ],
        kustomization_parents: &[
            "helmCharts[*]",
            "helmGlobals",
            "helmChartInflationGenerator[*]",
        ],
    },
];

/// The [`PathRole::Data`] fields of a kustomization that [`BUILTIN_PATHS`] does not cover.
const KUSTOMIZATION_DATA_FIELDS: [&str; 5] = [
    "patchesStrategicMerge[*]",
    "configurations[*]",
    "crds[*]",
    "openapi.path",
    "helmChartInflationGenerator[*].values",
];

/// The [`PathRole::Resources`] fields of a kustomization.
const KUSTOMIZATION_RESOURCE_FIELDS: [&str; 6] = [
    "resources[*]",
    "bases[*]",
    "components[*]",
    "generators[*]",
    "transformers[*]",
    "validators[*]",
];

/// The mount sources in a runtime that are paths. The `src` of a volume is a name.
const BIND_MOUNT_SOURCES: &str = "container.mounts[?(@.type!='volume' && @.type!='tmpfs')].src";

/// Returns the path fields of `config`. `function` is the Catalog entry for its kind, if any.
pub fn find_config_paths(
    config: &Node,
    function: Option<&CatalogFunction>,
) -> Result<Vec<PathField>, Diagnostic> {
    let id = ResourceId::from_node(config);
    if is_kustomization(&id) {
        Ok(find_kustomization_paths(config))
    } else if is_accumulator(&id) {
        Ok(select_known_fields(config, "paths[*]", PathRole::Resources))
    } else if is_builtin(&id) {
        Ok(find_builtin_paths(config, &id.kind))
    } else {
        find_function_paths(config, &id, function)
    }
}

/// Returns `config` with absolute data and executable paths, as `PathResolver` writes it.
///
/// Mounts stay relative, because kustomize rejects an absolute mount source. A builtin's config is
/// returned unchanged.
pub fn make_absolute(
    config: &Node,
    function: Option<&CatalogFunction>,
    provenance: &Provenance,
) -> Result<Node, Diagnostic> {
    let mut resolved_config = config.clone();
    if config.get_str("apiVersion") == BUILTIN_API_VERSION {
        return Ok(resolved_config);
    }
    for field in find_config_paths(config, function)? {
        if matches!(field.role, PathRole::Data | PathRole::Executable) && !field.is_absolute() {
            let absolute_path = field.resolve(config, provenance)?;
            field.set(&mut resolved_config, &absolute_path)?;
        }
    }
    Ok(resolved_config)
}

/// Returns the directory that kustomize reads charts from by default, if `config` uses Helm charts
/// and does not set `chartHome`.
pub fn get_default_chart_home(config: &Node) -> Option<&'static str> {
    let uses_charts = config.get_str("kind") == "HelmChartInflationGenerator"
        || config.get("helmCharts").is_some()
        || config.get("helmChartInflationGenerator").is_some();
    let has_chart_home = config.get("chartHome").is_some()
        || config.get_by_keys(&["helmGlobals", "chartHome"]).is_some();
    if uses_charts && !has_chart_home {
        Some("charts")
    } else {
        None
    }
}

/// Returns the path fields of `kustomization`: first its data files, then its resources and layers.
pub(super) fn find_kustomization_paths(kustomization: &Node) -> Vec<PathField> {
    let mut fields = Vec::new();
    for builtin in &BUILTIN_PATHS {
        for parent in builtin.kustomization_parents {
            for field in builtin.fields {
                let query = format!("{parent}.{field}");
                fields.extend(select_known_fields(kustomization, &query, PathRole::Data));
            }
        }
    }
    for query in KUSTOMIZATION_DATA_FIELDS {
        fields.extend(select_known_fields(kustomization, query, PathRole::Data));
    }
    for query in KUSTOMIZATION_RESOURCE_FIELDS {
        fields.extend(select_known_fields(
            kustomization,
            query,
            PathRole::Resources,
        ));
    }
    fields
}

impl PathField {
    fn new(path: &str, location: NodePath, role: PathRole) -> Self {
        Self {
            role,
            path: path.into(),
            location,
            embedded_location: None,
            key_prefix: String::new(),
        }
    }

    /// Whether the path is absolute.
    pub fn is_absolute(&self) -> bool {
        Path::new(&self.path).is_absolute()
    }

    /// Whether the path has the syntax of a URL or a Git repository.
    pub fn is_remote(&self) -> bool {
        is_remote(&self.path)
    }

    /// Joins the path to the layer that wrote it in `config`, so that it no longer depends on the
    /// working directory. Fails if it resolves outside that layer.
    pub fn resolve(&self, config: &Node, provenance: &Provenance) -> Result<PathBuf, Diagnostic> {
        let layer_directory = provenance.find_writing_layer(config, &self.location, &self.path)?;
        let resolved_path = resolve_within_layer(layer_directory, &self.path);
        if resolved_path.is_ok() || self.role != PathRole::Data {
            return resolved_path;
        }
        // A data path can also be a glob. Its matches are checked, and the glob itself is returned.
        expand_path(layer_directory, &self.path)?;
        Ok(layer_directory.join(&self.path))
    }

    /// Writes `path` to this field of `config`. The field keeps its `key=` prefix and its layer ID.
    pub fn set(&self, config: &mut Node, path: &Path) -> Result<(), Diagnostic> {
        let Some(node) = config.get_by_path_mut(&self.location) else {
            return Ok(());
        };
        let mut value = format!("{}{}", self.key_prefix, path.display());
        if let Some(embedded_location) = &self.embedded_location {
            value = replace_embedded_value(node, embedded_location, &value)?;
        }
        let layer_id = node.layer_id;
        node.set(value);
        node.layer_id = layer_id;
        Ok(())
    }

    /// Identifies the field within its config.
    fn sort_key(&self) -> (&NodePath, Option<&NodePath>) {
        (&self.location, self.embedded_location.as_ref())
    }
}

fn find_builtin_paths(config: &Node, kind: &str) -> Vec<PathField> {
    let Some(builtin) = BUILTIN_PATHS.iter().find(|builtin| builtin.kind == kind) else {
        return Vec::new();
    };
    builtin
        .fields
        .iter()
        .flat_map(|query| select_known_fields(config, query, PathRole::Data))
        .collect()
}

/// Returns the path fields of an exec or container function's config, sorted by location. A field
/// that is declared in several ways is returned once.
fn find_function_paths(
    config: &Node,
    config_id: &ResourceId,
    function: Option<&CatalogFunction>,
) -> Result<Vec<PathField>, Diagnostic> {
    let mut fields = select_known_fields(config, "spec.localFilePaths[*]", PathRole::Data);
    fields.extend(find_annotated_paths(config, config_id)?);
    if let Some(function) = function {
        fields.extend(find_schema_paths(config, function));
    }
    fields.extend(find_runtime_field_paths(config));
    for annotation_key in [annotations::FUNCTION, annotations::LEGACY_FUNCTION] {
        fields.extend(find_runtime_annotation_paths(config, annotation_key));
    }
    fields.sort_by(|left, right| left.sort_key().cmp(&right.sort_key()));
    fields.dedup_by(|left, right| left.sort_key() == right.sort_key());
    Ok(fields)
}

/// Returns the fields that the JSONPaths in the `local-file-paths` annotation select.
fn find_annotated_paths(
    config: &Node,
    config_id: &ResourceId,
) -> Result<Vec<PathField>, Diagnostic> {
    let Some(annotation) = annotations::get(config, annotations::LOCAL_FILE_PATHS) else {
        return Ok(Vec::new());
    };
    let queries = parse_query_list(annotation).map_err(|diagnostic| {
        let annotation_key = annotations::LOCAL_FILE_PATHS;
        diagnostic.with_context(format!("annotation `{annotation_key}` of {config_id}"))
    })?;
    Ok(queries
        .iter()
        .flat_map(|query| select_fields(config, query, PathRole::Data))
        .collect())
}

/// Parses an `annotation` value that contains a YAML list of JSONPaths.
fn parse_query_list(annotation: &Node) -> Result<Vec<JsonPath>, Diagnostic> {
    let build_type_error =
        || Diagnostic::error("expected a string that contains a YAML list of JSONPaths");
    let text = annotation.as_str().ok_or_else(build_type_error)?;
    let list = yaml::parse_single_document(text)
        .map_err(|error| Diagnostic::error(error.message).with_kind(DiagnosticKind::Syntax))?;

    let mut queries = Vec::new();
    for item in list.as_list().ok_or_else(build_type_error)? {
        let query = JsonPath::parse(&yaml::to_plain_string(item))
            .map_err(|error| Diagnostic::error(error.message).with_kind(DiagnosticKind::Syntax))?;
        queries.push(query);
    }
    Ok(queries)
}

/// Returns the string fields that the schema of `function` marks as paths.
fn find_schema_paths(config: &Node, function: &CatalogFunction) -> Vec<PathField> {
    let mut fields = Vec::new();
    for location in function.find_path_locations(config) {
        if let Some(path) = config.get_by_path(&location).and_then(Node::as_str) {
            fields.push(PathField::new(path, location, PathRole::Data));
        }
    }
    fields
}

/// Returns the paths in the `runtime` field of a Composition step.
fn find_runtime_field_paths(config: &Node) -> Vec<PathField> {
    let mut fields = config.get("runtime").map_or_default(find_runtime_paths);
    for field in &mut fields {
        field.location = NodePath::from_keys(&["runtime"]).join_segments(&field.location);
    }
    fields
}

/// Returns the paths in the function annotation `annotation_key`. Invalid YAML has no paths.
fn find_runtime_annotation_paths(config: &Node, annotation_key: &str) -> Vec<PathField> {
    let Some(text) = annotations::get(config, annotation_key).and_then(Node::as_str) else {
        return Vec::new();
    };
    let runtime = yaml::parse_single_document(text).unwrap_or_default();
    find_runtime_paths(&runtime)
        .into_iter()
        .map(|field| PathField {
            location: NodePath::from_keys(&["metadata", "annotations", annotation_key]),
            embedded_location: Some(field.location),
            ..field
        })
        .collect()
}

/// Returns the executable and the bind mount sources, with locations relative to `runtime`.
fn find_runtime_paths(runtime: &Node) -> Vec<PathField> {
    let mut fields = select_known_fields(runtime, "exec.path", PathRole::Executable);
    // A program name without a slash is looked up in `PATH`.
    fields.retain(|field| field.path.contains('/'));
    fields.extend(select_known_fields(
        runtime,
        BIND_MOUNT_SOURCES,
        PathRole::Mount,
    ));
    fields
}

/// Like [`select_fields`], for a `query` that is a constant of this file. It also splits off the
/// `key=` prefix in a generator's `files`, and omits inline YAML.
fn select_known_fields(config: &Node, query: &str, role: PathRole) -> Vec<PathField> {
    let json_path = JsonPath::parse(query).expect("constant JSONPaths are valid");
    let mut fields = select_fields(config, &json_path, role);
    if query.ends_with("files[*]") {
        for field in &mut fields {
            if let Some(offset) = field.path.find('=') {
                field.key_prefix = field.path.drain(..=offset).collect();
            }
        }
    }
    fields.retain(|field| !is_inline_yaml(&field.path));
    fields
}

/// Returns a field for each string or integer that `query` matches, or that a match contains.
fn select_fields(config: &Node, query: &JsonPath, role: PathRole) -> Vec<PathField> {
    let mut fields = Vec::new();
    for mut query_match in query.select(config) {
        query_match
            .node
            .walk(&mut query_match.path, &mut |location, node| {
                if matches!(node.value, Value::String(_) | Value::Int(_)) {
                    let path = yaml::to_plain_string(node);
                    fields.push(PathField::new(&path, location.clone(), role));
                }
            });
    }
    fields
}

/// Returns the YAML text of `annotation`, with `value` at `location`.
fn replace_embedded_value(
    annotation: &Node,
    location: &NodePath,
    value: &str,
) -> Result<String, Diagnostic> {
    let mut embedded = EmbeddedDocument::parse(
        "function.yaml",
        Format::Yaml,
        yaml::to_plain_string(annotation),
    )?;
    let location_in_first_document = [&[PathSegment::Index(0)], location.as_slice()].concat();
    if let Some(node) = embedded
        .documents
        .get_by_path_mut(&location_in_first_document)
    {
        node.set(value);
    }
    embedded.serialize()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;

    fn parse_node(text: &str) -> Node {
        yaml::parse_single_document(text).unwrap()
    }

    /// Formats each path field of `config` as `<role> <location> <path>`.
    fn describe_fields(config: &str) -> Vec<String> {
        let fields = find_config_paths(&parse_node(config), None).unwrap();
        fields
            .iter()
            .map(|field| format!("{:?} {} {}", field.role, field.location, field.path))
            .collect()
    }

    #[test]
    fn find_config_paths_knows_builtin_fields() {
        let cases: [(&str, &[&str]); 5] = [
            (
                "kind: ConfigMapGenerator, files: [a.txt, key=b.txt], envs: [c=d.env]",
                &[
                    "Data $.files[0] a.txt",
                    "Data $.files[1] b.txt",
                    "Data $.envs[0] c=d.env",
                ],
            ),
            (
                "kind: PatchStrategicMergeTransformer, paths: ['kind: A', p.yaml]",
                &["Data $.paths[1] p.yaml"],
            ),
            (
                "kind: ResourceAccumulator, paths: [../base]",
                &["Resources $.paths[0] ../base"],
            ),
            ("kind: PatchTransformer, path: 1", &["Data $.path 1"]),
            ("kind: LabelTransformer, path: p.yaml", &[]),
        ];
        for (fields, expected) in cases {
            let config = format!("{{apiVersion: builtin, {fields}}}");
            assert_eq!(describe_fields(&config), expected, "{config}");
        }
    }

    #[test]
    fn find_config_paths_knows_kustomization_fields() {
        let config = "
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
transformers: ['kind: Inline']
crds: [crd.json]
replacements: [{path: r.yaml}]
secretGenerator: [{files: [tls.crt=ca.pem]}]
";
        let expected = [
            "Data $.secretGenerator[0].files[0] ca.pem",
            "Data $.replacements[0].path r.yaml",
            "Data $.crds[0] crd.json",
            "Resources $.resources[0] ../base",
        ];
        assert_eq!(describe_fields(config), expected);
    }

    #[test]
    fn find_config_paths_combines_function_declarations() {
        let config = "
metadata:
  annotations:
    krm-splice.dev/local-file-paths: '[$.spec.values, $.spec.localFilePaths]'
spec:
  values: {prod: [prod.yaml], enabled: true}
  localFilePaths: [ca.pem]
runtime:
  exec: {path: ./run.sh}
  container:
    mounts: [{type: volume, src: cache}, {type: bind, src: data}]
";
        let expected = [
            "Mount $.runtime.container.mounts[1].src data",
            "Executable $.runtime.exec.path ./run.sh",
            "Data $.spec.localFilePaths[0] ca.pem",
            "Data $.spec.values.prod[0] prod.yaml",
        ];
        assert_eq!(describe_fields(config), expected);
    }

    #[test]
    fn find_config_paths_ignores_program_name_without_slash() {
        assert_eq!(describe_fields("runtime: {exec: {path: helm}}"), [""; 0]);
    }

    #[test]
    fn find_config_paths_rejects_invalid_annotation() {
        let cases = [
            ("[$.spec]", DiagnosticKind::InvalidInput),
            ("'$.spec'", DiagnosticKind::InvalidInput),
            ("'[$.spec'", DiagnosticKind::Syntax),
            (r#"'["$.spec["]'"#, DiagnosticKind::Syntax),
        ];
        for (value, expected) in cases {
            let key = annotations::LOCAL_FILE_PATHS;
            let config = parse_node(&format!("metadata: {{annotations: {{{key}: {value}}}}}"));
            let error = find_config_paths(&config, None).unwrap_err();
            assert_eq!(error.kind, expected, "{value}");
        }
    }

    #[test]
    fn set_keeps_key_prefix_and_layer_id() {
        let config = parse_node("{apiVersion: builtin, kind: SecretGenerator, files: [key=a]}");
        let mut config = config.with_layer_id(7);
        let field = find_config_paths(&config, None).unwrap().remove(0);
        field.set(&mut config, Path::new("/base/a")).unwrap();

        let node = &config.get_items("files")[0];
        assert_eq!(node.as_str(), Some("key=/base/a"));
        assert_eq!(node.layer_id, 7);
    }

    #[test]
    fn set_rewrites_path_inside_function_annotation() {
        let mut config = parse_node(
            "
metadata:
  annotations:
    config.kubernetes.io/function: |
      exec:
        path: ./run.sh # comment
",
        );
        let field = find_config_paths(&config, None).unwrap().remove(0);
        field.set(&mut config, Path::new("/base/run.sh")).unwrap();

        let annotation = annotations::get(&config, annotations::FUNCTION).unwrap();
        assert_eq!(
            annotation.as_str(),
            Some("exec:\n  path: /base/run.sh # comment\n")
        );
    }

    #[test]
    fn make_absolute_resolves_data_paths_but_not_mounts() {
        let temp_directory = TempDir::new().unwrap();
        let layer = temp_directory.path().canonicalize().unwrap();
        fs::write(layer.join("ca.pem"), "").unwrap();
        let config = parse_node(
            "
spec: {localFilePaths: [ca.pem, '*.pem']}
runtime: {container: {mounts: [{type: bind, src: ca.pem}]}}
",
        );
        let resolved = make_absolute(&config, None, &Provenance::Layer(layer.clone())).unwrap();

        let fields = find_config_paths(&resolved, None).unwrap();
        let paths: Vec<_> = fields
            .iter()
            .map(|field| PathBuf::from(&field.path))
            .collect();
        assert_eq!(
            paths,
            ["ca.pem".into(), layer.join("ca.pem"), layer.join("*.pem")]
        );
    }

    #[test]
    fn default_chart_home_applies_only_without_chart_home() {
        let cases = [
            ("{helmCharts: []}", Some("charts")),
            ("{kind: HelmChartInflationGenerator}", Some("charts")),
            (
                "{kind: HelmChartInflationGenerator, chartHome: vendor}",
                None,
            ),
            ("{helmCharts: [], helmGlobals: {chartHome: vendor}}", None),
            ("{resources: []}", None),
        ];
        for (config, expected) in cases {
            assert_eq!(
                get_default_chart_home(&parse_node(config)),
                expected,
                "{config}"
            );
        }
    }
}
