//! [`SchemaCatalog`] finds the schema and the scope of a kind, built in or defined by a CRD.

use rustc_hash::FxHashMap;

use super::builtin::{Scope, find_builtin_kind, find_builtin_scope};
use super::resource_schema::{ResourceSchema, SchemaNode};
use crate::yaml::Node;

/// The built-in kinds, and those that the CRDs of a stream define.
#[derive(Default)]
pub struct SchemaCatalog {
    /// The `spec` of each CRD, by the kind that it defines. Several groups can have the same kind.
    specs_by_kind: FxHashMap<String, Vec<Node>>,
}

impl SchemaCatalog {
    /// Creates a catalog with `definitions`, which are `CustomResourceDefinition` objects.
    pub fn new<'d>(definitions: impl IntoIterator<Item = &'d Node>) -> Self {
        let mut catalog = Self::default();
        for definition in definitions {
            if let Some(spec) = definition.get("spec")
                && let Some(names) = spec.get("names")
            {
                let kind = names.get_str("kind").to_owned();
                let specs = catalog.specs_by_kind.entry(kind).or_default();
                specs.push(spec.clone());
            }
        }
        catalog
    }

    /// Returns the schema of `version` of `kind` in `group`.
    pub fn find_schema(&self, group: &str, version: &str, kind: &str) -> ResourceSchema<'_> {
        let root = match find_builtin_kind(group, version, kind) {
            Some(builtin) => Some(SchemaNode::Builtin(builtin.root_type)),
            None => self
                .find_spec(group, kind)
                .and_then(|spec| find_version_schema(spec, version))
                .map(SchemaNode::Custom),
        };
        ResourceSchema { root }
    }

    /// Returns the scope of `kind` in `group`, or `None` if the kind is unknown.
    pub fn find_scope(&self, group: &str, kind: &str) -> Option<Scope> {
        find_builtin_scope(group, kind).or_else(|| {
            let spec = self.find_spec(group, kind)?;
            Some(Scope::from_name(spec.get_str("scope")))
        })
    }

    fn find_spec(&self, group: &str, kind: &str) -> Option<&Node> {
        let mut specs = self.specs_by_kind.get(kind)?.iter();
        specs.find(|spec| spec.get_str("group") == group)
    }
}

fn find_version_schema<'s>(spec: &'s Node, version: &str) -> Option<&'s Node> {
    let mut versions = spec.get_items("versions").iter();
    versions
        .find(|entry| entry.get_str("name") == version)?
        .get_by_keys(&["schema", "openAPIV3Schema"])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::FieldType;
    use crate::yaml::{PathSegment, parse_single_document};

    const POOL_DEFINITION: &str = "
spec:
  group: example.com
  scope: Cluster
  names: {kind: Pool}
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata: {type: object}
          size: {type: integer}
          port: {x-kubernetes-int-or-string: true}
          ca: {type: string, format: byte}
          args: {type: array, items: {type: number}}
          tags: {type: object, additionalProperties: {type: string}}
          values: {type: object, x-kubernetes-preserve-unknown-fields: true}
";

    fn build_catalog() -> SchemaCatalog {
        SchemaCatalog::new([&parse_single_document(POOL_DEFINITION).unwrap()])
    }

    /// Looks up a `field` such as `apps/v1/Deployment spec.containers.0`.
    fn find_field<'c>(
        catalog: &'c SchemaCatalog,
        field: &str,
    ) -> (ResourceSchema<'c>, Vec<PathSegment>) {
        let (kind, path) = field.split_once(' ').unwrap();
        let parts: Vec<&str> = kind.split('/').collect();
        let segments = path.split('.').map(|segment| match segment.parse() {
            Ok(index) => PathSegment::Index(index),
            Err(_) => PathSegment::Key(segment.into()),
        });
        let schema = catalog.find_schema(parts[0], parts[1], parts[2]);
        (schema, segments.collect())
    }

    #[test]
    fn get_field_type_prefers_schema_to_inference() {
        use FieldType::*;
        let cases = [
            ("apps/v1/Deployment spec.replicas", Some(Integer)),
            ("apps/v1/Deployment spec.replica", None),
            ("apps/v1/Deployment spec.template", Some(Map)),
            ("apps/v1beta2/Deployment spec.paused", Some(Boolean)),
            ("/v1/Pod spec.containers", Some(List)),
            ("/v1/Pod spec.containers.0.args.1", Some(String)),
            ("/v1/Pod spec.containers.image", None),
            ("/v1/Pod spec.overhead.cpu", Some(Quantity)),
            ("/v1/Service spec.ports.0.targetPort", Some(IntOrString)),
            ("/v1/Secret data.key", Some(Byte)),
            ("example.com/v1/Pool size", Some(Integer)),
            ("example.com/v2/Pool size", None),
            ("example.org/v1/Pool size", None),
            ("example.com/v1/Pool port", Some(IntOrString)),
            ("example.com/v1/Pool ca", Some(Byte)),
            ("example.com/v1/Pool args.0", Some(Number)),
            ("example.com/v1/Pool tags.team", Some(String)),
            ("example.com/v1/Pool metadata.labels.app", Some(String)),
            ("example.com/v1/Pool values.size", None),
            ("example.com/v1/Pool values.args.0", Some(StringIfScalar)),
            ("example.com/v1/App spec.metadata.labels.app", Some(String)),
            ("example.com/v1/App spec.labels.app", None),
            ("example.com/v1/App spec.env.0.value", Some(StringIfScalar)),
            ("example.com/v1/App spec.env.value", None),
            ("example.com/v1/App spec.args.count", None),
            ("example.com/v1/App data.port", None),
        ];
        let catalog = build_catalog();
        for (field, expected) in cases {
            let (schema, path) = find_field(&catalog, field);
            assert_eq!(schema.get_field_type(&path), expected, "{field}");
        }
    }

    #[test]
    fn reads_null_as_empty_excludes_optional_fields() {
        let cases = [
            ("/v1/ConfigMap data.key", true),
            ("/v1/Pod spec.containers.0.env.0.value", true),
            ("/v1/PersistentVolumeClaim spec.storageClassName", false),
            ("/v1/Pod spec.overhead.cpu", false),
            ("example.com/v1/Pool tags.team", true),
            ("example.com/v1/Pool ca", false),
        ];
        let catalog = build_catalog();
        for (field, expected) in cases {
            let (schema, path) = find_field(&catalog, field);
            assert_eq!(schema.reads_null_as_empty(&path), expected, "{field}");
        }
    }

    #[test]
    fn find_scope_covers_builtin_and_custom_kinds() {
        let cases = [
            ("", "Pod", Some(Scope::Namespaced)),
            ("example.com", "Pool", Some(Scope::Cluster)),
            ("example.org", "Pool", None),
        ];
        for (group, kind, expected) in cases {
            assert_eq!(build_catalog().find_scope(group, kind), expected, "{kind}");
        }
    }
}
