//! Function Catalogs (KEP-2906): the program that implements a kind, and the kind's path fields.
//!
//! [`parse_functions`] turns a Catalog into one [`CatalogFunction`] for each version of each kind.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};

use crate::krm::ResourceId;
use crate::yaml::{Node, NodePath, PathSegment};

/// The OpenAPI `format` that marks a field as a local path.
const LOCAL_PATH_FORMAT: &str = "local-file-path";

/// A Catalog's entry for one version of one kind.
#[derive(Clone, Debug)]
pub struct CatalogFunction {
    /// The Catalog's file. Each `uri` is relative to its directory.
    pub catalog_file: PathBuf,
    /// The entry's `runtime`, with `exec` or `container`. Null if there is none.
    pub runtime: Node,
    api_version: String,
    kind: String,
    /// The entry's `openAPIV3Schema`. Null if there is none.
    schema: Node,
}

/// An operating system and a CPU architecture, with the names of Go's `GOOS` and `GOARCH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    pub os: &'static str,
    pub arch: &'static str,
}

/// Returns the entries of `catalog`, which was read from `file`. Any other kind has no entries.
pub fn parse_functions(catalog: &Node, file: &Path) -> Vec<CatalogFunction> {
    if !is_catalog(catalog) {
        return Vec::new();
    }
    let entries = catalog
        .get_by_keys(&["spec", "krmFunctions"])
        .map_or_default(Node::items);
    let mut functions = Vec::new();
    for entry in entries {
        for version in entry.get_items("versions") {
            functions.push(CatalogFunction::from_entry(entry, version, file));
        }
    }
    functions
}

/// Whether `node` is a Catalog, under either of its kind names.
pub fn is_catalog(node: &Node) -> bool {
    matches!(node.get_str("kind"), "Catalog" | "KRMFunctionCatalog")
        && node
            .get_str("apiVersion")
            .starts_with("config.kubernetes.io/")
}

/// Returns the first of `functions` that has the `apiVersion` and `kind` of `config_id`.
pub fn find_function<'a>(
    functions: &'a [CatalogFunction],
    config_id: &ResourceId,
) -> Option<&'a CatalogFunction> {
    functions.iter().find(|function| {
        function.api_version == config_id.api_version && function.kind == config_id.kind
    })
}

/// Returns the platform that krm-splice was compiled for.
pub fn get_current_platform() -> Platform {
    let os = match OS {
        "macos" => "darwin",
        other => other,
    };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    Platform { os, arch }
}

impl CatalogFunction {
    /// `entry` is an element of `spec.krmFunctions`, and `version` is one of its `versions`.
    fn from_entry(entry: &Node, version: &Node, catalog_file: &Path) -> Self {
        let kind = entry
            .get("names")
            .map_or_default(|names| names.get_str("kind"));
        let schema = version.get_by_keys(&["schema", "openAPIV3Schema"]);
        // The KEP's schema has `runtime` in the version, but its examples have it in the entry.
        let runtime = version.get("runtime").or(entry.get("runtime"));
        Self {
            catalog_file: catalog_file.into(),
            runtime: runtime.cloned().unwrap_or_default(),
            api_version: format!("{}/{}", entry.get_str("group"), version.get_str("name")),
            kind: kind.into(),
            schema: schema.cloned().unwrap_or_default(),
        }
    }

    /// The directory of the Catalog's file.
    pub fn directory(&self) -> &Path {
        self.catalog_file.parent().unwrap_or(Path::new("."))
    }

    /// The elements of `runtime.exec.platforms`, each of which describes one executable.
    pub fn platforms(&self) -> &[Node] {
        self.runtime
            .get_by_keys(&["exec", "platforms"])
            .map_or_default(Node::items)
    }

    /// Returns the element of [`Self::platforms`] for [`get_current_platform`].
    pub fn find_current_platform(&self) -> Option<&Node> {
        let Platform { os, arch } = get_current_platform();
        self.platforms()
            .iter()
            .find(|platform| platform.get_str("os") == os && platform.get_str("arch") == arch)
    }

    /// Returns the fields of `config` that the schema marks with `format: local-file-path`.
    pub(super) fn find_path_locations(&self, config: &Node) -> Vec<NodePath> {
        let mut locations = Vec::new();
        config.walk(&mut NodePath::default(), &mut |location, _| {
            if let Some(schema) = self.find_field_schema(location)
                && schema.get_str("format") == LOCAL_PATH_FORMAT
            {
                locations.push(location.clone());
            }
        });
        locations
    }

    fn find_field_schema(&self, location: &NodePath) -> Option<&Node> {
        let mut schema = &self.schema;
        for segment in location.iter() {
            schema = match segment {
                PathSegment::Key(key) => schema
                    .get_by_keys(&["properties", key])
                    .or(schema.get("additionalProperties"))?,
                PathSegment::Index(_) => schema.get("items")?,
            };
        }
        Some(schema)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    const CATALOG: &str = "
apiVersion: config.kubernetes.io/v1alpha1
kind: Catalog
spec:
  krmFunctions:
  - group: example.com
    names: {kind: Chart}
    runtime: {container: {image: entry-image}}
    versions:
    - name: v1
      schema:
        openAPIV3Schema:
          properties:
            title: {type: string}
            values: {format: local-file-path}
            overlays: {items: {format: local-file-path}}
            files:
              properties: {comment: {type: string}}
              additionalProperties: {format: local-file-path}
    - name: v2
      runtime: {container: {image: version-image}}
  - group: example.com
    names: {kind: Chart}
    versions:
    - name: v1
      runtime: {container: {image: duplicate-image}}
";

    fn parse_node(text: &str) -> Node {
        parse_single_document(text).unwrap()
    }

    fn parse_catalog(text: &str) -> Vec<CatalogFunction> {
        parse_functions(&parse_node(text), Path::new("tools/catalog.yaml"))
    }

    #[test]
    fn parse_functions_accepts_only_catalog_kinds() {
        let cases = [
            ("kind: Catalog", "kind: Catalog", 3),
            ("kind: Catalog", "kind: KRMFunctionCatalog", 3),
            ("kind: Catalog", "kind: ConfigMap", 0),
            ("config.kubernetes.io/", "example.com/", 0),
        ];
        for (original, replacement, expected_count) in cases {
            let functions = parse_catalog(&CATALOG.replace(original, replacement));
            assert_eq!(functions.len(), expected_count, "{replacement}");
        }
    }

    #[test]
    fn find_function_returns_first_entry_for_version_and_kind() {
        let functions = parse_catalog(CATALOG);
        let cases = [
            (
                "{apiVersion: example.com/v1, kind: Chart}",
                Some("entry-image"),
            ),
            (
                "{apiVersion: example.com/v2, kind: Chart}",
                Some("version-image"),
            ),
            ("{apiVersion: example.com/v3, kind: Chart}", None),
            ("{apiVersion: example.com/v1, kind: Other}", None),
        ];
        for (config, expected_image) in cases {
            let image = find_function(&functions, &ResourceId::from_node(&parse_node(config)))
                .and_then(|function| function.runtime.get("container"))
                .map(|container| container.get_str("image"));
            assert_eq!(image, expected_image, "{config}");
        }
    }

    #[test]
    fn find_path_locations_follows_schema() {
        let config = parse_node(
            "{title: t, values: v, overlays: [a, b], files: {comment: c, ca: d}, other: e}",
        );
        let locations = parse_catalog(CATALOG)[0].find_path_locations(&config);
        let actual: Vec<_> = locations.iter().map(NodePath::to_string).collect();
        assert_eq!(
            actual,
            ["$.values", "$.overlays[0]", "$.overlays[1]", "$.files.ca"]
        );
    }

    #[test]
    fn find_current_platform_matches_os_and_arch() {
        let Platform { os, arch } = get_current_platform();
        let mut function = parse_catalog(CATALOG).remove(0);
        assert_eq!(function.find_current_platform(), None);

        function.runtime = parse_node(&format!(
            "
exec:
  platforms:
  - {{os: {os}, arch: other, uri: wrong-arch}}
  - {{os: other, arch: {arch}, uri: wrong-os}}
  - {{os: {os}, arch: {arch}, uri: bin/chart}}
"
        ));
        let uri = function.find_current_platform().unwrap().get_str("uri");
        assert_eq!(function.directory().join(uri), Path::new("tools/bin/chart"));
    }
}
