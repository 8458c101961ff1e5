//! [`KindConfig`] collects what a build tells kustomize about the fields of its kinds:
//! `configurations`, `crds` and `vars`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::replacement_paths::DEFAULT_FIELD_PATH;
use super::tracked::TrackedResource;
use crate::krm::{FieldSpec, KindFilter, ReferenceConfig, Variable};
use crate::limits;
use crate::yaml::{Node, Text};

/// The additions to kustomize's default field specs.
#[derive(Default)]
pub struct KindConfig {
    /// `None` while there is no addition. It has no variables.
    references: Option<ReferenceConfig>,
    /// The fields of the builtin transformers, by their key in a `configurations` file.
    transformer_fields: HashMap<Text, Vec<FieldSpec>>,
    variables: BTreeMap<Text, TrackedVariable>,
}

struct TrackedVariable {
    /// The [`TrackedResource::serial`] of the `objref`, if the replay knows that resource.
    serial: Option<u64>,
    field_path: Text,
}

impl KindConfig {
    /// Returns the configuration of name references, or `None` if it is the default one.
    pub fn get_name_references(&self) -> Option<ReferenceConfig> {
        self.references.clone()
    }

    /// Returns the variables, whose objects have the names that they have in `stream`.
    pub fn resolve_variables(&self, stream: &[TrackedResource]) -> BTreeMap<Text, Variable> {
        let resolve = |variable: &TrackedVariable| Variable {
            object: stream
                .iter()
                .find(|resource| Some(resource.serial) == variable.serial)
                .map(|resource| resource.id().to_object_ref()),
            field_path: variable.field_path.clone(),
        };
        let variables = self.variables.iter();
        variables
            .map(|(name, variable)| (name.clone(), resolve(variable)))
            .collect()
    }

    /// Returns the distinct `fieldPath`s of the variables.
    pub fn list_variable_paths(&self) -> BTreeSet<Text> {
        let variables = self.variables.values();
        variables
            .map(|variable| variable.field_path.clone())
            .collect()
    }

    /// Returns the additional fields of the transformer `key`, such as `images`.
    pub(super) fn get_transformer_fields(&self, key: &str) -> &[FieldSpec] {
        self.transformer_fields
            .get(key)
            .map_or_default(Vec::as_slice)
    }

    /// Adds a file of `configurations`.
    pub(super) fn add_configuration(&mut self, configuration: &Node) {
        for (key, entries) in configuration.entries() {
            let known_fields = match key.as_str() {
                "nameReference" => {
                    for entry in entries.items() {
                        let fields = FieldSpec::from_nodes(entry.get_items("fieldSpecs"));
                        let references = self.references.get_or_insert_default();
                        references.add_name_references(&KindFilter::from_node(entry), fields);
                    }
                    continue;
                }
                "varReference" => &mut self.references.get_or_insert_default().variable_fields,
                _ => self.transformer_fields.entry(key.clone()).or_default(),
            };
            for field in FieldSpec::from_nodes(entries.items()) {
                if !known_fields.contains(&field) {
                    known_fields.push(field);
                }
            }
        }
    }

    /// Adds a file of `crds`, which maps type names to OpenAPI definitions.
    pub(super) fn add_definitions(&mut self, definitions: &Node) {
        for (type_name, _) in definitions.entries() {
            let is_resource = get_properties(definitions, type_name).is_some_and(|properties| {
                let keys = ["apiVersion", "kind", "metadata"];
                keys.iter().all(|key| properties.get(key).is_some())
            });
            if is_resource {
                let kind = KindFilter::parse(type_name.rsplit('.').next().unwrap_or_default());
                self.add_type(definitions, &kind, &mut vec![type_name], "");
            }
        }
    }

    /// Adds the `vars` of a kustomization whose resources are `stream`.
    pub(super) fn add_variables(&mut self, entries: &[Node], stream: &[TrackedResource]) {
        for entry in entries {
            let object = entry.get("objref").cloned().unwrap_or_default();
            let namespace = object.get_str("namespace");
            let resource = stream.iter().find(|resource| {
                let id = resource.id();
                id.kind == object.get_str("kind")
                    && id.names().any(|name| name == object.get_str("name"))
                    && (namespace.is_empty()
                        || id.namespaces().any(|candidate| candidate == namespace))
            });
            let field = entry.get("fieldref");
            let field_path = match field.map_or_default(|field| field.get_str("fieldPath")) {
                "" => DEFAULT_FIELD_PATH,
                field_path => field_path,
            };
            let variable = TrackedVariable {
                serial: resource.map(|resource| resource.serial),
                field_path: field_path.into(),
            };
            self.variables
                .insert(entry.get_str("name").into(), variable);
        }
    }

    /// Adds the references in the last of `type_names`, the type of the field `path` in `kind`.
    /// The preceding names are the types of the field's ancestors.
    fn add_type<'a>(
        &mut self,
        definitions: &'a Node,
        kind: &KindFilter,
        type_names: &mut Vec<&'a str>,
        path: &str,
    ) {
        let properties = type_names
            .last()
            .and_then(|name| get_properties(definitions, name));
        for (key, property) in properties.into_iter().flat_map(Node::entries) {
            let referent = KindFilter {
                group: Text::default(),
                version: property
                    .get_str("x-kubernetes-object-ref-api-version")
                    .into(),
                kind: property.get_str("x-kubernetes-object-ref-kind").into(),
            };
            if !referent.version.is_empty() && !referent.kind.is_empty() {
                let name_key = match property.get_str("x-kubernetes-object-ref-name-key") {
                    "" => "name",
                    name_key => name_key,
                };
                let field = FieldSpec::new(kind.clone(), &format!("{path}/{key}/{name_key}"));
                let references = self.references.get_or_insert_default();
                references.add_name_references(&referent, vec![field]);
            }
            let type_name = property.get_str("$ref");
            if !type_names.contains(&type_name) && type_names.len() < limits::MAX_NESTING_DEPTH {
                type_names.push(type_name);
                self.add_type(definitions, kind, type_names, &format!("{path}/{key}"));
                type_names.pop();
            }
        }
    }
}

fn get_properties<'a>(definitions: &'a Node, type_name: &str) -> Option<&'a Node> {
    let definition = definitions.get(type_name)?;
    let schema = definition.get("Schema").or(definition.get("schema"))?;
    schema.get("properties")
}
